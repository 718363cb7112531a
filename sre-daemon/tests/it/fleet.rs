//! A real Prometheus over two daemons, with the alert rules and the Grafana dashboard that we ship.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use shop::{Mode, Options, Programs, Stack};

use crate::fixture::{Daemon, Mock, Patient, Process, TOKEN, checkout, free_address, reply, until};

fn promtool(arguments: &[&str]) {
    let mut promtool = Command::new("promtool");
    promtool.args(arguments).current_dir(checkout());
    let output = promtool.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}

/// None until Prometheus is ready. A query that it rejects fails the test.
async fn query(prometheus: SocketAddr, expression: &str) -> Option<Vec<Value>> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_built_in_root_certs(false);
    let request = client
        .build()
        .unwrap()
        .get(format!("http://{prometheus}/api/v1/query"));
    let response = request.query(&[("query", expression)]).send().await.ok()?;
    let answer: Value = response.json().await.ok()?;
    assert_eq!(answer["status"], "success", "{expression}: {answer}");
    answer["data"]["result"].as_array().cloned()
}

async fn has_figures(prometheus: SocketAddr, expression: &str) {
    until(expression, async || {
        let samples = query(prometheus, expression).await?;
        samples
            .iter()
            .any(|sample| sample["value"][1] != "NaN")
            .then_some(())
    })
    .await;
}

#[test]
fn each_alert_fires_on_its_trouble_alone() {
    promtool(&["test", "rules", "packaging/monitoring/alerts.test.yml"]);
}

#[tokio::test]
async fn prometheus_gathers_two_daemons() {
    let (patient, model) = (
        Patient::start().await,
        Mock::start([reply(StatusCode::BAD_REQUEST)]).await,
    );
    let llm = format!(
        "[llm]\nbase_url = 'http://{}/v1'\nmodel = 'any'",
        model.address
    );
    let mut small = Daemon::start(&format!("mode = 'auto'\n{llm}\n{}", patient.curable())).await;
    let programs = Programs::beside(env!("CARGO_BIN_EXE_sre-daemon"));
    let shop = Stack::start(&programs, Options::default()).await.unwrap();

    let rules = checkout().join("packaging/monitoring/alerts.yml");
    let settings = json!({
        "global": { "scrape_interval": "2s", "evaluation_interval": "2s" },
        "rule_files": [rules],
        "scrape_configs": [{
            "job_name": "sre-daemon",
            "authorization": { "credentials": TOKEN },
            "static_configs": [{ "targets": [small.address, shop.address("daemon")] }],
        }],
    });
    fs::write(small.path("prometheus.yml"), settings.to_string()).unwrap();
    let prometheus = free_address();
    let mut server = Command::new("prometheus");
    server.current_dir(small.folder.path());
    server.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--log.level=warn",
    ]);
    let _server = Process(
        server
            .arg(format!("--web.listen-address={prometheus}"))
            .spawn()
            .unwrap(),
    );
    has_figures(prometheus, "sum(up) == 2").await;

    patient.fall_ill(&small).await;
    shop.warm_up(Duration::from_secs(3)).await.unwrap();
    shop.inject("notification", Mode::Crash).await.unwrap();
    has_figures(
        prometheus,
        r#"count(sum by (instance) (sre_incidents_total{state="resolved"})) == 2"#,
    )
    .await;

    let dashboard = fs::read(checkout().join("packaging/monitoring/grafana.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(!panels.is_empty());
    for target in panels
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let expression = (target["expr"].as_str().unwrap())
            .replace("$__rate_interval", "1m")
            .replace("$instance", ".*")
            .replace("$service", ".*");
        has_figures(prometheus, &expression).await;
    }
    // A rule about a metric that has been renamed would never fire.
    let rules = fs::read_to_string(rules).unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for metric in words.filter(|word| word.starts_with("sre_")) {
        has_figures(prometheus, metric).await;
    }

    small.stop().await;
    let quiet = format!(
        r#"ALERTS{{alertname="SreDaemonQuiet", instance="{}"}}"#,
        small.address
    );
    has_figures(prometheus, &quiet).await;
}
