//! The HTTP API, and the dashboard's files.

mod agents;
mod ask;
mod bodies;
mod chaos;
mod connections;
mod dashboard;
mod data;
mod error;
mod guard;
mod incidents;
pub mod model;
mod operator;
mod status;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, middleware};
use tokio::net::TcpListener;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Info, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use guard::Tokens;

use crate::engine::Daemon;

const CONNECTIONS: connections::ConnectionLimits = connections::ConnectionLimits {
    connections: 1000,
    header_deadline: Duration::from_secs(75),
};

struct Api {
    daemon: Arc<Daemon>,
    guard: guard::Guard,
    turns: turns::Queues,
    injection: tokio::sync::Mutex<Option<chaos::Injection>>,
}

type Shared = axum::extract::State<Arc<Api>>;

fn routes() -> OpenApiRouter<Arc<Api>> {
    OpenApiRouter::new()
        .routes(routes!(status::health))
        .routes(routes!(status::token))
        .routes(routes!(status::overview))
        .routes(routes!(status::events))
        .routes(routes!(status::services))
        .routes(routes!(status::fleet))
        .routes(routes!(status::metrics))
        .routes(routes!(data::series))
        .routes(routes!(data::signals))
        .routes(routes!(data::service_routes))
        .routes(routes!(data::service_level))
        .routes(routes!(data::slowest))
        .routes(routes!(data::logs))
        .routes(routes!(data::changes))
        .routes(routes!(data::sql))
        .routes(routes!(data::snapshot))
        .routes(routes!(incidents::incidents))
        .routes(routes!(incidents::incident))
        .routes(routes!(incidents::learning))
        .routes(routes!(incidents::report))
        .routes(routes!(operator::approve))
        .routes(routes!(operator::reject))
        .routes(routes!(operator::propose))
        .routes(routes!(operator::retry))
        .routes(routes!(operator::correct))
        .routes(routes!(operator::pause))
        .routes(routes!(operator::resume))
        .routes(routes!(operator::silence))
        .routes(routes!(operator::end_silence))
        .routes(routes!(operator::deployed))
        .routes(routes!(operator::undrain))
        .routes(routes!(operator::stacks))
        .routes(routes!(ask::query))
        .routes(routes!(agents::tool))
        .routes(routes!(agents::serve_mcp))
        .routes(routes!(chaos::break_it))
        .routes(routes!(data::ingest))
        .routes(routes!(data::ingest_for))
}

pub fn openapi() -> OpenApi {
    let mut document = routes().into_openapi();
    document.info = Info::new("sre-daemon", env!("CARGO_PKG_VERSION"));
    document.info.description = Some(
        "Every 4xx and 5xx has the body {\"error\": TEXT}. On loopback, /health and /metrics need no token.".into(),
    );
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(
        "token",
        SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
    );
    components.schemas.insert(
        "Refusal".into(),
        <model::Refusal as utoipa::PartialSchema>::schema(),
    );
    document.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    document
}

/// Runs until the daemon stops.
pub async fn serve(listener: TcpListener, daemon: Arc<Daemon>, tokens: Tokens) {
    let mut view = daemon.watch();
    let api = Arc::new(Api {
        daemon,
        guard: guard::Guard::new(tokens),
        turns: turns::Queues::default(),
        injection: None.into(),
    });
    let app = axum::Router::from(routes())
        .route("/openapi.json", get(async || Json(openapi())))
        .route("/", get(dashboard::file))
        .route("/assets/{*path}", get(dashboard::file))
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(
            Arc::default(),
            bodies::receive,
        ))
        .layer(middleware::from_fn_with_state(api.clone(), guard::admit))
        .layer(CatchPanicLayer::new())
        .layer(middleware::map_response(error::as_json))
        .layer(middleware::map_response(guard::secure))
        .with_state(api);
    let stop = async move { drop(view.wait_for(|view| view.stopping).await) };
    connections::serve(listener, app, CONNECTIONS, stop).await;
}
