//! The shop's customers. Orders arrive at random whether or not earlier ones were answered.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use axum::extract::State;
use axum::http::Method;
use axum::middleware::from_fn;
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep_until};

use crate::http::{Client, Reply};
use crate::service::require_secret;

const MAX_IN_FLIGHT: u64 = 2000;
/// A well shop has about three.
const USUAL_IN_FLIGHT: u64 = 20;
const CUSTOMER_PATIENCE: Duration = Duration::from_secs(5);
const SLOW: Duration = Duration::from_secs(1);
const SURGE_FACTOR: f64 = 4.0;
/// After a longer stall of this process the missed orders are skipped, not sent in one burst.
const MAX_BACKLOG: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Settings {
    /// Where `/checkout` is served; loopback only
    #[arg(long)]
    target: SocketAddr,
    /// Where to serve `GET /counts` and `POST /surge`; loopback only
    #[arg(long)]
    listen: SocketAddr,
    /// Orders a second, on average
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// Swing between 0.3 and 1.7 times the rate, every few seconds
    #[arg(long)]
    bursty: bool,
    /// Stop after this long
    #[arg(long, default_value_t = 86_400)]
    seconds: u32,
}

/// What became of the orders so far. Each one sent is in flight or has exactly one outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub sent: u64,
    pub in_flight: u64,
    pub ok: u64,
    /// Complete, but after more than a second.
    pub slow: u64,
    /// 200 with a bad or missing field.
    pub degraded: u64,
    /// An error status, no reply within 5 s, or no room among the orders in flight.
    pub failed: u64,
    /// 429.
    pub shed: u64,
    /// When the latest slow, degraded or failed order was sent.
    pub last_bad_sent: Option<SystemTime>,
}

impl Counts {
    /// Whether no order sent within `time` went wrong, and none are piling up unanswered.
    pub fn flowed_for(&self, time: Duration) -> bool {
        let long_ago = |sent: SystemTime| sent.elapsed().is_ok_and(|since| since >= time);
        self.in_flight <= USUAL_IN_FLIGHT && self.last_bad_sent.is_none_or(long_ago)
    }
}

/// The body of `POST /surge`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Surge {
    pub(crate) on: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ok,
    Slow,
    Degraded,
    Failed,
    Shed,
}

#[derive(Default)]
struct OpenRequests {
    counts: Counts,
    surging: bool,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<OpenRequests>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, OpenRequests> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn run(settings: Settings) -> Result<()> {
    for address in [settings.target, settings.listen] {
        ensure!(
            address.ip().is_loopback(),
            "{address} is not a loopback address"
        );
    }
    let shared = Shared::default();
    let counts = async |State(shared): State<Shared>| Json(shared.lock().counts);
    let surge = async |State(shared): State<Shared>, Json(surge): Json<Surge>| {
        shared.lock().surging = surge.on;
    };
    let app = Router::new()
        .route("/surge", post(surge).route_layer(from_fn(require_secret)))
        .route("/counts", get(counts))
        .with_state(shared.clone());
    let listener = TcpListener::bind(settings.listen)
        .await
        .with_context(|| format!("cannot listen on {}", settings.listen))?;
    println!("listening on {}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, app) => served?,
        () = generate(&settings, &shared) => {}
    }
    Ok(())
}

async fn generate(settings: &Settings, shared: &Shared) {
    let client = Client::new(CUSTOMER_PATIENCE);
    let url: Arc<str> = format!("http://{}/checkout", settings.target).into();
    let mut next = Instant::now();
    let end = next + Duration::from_secs(settings.seconds.into());
    let (mut swing, mut swing_ends) = (1.0, next);
    while next < end {
        sleep_until(next).await;
        tokio::spawn(order(client.clone(), Arc::clone(&url), shared.clone()));

        if settings.bursty && next >= swing_ends {
            swing = 0.3 + 1.4 * fastrand::f64();
            swing_ends = next + Duration::from_millis(fastrand::u64(500..4000));
        }
        let factor = if shared.lock().surging {
            SURGE_FACTOR
        } else {
            swing
        };
        next = next_arrival(next, f64::from(settings.rate) * factor);
    }
}

/// The arrival after `last`, in a Poisson stream of `rate` a second.
pub(crate) fn next_arrival(last: Instant, rate: f64) -> Instant {
    let exponential = -(1.0 - fastrand::f64()).ln();
    let next = last + Duration::from_secs_f64(exponential / rate);
    if next.elapsed() > MAX_BACKLOG {
        Instant::now()
    } else {
        next
    }
}

async fn order(client: Client, url: Arc<str>, shared: Shared) {
    let (sent_at, began) = (SystemTime::now(), Instant::now());
    let has_room = {
        let counts = &mut shared.lock().counts;
        counts.sent += 1;
        counts.in_flight += 1;
        counts.in_flight <= MAX_IN_FLIGHT
    };
    // A POST, which the gateway never repeats, so that a lost order is counted as lost.
    let outcome = if has_room {
        judge(client.send(Method::POST, &url, None).await, began.elapsed())
    } else {
        Outcome::Failed
    };

    let counts = &mut shared.lock().counts;
    counts.in_flight -= 1;
    *match outcome {
        Outcome::Ok => &mut counts.ok,
        Outcome::Slow => &mut counts.slow,
        Outcome::Degraded => &mut counts.degraded,
        Outcome::Failed => &mut counts.failed,
        Outcome::Shed => &mut counts.shed,
    } += 1;
    if !matches!(outcome, Outcome::Ok | Outcome::Shed) {
        counts.last_bad_sent = counts.last_bad_sent.max(Some(sent_at));
    }
}

fn judge(reply: Result<Reply>, took: Duration) -> Outcome {
    if reply.as_ref().is_ok_and(|reply| reply.status == 429) {
        return Outcome::Shed;
    }
    match reply.and_then(Reply::json::<Value>) {
        Err(_) => Outcome::Failed,
        Ok(order) if order["status"] != "ok" || order["order_id"].is_null() => Outcome::Degraded,
        Ok(_) if took > SLOW => Outcome::Slow,
        Ok(_) => Outcome::Ok,
    }
}
