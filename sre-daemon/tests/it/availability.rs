//! Availability against a client's own count, and the burn of an error budget.

use std::net::SocketAddr;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::fixture::{Mock, TOKEN, free_address, until};
use crate::site::{Load, Site, listening};

const RATE: u32 = 40;

/// Sends at a steady rate, with a short timeout. Returns how many requests failed.
async fn visit(address: SocketAddr, seconds: u32) -> f64 {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_built_in_root_certs(false)
        .pool_max_idle_per_host(0);
    let client = client.timeout(Duration::from_secs(1)).build().unwrap();
    let (mut visits, mut pace) = (
        JoinSet::new(),
        tokio::time::interval(Duration::from_secs(1) / RATE),
    );
    for _ in 0..seconds * RATE {
        pace.tick().await;
        visits.spawn(client.get(format!("http://{address}/")).send());
    }
    let replies = visits.join_all().await;
    replies
        .iter()
        .filter(|it| !it.as_ref().is_ok_and(|it| it.status().is_success()))
        .count() as f64
}

fn figure(level: &Value, name: &str) -> f64 {
    level[name].as_f64().unwrap()
}

#[tokio::test]
async fn errors_timeouts_and_a_closed_port_all_count_as_the_client_counted_them() {
    let (mut site, address) = (Site::new(), free_address());
    let table = site.app("app", address, None).await;
    site.watch(&format!(
        "{table}slo = {{ availability = 0.9, latency = '500ms' }}"
    ))
    .await;
    site.service("app", |it| it["limits"][0].is_object()).await;
    let began = Timestamp::now();
    let faults = async {
        site.settle("app").await;
        site.write("app.fails", "no");
        site.incident("app", Value::is_object).await;
        assert!(site.sh("rm app.fails; ./control freeze app"));
        site.service("app", |it| it["waiting"].as_u64() > Some(20))
            .await;
        until("clients to give up", async || {
            let gone = site
                .daemon
                .sql("SELECT sum(abandoned) > 30 AS gone FROM service_series")
                .await;
            (gone[0]["gone"] == true).then_some(())
        })
        .await;
        site.control("kill", "app");
        until("some time down", async || {
            let gone = site
                .daemon
                .sql("SELECT sum(missed) > 80 AS gone FROM service_series")
                .await;
            (gone[0]["gone"] == true).then_some(())
        })
        .await;
        site.control("start", "app");
        listening(address).await;
    };
    let seconds = 32;
    let (failed, ()) = tokio::join!(visit(address, seconds), faults);
    let sent = f64::from(seconds * RATE);
    let level = until("the last requests", async || {
        let level = site.daemon.get("/services/app/slo").await;
        let last = site
            .daemon
            .sql("SELECT epoch(max(time)) AS at FROM service_series")
            .await;
        (last[0]["at"].as_f64()? > (began.as_second() + i64::from(seconds) + 1) as f64)
            .then_some(level)
    })
    .await;
    // What a closed port turns away is an estimate, to within about a second's requests.
    let availability = figure(&level, "availability");
    assert!(
        failed > 150.0 && (availability - (1.0 - failed / sent)).abs() < 1.5 / f64::from(seconds),
        "{failed} of {sent}: {level}"
    );
    assert!(
        figure(&level, "fast") < 1.0
            && figure(&level, "budget_left") < 0.0
            && figure(&level, "burn_rate") > 1.0,
        "{level}"
    );
    assert!(
        figure(&level, "down_seconds") >= 1.0
            && figure(&level, "unknown_seconds") > 29.0 * 86_400.0,
        "{level}"
    );
    assert!(figure(&level["incidents"][0], "budget") > 0.0, "{level}");

    let (_, answer) = site
        .daemon
        .post("/tools/get_availability", TOKEN, &json!({"service": "app"}))
        .await;
    assert!(answer.to_string().contains("budget_left"), "{answer}");
    site.daemon.stop().await;
    let in_sql = site
        .daemon
        .sql("SELECT 1 - sum(failed) / sum(requests) AS availability FROM availability")
        .await;
    assert!(
        (figure(&in_sql[0], "availability") - availability).abs() < 0.01,
        "{in_sql}"
    );
    let report = site.daemon.says(&["report"]).await;
    assert!(
        report.contains(&format!(
            "{:.3}",
            100.0 * figure(&in_sql[0], "availability")
        )),
        "{report}"
    );
}

#[tokio::test]
async fn a_burn_that_opens_no_incident_pages_once_across_a_restart_and_its_end_is_told() {
    let (mut site, address, hook) = (Site::new(), free_address(), Mock::start([]).await);
    let table = site.app("app", address, None).await;
    // Each request takes 20 ms from the start, which is the baseline.
    site.write("app.narrow", "");
    let _load = Load::on(address, 10);
    site.watch(&format!(
        "{table}slo = {{ latency = '15ms', fast = 0.999, window = '1h' }}\n[[notify]]\nkind = 'webhook'\nseverity = 'page'\nurl = 'http://{}'",
        hook.address
    ))
    .await;
    let page = until("the page", async || hook.calls().pop()).await.body;
    assert!(
        page["event"] == "burn" && page["text"].to_string().contains("The error budget of app"),
        "{page}"
    );
    site.daemon.stop().await;
    site.daemon.launch().await;
    std::fs::remove_file(site.path("app.narrow")).unwrap();
    let table = std::fs::read_to_string(site.path("sre.toml"))
        .unwrap()
        .replace("'15ms'", "'5s'");
    site.write("sre.toml", &table);
    site.daemon.signal(nix::sys::signal::Signal::SIGHUP);
    let end = until("its end", async || hook.calls().get(1).cloned()).await;
    assert_eq!(end.body["event"], "burn_ended");
}
