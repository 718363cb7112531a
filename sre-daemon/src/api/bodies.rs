//! Bounds requests' bodies: each in size and time, and all together in memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::error::{Error, Result};

/// Senders of events have a budget of their own, so they can't keep an operator out.
pub struct Budgets {
    ingest: Budget,
    other: Budget,
}

impl Default for Budgets {
    fn default() -> Self {
        let deadline = Duration::from_secs(30);
        Self {
            ingest: Budget::new(4 << 20, 64 << 20, deadline),
            other: Budget::new(128 << 10, 16 << 20, deadline),
        }
    }
}

struct Budget {
    each: usize,
    /// A permit for each byte.
    all: Semaphore,
    deadline: Duration,
}

impl Budget {
    fn new(each: usize, all: usize, deadline: Duration) -> Self {
        Self {
            each,
            all: Semaphore::new(all),
            deadline,
        }
    }

    /// Only bytes that have come count, so a promised length holds nothing.
    async fn receive(&self, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>)> {
        let reserve = |bytes: usize| {
            self.all.try_acquire_many(bytes as u32).map_err(|_| {
                let why = "too many bodies are on their way; try again";
                Error(StatusCode::TOO_MANY_REQUESTS, why.into())
            })
        };
        let whole = async {
            let (mut bytes, mut reserved) = (Vec::new(), reserve(0)?);
            let mut chunks = body.into_data_stream();
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|error| Error::invalid(format!("the body: {error}")))?;
                if bytes.len() + chunk.len() > self.each {
                    let why =
                        "the body is over the limit: 4 MiB for /ingest, and 128 KiB elsewhere";
                    return Err(Error(StatusCode::PAYLOAD_TOO_LARGE, why.into()));
                }
                reserved.merge(reserve(chunk.len())?);
                bytes.extend_from_slice(&chunk);
            }
            Ok((bytes, reserved))
        };
        tokio::time::timeout(self.deadline, whole)
            .await
            .map_err(|_| {
                let why = format!("the body took over {:?} to come", self.deadline);
                Error(StatusCode::REQUEST_TIMEOUT, why)
            })?
    }
}

pub async fn receive(
    State(budgets): State<Arc<Budgets>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let budget = match request.uri().path().split('/').nth(1) {
        Some("ingest") => &budgets.ingest,
        _ => &budgets.other,
    };
    let (head, body) = request.into_parts();
    let (bytes, _reserved) = budget.receive(body).await?;
    Ok(next.run(Request::from_parts(head, bytes.into())).await)
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};

    use super::*;

    fn stalled_after(bytes: usize) -> Body {
        let sent = stream::iter([std::io::Result::Ok(vec![0; bytes])]);
        Body::from_stream(sent.chain(stream::pending()))
    }

    #[tokio::test]
    async fn stalled_bodies_hold_only_so_much_for_so_long() {
        let budget = Budget::new(100, 150, Duration::from_millis(50));
        let status = async |body| {
            budget
                .receive(body)
                .await
                .err()
                .map(|error| error.0.as_u16())
        };
        let mut stalled = Box::pin(status(stalled_after(100)));
        assert!((&mut stalled).now_or_never().is_none());
        assert_eq!(status(vec![0; 50].into()).await, None);
        assert_eq!(status(vec![0; 51].into()).await, Some(429));
        assert_eq!(stalled.await, Some(408));
        assert_eq!(status(vec![0; 100].into()).await, None);
        assert_eq!(status(stalled_after(101)).await, Some(413));
    }
}
