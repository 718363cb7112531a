//! A metric with labels shows only once it has a series, so a real daemon goes through an incident.

use std::collections::BTreeMap;

use super::{code, codes, keep, table};
use crate::fixture::{Mock, checkout, until};
use crate::nginx::probed_nginx;

/// Each family by its name, as a row of the page.
fn families(text: &str) -> BTreeMap<String, [String; 4]> {
    let family = |block: &str| {
        let mut lines = block.lines();
        let (name, help) = lines.next()?.split_once(' ')?;
        let kind = lines.next()?.rsplit(' ').next()?;
        let sample = lines.find(|line| !line.starts_with('#'))?;
        let labels = sample.split('"').step_by(2);
        let labels = labels.filter_map(|part| part.strip_suffix('=')?.rsplit(['{', ',']).next());
        let suffix = if kind == "counter" { "_total" } else { "" };
        let shown = code(format!("{name}{suffix}"));
        Some((
            name.into(),
            [shown, kind.into(), codes(labels), help.into()],
        ))
    };
    text.split("# HELP ").filter_map(family).collect()
}

#[tokio::test]
async fn metrics() {
    let model = Mock::start([]).await.address;
    let (_cgroup, daemon, nginx, address) = probed_nginx(&format!(
        "restart = {{ command = ['false'] }}\n[policy]\nmax_attempts = 1\n\
         [llm]\nbase_url = 'http://{model}'\nmodel = 'any'"
    ))
    .await;
    let mut rows = BTreeMap::new();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = async || drop(client.get(format!("http://{address}/")).send().await);
    let mut gather = async |what, names: &[&str]| {
        until(what, async || {
            request().await;
            rows.extend(families(&daemon.text("/metrics").await));
            (names.iter().all(|&name| rows.contains_key(name))).then_some(())
        })
        .await;
    };
    let of_traffic = ["http_server_request_duration_seconds", "sre_signal"];
    gather("the metrics of traffic", &of_traffic).await;
    // What was never seen well is not restarted.
    until("a few seconds of good figures", async || {
        request().await;
        let series = daemon.get("/services/web/series").await;
        let points = series["points"].as_array()?.iter();
        (points.filter(|point| point["error_rate"] == 0.0).count() > 3).then_some(())
    })
    .await;
    drop(nginx);
    let source =
        std::fs::read_to_string(checkout().join("sre-daemon/src/reports/metrics.rs")).unwrap();
    let registered = Vec::from_iter(source.split('"').filter(|text| text.starts_with("sre_")));
    gather("every metric that the source names", &registered).await;

    let rows = table(["Name", "Type", "Labels", "Meaning"], rows.into_values());
    keep(
        "metrics.md",
        &format!(
            "# Metrics\n\n`GET /metrics` serves these. One with labels appears with its first series. \
             [The API's page](../api.md#metrics) has the labels' values.\n\n{rows}"
        ),
    );
}
