//! The process's life: start, reload, stop.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use sd_notify::NotifyState;
use sre_store::{Contact, Store, TIDY_EVERY, random_token};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::api::{self, Tokens};
use crate::config::{self, Config};
use crate::engine;
use crate::support::blocking;

/// How long open requests and the last write may hold up a stop.
const STOP_TIME: Duration = Duration::from_secs(5);

pub async fn run(config: Config) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;

    let store = Store::open(&config.data_dir, &config.store)?;
    let listener = TcpListener::bind(config.listen).await.with_context(|| {
        format!(
            "cannot listen on {}; stop what uses it, or change `listen`",
            config.listen
        )
    })?;
    let address = config::reachable(listener.local_addr()?);
    let tokens = Tokens {
        api: config::secret(config::TOKEN_VARIABLE).or_else(|_| store.folder().token())?,
        read: config::secret(config::READ_TOKEN_VARIABLE)
            .or_else(|_| store.folder().read_token())?,
        local: random_token()?,
    };
    anyhow::ensure!(
        tokens.read != tokens.api,
        "the read-only token is the same as the one that may act; give it another value"
    );
    let contact = Contact {
        address,
        token: tokens.local.clone(),
    };
    let daemon = engine::start(config, store.clone())?;
    let server = tokio::spawn(api::serve(listener, daemon.clone(), tokens));
    store.folder().publish(&contact)?;
    let tidying = tokio::spawn(tidy(store.clone()));
    tracing::info!("started; the dashboard is at http://{address}/, and `sre-daemon url` signs in");
    sd_notify::notify(false, &[NotifyState::Ready]).ok();

    loop {
        tokio::select! {
            _ = hang_up.recv() => daemon.reload(),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }

    tracing::info!("stopping");
    sd_notify::notify(false, &[NotifyState::Stopping]).ok();
    tidying.abort();
    store.folder().withdraw();
    daemon.announce_stop();
    tokio::time::timeout(STOP_TIME, server).await.ok();
    tokio::time::timeout(STOP_TIME, daemon.stop()).await.ok();
    tokio::time::timeout(STOP_TIME, daemon.sync()).await.ok();
    blocking(move || {
        store.archive()?;
        // The log of writes is replayed at the next start, so nothing is lost without this.
        if let Err(error) = store.checkpoint() {
            tracing::warn!("the database keeps its log of writes: {error:#}");
        }
        Ok(())
    })
    .await
}

async fn tidy(store: Arc<Store>) {
    loop {
        let store = store.clone();
        if let Err(error) = blocking(move || store.tidy(jiff::Timestamp::now())).await {
            tracing::error!("old series can't be rolled up or archived: {error:#}");
        }
        tokio::time::sleep(TIDY_EVERY).await;
    }
}
