//! The whole loop on the shop, with real processes and the real probe.

use std::time::Duration;

use serde_json::{Value, json};
use shop::{Mode, Options, Programs, SERVICES, Stack};

use crate::fixture::{actions, checkout, until};

/// A third of the demo's traffic, since the tests' build is not optimised.
async fn shop(options: Options) -> Stack {
    let stack = Stack::start(
        &Programs::beside(env!("CARGO_BIN_EXE_sre-daemon")),
        Options {
            rate: 30,
            // The tests beside this one fill the CPU, and a daemon on a starved host holds back.
            env: vec![("SRE_PRESSURE_DIR".into(), "/nonexistent".into())],
            ..options
        },
    )
    .await
    .unwrap();
    stack.warm_up(Duration::from_secs(12)).await.unwrap();
    stack
}

fn with(extra_toml: &str) -> Options {
    Options {
        extra_toml: extra_toml.into(),
        ..Options::default()
    }
}

async fn newest(stack: &Stack, what: &str, is: impl Fn(&Value) -> bool) -> Value {
    until(what, async || {
        stack.incidents().await.ok()?.into_iter().next().filter(&is)
    })
    .await
}

/// On a busy host, another service may be short of CPU meanwhile, and have an incident of its own.
async fn closed(stack: &Stack, culprit: &str) -> Value {
    until("the incident to close", async || {
        let mut incidents = stack.incidents().await.ok()?.into_iter();
        incidents.find(|it| it["root_cause"] == culprit && !it["closed_at"].is_null())
    })
    .await
}

async fn service(stack: &Stack, name: &str) -> Value {
    let services: Vec<Value> = stack.get("/services").await.unwrap().json().unwrap();
    services
        .into_iter()
        .find(|service| service["name"] == name)
        .unwrap()
}

fn restarts(stack: &Stack) -> [usize; 4] {
    SERVICES.map(|name| stack.starts(name).unwrap().len() - 1)
}

#[tokio::test]
async fn a_fault_behind_a_green_health_check_is_healed_and_then_remembered() {
    let mut stack = shop(Options::default()).await;
    assert_eq!(
        service(&stack, "orders-1").await["calls"],
        json!(["inventory", "notification"])
    );
    stack.inject("inventory", Mode::Errors).await.unwrap();

    let incident = closed(&stack, "inventory").await;
    assert_eq!(stack.incidents().await.unwrap().len(), 1);
    assert_eq!(
        [
            &incident["root_cause"],
            &incident["state"],
            &incident["diagnosed_by"]
        ],
        ["inventory", "resolved", "evidence"]
    );
    assert_eq!(actions(&incident), ["restart inventory succeeded"]);
    assert_eq!(restarts(&stack), [0, 0, 1, 0]);
    assert!(
        incident["postmortem"]
            .as_str()
            .unwrap()
            .contains("The root cause was inventory")
    );
    assert!(incident["impact"]["inventory"]["errors"].as_u64().unwrap() > 0);
    let bad_polls =
        "SELECT count(*) AS n FROM polls WHERE service = 'inventory' AND status_code >= 500";
    assert_eq!(
        stack
            .post("/sql", &json!({"sql": bad_polls}))
            .await
            .unwrap()
            .json::<Value>()
            .unwrap(),
        json!([{"n": 0}])
    );
    let owner =
        std::fs::metadata(format!("/proc/{}", stack.starts("inventory").unwrap()[1])).unwrap();
    assert_ne!(std::os::unix::fs::MetadataExt::uid(&owner), 0);

    assert!(stack.stop_daemon().await.unwrap().success());
    stack.start_daemon().await.unwrap();
    assert_eq!(service(&stack, "inventory").await["k"], 2.9);
    until("the call graph", async || {
        (service(&stack, "orders-2").await["calls"][1] == "notification").then_some(())
    })
    .await;
    let fault = json!({"service": "inventory", "mode": "errors"});
    assert_eq!(stack.post("/break-it", &fault).await.unwrap().status, 200);
    assert_eq!(stack.post("/break-it", &fault).await.unwrap().status, 409);
    let again = newest(&stack, "the repeat", |repeat| {
        repeat["id"] == 2 && repeat["state"] == "resolved"
    })
    .await;
    assert_eq!(
        (&again["diagnosed_by"], &again["similar_cases"]),
        (&json!("memory"), &json!([1]))
    );
    assert_eq!(restarts(&stack), [0, 0, 2, 0]);
}

#[tokio::test]
async fn a_bad_replica_is_drained_restarted_and_given_its_traffic_back() {
    let stack = shop(Options::default()).await;
    stack.inject("orders-2", Mode::Hang).await.unwrap();
    let incident = closed(&stack, "orders-2").await;
    assert_eq!(
        actions(&incident),
        [
            "traffic_shift orders-2 contained",
            "restart orders-2 succeeded"
        ]
    );
    until("its traffic to return", async || {
        let replica = service(&stack, "orders-2").await;
        (replica["drained"] == false && replica["figures"]["requests"].as_f64()? > 5.0)
            .then_some(())
    })
    .await;
    assert_eq!(restarts(&stack), [0, 1, 0, 0]);
}

#[tokio::test]
#[ignore = "the model gets only idle CPU, so `cargo xtask test model` runs this alone"]
async fn the_loop_heals_whatever_a_real_small_model_says() {
    let ollama = Some(checkout().join("target/tools/ollama"));
    let stack = shop(Options {
        ollama,
        ..with("[llm]\ndeadline = '90s'")
    })
    .await;
    stack.inject("inventory", Mode::Errors).await.unwrap();
    // The model fills the CPU, which may open incidents of its own.
    let asked = until("the model's answer", async || {
        let first = stack.incidents().await.ok()?.pop()?;
        (!first["model"].is_null()).then_some(first)
    })
    .await;
    let (model, by) = (&asked["model"], &asked["diagnosed_by"]);
    assert!(
        model["reply"]
            .as_str()
            .is_some_and(|reply| reply.contains("root_cause")),
        "{model}"
    );
    assert!(
        by == "evidence" || model["answer"]["root_cause"] == "inventory",
        "{asked}"
    );
    until("the restart", async || {
        (restarts(&stack)[2] == 1).then_some(())
    })
    .await;
    assert_eq!(
        [
            restarts(&stack)[0],
            restarts(&stack)[1],
            restarts(&stack)[3]
        ],
        [0; 3]
    );
}
