//! A service's own figures, to compare with what the probe sees.

use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type ByStatus = Family<[(&'static str, u16); 1], Histogram>;

pub(super) struct Metrics {
    registry: Registry,
    durations: ByStatus,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let durations =
            ByStatus::new_with_constructor(|| Histogram::new(exponential_buckets(0.005, 2.0, 12)));
        let mut registry = Registry::default();
        let help = "Time to answer a business request";
        registry.register("shop_request_duration_seconds", help, durations.clone());
        Self {
            registry,
            durations,
        }
    }

    pub(super) fn record(&self, status: StatusCode, took: Duration) {
        self.durations
            .get_or_create(&[("status", status.as_u16())])
            .observe(took.as_secs_f64());
    }

    pub(super) fn exposition(&self) -> Response {
        let mut text = String::new();
        match encode(&mut text, &self.registry) {
            Ok(()) => ([(CONTENT_TYPE, OPENMETRICS)], text).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}
