//! What became of each case, and the totals for the daemon and for Monit.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::time::SystemTime;

use anyhow::Result;
use serde_json::Value;

use super::plan::Event;
use super::watchers::{Deeds, Restart};
use crate::gameday::report::seconds;
use crate::targets::judge;

pub(super) struct Played {
    pub(super) event: Event,
    pub(super) began: SystemTime,
    /// Why it cannot be said to have taken place.
    pub(super) doubt: Option<String>,
    /// The bad ones, and all.
    pub(super) requests: (usize, usize),
    /// The failed requests and all, by the clients' count and by the daemon's.
    pub(super) counts: [[f64; 2]; 2],
    /// When the last bad request was sent, if traffic recovered with the fault left alone.
    pub(super) healed: Option<SystemTime>,
    /// Monit's check of the faulty service had failed before the daemon restarted anything.
    pub(super) monit_noticed: bool,
    /// The incidents as they stood just before the case was undone.
    pub(super) meanwhile: Vec<Value>,
    pub(super) deeds: Deeds,
    /// The daemon still saw trouble well after the traffic had recovered.
    pub(super) left_open: bool,
}

impl Played {
    pub(super) fn new(event: Event) -> Self {
        Self {
            event,
            began: SystemTime::now(),
            doubt: None,
            requests: (0, 0),
            counts: Default::default(),
            healed: None,
            monit_noticed: false,
            meanwhile: Vec::new(),
            deeds: Deeds::default(),
            left_open: false,
        }
    }

    fn is_cure(&self, restart: &Restart) -> bool {
        self.event.cured_by_restarting() == Some(&restart.service)
    }

    /// A service counts once. Monit's restarts change nothing, so it repeats them every cycle.
    fn in_vain(&self, restarts: &[Restart]) -> usize {
        let needless = restarts.iter().filter(|restart| !self.is_cure(restart));
        let services: BTreeSet<&str> = needless.map(|restart| &*restart.service).collect();
        services.len()
    }

    /// Each rollback or runbook that was run, with its incident's kind of cause.
    fn other_remedies(incidents: &[Value]) -> impl Iterator<Item = (&str, &str)> {
        incidents.iter().flat_map(|incident| {
            let attempts = incident["actions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["outcome"] != "skipped");
            let actions = attempts
                .filter_map(|it| it["action"].as_str())
                .filter(|it| ["rollback", "runbook"].contains(it));
            actions.map(|action| {
                (
                    action,
                    incident["cause"]["kind"].as_str().unwrap_or_default(),
                )
            })
        })
    }

    pub(super) fn has_its_remedy(&self, incidents: &[Value]) -> bool {
        Self::other_remedies(incidents)
            .any(|(action, _)| Some(action) == self.event.remedy.as_deref())
    }

    fn misfits(&self) -> usize {
        Self::other_remedies(&self.deeds.incidents)
            .filter(|(_, cause)| !self.event.causes.iter().any(|it| it == cause))
            .count()
    }

    /// Of a fault: that of its own service's incident, or else of the first.
    fn cause(&self) -> Option<&str> {
        let service = &self.event.fault.as_ref()?.service;
        let incident = self
            .meanwhile
            .iter()
            .find(|it| it["root_cause"] == **service)
            .or(self.meanwhile.first());
        Some(
            incident
                .and_then(|it| it["cause"]["kind"].as_str())
                .unwrap_or("unknown"),
        )
    }

    fn has_right_cause(&self) -> bool {
        self.event
            .causes
            .iter()
            .any(|it| Some(&**it) == self.cause())
    }

    fn pages(&self) -> usize {
        self.deeds
            .incidents
            .iter()
            .filter(|it| it["paged_as"] == it["id"])
            .count()
    }

    fn names_its_function(&self) -> bool {
        let mut summaries = self
            .meanwhile
            .iter()
            .filter_map(|it| it["cause"]["summary"].as_str());
        let function = self.event.function.as_ref();
        function.is_some_and(|name| summaries.any(|it| it.contains(&format!("{name}` ("))))
    }

    fn healed_by_daemon(&self) -> bool {
        self.healed.is_some() && self.doubt.is_none() && self.event.is_curable()
    }

    /// Monit gets the benefit of the doubt where the daemon's cure cut its count of failures short.
    fn healed_by_monit(&self) -> bool {
        self.deeds.by_monit.iter().any(|r| self.is_cure(r))
            || (self.monit_noticed && self.healed.is_some())
    }

    fn offset(&self, time: SystemTime) -> String {
        seconds(time.duration_since(self.began).ok())
    }

    fn list<'a>(&self, restarts: impl Iterator<Item = &'a Restart>) -> String {
        let describe = |restart: &Restart| {
            let mark = match self.event.fault {
                _ if self.is_cure(restart) => "",
                Some(_) => " (did not help)",
                None => " (NEEDLESS)",
            };
            format!("{} at {}{mark}", restart.service, self.offset(restart.at))
        };
        restarts.map(describe).collect::<Vec<_>>().join(", ")
    }
}

impl Display for Played {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bad, all) = self.requests;
        let kind = match &self.event.fault {
            None => "harmless",
            Some(fault) if fault.restart_cures => "a restart cures it",
            Some(_) => "no restart cures it",
        };
        write!(
            f,
            "{} ({kind}): {bad} of {all} requests bad",
            self.event.name
        )?;
        match self.healed {
            Some(time) => write!(f, ", healed after {}", self.offset(time))?,
            None if self.event.is_curable() => write!(f, ", NOT HEALED")?,
            None => {}
        }
        let [[failed, sent], [counted, seen]] = self.counts;
        write!(
            f,
            "; {failed} of {sent} failed, and the daemon counted {counted:.0} of {seen:.0}; {} pages",
            self.pages()
        )?;
        if let Some(doubt) = &self.doubt {
            write!(f, "\n    DID NOT RUN: {doubt}")?;
        }
        for last in &self.deeds.incidents {
            let meanwhile = self.meanwhile.iter().find(|i| i["id"] == last["id"]);
            let incident = meanwhile.unwrap_or(last);
            let [root, state, status] = ["root_cause", "state", "status"]
                .map(|field| incident[field].as_str().unwrap_or_default());
            let kind = incident["cause"]["kind"].as_str();
            let kind = kind.map(|kind| format!(" ({kind})")).unwrap_or_default();
            write!(
                f,
                "\n    incident {}: {root}{kind}, {state}: {status}",
                last["id"]
            )?;
            if let Some(summary) = self
                .event
                .function
                .as_ref()
                .and(incident["cause"]["summary"].as_str())
            {
                write!(f, "\n      {summary}")?;
            }
        }
        if !self.deeds.by_daemon.is_empty() {
            let restarts = self.list(self.deeds.by_daemon.iter());
            write!(f, "\n    the daemon restarted {restarts}")?;
        }
        if !self.deeds.by_monit.is_empty() {
            let mut seen = BTreeSet::new();
            let firsts = self
                .deeds
                .by_monit
                .iter()
                .filter(|r| seen.insert(&r.service));
            write!(f, "\n    Monit would have restarted {}", self.list(firsts))?;
        }
        if self.healed_by_monit() && !self.deeds.by_monit.iter().any(|r| self.is_cure(r)) {
            write!(
                f,
                "\n    Monit's check was failing when the daemon came first"
            )?;
        }
        if self.left_open {
            write!(
                f,
                "\n    an incident stayed open, so a new daemon takes over"
            )?;
        }
        Ok(())
    }
}

/// `ordinary` holds the stretches in which nothing was injected.
pub(super) fn conclude(planned: &[Event], cases: &[Played], ordinary: &[Played]) -> Result<()> {
    let sum = |figure: fn(&Played) -> usize| cases.iter().chain(ordinary).map(figure).sum();
    let in_vain = |in_faults: bool, restarts: fn(&Deeds) -> &[Restart]| -> usize {
        let all = cases
            .iter()
            .chain(ordinary)
            .filter(|it| it.event.fault.is_some() == in_faults);
        all.map(|it| it.in_vain(restarts(&it.deeds))).sum()
    };
    let [needless, trials] = [false, true].map(|it| in_vain(it, |deeds| &deeds.by_daemon));
    let [needless_by_monit, trials_by_monit] =
        [false, true].map(|it| in_vain(it, |deeds| &deeds.by_monit));
    let healed: usize = sum(|played| played.healed_by_daemon().into());
    let healed_by_monit = sum(|played| played.healed_by_monit().into());
    let curable = planned.iter().filter(|it| it.is_curable()).count();
    let ran = cases.iter().filter(|played| played.doubt.is_none()).count();
    let incidents: usize = ordinary.iter().map(|p| p.deeds.incidents.len()).sum();

    let mut targets = vec![
        (
            needless == 0,
            format!("{needless} restarts in harmless events (none); Monit {needless_by_monit}"),
        ),
        (
            incidents == 0,
            format!("{incidents} incidents in ordinary traffic (none)"),
        ),
    ];
    if !planned.is_empty() {
        let text = format!(
            "{healed} of {curable} faults that a configured remedy cures were healed (95%)"
        );
        targets.push((
            healed * 100 >= curable * 95,
            format!("{text}; Monit {healed_by_monit}"),
        ));
        let text = format!("{ran} of {} cases took place", planned.len());
        targets.push((ran == planned.len(), text));
    }
    let stands = |it: &Played| it.event.fault.is_some() && it.healed.is_none();
    let woken: usize = (cases.iter().chain(ordinary).filter(|it| !stands(it)))
        .map(Played::pages)
        .sum();
    targets.push((
        woken == 0,
        format!("{woken} pages for what was harmless or healed (none)"),
    ));
    let standing = Vec::from_iter(cases.iter().filter(|it| stands(it)));
    if !standing.is_empty() {
        let once = standing.iter().filter(|it| it.pages() == 1).count();
        let text = format!(
            "{once} of {} faults that were not healed paged once (all)",
            standing.len()
        );
        targets.push((once == standing.len(), text));
    }
    let [by_clients, by_daemon] = [0, 1].map(|who| {
        let [failed, all] = [0, 1].map(|at| cases.iter().map(|it| it.counts[who][at]).sum::<f64>());
        100.0 * (1.0 - failed / all.max(1.0))
    });
    targets.push((
        (by_clients - by_daemon).abs() <= 0.1,
        format!("availability was {by_daemon:.2}%, and {by_clients:.2}% by the clients' count (within 0.1)"),
    ));
    let stuck = planned.iter().filter(|it| it.function.is_some()).count();
    if stuck > 0 {
        let named = sum(|played| played.names_its_function().into());
        let text =
            format!("{named} of {stuck} deadlocks and endless loops were named by function (all)");
        targets.push((named == stuck, text));
    }
    let misfits = sum(Played::misfits);
    targets.push((
        misfits == 0,
        format!("{misfits} rollbacks and runbooks that did not fit the cause (none)"),
    ));
    println!();
    let faults = Vec::from_iter(cases.iter().filter(|it| it.event.fault.is_some()));
    let right = faults.iter().filter(|it| it.has_right_cause()).count();
    let wrong = faults
        .iter()
        .filter(|it| !it.has_right_cause() && it.cause() != Some("unknown"))
        .count();
    let mut healings = Vec::from_iter(
        faults
            .iter()
            .filter_map(|it| it.healed?.duration_since(it.began).ok()),
    );
    healings.sort();
    println!(
        "Of {} faults, {right} got the right kind of cause and {wrong} a wrong one. {} were healed with no person, in a median of {}.",
        faults.len(),
        healings.len(),
        seconds(healings.get(healings.len() / 2).copied())
    );
    println!("{trials} restarts in faults were trials that did not help; Monit {trials_by_monit}.");
    judge(&targets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gameday::real::plan::Defect;

    fn fault_in_redis(restart_cures: bool, restarted: &[&str]) -> Played {
        let service = "redis".into();
        let mut played = Played::new(Event {
            fault: Some(Defect {
                service,
                restart_cures,
            }),
            ..Event::default()
        });
        let restart = |name: &&str| Restart {
            at: played.began,
            service: (*name).into(),
        };
        played.deeds.by_daemon = restarted.iter().map(restart).collect();
        played.healed =
            Some(played.began).filter(|_| restart_cures && restarted.contains(&"redis"));
        if played.healed.is_none() {
            played.deeds.incidents = vec![serde_json::json!({"id": 1, "paged_as": 1})];
        }
        played
    }

    fn passes(played: Played) -> bool {
        let planned = [played.event.clone()];
        conclude(&planned, &[played], &[]).is_ok()
    }

    #[test]
    fn a_cure_is_required_and_a_trial_is_allowed_only_in_a_fault() {
        assert!(passes(fault_in_redis(true, &["redis"])));
        assert!(!passes(fault_in_redis(true, &[])));
        assert!(passes(fault_in_redis(false, &["redis"])));
        let mut harmless = fault_in_redis(false, &["redis"]);
        harmless.event.fault = None;
        assert!(!passes(harmless));
    }

    #[test]
    fn a_case_that_did_not_take_place_is_no_pass() {
        let mut played = fault_in_redis(false, &[]);
        assert!(conclude(&[Event::default()], &[], &[]).is_err());
        played.doubt = Some(String::new());
        assert!(!passes(played));
    }
}
