//! The shop's real processes, without the daemon.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shop::http::{Client, Reply};
use shop::service::SECRET_VARIABLE;
use shop::traffic::Counts;
use shop::wait_until;
use tempfile::TempDir;

const SECRET: &str = "open sesame";
const PATIENCE: Duration = Duration::from_secs(30);

struct Process {
    child: Child,
    address: String,
}

impl Process {
    fn start(secret: &str, arguments: &[&str]) -> Self {
        let mut shop = Command::new(env!("CARGO_BIN_EXE_shop"));
        shop.args(arguments)
            .arg("--listen=127.0.0.1:0")
            .env(SECRET_VARIABLE, secret);
        let mut child = shop.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Self {
            child,
            address: line.strip_prefix("listening on ").unwrap().to_owned(),
        }
    }

    fn service(role: &str, state: &TempDir, more: &[&str]) -> Self {
        let state = format!("--state={}", state.path().join(role).display());
        Self::start(SECRET, &[&[role, &state], more].concat())
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    async fn get(&self, path: &str) -> Reply {
        Client::new(PATIENCE).get(&self.url(path)).await.unwrap()
    }

    async fn json(&self, path: &str) -> Value {
        self.get(path).await.json().unwrap()
    }

    async fn post(&self, secret: &str, path: &str, body: Value) -> Reply {
        Client::new(PATIENCE)
            .with_bearer(secret)
            .post(&self.url(path), &body)
            .await
            .unwrap()
    }

    async fn enable(&self, fault: Value) {
        self.post(SECRET, "/chaos/enable", fault)
            .await
            .success()
            .unwrap();
    }

    async fn disable(&self) {
        self.post(SECRET, "/chaos/disable", json!({}))
            .await
            .success()
            .unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

struct Shop {
    orders: Process,
    inventory: Process,
    notification: Process,
    _state: TempDir,
}

fn open_shop() -> Shop {
    let state = TempDir::new().unwrap();
    let inventory = Process::service("inventory", &state, &[]);
    let notification = Process::service("notification", &state, &[]);
    let calls = [
        "--inventory",
        &inventory.address,
        "--notification",
        &notification.address,
    ];
    let orders = Process::service("orders", &state, &calls);
    Shop {
        orders,
        inventory,
        notification,
        _state: state,
    }
}

#[tokio::test]
async fn latency_and_errors_reach_the_checkout_but_not_the_health_check() {
    let shop = open_shop();
    assert_eq!(shop.orders.json("/checkout").await["status"], "ok");

    shop.inventory
        .enable(json!({"mode": "latency", "latency_min": 0.3, "latency_max": 0.4}))
        .await;
    let began = Instant::now();
    assert!(shop.orders.json("/checkout").await["order_id"].is_number());
    assert!(began.elapsed() >= Duration::from_millis(300));
    assert_eq!(shop.inventory.json("/health").await["status"], "ok");

    shop.inventory
        .enable(json!({"mode": "errors", "error_rate": 1.0}))
        .await;
    assert_eq!(shop.orders.get("/checkout").await.status, 502);
    assert_eq!(shop.inventory.json("/health").await["status"], "ok");

    let metrics = shop.inventory.get("/metrics").await.body;
    assert!(
        metrics.contains("shop_request_duration_seconds_count{status=\"200\"} 2\n"),
        "{metrics}"
    );
    assert!(
        metrics.contains("shop_request_duration_seconds_count{status=\"500\"} 1\n"),
        "{metrics}"
    );
}

#[tokio::test]
async fn a_degraded_service_says_so_and_spoils_the_checkout() {
    let shop = open_shop();
    for service in [&shop.orders, &shop.inventory, &shop.notification] {
        service.enable(json!({"mode": "degraded"})).await;
        assert_eq!(service.json("/health").await["status"], "degraded");
        assert_eq!(shop.orders.json("/checkout").await["status"], "degraded");
        service.disable().await;
        assert_eq!(shop.orders.json("/checkout").await["status"], "ok");
    }
}

#[tokio::test]
async fn a_hang_stalls_all_but_the_switch_and_its_caller_gives_up() {
    let shop = open_shop();
    shop.inventory.enable(json!({"mode": "hang"})).await;
    let (client, url) = (Client::new(PATIENCE), shop.inventory.url("/health"));
    let health = tokio::spawn(async move { client.get(&url).await });
    assert_eq!(shop.orders.get("/checkout").await.status, 502);
    assert!(!health.is_finished());
    shop.inventory.disable().await;
    assert_eq!(health.await.unwrap().unwrap().status, 200);
}

#[tokio::test]
async fn a_crash_ends_the_process() {
    let mut shop = open_shop();
    shop.notification.enable(json!({"mode": "crash"})).await;
    let ended = async || Ok(shop.notification.child.try_wait()?);
    assert_eq!(
        wait_until("the crash", PATIENCE, ended)
            .await
            .unwrap()
            .code(),
        Some(1)
    );
    assert_eq!(shop.orders.get("/checkout").await.status, 502);
}

#[tokio::test]
async fn a_restart_cures_a_fault_unless_it_is_persistent() {
    let state = TempDir::new().unwrap();
    let start = || Process::service("inventory", &state, &[]);
    start().enable(json!({"mode": "degraded"})).await;
    assert_eq!(start().json("/health").await["status"], "ok");

    start()
        .enable(json!({"mode": "degraded", "persistent": true}))
        .await;
    assert_eq!(start().json("/health").await["status"], "degraded");
    start().disable().await;
    assert_eq!(start().json("/health").await["status"], "ok");
}

#[tokio::test]
async fn the_switch_refuses_strangers_and_nonsense() {
    let state = TempDir::new().unwrap();
    let inventory = Process::service("inventory", &state, &[]);
    let degraded = json!({"mode": "degraded"});
    for secret in ["", "open", "open sesame!"] {
        assert_eq!(
            inventory
                .post(secret, "/chaos/enable", degraded.clone())
                .await
                .status,
            401
        );
    }
    for (fault, cause) in [
        (json!({"mode": "fire"}), "unknown variant `fire`"),
        (json!({"mode": "errors", "rate": 1}), "unknown field `rate`"),
        (json!({"mode": "errors", "error_rate": 50}), "from 0 to 1"),
        (json!({"mode": "latency", "latency_min": -1}), "are seconds"),
        (
            json!({"mode": "latency", "latency_min": 2000, "latency_max": 5000}),
            "are seconds",
        ),
    ] {
        let reply = inventory.post(SECRET, "/chaos/enable", fault).await;
        assert!(
            reply.status == 400 && reply.body.contains(cause),
            "{reply:?}"
        );
    }
    assert_eq!(inventory.json("/health").await["status"], "ok");

    let locked = Process::start(
        "",
        &["inventory", "--state", state.path().to_str().unwrap()],
    );
    assert_eq!(locked.post("", "/chaos/enable", degraded).await.status, 403);
}

#[tokio::test]
async fn the_generator_gives_each_order_one_outcome() {
    let shop = open_shop();
    let traffic = Process::start(
        SECRET,
        &["traffic", "--seconds=120", "--target", &shop.orders.address],
    );
    let counts_when = async |reached: fn(&Counts) -> bool| {
        let counts = async || Ok(Some(traffic.get("/counts").await.json()?).filter(reached));
        wait_until("orders", PATIENCE, counts).await.unwrap()
    };
    let healthy = counts_when(|counts| counts.ok >= 20).await;
    assert_eq!(healthy.degraded, 0);

    shop.inventory.enable(json!({"mode": "degraded"})).await;
    counts_when(|counts| counts.degraded >= 5).await;
    shop.inventory.enable(json!({"mode": "errors"})).await;
    counts_when(|counts| counts.failed >= 5).await;
    shop.inventory
        .enable(json!({"mode": "latency", "latency_min": 1.1, "latency_max": 1.1}))
        .await;
    let end = counts_when(|counts| counts.slow >= 5).await;
    assert!(end.in_flight > 20, "it must not wait for replies: {end:?}");
    assert!(end.last_bad_sent > healthy.last_bad_sent);
    assert_eq!(
        end.sent,
        end.in_flight + end.ok + end.slow + end.degraded + end.failed + end.shed
    );
}

#[test]
fn the_generator_stays_on_loopback() {
    let mut traffic = Command::new(env!("CARGO_BIN_EXE_shop"));
    // With no time to run, nothing would be sent even if the check were missing.
    traffic.args([
        "traffic",
        "--seconds=0",
        "--target=0.0.0.0:0",
        "--listen=127.0.0.1:0",
    ]);
    let error = traffic.output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&error).contains("not a loopback address"));
}
