//! Each service's latest change, and whether there is a working version to go back to.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::{Alibi, Findings, Now, ProcessState, RecentChange};

use super::starts::PROVING;
use crate::facts::Facts;
use crate::rules::Rules;

/// A change is noticed up to this long after the trouble that it brings.
const NOTICED_WITHIN: Duration = Duration::from_secs(5);
const KEPT_FOR: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Versions(BTreeMap<String, Version>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Version {
    /// When it came, and what it was.
    change: Option<(Timestamp, String)>,
    seen_working: bool,
    /// The one before it was seen working, and no rollback has been tried since.
    can_go_back: bool,
    rolled_back: Option<Timestamp>,
    /// Nothing is known to have changed but its workers.
    only_reloaded: bool,
}

impl Versions {
    /// False for what the daemon's own rollback brings about.
    pub fn changed(&mut self, service: &str, what: &str, facts: &Facts) -> bool {
        let (now, version) = (facts.now, self.0.entry(service.into()).or_default());
        let is_recent = |at: Timestamp| now.since(at) < facts.rules.grace_of(service);
        if version.rolled_back.is_some_and(is_recent) && !version.seen_working {
            return false;
        }
        // One deploy often comes in steps, such as a file and then a restart.
        let goes_on =
            !version.seen_working && version.change.as_ref().is_some_and(|it| is_recent(it.0));
        *version = Version {
            change: Some((now.steady, what.into())),
            can_go_back: version.seen_working || goes_on && version.can_go_back,
            ..Version::default()
        };
        true
    }

    /// A change that was made a little earlier may come into force only as the service starts.
    pub fn took_effect(&mut self, service: &str, facts: &Facts) {
        if let Some(version) = self.0.get_mut(service).filter(|it| !it.only_reloaded)
            && let Some((at, _)) = &mut version.change
            && facts.now.since(*at) < facts.rules.policy.deploy_window
        {
            (*at, version.seen_working) = (facts.now.steady, false);
        }
    }

    /// Logs are rotated and workers crash, so by itself it is no reason to go back to an older release.
    pub fn reloaded(&mut self, service: &str, what: &str, facts: &Facts) {
        let version = self.0.entry(service.into()).or_default();
        if version
            .change
            .as_ref()
            .is_none_or(|it| it.0 != facts.now.steady)
        {
            *version = Version {
                change: Some((facts.now.steady, what.into())),
                can_go_back: version.seen_working || version.can_go_back && version.only_reloaded,
                only_reloaded: true,
                ..Version::default()
            };
        }
    }

    pub fn can_roll_back(&self, service: &str) -> bool {
        self.0
            .get(service)
            .is_some_and(|it| it.can_go_back && !it.only_reloaded)
    }

    pub fn rolled_back(&mut self, service: &str, now: Now) {
        let version = self.0.entry(service.into()).or_default();
        *version = Version {
            rolled_back: Some(now.steady),
            ..Version::default()
        };
    }

    pub fn review(&mut self, facts: &Facts) {
        // A rollback may be configured only once it is needed.
        let is_managed = |name: &str| {
            facts
                .rules
                .services
                .get(name)
                .is_some_and(|it| !it.remedies.is_empty())
        };
        for name in facts.rules.services.keys().filter(|name| is_managed(name)) {
            self.0.entry(name.clone()).or_default();
        }
        self.0.retain(|name, version| {
            let latest = version
                .change
                .as_ref()
                .map(|it| it.0)
                .max(version.rolled_back);
            let age = latest.map_or(Duration::MAX, |at| facts.now.since(at));
            version.seen_working |= age >= PROVING && facts.is_healthy(name);
            is_managed(name) || age < KEPT_FOR
        });
    }

    /// Gives each outage the change with which it began. Calls to an outside address that never
    /// worked are the doing of a caller that has just been changed.
    pub fn explain(&self, findings: &mut Findings, rules: &Rules, now: Now) {
        let change_of = |name: &str| {
            let (version, hurt_for) = (self.0.get(name)?, findings.services.get(name)?.hurt_for?);
            let (at, what) = version
                .change
                .as_ref()
                .filter(|_| !(version.only_reloaded && version.seen_working))?;
            let (age, proven) = (now.since(*at), version.seen_working);
            let lead = age.saturating_sub(hurt_for);
            (age + NOTICED_WITHIN >= hurt_for && lead < rules.policy.deploy_window).then(|| {
                RecentChange {
                    what: what.clone(),
                    lead,
                    proven,
                }
            })
        };
        for outage in &mut findings.outages {
            let (callee, evidence) = (outage.culprit().to_owned(), &mut outage.evidence);
            let is_misled = |name: &String| {
                findings
                    .services
                    .get(name)
                    .is_some_and(|it| it.calls.contains(&callee))
                    && change_of(name).is_some_and(|it| !it.proven)
            };
            if evidence.alibi == Some(Alibi::Outside)
                && !evidence.was_well
                && evidence.remote.is_none()
                && let Some(caller) = outage.suspects.iter().position(|it| is_misled(&it.service))
            {
                outage.suspects[..=caller].rotate_right(1);
                (evidence.alibi, evidence.condition) =
                    (Some(Alibi::Upstream), ProcessState::Answering);
                let own = findings.services.get(&outage.suspects[0].service);
                evidence.breadth = own.map(|it| it.breadth.clone()).unwrap_or_default();
            }
            outage.evidence.change = change_of(outage.culprit());
        }
    }
}
