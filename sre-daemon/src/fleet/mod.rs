//! Joins this daemon to other hosts' through NATS. A message can inform it or hold it back, and
//! can't make it act.

mod board;
mod buckets;
mod link;
mod member;
mod roster;
mod subjects;
mod trust;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sre_model::Announcement;
use tokio::sync::Notify;
use utoipa::ToSchema;

use self::board::{Board, HEARTBEAT};
pub use self::member::FleetMember;
use self::subjects::{Listing, Topic};
use crate::config::{Config, FleetSettings};
use crate::support::locked;

/// After the last look at the whole fleet, its messages keep coming for this long.
const VIEW_LINGERS: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct FleetStatus {
    pub host: String,
    /// Set while it goes on alone.
    pub trouble: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FleetHost {
    pub host: String,
    /// Its services are as they were last heard of.
    pub silent: bool,
    pub services: Vec<Announcement>,
}

#[derive(Default)]
pub struct Fleet {
    host: String,
    board: Mutex<Board>,
    has_news: Notify,
    own: Mutex<Vec<Announcement>>,
    last_error: Mutex<String>,
    buckets: Mutex<Option<buckets::Buckets>>,
    /// By key, each lease's revision and when that was written.
    held: Mutex<BTreeMap<String, (u64, Instant)>>,
    /// The groups in which this host is restarting a replica.
    acting_in: Mutex<BTreeSet<String>>,
}

impl Fleet {
    pub fn join(settings: &FleetSettings, config: &Config) -> Arc<Self> {
        let fleet = Arc::new(Self {
            host: config.host(),
            ..Self::default()
        });
        locked(&fleet.board).trouble = Some("NATS has not been reached yet".into());
        let (shared, settings, config) = (fleet.clone(), settings.clone(), config.clone());
        tokio::spawn(async move {
            match link::connect(&shared, &settings, &config).await {
                Ok(client) => {
                    tokio::spawn(link::exchange(shared.clone(), client.clone()));
                    buckets::keep(shared, client, settings.replicas.unwrap_or(1)).await;
                }
                Err(error) => {
                    tracing::error!("going on alone, since [fleet] can't be used: {error:#}");
                    locked(&shared.board).trouble =
                        Some(format!("[fleet] can't be used: {error:#}"));
                }
            }
        });
        fleet
    }

    pub fn status(&self) -> FleetStatus {
        FleetStatus {
            host: self.host.clone(),
            trouble: locked(&self.board).why_alone(),
        }
    }

    /// By service of this host, those on other hosts that call it.
    pub fn callers(&self) -> BTreeMap<String, Vec<String>> {
        let mut callers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (Listing { announcement, .. }, _) in
            locked(&self.board).heard(&Topic::callers_of(&self.host))
        {
            let name = format!("{}@{}", announcement.service, announcement.host);
            for call in &announcement.calls {
                let of_callee = callers.entry(call.callee.clone()).or_default();
                of_callee.push(name.clone());
            }
        }
        callers
    }

    /// This host first. The first call in a while waits for the others to speak.
    pub async fn hosts(&self) -> Vec<FleetHost> {
        if locked(&self.board).want(Topic::all(), VIEW_LINGERS) {
            self.has_news.notify_one();
            tokio::time::sleep(HEARTBEAT + Duration::from_millis(300)).await;
        }
        let mut hosts = vec![FleetHost {
            host: self.host.clone(),
            silent: false,
            services: locked(&self.own).clone(),
        }];
        for (listing, silent) in locked(&self.board).heard(&Topic::all()) {
            let announcement = listing.announcement.clone();
            match hosts.last_mut().filter(|it| it.host == announcement.host) {
                Some(host) => host.services.push(announcement),
                None => hosts.push(FleetHost {
                    host: announcement.host.clone(),
                    silent,
                    services: vec![announcement],
                }),
            }
        }
        let unheard = self.enrolled_apart_from(&hosts).await;
        hosts.extend(unheard);
        hosts
    }
}
