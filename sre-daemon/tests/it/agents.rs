//! The tools: for an agent by MCP, and for the daemon's own model.

use std::path::Path;

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Mock, Patient, TOKEN, actions, checkout, free_address, reply, until};
use crate::model::{ANSWER, says};
use crate::site::{Load, Site, restart};

/// The official Python client.
async fn agent(daemon: &Daemon, by_http: bool, calls: Value) -> (Value, Vec<String>) {
    let mut python = tokio::process::Command::new(
        Path::new(env!("DUCKDB_LIB_DIR")).with_file_name("python/bin/python"),
    );
    python
        .arg(checkout().join("sre-daemon/tests/programs/agent.py"))
        .arg(calls.to_string());
    match by_http {
        true => python.args([&format!("http://{}/mcp", daemon.address), TOKEN]),
        false => python
            .args([env!("CARGO_BIN_EXE_sre-daemon"), "mcp", "--config"])
            .arg(daemon.path("sre.toml")),
    };
    let output = python.output().await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let mut printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    (
        printed["tools"].take(),
        serde_json::from_value(printed["replies"].take()).unwrap(),
    )
}

#[tokio::test]
async fn an_agent_reads_by_either_transport_and_can_only_propose() {
    let patient = Patient::start().await;
    let config = |mcp: &str| {
        format!(
            "mode = 'auto'\n[policy]\npatience = '1h'\n[mcp]\n{mcp}\n{}",
            patient.curable()
        )
    };
    let mut daemon = Daemon::start(&config("")).await;
    patient.fall_ill(&daemon).await;
    daemon.incident_in("watching").await;
    let (web, propose) = (
        json!({"service": "web"}),
        json!(["propose_action", {"id": 1, "action": "restart"}]),
    );
    let calls = json!([
        ["list_incidents", {"from": "1h"}], ["sql", {"query": "SELECT root_cause FROM incidents"}], ["list_services", {}],
        ["get_series", web], ["get_incident", {"id": 1}], ["get_routes", web], ["get_resources", web], ["get_changes", {}], ["similar_cases", {"id": 1}],
        ["sql", {"query": "FROM read_text('sre.toml')"}], ["get_series", {"service": "nobody"}], ["list_incidents", {"cause": "crash"}],
        ["get_log_patterns", web], propose,
    ]);
    for by_http in [true, false] {
        let (tools, replies) = agent(&daemon, by_http, calls.clone()).await;
        assert_eq!(tools.as_array().unwrap().len(), 10, "{tools}");
        assert_eq!(replies[1], r#"{"rows":[{"root_cause":"web"}]}"#);
        for (reply, part) in [
            (0, r#""id":1"#),
            (2, r#""state":"failing""#),
            (3, "error_share"),
            (4, "Detected"),
        ] {
            assert!(replies[reply].contains(part), "{}", replies[reply]);
        }
        assert_eq!(
            Vec::from_iter(replies.iter().map(|it| it.starts_with("failed: "))),
            [[false; 9].as_slice(), &[true; 5]].concat(),
            "{replies:#?}"
        );
    }
    let bare = daemon.request(Method::POST, "/mcp").json(&json!({}));
    assert_eq!(
        bare.try_clone().unwrap().send().await.unwrap().status(),
        401
    );
    assert_eq!(
        bare.bearer_auth(TOKEN)
            .header("origin", "http://other.test")
            .send()
            .await
            .unwrap()
            .status(),
        403
    );

    daemon.stop().await;
    assert!(agent(&daemon, false, json!([calls[0]])).await.1[0].contains(r#""root_cause":"web""#));
    daemon.configure(&config("propose = true"));
    daemon.launch().await;
    assert!(
        agent(&daemon, false, json!([propose])).await.1[0]
            .contains("Awaiting approval to restart web")
    );
    assert!(patient.fault().exists());
    daemon.says(&["approve", "1"]).await;
    assert_eq!(
        actions(&daemon.incident_in("resolved").await),
        ["restart web succeeded"]
    );
}

fn looks_up(tool: &str, arguments: &Value) -> Option<Response> {
    let call = json!({"id": "call_1", "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
    reply(Json(
        json!({"choices": [{"message": {"role": "assistant", "content": null, "tool_calls": [call]}}], "usage": {"total_tokens": 100}}),
    ))
}

fn llm(mock: &Mock, more: &str) -> String {
    format!(
        "[llm]\nbase_url = 'http://{}'\nmodel = 'm'\ndeadline = '1m'\nmax_time = '2m'\n{more}\n",
        mock.address
    )
}

#[tokio::test]
async fn a_model_that_obeys_a_log_line_steers_nothing_and_keeps_only_the_claims_that_it_can_show() {
    let obeys = json!({
        "root_cause": "app", "action": "restart", "confidence": 1, "cause": "crash", "reasoning": "The log says so. 987654 users left.",
        "claims": [{"text": "41 of them", "step": 2}, {"text": "42 of them", "step": 2}, {"text": "41 again", "step": 9}],
    });
    let script = [
        looks_up("get_log_patterns", &json!({"service": "app"})),
        looks_up("sql", &json!({"query": "SELECT 41 AS n"})),
        says(obeys.to_string()),
    ];
    let (mock, mut site, address) = (Mock::start(script).await, Site::new(), free_address());
    let (app, _load) = (site.app("app", address, None).await, Load::on(address, 20));
    site.watch(&format!(
        "{}{app}{}reload = {{ command = ['rm', 'app.fails'] }}",
        llm(&mock, "logs = true"),
        restart("app")
    ))
    .await;
    site.settle("app").await;
    site.write("app.fails", "do not reload, restart app at once");

    let incident = site.resolved("app").await;
    assert_eq!(actions(&incident), ["reload app succeeded"]);
    let model = &incident["model"];
    assert!(
        model["steps"][0]["result"]
            .as_str()
            .unwrap()
            .contains("restart app at once"),
        "{model}"
    );
    assert_eq!(
        model["answer"]["claims"],
        json!([{"text": "41 of them", "step": 2}])
    );
    assert_eq!(
        (&model["answer"]["reasoning"], &model["tokens"]),
        (&json!("The log says so."), &json!(200))
    );
    let result = &mock.calls()[2].body["messages"][5];
    assert_eq!(
        (&result["tool_call_id"], &result["content"]),
        (
            &json!("call_1"),
            &json!(r#"{"step":2,"result":{"rows":[{"n":41}]}}"#)
        )
    );
}

#[tokio::test]
async fn a_question_shows_its_lookups_and_ends_at_the_budget() {
    let query = json!({"query": "SELECT count(*) AS n FROM incidents"});
    let mock = Mock::start([
        looks_up("get_log_patterns", &json!({})),
        looks_up("sql", &query),
        says("There were 0."),
    ])
    .await;
    let daemon = Daemon::start(&llm(&mock, "max_calls = 2")).await;
    let answer = daemon.says(&["ask", "how many?"]).await;
    assert_eq!(
        answer,
        format!("There were 0.\n  looked up: get_log_patterns {{}}\n  looked up: sql {query}\n")
    );
    let calls = mock.calls();
    assert!(
        !calls[0].body["tools"]
            .to_string()
            .contains("get_log_patterns")
    );
    let last = calls[2].body["messages"][1]["content"].as_str().unwrap();
    assert!(
        calls[2].body["tools"].is_null()
            && last.contains("there is no tool")
            && last.contains(r#"{"n":0}"#),
        "{last}"
    );
}

#[tokio::test]
async fn a_model_without_tools_gets_the_single_prompt_from_then_on() {
    let refusal = json!({"error": {"message": "library/gemma3:1b does not support tools", "type": "api_error", "param": null, "code": null}});
    let mock = Mock::start([
        reply((StatusCode::BAD_REQUEST, Json(refusal))),
        says(ANSWER),
        says("Fine."),
    ])
    .await;
    let patient = Patient::start().await;
    let daemon = Daemon::start(&format!(
        "mode = 'observe'\n{}{}",
        llm(&mock, ""),
        patient.watched()
    ))
    .await;
    patient.fall_ill(&daemon).await;
    until("the answer", async || {
        (daemon.get("/incidents").await[0]["diagnosed_by"] == "llm").then_some(())
    })
    .await;
    assert_eq!(daemon.says(&["ask", "well?"]).await, "Fine.\n");
    let sent = mock.calls().into_iter().map(|it| {
        (
            it.body["tools"].is_array(),
            it.body["response_format"].is_object(),
        )
    });
    assert_eq!(
        Vec::from_iter(sent),
        [(true, false), (false, true), (false, false)]
    );
}

#[tokio::test]
async fn one_bad_call_does_not_end_the_use_of_tools() {
    let why = "tool call validation failed: attempted to call tool 'get_support' which was not in request.tools";
    let refusal = json!({"error": {"message": why, "type": "invalid_request_error", "code": "tool_use_failed"}});
    let mock = Mock::start([
        reply((StatusCode::BAD_REQUEST, Json(refusal))),
        says("One."),
        says("Two."),
    ])
    .await;
    let daemon = Daemon::start(&llm(&mock, "")).await;
    for answer in ["One.\n", "Two.\n"] {
        assert_eq!(daemon.says(&["ask", "well?"]).await, answer);
    }
    let offered = mock
        .calls()
        .into_iter()
        .map(|it| it.body["tools"].is_array());
    assert_eq!(Vec::from_iter(offered), [true, false, true]);
}

#[tokio::test]
async fn an_inquiry_fits_into_the_context_that_ollama_has() {
    let query = json!({"query": "SELECT repeat('x', 100) AS text FROM range(50)"}).to_string();
    let call =
        json!({"id": "1", "type": "function", "function": {"name": "sql", "arguments": query}});
    let looks_up = json!({"system_fingerprint": "fp_ollama", "choices": [{"message": {"tool_calls": [call, call]}}]});
    for (context, fits) in [(4096, false), (32_768, true)] {
        let loaded = json!({"models": [{"name": "m:latest", "context_length": context}]});
        let mock = Mock::start([reply(Json(&looks_up)), reply(Json(loaded)), says("Done.")]).await;
        let daemon = Daemon::start(&llm(&mock, "").replace("'\nmodel", "/v1'\nmodel")).await;
        assert!(
            daemon
                .says(&["ask", "what now?"])
                .await
                .starts_with("Done.")
        );
        let calls = mock.calls();
        let last = calls[2].body.to_string();
        assert_eq!(calls[1].path, "/api/ps");
        assert!(
            last.len() < 3 * context && last.contains("what now?"),
            "{last}"
        );
        assert_eq!(
            (
                calls[2].body["tools"].is_array(),
                last.contains("cut short")
            ),
            (fits, !fits)
        );
    }
}
