//! Bounds the work that clients can give the store, so that the loop always has a core and a thread.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use sre_store::QUERY_DEADLINE;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{Error, Result};

pub struct Queues {
    /// The daemon's own queries, for charts and lists.
    pub reads: Queue,
    /// Users' queries, and snapshots.
    pub sql: Queue,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            reads: Queue::new(2, 64, Duration::from_secs(5)),
            sql: Queue::new(1, 64, QUERY_DEADLINE * 2),
        }
    }
}

pub struct Queue {
    running: Arc<Semaphore>,
    waiting: Semaphore,
    patience: Duration,
}

impl Queue {
    fn new(running: usize, waiting: usize, patience: Duration) -> Self {
        Self {
            running: Arc::new(Semaphore::new(running)),
            waiting: Semaphore::new(waiting),
            patience,
        }
    }

    pub async fn turn(&self) -> Result<OwnedSemaphorePermit> {
        let turn = async {
            let _place = self.waiting.try_acquire().ok()?;
            let turn = self.running.clone().acquire_owned();
            tokio::time::timeout(self.patience, turn).await.ok()?.ok()
        };
        turn.await.ok_or_else(|| {
            Error(
                StatusCode::TOO_MANY_REQUESTS,
                "other queries are waiting; try again".into(),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_queue_refuses_at_once_and_keeps_those_in_it() {
        let queue = Queue::new(1, 1, Duration::from_secs(600));
        let first = queue.turn().await.ok().unwrap();
        let mut second = Box::pin(queue.turn());
        assert!((&mut second).now_or_never().is_none());
        let third = queue.turn().now_or_never().unwrap();
        assert_eq!(third.err().unwrap().0, StatusCode::TOO_MANY_REQUESTS);
        drop(first);
        assert!(second.await.is_ok());
    }

    #[tokio::test]
    async fn nobody_waits_for_ever() {
        let queue = Queue::new(1, 1, Duration::from_millis(10));
        let _first = queue.turn().await.ok().unwrap();
        assert!(queue.turn().await.is_err());
    }
}
