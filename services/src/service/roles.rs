//! The business routes of the three kinds of service.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::failure;
use super::redis::Redis;
use crate::http::{Client, Reply};

const CALL_DEADLINE: Duration = Duration::from_secs(3);

/// With `redis`, each request asks it how many of the item are reserved.
pub fn inventory(redis: Option<SocketAddr>) -> Router {
    Router::new()
        .route("/stock/{item}", get(stock))
        .with_state(Arc::new(redis.map(Redis::at)))
}

async fn stock(State(redis): State<Arc<Option<Redis>>>, Path(item): Path<u32>) -> Response {
    let reserved = match redis.as_ref() {
        Some(redis) => redis.count(&format!("reserved:{item}")).await,
        None => Ok(0),
    };
    let Ok(reserved) = reserved else {
        return failure(
            StatusCode::INTERNAL_SERVER_ERROR,
            "cannot read the reservations",
        );
    };
    let in_stock = fastrand::u32(1..100).saturating_sub(reserved);
    Json(json!({ "status": "ok", "item": item, "in_stock": in_stock })).into_response()
}

pub fn notification() -> Router {
    let notify = async |Json(order): Json<Value>| {
        Json(json!({ "status": "ok", "sent_for": order["order_id"] }))
    };
    Router::new().route("/notify", post(notify))
}

struct Dependencies {
    client: Client,
    inventory: SocketAddr,
    notification: SocketAddr,
}

pub fn orders(inventory: SocketAddr, notification: SocketAddr) -> Router {
    let dependencies = Dependencies {
        client: Client::new(CALL_DEADLINE),
        inventory,
        notification,
    };
    Router::new()
        .route("/checkout", get(checkout).post(checkout))
        .with_state(Arc::new(dependencies))
}

/// A dependency's trouble shows here too, so the loudest symptom is not the cause.
async fn checkout(State(to): State<Arc<Dependencies>>) -> Response {
    let (item, order_id) = (fastrand::u32(1..=5000), fastrand::u32(..));
    let stock = to
        .client
        .get(&format!("http://{}/stock/{item}", to.inventory))
        .await;
    let Ok(stock) = stock.and_then(Reply::json::<Value>) else {
        return failure(StatusCode::BAD_GATEWAY, "cannot check the stock");
    };
    let order = json!({ "order_id": order_id });
    let message = to
        .client
        .post(&format!("http://{}/notify", to.notification), &order)
        .await;
    let Ok(message) = message.and_then(Reply::json::<Value>) else {
        return failure(StatusCode::BAD_GATEWAY, "cannot confirm the order");
    };
    let whole = stock["in_stock"].is_number() && message["sent_for"] == order_id;
    let status = if whole { "ok" } else { "degraded" };
    Json(json!({ "status": status, "order_id": order_id, "item": item })).into_response()
}
