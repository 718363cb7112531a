//! Plays one case, and leaves the stack well and the daemon calm for the next.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::plan::Event;
use super::sandbox::Sandbox;
use super::score::Played;
use super::visitors::{Visitors, age};
use super::watchers::Watchers;
use crate::wait_until;

/// How long a fault stays: `policy.doubt`, and time for the trial that may follow it.
const HOLD: Duration = Duration::from_secs(80);
/// How long the callers may take to recover after a restart.
const RECOVERY: Duration = Duration::from_secs(15);
/// Traffic is well after this long without a bad request.
pub(super) const WELL: Duration = Duration::from_secs(4);
/// Longer than `policy.deploy_window` in `sre.toml`.
const GAP: Duration = Duration::from_secs(12);
pub(super) const MENDING: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_millis(100);

pub(super) struct Stage<'a> {
    pub(super) front: &'a str,
    pub(super) sandbox: &'a Sandbox,
    pub(super) visitors: Visitors,
    pub(super) watchers: Watchers<'a>,
    /// When the present run of cases began, and its counts until the last one ended.
    pub(super) counted: (SystemTime, [[f64; 2]; 2]),
}

impl Stage<'_> {
    pub(super) fn begin_counting(&mut self) {
        let others = self.watchers.failed_of_others();
        self.counted = (SystemTime::now(), [others, [0.0; 2]]);
    }

    /// The daemon counts by the second. Taken from running totals, what it is short of as one case
    /// ends comes in with the next.
    async fn count(&mut self) -> Result<[[f64; 2]; 2]> {
        let (began, before) = self.counted;
        let (visitors, others) = (
            self.visitors.failed_since(began),
            self.watchers.failed_of_others(),
        );
        let totals = [
            [0, 1].map(|at| visitors[at] + others[at]),
            self.watchers.failed_since(self.front, began).await?,
        ];
        self.counted.1 = totals;
        Ok([0, 1].map(|who| [0, 1].map(|at| totals[who][at] - before[who][at])))
    }

    pub(super) async fn play(&mut self, event: &Event) -> Result<Played> {
        let mut played = Played::new(event.clone());
        let curable = event.cured_by_restarting();
        let failed_checks = curable.map(|service| self.watchers.failed_checks(service));
        let ran = self.sandbox.run("case", &event.run).await;
        if event.fault.is_some() && ran.is_ok() {
            while !self.has_held(&played).await? {
                if self.watchers.restarts("daemon").is_empty() {
                    let now = curable.map(|service| self.watchers.failed_checks(service));
                    played.monit_noticed = now > failed_checks;
                }
                sleep(GLANCE).await;
            }
        }
        let well = self.visitors.served_for(WELL);
        let restarted = !self.watchers.restarts("daemon").is_empty();
        played.requests = self.visitors.bad_since(played.began);
        played.meanwhile = self.watchers.incidents().await?;
        if event.fault.is_some() && well {
            played.healed = self.visitors.last_bad().filter(|bad| *bad > played.began);
        }
        played.doubt = match ran {
            // A restart may well break a backup, which has then taken place all the same.
            Err(error) if !restarted || event.fault.is_some() => Some(format!("{error:#}")),
            _ if (event.hurts || event.fault.is_some()) && played.requests.0 == 0 => {
                Some("no client noticed it".into())
            }
            _ if event.fault.is_some()
                && well
                && !(restarted && curable.is_some())
                && !played.has_its_remedy(&played.meanwhile) =>
            {
                Some("the fault did not last".into())
            }
            _ => None,
        };

        self.mend(event, well).await?;
        let calm = async || Ok(self.watchers.daemon_is_calm().await?.then_some(()));
        played.left_open = wait_until("calm", GAP, calm).await.is_err();
        played.counts = self.count().await?;
        played.deeds = self.watchers.collect().await?;
        Ok(played)
    }

    async fn has_held(&self, played: &Played) -> Result<bool> {
        let (restarts, is_well) = (
            self.watchers.restarts("daemon"),
            self.visitors.served_for(WELL),
        );
        let cure = played.event.cured_by_restarting();
        if let Some(restart) = restarts.iter().find(|r| Some(&*r.service) == cure) {
            let since = age(restart.at);
            return Ok(since >= RECOVERY || since >= WELL && is_well);
        }
        let is_healed = is_well && played.has_its_remedy(&self.watchers.incidents().await?);
        Ok(is_healed || age(played.began) >= HOLD)
    }

    /// Where the daemon has not cured a fault, this shows that a restart of its service does.
    async fn mend(&self, event: &Event, well: bool) -> Result<()> {
        self.sandbox.end("case")?;
        if let Some(undo) = &event.undo {
            // The daemon may be restarting the server that the script needs.
            let undone = async || self.sandbox.run("case", undo).await.map(Some);
            wait_until("the case to be undone", MENDING, undone).await?;
        }
        if let Some(service) = event.cured_by_restarting().filter(|_| !well) {
            let restart = format!("control restart {service}");
            let restarted = self.sandbox.run("case", &restart).await;
            restarted.with_context(|| format!("cannot restart {service}"))?;
        }
        // Only the daemon's own restart leaves nothing that it could take for a deploy.
        let cured = well && event.cured_by_restarting().is_some();
        let next = SystemTime::now() + if cured { GAP - WELL } else { GAP };
        let served = async || {
            Ok((SystemTime::now() >= next && self.visitors.served_for(WELL)).then_some(()))
        };
        wait_until("the traffic to recover", MENDING, served).await
    }
}
