//! What other hosts' words mean here.

use sre_model::constants::WORD_ARRIVES;
use sre_model::{Evidence, Fact, Findings, Health, Hold, Incident, Suspect, Word};

use crate::facts::Facts;
use crate::hold_reason::{AlertWhen, HoldReason};

/// Where the culprit is another host's, takes that host's word for what lies behind it.
pub fn explain(findings: &mut Findings, own_host: &str) {
    for outage in &mut findings.outages {
        let Some(mut remote) = findings.fleet.callees.get(outage.culprit()).cloned() else {
            continue;
        };
        if let Word::Heard(heard) = &mut remote.word {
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
                        "{} says that it causes the trouble of {}",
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
        // Calls that fail to a service that is well at its own end are lost on the way.
        let (name, host) = (outage.culprit(), &remote.host);
        let headline = outage.suspects[0]
            .evidence
            .first()
            .map_or(name, String::as_str);
        let lost = match &remote.word {
            Word::Heard(it)
                if it.health == Health::Healthy && outage.evidence.lasted >= WORD_ARRIVES =>
            {
                Some(format!(
                    "{name} is well on {host}, and calls to it suffer on the way: {headline}"
                ))
            }
            Word::Silent => Some(format!(
                "{host} has fallen silent, and calls to {name} there fail"
            )),
            _ => None,
        };
        outage.evidence.add_detail(Fact::LostOnTheWay, lost);
        outage.evidence.remote = Some(remote);
    }
}

/// The host of a callee acts and tells.
pub fn owned_elsewhere(
    incident: &Incident,
    evidence: &Evidence,
    facts: &Facts,
) -> Option<HoldReason> {
    let remote = evidence
        .remote
        .as_ref()
        .filter(|_| !facts.is_ours_to_tell(incident))?;
    let name = &incident.root_cause;
    let why = match remote.incident() {
        Some(it) => format!(
            "{name} is looked after by {}, in its incident {}",
            it.host, it.id
        ),
        None => format!("{} has yet to say what is wrong with {name}", remote.host),
    };
    Some(HoldReason {
        is_against: true,
        ..HoldReason::new(Hold::OwnDoing, AlertWhen::Never, why)
    })
}
