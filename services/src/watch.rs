//! What the demo and the game day read from the daemon's API.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::{Stack, wait_until};

/// The detector scores nothing before it has seen ten seconds of traffic.
pub(crate) const WARM_UP: Duration = Duration::from_secs(15);
const CALM: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Incident {
    pub(crate) id: u64,
    pub(crate) root_cause: String,
    pub(crate) state: String,
    pub(crate) closed_at: Option<String>,
    pub(crate) diagnosed_by: String,
    pub(crate) actions: Vec<Attempt>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) action: String,
    pub(crate) service: String,
    pub(crate) outcome: String,
}

impl Incident {
    /// The actions that changed something.
    pub(crate) fn remedies(&self) -> impl Iterator<Item = &Attempt> {
        self.actions.iter().filter(|attempt| {
            !["alert", "monitor"].contains(&attempt.action.as_str())
                && !["proposed", "rejected", "skipped", "would_run"]
                    .contains(&attempt.outcome.as_str())
        })
    }
}

#[derive(Deserialize)]
struct Overview {
    services: Vec<Service>,
    open_incidents: Vec<Incident>,
    still_broken: Vec<u64>,
}

#[derive(Deserialize)]
struct Service {
    name: String,
    state: String,
    drained: bool,
    limit_per_second: Option<u32>,
}

/// The incidents with a higher id than `id`, oldest first.
pub(crate) async fn incidents_after(stack: &Stack, id: u64) -> Result<Vec<Incident>> {
    let mut incidents: Vec<Incident> = stack.get("/incidents?limit=20").await?.json()?;
    incidents.retain(|incident| incident.id > id);
    incidents.reverse();
    Ok(incidents)
}

/// Waits until orders flow, no incident is open, and every shift and limit is undone.
pub(crate) async fn calm(stack: &Stack, patience: Duration) -> Result<()> {
    wait_until("calm", patience, async || {
        let overview: Overview = stack.get("/overview").await?.json()?;
        let open = overview.open_incidents.iter().map(|incident| incident.id);
        if let Some(id) = open.chain(overview.still_broken).next() {
            bail!("incident {id} is not over");
        }
        for Service {
            name,
            state,
            drained,
            limit_per_second,
        } in overview.services
        {
            if state != "healthy" || drained || limit_per_second.is_some() {
                bail!("{name} is {state}, drained: {drained}, limit: {limit_per_second:?}");
            }
        }
        Ok(stack.traffic().await?.flowed_for(CALM).then_some(()))
    })
    .await
}
