//! Accepts clients, and lets their requests finish when it is time to stop.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::Config;
use crate::control::{ACCEPT_RETRY, Control};
use crate::forward::Forwarder;
use crate::routing::Router;

/// Further clients are disconnected at once.
const MAX_CONNECTIONS: usize = 10_000;
/// Also the limit on a request's line and headers.
const MAX_BUFFER_BYTES: usize = 64 * 1024;
/// Also how long an idle client stays connected.
const HEADER_DEADLINE: Duration = Duration::from_secs(75);
const STOP_DEADLINE: Duration = Duration::from_secs(30);

/// Runs the gateway until SIGTERM, then gives the requests in flight 30 s to finish.
pub async fn serve(config: Config) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    serve_until(config, async move {
        terminate.recv().await;
    })
    .await
}

/// Like [`serve`], but stops when `stop` completes.
pub async fn serve_until(config: Config, stop: impl Future<Output = ()>) -> Result<()> {
    let Config {
        listen,
        upstreams,
        state_dir,
    } = config;
    let control = Control::open(&state_dir)
        .with_context(|| format!("cannot keep the gateway's state in {}", state_dir.display()))?;
    let router = Arc::new(Router::restore(upstreams, &state_dir)?);
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("the gateway cannot listen on {listen}"))?;
    tracing::info!(%listen, routing = ?router.routing(), "the gateway is serving");

    // Each connection holds a receiver, so the sender also counts them.
    let stopping = watch::Sender::new(());
    let forwarder = Arc::new(Forwarder::new(Arc::clone(&router)));
    // Leaving this frees the port and the folder, so a successor can start while requests finish.
    tokio::select! {
        () = stop => {}
        () = control.run(router) => {}
        () = accept(listener, forwarder, &stopping) => {}
    }

    stopping.send_replace(());
    if timeout(STOP_DEADLINE, stopping.closed()).await.is_err() {
        tracing::warn!(
            connections = stopping.receiver_count(),
            "stopping with requests in flight"
        );
    }
    Ok(())
}

async fn accept(listener: TcpListener, forwarder: Arc<Forwarder>, stopping: &watch::Sender<()>) {
    loop {
        match listener.accept().await {
            Ok(_) if stopping.receiver_count() >= MAX_CONNECTIONS => {
                tracing::debug!("refusing a client: {MAX_CONNECTIONS} are connected");
            }
            Ok((stream, client)) => {
                let talk = converse(stream, client.ip(), forwarder.clone(), stopping.subscribe());
                tokio::spawn(async move {
                    if let Err(error) = talk.await {
                        tracing::debug!(%client, "a connection ended: {error:#}");
                    }
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    client: IpAddr,
    forwarder: Arc<Forwarder>,
    mut stopping: watch::Receiver<()>,
) -> Result<()> {
    stream.set_nodelay(true)?;
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(forwarder.forward(request, client).await)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_DEADLINE)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let mut connection = pin!(connection);
    tokio::select! {
        // A request that has already arrived is read before the stop is noticed.
        biased;
        ended = connection.as_mut() => return Ok(ended?),
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    Ok(connection.await?)
}
