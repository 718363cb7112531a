//! What other hosts' words mean here, and what this host says of its own services.

use std::time::Duration;

use sre_model::{
    ActionOutcome, Announcement, Findings, FleetCall, Incident, Order, OwnedIncident, State,
    Suspect, between,
};

use crate::cause;
use crate::coordinator::Coordinator;
use crate::facts::Facts;
use crate::reason::Reason;

/// Callers recover a little after their callee, and must not take that for trouble of their own.
const LINGERS: Duration = Duration::from_secs(15);

/// Where the culprit is another host's, takes that host's word for what lies behind it.
pub fn explain(findings: &mut Findings, own_host: &str) {
    for outage in &mut findings.outages {
        let Some(mut remote) = findings.fleet.callees.get(outage.culprit()).cloned() else {
            continue;
        };
        if let sre_model::Word::Heard(heard) = &mut remote.word {
            heard.incident.take_if(|it| it.host == own_host);
            if let Some(owned) = heard
                .incident
                .as_ref()
                .filter(|it| (&it.host, &it.root_cause) != (&heard.host, &heard.service))
            {
                let is_taken = findings.services.contains_key(&owned.root_cause);
                let is_it = findings
                    .fleet
                    .callees
                    .get(&owned.root_cause)
                    .is_some_and(|it| it.host == owned.host);
                let service = if is_taken && !is_it {
                    format!("{}@{}", owned.root_cause, owned.host)
                } else {
                    owned.root_cause.clone()
                };
                let (score, evidence) = (
                    outage.suspects[0].score,
                    vec![format!(
                        "{} puts the trouble of {} down to it",
                        heard.host, heard.service
                    )],
                );
                outage.suspects.insert(
                    0,
                    Suspect {
                        service,
                        score,
                        evidence,
                        supported: false,
                    },
                );
            }
        }
        outage.evidence.remote = Some(remote);
    }
}

/// What the replicas on other hosts have against a restart of a process that still runs.
pub fn against_restart(order: &Order, facts: &Facts) -> Option<Reason> {
    let peers = &facts.findings.fleet.groups.get(&order.target)?.peers;
    let kind = facts
        .outage_of(&order.target)
        .map(|it| cause::kind(&it.evidence));
    let named = |peer: &Announcement| format!("{} on {}", peer.service, peer.host);
    let failed = peers.iter().find(|it| {
        it.failed.contains(&order.action) && it.incident.as_ref().map(|it| it.cause.kind) == kind
    });
    (failed.map(|it| Reason::FailedOn(order.action, named(it)))).or(peers
        .iter()
        .find(|it| it.acting)
        .map(|it| Reason::Turn(named(it))))
}

impl Coordinator {
    pub fn announcements(&self, facts: &Facts) -> Vec<Announcement> {
        let is_given_up = |id| self.saved.surrenders.iter().any(|it| it.incident == id);
        let still_matters = |it: &&Incident| {
            is_given_up(it.id)
                || it
                    .closed_at
                    .is_some_and(|at| between(at, facts.now.wall) < LINGERS)
        };
        let open = self.incidents.open.values().map(|it| &it.incident);
        let mut involved = std::collections::BTreeMap::new();
        for incident in self
            .incidents
            .closed
            .values()
            .filter(still_matters)
            .chain(open)
        {
            involved.extend(
                incident
                    .affected
                    .iter()
                    .chain([&incident.root_cause])
                    .map(|name| (name, incident)),
            );
        }
        let announcements = facts.rules.services.keys().map(|name| {
            let incident = involved.get(name).copied();
            let own = incident.filter(|it| it.root_cause == *name && it.state != State::Resolved);
            let restarts = || {
                own.into_iter()
                    .flat_map(Incident::remedies)
                    .filter(|it| it.action.is_disruptive())
            };
            Announcement {
                host: facts.rules.host.clone(),
                service: name.clone(),
                health: facts
                    .condition(name)
                    .map(|it| it.health)
                    .unwrap_or_default(),
                serving: self.saved.limits.mitigations.serves(name, facts),
                acting: restarts().any(|it| {
                    matches!(
                        it.outcome,
                        ActionOutcome::Running | ActionOutcome::Verifying
                    )
                }),
                failed: restarts()
                    .filter(|it| it.ineffective)
                    .map(|it| it.action)
                    .collect(),
                incident: incident.map(|it| {
                    it.owner.clone().unwrap_or_else(|| OwnedIncident {
                        host: facts.rules.host.clone(),
                        id: it.id,
                        root_cause: it.root_cause.clone(),
                        cause: it.cause.clone(),
                        is_open: it.closed_at.is_none() || is_given_up(it.id),
                        url: None,
                    })
                }),
                calls: (facts.condition(name).iter().flat_map(|it| &it.calls))
                    .map(|callee| FleetCall {
                        callee: callee.clone(),
                        host: None,
                        mean_ms: None,
                    })
                    .collect(),
                mean_ms: None,
            }
        });
        announcements.collect()
    }
}
