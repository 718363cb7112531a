//! A plain HTTP client for JSON on loopback. With no TLS to set up, a service starts in milliseconds.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, Request};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    /// Fails unless the status is 2xx.
    pub fn success(self) -> Result<Self> {
        ensure!(
            (200..300).contains(&self.status),
            "status {}: {}",
            self.status,
            self.body
        );
        Ok(self)
    }

    /// The body of a 2xx reply.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let body = self.success()?.body;
        serde_json::from_str(&body).with_context(|| format!("unexpected reply {body}"))
    }
}

#[derive(Clone)]
pub struct Client {
    pool: legacy::Client<HttpConnector, Body>,
    deadline: Duration,
    bearer: Option<String>,
}

impl Client {
    pub fn new(deadline: Duration) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(10))
            .build(connector);
        Self {
            pool,
            deadline,
            bearer: None,
        }
    }

    pub fn with_bearer(self, token: &str) -> Self {
        Self {
            bearer: Some(format!("Bearer {token}")),
            ..self
        }
    }

    pub async fn get(&self, url: &str) -> Result<Reply> {
        self.send(Method::GET, url, None).await
    }

    pub async fn post(&self, url: &str, body: &Value) -> Result<Reply> {
        self.send(Method::POST, url, Some(body)).await
    }

    pub async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Reply> {
        let mut request = Request::builder().method(&method).uri(url);
        if let Some(bearer) = &self.bearer {
            request = request.header(AUTHORIZATION, bearer);
        }
        let request = match body {
            Some(json) => request
                .header(CONTENT_TYPE, "application/json")
                .body(json.to_string().into()),
            None => request.body(Body::empty()),
        }?;
        let exchange = async {
            let (head, body) = self.pool.request(request).await?.into_parts();
            let body = to_bytes(Body::new(body), MAX_REPLY_BYTES).await?;
            let body = String::from_utf8_lossy(&body).into_owned();
            anyhow::Ok(Reply {
                status: head.status.as_u16(),
                body,
            })
        };
        let outcome = tokio::time::timeout(self.deadline, exchange).await;
        outcome
            .unwrap_or_else(|late| Err(late.into()))
            .with_context(|| format!("{method} {url}"))
    }
}
