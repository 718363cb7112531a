//! What is so at one moment.

use std::collections::BTreeMap;

use sre_model::{Condition, Fact, Findings, Health, Incident, Now, Outage};

use crate::rules::Rules;

pub struct Facts<'a> {
    pub now: Now,
    pub rules: &'a Rules,
    pub findings: &'a Findings,
    /// The services that have callees and failed requests.
    pub failing_callers: Vec<(&'a String, &'a Condition)>,
    by_culprit: BTreeMap<&'a str, &'a Outage>,
}

impl<'a> Facts<'a> {
    pub fn new(now: Now, rules: &'a Rules, findings: &'a Findings) -> Self {
        let outages = findings.outages.iter().rev();
        Self {
            now,
            rules,
            findings,
            failing_callers: (findings.services.iter())
                .filter(|(_, it)| !it.calls.is_empty() && (it.errors > 0.0 || it.abandoned > 0))
                .collect(),
            by_culprit: outages.map(|outage| (outage.culprit(), outage)).collect(),
        }
    }

    pub fn outage_of(&self, culprit: &str) -> Option<&'a Outage> {
        self.by_culprit.get(culprit).copied()
    }

    pub fn host_of(&self, outage: &Outage) -> Option<String> {
        let remote = outage
            .evidence
            .remote
            .as_ref()
            .map(|it| it.incident().map_or(&it.host, |owned| &owned.host));
        remote
            .or(self
                .rules
                .services
                .contains_key(outage.culprit())
                .then_some(&self.rules.host))
            .cloned()
    }

    /// Each incident of a fleet has one host that tells of it.
    pub fn is_ours_to_tell(&self, incident: &Incident) -> bool {
        let name = &incident.root_cause;
        incident.root_cause_host.is_none()
            || self.rules.services.contains_key(name)
            || self.findings.fleet.ours_to_tell.contains(name)
    }

    pub fn condition(&self, service: &str) -> Option<&'a Condition> {
        self.findings.services.get(service)
    }

    pub fn is(&self, service: &str, test: impl FnOnce(&Condition) -> bool) -> bool {
        self.condition(service).is_some_and(test)
    }

    /// The service whose deliberate stop or start explains this one's trouble. It may be itself.
    pub fn planned_cause_of(&self, service: &str) -> Option<&'a str> {
        let (name, condition) = self.findings.services.get_key_value(service)?;
        let by_callee = [
            Fact::BlamedOn,
            Fact::CalleeSettling,
            Fact::CalleeFails,
            Fact::CalleeDown,
        ];
        let is_by_callee =
            (self.outage_of(service)).is_some_and(|it| it.evidence.has_any(&by_callee));
        let mut candidates = [name]
            .into_iter()
            .chain(condition.calls.iter().filter(|_| is_by_callee));
        (candidates.find(|it| self.is(it, |it| it.is_planned))).map(String::as_str)
    }

    pub fn is_healthy(&self, service: &str) -> bool {
        self.is(service, |it| it.health == Health::Healthy)
    }

    /// Some requests, at least, are answered well.
    pub fn answers(&self, service: &str) -> bool {
        self.is_healthy(service) || self.is(service, |it| it.errors < it.requests)
    }

    /// It is failing, and serves nothing well.
    pub fn is_out(&self, service: &str) -> bool {
        self.is(service, |it| it.health == Health::Failing) && !self.answers(service)
    }

    /// It is to blame for an outage, or fails in another's.
    pub fn is_in_trouble(&self, service: &str) -> bool {
        self.outage_of(service).is_some() || self.is(service, |it| it.health == Health::Failing)
    }

    pub fn requests(&self, service: &str) -> f64 {
        self.condition(service).map_or(0.0, |it| it.requests)
    }
}
