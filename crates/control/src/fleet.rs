//! What other hosts' words mean here.

use sre_model::{Announcement, Findings, Order, Suspect};

use crate::cause;
use crate::facts::Facts;
use crate::reason::Reason;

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
