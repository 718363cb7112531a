//! What a notice says. It must stand alone on a phone.

use jiff::Timestamp;
use sre_model::{ActionOutcome, Incident, Occasion, Severity};

use crate::config::Config;

const NAMED_SERVICES: usize = 5;

pub struct Notice {
    /// A webhook's `event`.
    pub event: &'static str,
    pub severity: Severity,
    /// Set once the matter is over, to the highest severity that it had. Whoever heard of that hears of its end.
    pub ends: Option<Severity>,
    /// It only ends an alert, and is no news to a reader.
    pub is_bookkeeping: bool,
    /// The same for all the notices of one matter.
    pub key: String,
    pub since: Timestamp,
    /// The one at fault first, then those that suffer.
    pub services: Vec<String>,
    /// One line.
    pub title: String,
    pub text: String,
    pub link: String,
    pub incident: Option<Incident>,
}

impl Notice {
    pub fn of(
        incident: &Incident,
        occasion: Occasion,
        severity: Severity,
        config: &Config,
    ) -> Self {
        let Incident {
            id,
            root_cause,
            status,
            ..
        } = incident;
        let (host, cause) = (config.host(), &incident.cause.summary);
        let news = match occasion {
            Occasion::Opened => format!("Opened: {cause}. {status}"),
            Occasion::Approval | Occasion::Alert => format!("Cause: {cause}. {status}"),
            _ => format!(
                "{status}. Cause: {cause}. It cost {} requests",
                incident.requests_lost
            ),
        };
        let title = format!("Incident {id} on {host}, root cause {root_cause}. {news}");
        let link = config.link_to(&format!("incidents/{id}"));
        let lines = [
            Some(title.clone()),
            harm(incident),
            done(incident),
            next(incident, occasion),
            Some(link.clone()),
        ];
        let is_over = matches!(occasion, Occasion::Closed | Occasion::Cleared);
        Self {
            event: occasion.into(),
            severity,
            ends: is_over.then_some(incident.severity),
            is_bookkeeping: occasion == Occasion::Cleared,
            key: format!("{host}/incident/{}", incident.paged_as.unwrap_or(*id)),
            since: incident.opened_at,
            services: [root_cause]
                .into_iter()
                .chain(&incident.affected)
                .cloned()
                .collect(),
            title,
            text: Vec::from_iter(lines.into_iter().flatten()).join("\n"),
            link,
            incident: Some(Incident {
                model: None,
                ..incident.clone()
            }),
        }
    }

    /// About a service, or about nothing, and no incident.
    pub fn plain(
        event: &'static str,
        severity: Severity,
        service: Option<&str>,
        title: String,
        config: &Config,
    ) -> Self {
        let link = config.link_to(
            &service
                .map(|it| format!("services/{it}"))
                .unwrap_or_default(),
        );
        Self {
            event,
            severity,
            ends: None,
            is_bookkeeping: false,
            key: format!(
                "{}/{}",
                config.host(),
                service.map_or("test".into(), |it| format!("budget/{it}"))
            ),
            since: Timestamp::now(),
            services: Vec::from_iter(service.map(String::from)),
            text: format!("{title}\n{link}"),
            title,
            link,
            incident: None,
        }
    }
}

fn harm(incident: &Incident) -> Option<String> {
    let (all, lost) = (&incident.affected, incident.requests_lost);
    let mut names = all[..all.len().min(NAMED_SERVICES)].join(", ");
    if all.len() > NAMED_SERVICES {
        names += &format!(" and {} more", all.len() - NAMED_SERVICES);
    }
    (!all.is_empty()).then(|| match incident.closed_at {
        Some(_) => format!("Affected: {names}."),
        None => format!("Affected: {names}. Requests lost so far: {lost}."),
    })
}

fn done(incident: &Incident) -> Option<String> {
    let remedies = incident.remedies().map(|it| match it.outcome {
        ActionOutcome::Failed if it.ineffective => format!("{} (it did not help)", it.in_words()),
        outcome => format!("{} ({outcome})", it.in_words()),
    });
    let remedies = Vec::from_iter(remedies);
    (!remedies.is_empty()).then(|| format!("Done: {}.", remedies.join(", ")))
}

fn next(incident: &Incident, occasion: Occasion) -> Option<String> {
    let id = incident.id;
    if let Some(proposal) = incident.proposal().filter(|it| !it.approved) {
        let runbook =
            String::from_iter(proposal.runbook.iter().map(|it| format!(" --runbook {it}")));
        let command = String::from_iter(proposal.preview.iter().map(|it| it.in_words() + " "));
        return Some(format!(
            "{command}Run `sre-daemon approve {id} --action {} --service {}{runbook}`",
            proposal.action, proposal.service
        ));
    }
    if occasion == Occasion::GaveUp {
        return Some(format!(
            "Next: mend what is in the way. Then `sre-daemon retry {id}` tries again."
        ));
    }
    let next = incident.next.as_ref()?;
    let when = match next.at > Timestamp::now() {
        true => format!("Next, at {}: {}.", next.at.strftime("%T UTC"), next.what),
        false => "Next: nothing, until a person acts or the facts change.".into(),
    };
    let when = match incident.hold {
        Some(_) => when,
        None => format!("Next: {}.", next.what),
    };
    let advice = incident
        .suggestion
        .iter()
        .map(|it| format!("\nTo let it heal this, configure:\n{it}"));
    Some(when + &String::from_iter(advice))
}
