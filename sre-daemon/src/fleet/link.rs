//! The connection: what is published, and what is subscribed to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use futures_util::StreamExt;
use tokio::task::JoinSet;

use super::Fleet;
use super::board::{HEARTBEAT, NAMESAKE};
use super::subjects::{self, Announcements, Listing, SERVICES_IN_A_MESSAGE, Topic, token};
use crate::config::{self, Config, FleetSettings};
use crate::support::locked;

const TURN: Duration = Duration::from_secs(1);

/// It connects in the background, and tries for ever.
pub async fn connect(
    fleet: &Arc<Fleet>,
    settings: &FleetSettings,
    config: &Config,
) -> anyhow::Result<Client> {
    let servers = settings
        .nats
        .split(',')
        .map(|it| it.trim().parse())
        .collect::<Result<Vec<ServerAddr>, _>>()?;
    let (file, told) = (|path| config.folder().join(path), fleet.clone());
    let mut options = ConnectOptions::new()
        .name(&fleet.host)
        .no_echo()
        .retry_on_initial_connect()
        .ping_interval(HEARTBEAT)
        .subscription_capacity(4096)
        .custom_inbox_prefix(format!("_INBOX.{}", token(&fleet.host)))
        .event_callback(move |event| {
            if let Event::ClientError(_) | Event::ServerError(_) = event {
                *locked(&told.last_error) = event.to_string();
            }
            async {}
        });
    if let Some(variable) = &settings.password_env {
        options = options.user_and_password(fleet.host.clone(), config::secret(variable)?);
    } else if let Some((user, password)) = servers
        .first()
        .and_then(|it| it.username().zip(it.password()))
    {
        options = options.user_and_password(user.into(), password.into());
    }
    if let Some(path) = &settings.credentials {
        options = options.credentials_file(file(path)).await?;
    }
    if let Some(path) = &settings.ca {
        options = options.add_root_certificates(file(path)).require_tls(true);
    }
    if let Some((certificate, key)) = settings.certificate.as_ref().zip(settings.key.as_ref()) {
        options = options.add_client_certificate(file(certificate), file(key));
    }
    Ok(options.connect(servers).await?)
}

pub async fn exchange(fleet: Arc<Fleet>, client: Client) {
    tokio::spawn(listen_for_namesake(fleet.clone(), client.clone()));
    let mut listening: HashMap<Topic, JoinSet<()>> = HashMap::new();
    let mut published: HashMap<Topic, (Instant, Vec<Listing>)> = HashMap::new();
    loop {
        tokio::time::timeout(TURN / 2, fleet.has_news.notified())
            .await
            .ok();
        let is_connected = client.connection_state() == State::Connected;
        let (wanted, outgoing) = {
            let mut board = locked(&fleet.board);
            board.connected_since =
                is_connected.then(|| board.connected_since.unwrap_or_else(Instant::now));
            (board.wanted(), std::mem::take(&mut board.outgoing))
        };
        listening.retain(|topic, _| wanted.contains(topic));
        for topic in wanted {
            listening.entry(topic.clone()).or_insert_with(|| {
                JoinSet::from_iter([listen(fleet.clone(), client.clone(), topic)])
            });
        }
        published.retain(|_, it| it.0.elapsed() < HEARTBEAT - TURN / 2);
        // What waited for a connection would be stale by the time it arrived.
        for (topic, listings) in outgoing.into_iter().filter(|_| is_connected) {
            let states = Vec::from_iter(listings.iter().cloned().map(without_figures));
            if published.get(&topic).is_none_or(|it| it.1 != states) {
                for services in listings.chunks(SERVICES_IN_A_MESSAGE) {
                    let payload = serde_json::to_vec(&Announcements {
                        services: services.into(),
                    })
                    .unwrap_or_default();
                    tokio::time::timeout(
                        TURN,
                        client.publish(topic.of_host(&fleet.host), payload.into()),
                    )
                    .await
                    .ok();
                }
                published.insert(topic, (Instant::now(), states));
            }
        }
    }
}

/// A change in what is left is published at once.
fn without_figures(mut listing: Listing) -> Listing {
    (listing.announcement.mean_ms, listing.announcement.calls) = Default::default();
    listing
}

/// The server echoes nothing, so whatever comes under this host's own subject is another daemon's.
async fn listen_for_namesake(fleet: Arc<Fleet>, client: Client) {
    let Ok(mut messages) = client.subscribe(Topic::all().of_host(&fleet.host)).await else {
        return;
    };
    while messages.next().await.is_some() {
        let mut board = locked(&fleet.board);
        if !board.has_namesake() {
            tracing::error!(host = fleet.host, "going on alone: {NAMESAKE}");
        }
        board.namesake_heard = Some(Instant::now());
    }
}

async fn listen(fleet: Arc<Fleet>, client: Client, topic: Topic) {
    let Ok(mut messages) = client.subscribe(topic.of_any_host()).await else {
        return;
    };
    while let Some(message) = messages.next().await {
        let listings = subjects::listings(&message.subject, &message.payload);
        locked(&fleet.board).hear(&topic, listings);
    }
}
