//! The key-value store: leases, which the server's own clock ends, and cures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use async_nats::jetstream::kv::{self, CreateErrorKind};
use async_nats::jetstream::stream;
use async_nats::{Client, jetstream};
use sre_model::{CauseKind, Cure, Failure};

use super::Fleet;
use super::board::HEARTBEAT;
use super::roster::{Entry, RENEW_EVERY};
use super::subjects::token;
use crate::support::locked;

/// A holder that dies keeps the others waiting for this long.
const LEASE: Duration = Duration::from_secs(15);
const CURES_LAST: Duration = Duration::from_hours(90 * 24);
pub const DEADLINE: Duration = Duration::from_secs(2);
/// By then the callee's host has claimed the trouble, or is known to be silent.
const ORPHANED_AFTER: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Buckets {
    leases: kv::Store,
    pub cures: kv::Store,
}

impl Buckets {
    async fn open(client: &Client, replicas: usize) -> anyhow::Result<Self> {
        let mut context = jetstream::new(client.clone());
        context.set_timeout(DEADLINE);
        let bucket = async |name: &str, max_age| {
            if let Ok(bucket) = context.get_key_value(name).await {
                return anyhow::Ok(bucket);
            }
            // A bucket is a stream. The library's own way to make one fails on NATS 2.9, which Debian has.
            let stream = stream::Config {
                name: format!("KV_{name}"),
                subjects: vec![format!("$KV.{name}.>")],
                max_messages_per_subject: 1,
                max_message_size: 1024,
                max_age,
                duplicate_window: LEASE,
                num_replicas: replicas,
                allow_rollup: true,
                deny_delete: true,
                discard: stream::DiscardPolicy::New,
                ..stream::Config::default()
            };
            context.create_stream(stream).await?;
            Ok(context.get_key_value(name).await?)
        };
        Ok(Self {
            leases: bucket("sre-leases", LEASE).await?,
            cures: bucket("sre-cures", CURES_LAST).await?,
        })
    }
}

fn restart_key(group: &str) -> String {
    format!("restart.{}", token(group))
}

fn cure_key(service: &str, cause: CauseKind) -> String {
    format!("{}.{}", token(service), cause)
}

impl Fleet {
    pub(super) fn buckets(&self) -> anyhow::Result<Buckets> {
        locked(&self.buckets)
            .clone()
            .context("its key-value store has not been reached")
    }

    /// False if another host has it.
    async fn claim(&self, key: &str) -> anyhow::Result<bool> {
        if locked(&self.held).contains_key(key) {
            return Ok(true);
        }
        match tokio::time::timeout(
            DEADLINE,
            self.buckets()?.leases.create(key, self.host.clone().into()),
        )
        .await?
        {
            Ok(revision) => locked(&self.held).insert(key.into(), (revision, Instant::now())),
            Err(error) if error.kind() == CreateErrorKind::AlreadyExists => return Ok(false),
            Err(error) => return Err(error.into()),
        };
        Ok(true)
    }

    /// It is held for as long as this host announces that it acts on the group. A person's approval
    /// stands in for a lease that can't be asked for.
    pub async fn take_turn(&self, group: &str, is_approved: bool) -> Result<(), Failure> {
        let claimed = self.claim(&restart_key(group)).await;
        let mut board = locked(&self.board);
        let (trust, now) = (board.trust.entry(group.into()).or_default(), Instant::now());
        match claimed {
            Ok(false) if trust.waits_for_lease(now) => Err(Failure::OutOfTurn(group.into())),
            Err(error) if !is_approved => Err(Failure::Declined(format!(
                "the lease for {group} can't be taken: {error:#}"
            ))),
            claimed => {
                if matches!(claimed, Ok(false)) {
                    tracing::warn!(
                        "going on without the lease for {group}, which was held too long"
                    );
                }
                trust.restarts(now);
                Ok(())
            }
        }
    }

    pub async fn remember(&self, service: &str, cure: &Cure) -> anyhow::Result<()> {
        self.buckets()?
            .cures
            .put(
                cure_key(service, cure.cause),
                serde_json::to_vec(cure)?.into(),
            )
            .await?;
        Ok(())
    }

    /// Another host's.
    pub async fn recall(&self, service: &str, cause: CauseKind) -> Option<Cure> {
        let stored = self
            .buckets()
            .ok()?
            .cures
            .get(cure_key(service, cause))
            .await
            .ok()??;
        serde_json::from_slice(&stored)
            .ok()
            .filter(|it: &Cure| it.host != self.host)
    }

    /// Renews the leases that are needed, and gives up the others.
    async fn renew(&self, needed: &BTreeSet<String>) -> anyhow::Result<()> {
        let (leases, held) = (self.buckets()?.leases, locked(&self.held).clone());
        for (key, (revision, at)) in held
            .into_iter()
            .filter(|(_, it)| it.1.elapsed() >= HEARTBEAT / 2)
        {
            let renewed = match needed.contains(&key) {
                true => leases
                    .update(&key, self.host.clone().into(), revision)
                    .await
                    .map(Some)
                    .map_err(anyhow::Error::new),
                false => leases
                    .delete_expect_revision(&key, Some(revision))
                    .await
                    .map(|()| None)
                    .map_err(anyhow::Error::new),
            };
            match renewed {
                Ok(Some(revision)) => {
                    locked(&self.held).extend([(key, (revision, Instant::now()))])
                }
                Err(error) if at.elapsed() < LEASE - HEARTBEAT - DEADLINE => return Err(error),
                _ => locked(&self.held).retain(|held, _| *held != key),
            }
        }
        Ok(())
    }

    /// Of the hosts that call a silent one, the first to ask tells of it. Each does if nobody can be asked.
    async fn adopt(&self, orphaned_since: &mut BTreeMap<String, Instant>) -> BTreeSet<String> {
        let orphans = locked(&self.board).orphans.clone();
        orphaned_since.retain(|host, _| orphans.contains_key(host));
        let (mut ours, mut keys) = (BTreeSet::new(), BTreeSet::new());
        for (host, callee) in orphans {
            let key = format!("tell.{}", token(&host));
            if orphaned_since
                .entry(host)
                .or_insert_with(Instant::now)
                .elapsed()
                >= ORPHANED_AFTER
                && self.claim(&key).await.unwrap_or(true)
            {
                ours.insert(callee);
                keys.insert(key);
            }
        }
        locked(&self.board).ours_to_tell = ours;
        keys
    }
}

pub async fn keep(fleet: Arc<Fleet>, client: Client, replicas: usize) {
    let (mut orphaned_since, mut tried) = (BTreeMap::new(), None::<Instant>);
    let mut enrolled = None::<(Entry, Instant)>;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut needed = fleet.adopt(&mut orphaned_since).await;
        needed.extend(
            locked(&fleet.acting_in)
                .iter()
                .map(|group| restart_key(group)),
        );
        let (is_connected, was_well) = {
            let board = locked(&fleet.board);
            (board.connected_since.is_some(), board.trouble.is_none())
        };
        let upkeep = async {
            anyhow::ensure!(
                is_connected,
                "NATS can't be reached. {}",
                locked(&fleet.last_error)
            );
            // A server that has lost its disk has lost the buckets too.
            if !was_well || tried.is_none_or(|at| at.elapsed() >= LEASE) {
                let buckets = Buckets::open(&client, replicas)
                    .await
                    .context("JetStream's key-value store can't be opened")?;
                (*locked(&fleet.buckets), tried) = (Some(buckets), Some(Instant::now()));
            }
            fleet
                .renew(&needed)
                .await
                .context("a lease can't be renewed")
        };
        let trouble = upkeep
            .await
            .err()
            .map(|error| format!("{error:#}").trim().to_owned());
        let entry = fleet.entry();
        enrolled.take_if(|it| trouble.is_some() || it.0 != entry || it.1.elapsed() > RENEW_EVERY);
        if enrolled.is_none() && trouble.is_none() && fleet.enrol(&entry).await.is_ok() {
            enrolled = Some((entry, Instant::now()));
        }
        if std::mem::replace(&mut locked(&fleet.board).trouble, trouble.clone()) != trouble {
            match trouble {
                Some(trouble) => tracing::warn!("going on alone: {trouble}"),
                None => tracing::info!("in touch with the fleet"),
            }
        }
    }
}
