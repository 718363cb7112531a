//! What every shop service has: `/health`, `/metrics`, a bounded capacity and a fault switch.

mod capacity;
mod chaos;
pub(crate) mod files;
mod metrics;
mod redis;
mod roles;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use clap::Args;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use self::capacity::Capacity;
use self::chaos::Chaos;
pub(crate) use self::chaos::require_secret;
use self::metrics::Metrics;
pub use self::roles::{inventory, notification, orders};
use crate::Mode;

/// The variable that holds the secret of the chaos routes. Without it they refuse everyone.
pub const SECRET_VARIABLE: &str = "SHOP_CHAOS_SECRET";
/// In a service's state folder: its persistent fault.
pub(crate) const FAULT_FILE: &str = "fault.json";
/// In a service's state folder: a line with the process id for every start.
pub(crate) const STARTS_FILE: &str = "starts";

#[derive(Args)]
pub struct Settings {
    #[arg(long)]
    listen: SocketAddr,
    /// A folder for what outlives the process: a persistent fault, and the record of starts
    #[arg(long, value_name = "FOLDER")]
    state: PathBuf,
    /// Requests a second that it can serve; the rest queue for up to 2 s, then get 503
    #[arg(long, default_value = "600")]
    capacity: NonZeroU32,
}

struct Service {
    chaos: Arc<Chaos>,
    capacity: Capacity,
    metrics: Metrics,
}

/// Serves `business` routes, such as [`inventory`], until the process is ended.
pub async fn serve(settings: Settings, business: Router) -> Result<()> {
    let Settings {
        listen,
        state,
        capacity,
    } = settings;
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}"))?;
    fs::create_dir_all(&state)
        .and_then(|()| {
            OpenOptions::new()
                .create(true)
                .append(true)
                .open(state.join(STARTS_FILE))
        })
        .and_then(|mut starts| starts.write_all(format!("{}\n", std::process::id()).as_bytes()))
        .with_context(|| format!("cannot write in {}", state.display()))?;

    let chaos = Chaos::restore(state.join(FAULT_FILE), files::Files::open(&state)?)?;
    let service = Arc::new(Service {
        chaos: Arc::clone(&chaos),
        capacity: Capacity::per_second(capacity),
        metrics: Metrics::new(),
    });
    let app = Router::new()
        .route("/health", get(health))
        .route("/metrics", get(exposition))
        .with_state(Arc::clone(&service))
        .merge(business.route_layer(from_fn_with_state(service, measure)))
        .merge(chaos::routes(chaos));
    println!("listening on {}", listener.local_addr()?);
    // A connection that refuses the option is only a little slower.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, app).await?)
}

async fn health(State(service): State<Arc<Service>>) -> Json<Value> {
    match service.chaos.once_responsive().await {
        Some(fault) if fault.mode == Mode::Degraded => degraded(),
        _ => Json(json!({ "status": "ok" })),
    }
}

async fn exposition(State(service): State<Arc<Service>>) -> Response {
    service.chaos.once_responsive().await;
    service.metrics.exposition()
}

async fn measure(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let response = work(&service, request, next).await;
    service.metrics.record(response.status(), began.elapsed());
    response
}

async fn work(service: &Service, request: Request, next: Next) -> Response {
    let fault = service.chaos.once_responsive().await;
    let Some(done) = service.capacity.book(Instant::now()) else {
        return failure(StatusCode::SERVICE_UNAVAILABLE, "overloaded");
    };
    tokio::time::sleep_until(done.into()).await;
    if let Err(error) = service.chaos.files.spool_request() {
        eprintln!("ERROR cannot serve the request: {error}");
        return failure(StatusCode::INTERNAL_SERVER_ERROR, "internal error");
    }
    match fault {
        Some(fault) if fault.mode == Mode::Latency => {
            let spread = fault.latency_max - fault.latency_min;
            let delay = Duration::from_secs_f64(fault.latency_min + fastrand::f64() * spread);
            tokio::time::sleep(delay).await;
        }
        Some(fault) if fault.mode == Mode::Errors && fastrand::f64() < fault.error_rate => {
            return failure(StatusCode::INTERNAL_SERVER_ERROR, "internal error");
        }
        _ => {}
    }
    let response = next.run(request).await;
    if fault.is_some_and(|fault| fault.mode == Mode::Degraded) {
        return degraded().into_response();
    }
    response
}

fn degraded() -> Json<Value> {
    Json(json!({ "status": "degraded" }))
}

fn failure(status: StatusCode, error: &str) -> Response {
    (status, Json(json!({ "error": error }))).into_response()
}
