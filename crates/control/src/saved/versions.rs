//! Each service's latest change, and whether there is a working version to go back to.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sre_model::constants::{CHANGE_KEPT_FOR, NOTICED_WITHIN, PROVING};
use sre_model::{Change, Fact, Findings, Now};

use super::starts::Starts;
use crate::facts::Facts;
use crate::rules::Rules;

/// The steps of one deploy are told together, up to this length.
const MAX_STEPS_BYTES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Versions(BTreeMap<String, Version>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Version {
    /// When it came, and what it was.
    change: Option<(Timestamp, String)>,
    /// When the first step of the same deploy came.
    began: Option<Timestamp>,
    seen_working: bool,
    /// The one before it was seen working, and no rollback has been tried since.
    can_go_back: bool,
    /// The latest image that was seen working, if another has taken its place.
    good_image: Option<String>,
    rolled_back: Option<Timestamp>,
    /// How it stood before, while the rollback has yet to end.
    before_rollback: Option<Box<Version>>,
    /// Nothing is known to have changed but its workers.
    only_reloaded: bool,
    /// The processes that have started since the change.
    starts: u32,
}

impl Versions {
    /// False for what the daemon's own rollback brings about.
    pub fn changed(&mut self, change: &Change, facts: &Facts) -> bool {
        let Change { service, what, .. } = change;
        let (now, version) = (facts.now, self.0.entry(service.into()).or_default());
        let is_recent = |at: Timestamp| now.since(at) < facts.rules.grace_of(service);
        if version.rolled_back.is_some_and(is_recent) && !version.seen_working {
            return false;
        }
        // One deploy often comes in steps, such as a file and then a restart.
        let goes_on =
            !version.seen_working && version.change.as_ref().is_some_and(|it| is_recent(it.0));
        let good_image = match version.seen_working {
            true => change.replaced.clone(),
            false => (version.good_image.take()).or(change
                .replaced
                .clone()
                .filter(|_| goes_on && version.can_go_back)),
        };
        let steps = match version.change.take().filter(|_| goes_on) {
            Some((_, earlier)) if earlier.contains(what) => earlier,
            Some((_, earlier)) if earlier.len() < MAX_STEPS_BYTES => {
                format!("{earlier}, and {what}")
            }
            _ => what.into(),
        };
        *version = Version {
            good_image,
            change: Some((now.steady, steps)),
            began: version.began.filter(|_| goes_on).or(Some(now.steady)),
            can_go_back: version.seen_working || goes_on && version.can_go_back,
            ..Version::default()
        };
        true
    }

    /// A change that was made a little earlier may come into force only as the service starts.
    pub fn took_effect(&mut self, service: &str, facts: &Facts) {
        if let Some(version) = self
            .0
            .get_mut(service)
            .filter(|it| !it.only_reloaded && it.starts == 0)
            && let Some((at, _)) = &mut version.change
            && facts.now.since(*at) < facts.rules.policy.deploy_window
        {
            (*at, version.seen_working) = (facts.now.steady, false);
        }
    }

    pub fn count_start(&mut self, service: &str) {
        (self.0.get_mut(service).into_iter())
            .for_each(|it| it.starts = it.starts.saturating_add(1));
    }

    pub fn starts(&self, service: &str) -> u32 {
        self.0.get(service).map_or(0, |it| it.starts)
    }

    /// Logs are rotated and workers crash, so by itself it is no reason to go back to an older release.
    pub fn reloaded(&mut self, Change { service, what, .. }: &Change, facts: &Facts) {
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

    pub fn good_image(&self, service: &str) -> Option<&String> {
        self.0.get(service)?.good_image.as_ref()
    }

    pub fn rolled_back(&mut self, service: &str, now: Now) {
        let version = self.0.entry(service.into()).or_default();
        *version = Version {
            rolled_back: Some(now.steady),
            before_rollback: Some(Box::new(Version {
                before_rollback: None,
                ..version.clone()
            })),
            ..Version::default()
        };
    }

    /// One that was declined has not used up the one rollback of its change.
    pub fn rollback_ended(&mut self, service: &str, did_nothing: bool) {
        if let Some(version) = self.0.get_mut(service)
            && let Some(before) = version.before_rollback.take().filter(|_| did_nothing)
        {
            *version = *before;
        }
    }

    pub fn review(&mut self, starts: &Starts, facts: &Facts) {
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
            version.seen_working |=
                age >= PROVING && facts.is_healthy(name) && !starts.is_unproven(name);
            is_managed(name) || age < CHANGE_KEPT_FOR
        });
    }

    /// The change with which a service's present trouble began, in words, and whether it ever worked.
    fn change_of(
        &self,
        name: &str,
        hurt_for: Duration,
        rules: &Rules,
        now: Now,
    ) -> Option<(String, bool)> {
        let version = self.0.get(name)?;
        let (at, what) = (version.change.as_ref())
            .filter(|_| !(version.only_reloaded && version.seen_working))?;
        let age = now.since(*at);
        let lead = age.saturating_sub(hurt_for);
        let is_its_doing = now.since(version.began.unwrap_or(*at)) + NOTICED_WITHIN >= hurt_for;
        (is_its_doing && lead < rules.policy.deploy_window).then(|| {
            (
                format!("{} s after a change: {what}", lead.as_secs()),
                version.seen_working,
            )
        })
    }

    /// Adds the facts about changes. Calls to an outside address that never worked are the doing of
    /// a caller that has just been changed, or that `is_blamed` for them already.
    pub fn explain(
        &self,
        findings: &mut Findings,
        starts: &Starts,
        is_blamed: impl Fn(&str) -> bool,
        rules: &Rules,
        now: Now,
    ) {
        let mut outages = std::mem::take(&mut findings.outages);
        let change_of =
            |name: &str, hurt_for: Option<Duration>| self.change_of(name, hurt_for?, rules, now);
        for outage in &mut outages {
            let (callee, evidence) = (outage.culprit().to_owned(), &mut outage.evidence);
            let is_misled = |name: &String| {
                findings.services.get(name).is_some_and(|it| {
                    it.calls.contains(&callee)
                        && (is_blamed(name) || change_of(name, it.hurt_for).is_some_and(|it| !it.1))
                })
            };
            if evidence.has(Fact::Outside)
                && evidence.has(Fact::NeverWell)
                && evidence.remote.is_none()
                && let Some(caller) = outage.suspects.iter().position(|it| is_misled(&it.service))
            {
                outage.suspects[..=caller].rotate_right(1);
                evidence.facts = [(Fact::CallsAstray, callee)].into();
            }
            let (name, evidence) = (&outage.suspects[0].service, &mut outage.evidence);
            // Processes die and hang at any time, so that is put down only to a change that never worked, or
            // after which it dies again.
            let is_down = evidence.has_any(&[Fact::Gone, Fact::Stalled, Fact::Refusing])
                && !evidence.has(Fact::CrashLoop);
            let change = change_of(name, evidence.age)
                .filter(|it| !is_down || !it.1 || evidence.is_gone() && self.starts(name) > 1);
            evidence.add_detail(Fact::Changed, change.map(|it| it.0));
            let answers = !is_down && !evidence.has_any(&[Fact::Gone, Fact::Stopped]);
            evidence.add(
                Fact::NotWellSinceDeploy,
                answers && starts.is_unproven(name),
            );
        }
        findings.outages = outages;
    }
}
