//! The fault switch: `POST /chaos/enable` and `POST /chaos/disable`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io, process};

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use super::files::Files;
use super::{SECRET_VARIABLE, failure};
use crate::{Fault, Mode};

const MAX_BODY_BYTES: usize = 4096;
/// Long enough for the reply to `/chaos/enable` to leave.
const CRASH_DELAY: Duration = Duration::from_millis(50);

pub(super) struct Chaos {
    fault: watch::Sender<Option<Fault>>,
    file: PathBuf,
    pub(super) files: Files,
}

impl Chaos {
    pub(super) fn restore(file: PathBuf, files: Files) -> Result<Arc<Self>> {
        let chaos = Self {
            fault: watch::Sender::new(None),
            file,
            files,
        };
        if chaos.file.exists() {
            let fault = Fault::parse(&fs::read(&chaos.file)?);
            chaos.begin(Some(
                fault.with_context(|| format!("in {}", chaos.file.display()))?,
            ));
        }
        Ok(Arc::new(chaos))
    }

    /// Waits out a hang, and returns the fault that applies then.
    pub(super) async fn once_responsive(&self) -> Option<Fault> {
        let stalls = |fault: Fault| matches!(fault.mode, Mode::Hang | Mode::Crash);
        *self
            .fault
            .subscribe()
            .wait_for(|fault| !fault.is_some_and(stalls))
            .await
            .ok()?
    }

    fn switch(&self, fault: Option<Fault>) -> Response {
        if let Err(error) = self.remember(fault.filter(|fault| fault.persistent)) {
            eprintln!("cannot write {}: {error}", self.file.display());
            return failure(
                StatusCode::INTERNAL_SERVER_ERROR,
                "cannot write the state folder",
            );
        }
        self.begin(fault);
        Json(json!({ "fault": fault })).into_response()
    }

    fn remember(&self, fault: Option<Fault>) -> io::Result<()> {
        match fault {
            Some(fault) => fs::write(&self.file, serde_json::to_vec(&fault)?),
            None if self.file.exists() => fs::remove_file(&self.file),
            None => Ok(()),
        }
    }

    fn begin(&self, fault: Option<Fault>) {
        if fault.is_none() {
            self.files.mend();
        }
        self.fault
            .send_replace(fault.filter(|fault| !self.files.spoil(fault.mode)));
        if fault.is_some_and(|fault| fault.mode == Mode::Crash) {
            tokio::spawn(async {
                tokio::time::sleep(CRASH_DELAY).await;
                process::exit(1);
            });
        }
    }
}

pub(super) fn routes(chaos: Arc<Chaos>) -> Router {
    Router::new()
        .route("/chaos/enable", post(enable))
        .route("/chaos/disable", post(disable))
        .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .route_layer(from_fn(require_secret))
        .with_state(chaos)
}

pub(crate) async fn require_secret(request: Request, next: Next) -> Response {
    let secret = env::var(SECRET_VARIABLE).unwrap_or_default();
    if secret.is_empty() {
        return failure(
            StatusCode::FORBIDDEN,
            &format!("{SECRET_VARIABLE} was not set at start"),
        );
    }
    let header = request.headers().get(AUTHORIZATION);
    let offered = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if !offered.is_some_and(|offered| offered.ct_eq(secret.as_bytes()).into()) {
        return failure(
            StatusCode::UNAUTHORIZED,
            "send the chaos secret as a bearer token",
        );
    }
    next.run(request).await
}

async fn enable(State(chaos): State<Arc<Chaos>>, body: Bytes) -> Response {
    match Fault::parse(&body) {
        Ok(fault) => chaos.switch(Some(fault)),
        Err(error) => failure(StatusCode::BAD_REQUEST, &error.to_string()),
    }
}

async fn disable(State(chaos): State<Arc<Chaos>>) -> Response {
    chaos.switch(None)
}
