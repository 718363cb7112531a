//! Which upstreams get requests and at what rate, in memory and on disk.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use serde::{Deserialize, Serialize};

use crate::Upstream;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    /// Upstreams that get no new request.
    pub drained: BTreeSet<String>,
    /// Requests beyond this rate are answered with 429.
    pub limit_per_second: Option<u32>,
}

pub(crate) struct Router {
    upstreams: Vec<Upstream>,
    file: PathBuf,
    in_force: Mutex<InForce>,
    turn: AtomicUsize,
}

struct InForce {
    routing: Routing,
    limiter: Option<DefaultDirectRateLimiter>,
}

impl Router {
    /// Starts from the routing last saved in `state_dir`.
    pub(crate) fn restore(upstreams: Vec<Upstream>, state_dir: &Path) -> Result<Self> {
        ensure!(!upstreams.is_empty(), "the gateway needs an upstream");
        let names: BTreeSet<&str> = upstreams.iter().map(|u| u.name.as_str()).collect();
        ensure!(
            names.len() == upstreams.len(),
            "two of the gateway's upstreams share a name"
        );

        let file = state_dir.join("routing.json");
        // Serving through every upstream is better than not serving.
        let routing = load(&file, &upstreams).unwrap_or_else(|error| {
            tracing::warn!("ignoring {}: {error:#}", file.display());
            Routing::default()
        });
        let limiter = limiter_for(&routing);
        Ok(Self {
            upstreams,
            file,
            in_force: Mutex::new(InForce { routing, limiter }),
            turn: AtomicUsize::new(0),
        })
    }

    pub(crate) fn routing(&self) -> Routing {
        self.in_force().routing.clone()
    }

    /// Saves first, so that a restart never goes back to an older routing. Blocks on the disk.
    pub(crate) fn change(&self, routing: Routing) -> Result<()> {
        check(&routing, &self.upstreams)?;
        save(&self.file, &routing)
            .with_context(|| format!("cannot save {}", self.file.display()))?;
        tracing::info!(drained = ?routing.drained, limit = ?routing.limit_per_second, "new routing");
        let mut in_force = self.in_force();
        if in_force.routing.limit_per_second != routing.limit_per_second {
            in_force.limiter = limiter_for(&routing);
        }
        in_force.routing = routing;
        Ok(())
    }

    /// The upstreams to try for one request, in order, or `None` when it is over the limit.
    pub(crate) fn admit(&self) -> Option<Vec<&Upstream>> {
        let in_force = self.in_force();
        if let Some(limiter) = &in_force.limiter {
            limiter.check().ok()?;
        }
        let drained = &in_force.routing.drained;
        let mut open: Vec<&Upstream> = self
            .upstreams
            .iter()
            .filter(|u| !drained.contains(&u.name))
            .collect();
        // `check` keeps at least one upstream open.
        let first = self.turn.fetch_add(1, Ordering::Relaxed) % open.len();
        open.rotate_left(first);
        Some(open)
    }

    fn in_force(&self) -> MutexGuard<'_, InForce> {
        self.in_force.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check(routing: &Routing, upstreams: &[Upstream]) -> Result<()> {
    for name in &routing.drained {
        ensure!(
            upstreams.iter().any(|u| &u.name == name),
            "the gateway has no upstream {name:?}"
        );
    }
    ensure!(
        routing.drained.len() < upstreams.len(),
        "refusing to drain every upstream"
    );
    ensure!(
        routing.limit_per_second != Some(0),
        "refusing a limit of 0 requests a second"
    );
    Ok(())
}

fn limiter_for(routing: &Routing) -> Option<DefaultDirectRateLimiter> {
    let rate = NonZeroU32::new(routing.limit_per_second?)?;
    // A whole second's worth at once would overload the service that the limit protects.
    let burst = NonZeroU32::new(rate.get().div_ceil(4))?;
    Some(RateLimiter::direct(
        Quota::per_second(rate).allow_burst(burst),
    ))
}

fn load(file: &Path, upstreams: &[Upstream]) -> Result<Routing> {
    let mut routing: Routing = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Routing::default(),
        saved => serde_json::from_slice(&saved?)?,
    };
    // The configuration may have changed since.
    routing
        .drained
        .retain(|name| upstreams.iter().any(|u| &u.name == name));
    check(&routing, upstreams)?;
    Ok(routing)
}

fn save(file: &Path, routing: &Routing) -> io::Result<()> {
    let draft = file.with_extension("new");
    let mut out = File::create(&draft)?;
    out.write_all(&serde_json::to_vec(routing)?)?;
    out.sync_all()?;
    fs::rename(draft, file)
}
