//! Runs one case, and measures it from outside: by the customers' orders, the services' own
//! record of their starts, and the moments at which the API shows an incident and an action.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use tokio::time::sleep;

use super::cases::Case;
use crate::traffic::Counts;
use crate::watch::{Incident, calm, incidents_after};
use crate::{SERVICES, Stack};

const DEADLINE: Duration = Duration::from_secs(90);
pub(super) const CALM_PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long orders must flow to count as recovered. A surge gets time to break through again.
const PROOF: Duration = Duration::from_secs(2);
const PROOF_UNDER_SURGE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Recovery {
    /// From the fault to the sending of the last order that went wrong.
    After(Duration),
    /// No order went wrong.
    Unharmed,
    /// Orders were still going wrong when the fault was taken away.
    Never,
}

#[derive(Debug, Clone)]
pub(super) struct Trial {
    pub(super) case: Case,
    pub(super) detected: Option<Duration>,
    pub(super) acted: Option<Duration>,
    pub(super) recovery: Recovery,
    /// Oldest first.
    pub(super) incidents: Vec<Incident>,
    /// Failed or degraded orders.
    pub(super) lost: u64,
    pub(super) slow: u64,
    pub(super) shed: u64,
    /// Restarts of each of [`SERVICES`] while the fault was in place.
    pub(super) restarts: [usize; SERVICES.len()],
}

impl Trial {
    /// Whom the daemon named as a root cause, restarted, or took traffic from.
    pub(super) fn blamed(&self) -> BTreeSet<&str> {
        let targets = self.incidents.iter().flat_map(Incident::remedies);
        let targets = targets
            .filter(|remedy| remedy.action != "rate_limit")
            .map(|r| &r.service);
        let causes = self.incidents.iter().map(|incident| &incident.root_cause);
        causes.chain(targets).map(String::as_str).collect()
    }

    pub(super) fn is_culprit(&self, service: &str) -> bool {
        match &self.case {
            Case::Faults(faults) => faults.iter().any(|(broken, _)| *broken == service),
            Case::Overload(role) => service.starts_with(role),
        }
    }

    /// Every broken service was blamed, and no other. Either overloaded replica will do.
    pub(super) fn blamed_rightly(&self) -> bool {
        let blamed = self.blamed();
        !blamed.is_empty()
            && blamed.iter().all(|service| self.is_culprit(service))
            && self
                .case
                .faults()
                .iter()
                .all(|(service, _)| blamed.contains(service))
    }

    /// Restarts of a service that had a fault at that moment. One restart cures a passing fault.
    pub(super) fn warranted_restarts(&self) -> usize {
        let warranted = |(service, restarts): (&str, usize)| match self
            .case
            .faults()
            .iter()
            .find(|(broken, _)| *broken == service)
        {
            Some(_) => restarts.min(1),
            None => 0,
        };
        SERVICES.into_iter().zip(self.restarts).map(warranted).sum()
    }
}

pub(super) fn restarts(stack: &Stack) -> Result<[usize; SERVICES.len()]> {
    let mut restarts = [0; SERVICES.len()];
    for (service, count) in SERVICES.into_iter().zip(&mut restarts) {
        *count = stack.starts(service)?.len().saturating_sub(1);
    }
    Ok(restarts)
}

/// Starts from calm, and takes the fault away at the end.
pub(super) async fn run(stack: &Stack, case: &Case) -> Result<Trial> {
    // Calm is noticed on the daemon's tick, and a fault must not always come just after one.
    sleep(Duration::from_millis(fastrand::u64(..1000))).await;
    calm(stack, CALM_PATIENCE).await?;
    let latest = incidents_after(stack, 0)
        .await?
        .last()
        .map_or(0, |incident| incident.id);
    let (before, restarts_before) = (stack.traffic().await?, restarts(stack)?);
    let surge = matches!(case, Case::Overload(_));
    let proof = if surge { PROOF_UNDER_SURGE } else { PROOF };

    let (injected_at, began) = (SystemTime::now(), Instant::now());
    stack.surge(surge).await?;
    for (service, fault) in case.faults() {
        stack.inject(service, *fault).await?;
    }

    let (mut detected, mut acted, mut closed) = (None, None, None);
    let under_fault = loop {
        sleep(POLL_INTERVAL).await;
        let incidents = incidents_after(stack, latest).await?;
        let now = began.elapsed();
        let counts = stack.traffic().await?;
        if !incidents.is_empty() {
            detected.get_or_insert(now);
        }
        if incidents
            .iter()
            .flat_map(Incident::remedies)
            .next()
            .is_some()
        {
            acted.get_or_insert(now);
        }
        let all_closed = detected.is_some() && incidents.iter().all(|i| i.closed_at.is_some());
        closed = all_closed.then(|| closed.unwrap_or(now));
        let recovered = counts.flowed_for(proof) && (all_closed || surge && acted.is_some());
        let given_up = incidents
            .iter()
            .any(|incident| incident.state == "unresolved")
            && closed.is_some_and(|closed| now - closed > proof);
        if recovered || given_up || now > DEADLINE {
            break counts;
        }
    };
    let recovery = recovery(&under_fault, injected_at, proof);
    let restarts_after = restarts(stack)?;

    stack.surge(false).await?;
    for (service, _) in case.faults() {
        stack.clear(service).await?;
    }
    // The next case reports it if calm never returns.
    let _ = calm(stack, CALM_PATIENCE).await;
    let after = stack.traffic().await?;
    Ok(Trial {
        case: case.clone(),
        detected,
        acted,
        recovery,
        incidents: incidents_after(stack, latest).await?,
        lost: after.failed + after.degraded - before.failed - before.degraded,
        slow: after.slow - before.slow,
        shed: after.shed - before.shed,
        restarts: std::array::from_fn(|n| restarts_after[n] - restarts_before[n]),
    })
}

fn recovery(counts: &Counts, injected_at: SystemTime, proof: Duration) -> Recovery {
    if !counts.flowed_for(proof) {
        return Recovery::Never;
    }
    let last_bad = counts
        .last_bad_sent
        .and_then(|sent| sent.duration_since(injected_at).ok());
    last_bad.map_or(Recovery::Unharmed, Recovery::After)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::Attempt;
    use crate::{Fault, Mode};

    fn trial(case: Case, root_cause: &str, restarts: [usize; 4]) -> Trial {
        let restarted = SERVICES
            .into_iter()
            .zip(restarts)
            .filter(|(_, count)| *count > 0);
        let restart = |(service, _): (&str, usize)| Attempt {
            action: "restart".into(),
            service: service.into(),
            outcome: "succeeded".into(),
        };
        let actions = restarted.map(restart).collect();
        let incident = Incident {
            root_cause: root_cause.into(),
            actions,
            ..Incident::default()
        };
        Trial {
            case,
            detected: None,
            acted: None,
            recovery: Recovery::Never,
            incidents: vec![incident],
            lost: 0,
            slow: 0,
            shed: 0,
            restarts,
        }
    }

    #[test]
    fn blame_is_right_only_for_all_the_broken_and_no_other() {
        let slow = || Case::one("inventory", Mode::Latency);
        assert!(trial(slow(), "inventory", [0, 0, 1, 0]).blamed_rightly());
        assert!(!trial(slow(), "orders-1", [0, 0, 1, 0]).blamed_rightly());
        assert!(!trial(slow(), "inventory", [1, 0, 1, 0]).blamed_rightly());
        let unseen = Trial {
            incidents: Vec::new(),
            ..trial(Case::Overload("orders"), "", [0; 4])
        };
        assert!(!unseen.blamed_rightly());

        let both = || {
            Case::Faults(
                ["orders-2", "inventory"]
                    .map(|s| (s, Mode::Hang.into()))
                    .into(),
            )
        };
        assert!(trial(both(), "inventory", [0, 1, 1, 0]).blamed_rightly());
        assert!(!trial(both(), "inventory", [0, 0, 1, 0]).blamed_rightly());
    }

    #[test]
    fn only_the_first_restart_of_a_broken_service_is_warranted() {
        let warranted = |case| trial(case, "inventory", [1, 0, 3, 0]).warranted_restarts();
        assert_eq!(warranted(Case::one("inventory", Mode::Errors)), 1);
        assert_eq!(
            warranted(Case::one("inventory", Fault::persistent(Mode::Errors))),
            1
        );
        assert_eq!(warranted(Case::Overload("inventory")), 0);
    }

    #[test]
    fn orders_that_still_hang_are_no_recovery() {
        let injected_at = SystemTime::now() - Duration::from_secs(60);
        let took = Duration::from_secs(4);
        let well = Counts {
            last_bad_sent: Some(injected_at + took),
            ..Counts::default()
        };
        assert_eq!(recovery(&well, injected_at, PROOF), Recovery::After(took));
        let hanging = Counts {
            in_flight: 300,
            ..well
        };
        assert_eq!(recovery(&hanging, injected_at, PROOF), Recovery::Never);
        let earlier = Counts {
            last_bad_sent: Some(injected_at - took),
            ..well
        };
        assert_eq!(recovery(&earlier, injected_at, PROOF), Recovery::Unharmed);
    }
}
