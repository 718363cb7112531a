//! The API's guards, and ingest.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::fixture::{Daemon, SECRET, TOKEN, checkout, until};

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[test]
fn the_kept_openapi_document_is_current() {
    let kept: Value =
        serde_json::from_slice(&std::fs::read(checkout().join("docs/openapi.json")).unwrap())
            .unwrap();
    assert!(
        kept == json!(sre_daemon::api::openapi()),
        "run `sre-daemon openapi > docs/openapi.json`"
    );
}

#[tokio::test]
async fn on_loopback_reads_are_open_and_all_else_needs_the_token() {
    let daemon = Daemon::start("[ingest]\nsecret_env = 'TEST_SECRET'").await;
    let mut writes = 0;
    for (path, methods) in daemon.get("/openapi.json").await["paths"]
        .as_object()
        .unwrap()
    {
        let path = path
            .replace("{id}", "1")
            .replace("{name}", "web")
            .replace("{service}", "web");
        for method in methods.as_object().unwrap().keys() {
            let request = || daemon.request(method.to_uppercase().parse().unwrap(), &path);
            if method == "get" {
                assert!(matches!(status(request()).await, 200 | 404), "{path}");
            } else {
                let other_token = if path.starts_with("/ingest") {
                    TOKEN
                } else {
                    SECRET
                };
                assert_eq!(
                    [
                        status(request()).await,
                        status(request().bearer_auth(other_token)).await
                    ],
                    [401; 2],
                    "{path}"
                );
                writes += 1;
            }
        }
    }
    assert!(writes >= 15);
    assert_eq!(daemon.post("/break-it", TOKEN, &json!({})).await.0, 404);
}

#[tokio::test]
async fn other_sites_long_bodies_and_floods_are_refused() {
    let daemon = Daemon::start("allowed_hosts = ['sre.example']").await;
    let read = || daemon.request(Method::GET, "/services");
    assert_eq!(status(read().header("host", "rebound.example")).await, 403);
    assert_eq!(status(read().header("host", "SRE.example:7070")).await, 200);
    assert_eq!(
        status(read().header("origin", format!("http://{}", daemon.address))).await,
        200
    );
    for origin in ["http://other.example", "http://127.0.0.1:1", "null"] {
        assert_eq!(
            status(
                daemon
                    .request(Method::POST, "/pause")
                    .bearer_auth(TOKEN)
                    .header("origin", origin)
            )
            .await,
            403
        );
    }
    let missing = daemon
        .request(Method::GET, "/nothing")
        .send()
        .await
        .unwrap();
    assert!(
        missing.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'self'")
    );
    assert_eq!(
        missing.json::<Value>().await.unwrap(),
        json!({"error": "404 Not Found"})
    );
    assert_eq!(
        daemon
            .post("/sql", TOKEN, &json!({"sql": "x".repeat(140_000)}))
            .await
            .0,
        413
    );

    until("the limit", async || {
        (status(daemon.request(Method::POST, "/break-it")).await == 429).then_some(())
    })
    .await;
    assert_eq!(
        daemon.post("/break-it", TOKEN, &json!({})).await.0,
        404,
        "strangers used up the operator's share"
    );
    for _ in 0..300 {
        assert_eq!(status(read()).await, 200);
    }
}

#[tokio::test]
async fn off_loopback_reads_need_the_token_unless_the_demo_is_public() {
    for (public, expected) in [(false, [401, 401, 401]), (true, [200, 404, 401])] {
        let daemon = Daemon::start(&format!("listen = '0.0.0.0:0'\npublic_demo = {public}")).await;
        let mut found = Vec::new();
        for (method, path) in [
            (Method::GET, "/incidents"),
            (Method::POST, "/break-it"),
            (Method::POST, "/sql"),
        ] {
            found.push(status(daemon.request(method, path)).await);
        }
        assert_eq!(
            (found, daemon.get("/incidents").await),
            (expected.to_vec(), json!([]))
        );
    }
}

fn event(id: impl ToString, status_code: u16) -> Value {
    json!({
        "event_id": id.to_string(), "endpoint": "/pay?card=hush", "timestamp": jiff::Timestamp::now(), "latency_ms": 12.5,
        "status_code": status_code, "error_rate_1m": 0.0, "is_degraded": false, "error_detail": null,
        "source": "pipeline", "schema_version": 1,
    })
}

const INGESTING: &str = "[ingest]\nsecret_env = 'TEST_SECRET'\n[[service]]\nname = 'pay'";

#[tokio::test]
async fn an_event_counts_once_even_across_a_restart_and_a_bad_one_names_its_field() {
    let mut daemon = Daemon::start(INGESTING).await;
    let batch = json!([event("a", 200), event("b", 200), event("a", 200)]);
    assert_eq!(
        daemon.post("/ingest/pay", SECRET, &batch).await,
        (200, json!({"accepted": 2, "duplicates": 1}))
    );
    for (field, value) in [
        ("status_code", json!(700)),
        ("latency_ms", json!("fast")),
        ("latency_ms", json!(-1)),
        ("timestamp", json!("2026-01-31 12:00")),
        ("error_detail", json!("x".repeat(3000))),
        ("service", json!("other")),
    ] {
        let mut bad = event("d", 200);
        bad[field] = value;
        let (code, refusal) = daemon
            .post(
                "/ingest/pay",
                SECRET,
                &json!({"events": [event("c", 200), bad]}),
            )
            .await;
        assert!(
            code == 400
                && refusal["error"]
                    .as_str()
                    .unwrap()
                    .starts_with(&format!("event 1: {field}:")),
            "{refusal}"
        );
    }
    daemon.stop().await;
    daemon.launch().await;
    assert_eq!(
        daemon.post("/ingest/pay", SECRET, &event("b", 200)).await.1["duplicates"],
        1
    );
    let stored = daemon
        .sql("SELECT event_id, endpoint FROM events ORDER BY 1")
        .await;
    assert_eq!(
        stored,
        json!([{"event_id": "a", "endpoint": "/pay"}, {"event_id": "b", "endpoint": "/pay"}])
    );
}

#[tokio::test]
async fn ingested_failures_open_an_incident_and_successes_resolve_it() {
    let daemon = Daemon::start(INGESTING).await;
    for (status_code, state) in [(503, "watching"), (200, "resolved")] {
        until(state, async || {
            let batch: Vec<_> = (0..5)
                .map(|_| event(fastrand::u64(..), status_code))
                .collect();
            daemon.post("/ingest/pay", SECRET, &json!(batch)).await;
            (daemon.get("/incidents").await[0]["state"] == state).then_some(())
        })
        .await;
    }
    assert_eq!(
        daemon.sql("SELECT root_cause FROM incidents").await,
        json!([{"root_cause": "pay"}])
    );
}
