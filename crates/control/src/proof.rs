//! The questions that a careful engineer asks before acting. The eighth, whether the remedy can cure
//! the cause, is the `fits` column of the table of actions.

use std::time::Duration;

use sre_model::{Breadth, Disruption, Evidence, Harm, Proof};

use crate::reason::Reason;
use crate::rules::Rules;

type ProofCheck = fn(&Evidence, &Rules) -> Option<Reason>;

fn own_doing(evidence: &Evidence, _: &Rules) -> Option<Reason> {
    evidence.alibi.clone().map(Reason::Alibi)
}

fn unintended(evidence: &Evidence, _: &Rules) -> Option<Reason> {
    evidence.intended.then_some(Reason::Intended)
}

fn users_hurt(evidence: &Evidence, rules: &Rules) -> Option<Reason> {
    match &evidence.harm {
        Harm::Users => None,
        Harm::Rules(fired) if fired.iter().any(|it| rules.healing_rules.contains(it)) => None,
        Harm::Rules(_) => Some(Reason::OnlyRule),
        Harm::PollOnly => Some(Reason::OnlyPoll),
        Harm::Warning => Some(Reason::OnlyWarning),
        Harm::Unseen => Some(Reason::LooksWell),
    }
}

fn hurt_or_short(evidence: &Evidence, rules: &Rules) -> Option<Reason> {
    users_hurt(evidence, rules).filter(|_| evidence.shortage.is_none())
}

fn stuck(evidence: &Evidence, _: &Rules) -> Option<Reason> {
    evidence.busy.map(Reason::Busy)
}

fn broad(evidence: &Evidence, _: &Rules) -> Option<Reason> {
    (evidence.breadth != Breadth::Broad).then(|| Reason::Narrow(evidence.breadth.clone()))
}

fn not_narrow(evidence: &Evidence, rules: &Rules) -> Option<Reason> {
    broad(evidence, rules).filter(Reason::refutes)
}

fn ever_well(evidence: &Evidence, _: &Rules) -> Option<Reason> {
    (!evidence.was_well).then_some(Reason::NeverWell)
}

fn not_fading(evidence: &Evidence, _: &Rules) -> Option<Reason> {
    evidence.fading.then_some(Reason::Fading)
}

/// The less an action costs when it is needless, the less it must answer. A process that is gone
/// answers all at once, unless its address may be a mistake.
fn checks(disruption: Disruption, evidence: &Evidence) -> &'static [ProofCheck] {
    match disruption {
        Disruption::None => &[],
        Disruption::Sheds => &[own_doing, users_hurt, not_narrow],
        // Their causes say whose doing it is.
        Disruption::Runs => &[hurt_or_short, not_fading],
        Disruption::Reverts if evidence.condition.is_gone() => &[],
        Disruption::Reverts => &[users_hurt, broad, not_fading],
        Disruption::Reversible if evidence.condition.is_gone() => &[own_doing],
        Disruption::Reversible => &[own_doing, users_hurt, stuck, not_narrow],
        _ if evidence.condition.is_gone() => &[own_doing, ever_well],
        _ => &[
            own_doing, unintended, users_hurt, broad, stuck, ever_well, not_fading,
        ],
    }
}

/// What stands against such an action, apart from time. What refutes it comes before what is lacking.
pub fn doubt(disruption: Disruption, evidence: &Evidence, rules: &Rules) -> Option<Reason> {
    let doubts = checks(disruption, evidence).iter();
    (doubts.filter_map(|check| check(evidence, rules))).min_by_key(|reason| !reason.refutes())
}

/// How long the trouble has gone on, and how long it must.
#[derive(Clone, Copy)]
pub struct Wait {
    /// With nothing that spoke against a restart.
    pub lasted: Duration,
    /// With the same cause.
    pub steady: Duration,
    pub patience: Duration,
    /// The remedy cured this fault before.
    pub precedent: bool,
    /// The latest tick showed it, if only on a route or as a shortage.
    pub shows: bool,
}

pub fn prove(
    disruption: Disruption,
    evidence: &Evidence,
    wait: Wait,
    rules: &Rules,
) -> Result<Proof, Reason> {
    if let Some(reason) = doubt(disruption, evidence, rules) {
        return Err(reason);
    }
    if matches!(disruption, Disruption::Runs | Disruption::Reverts) {
        let is_shown = evidence.fresh || disruption == Disruption::Runs && wait.shows;
        return match (wait.steady >= wait.patience, is_shown) {
            (true, true) => Ok(Proof::Fits),
            (false, true) => Err(Reason::Young(wait.patience)),
            (_, false) => Err(Reason::Stale),
        };
    }
    let proof = if disruption < Disruption::Graceful {
        Proof::Reversible
    } else if evidence.condition.is_gone() {
        Proof::Gone
    } else if wait.lasted < wait.patience {
        return Err(if evidence.fresh {
            Reason::Young(wait.patience)
        } else {
            Reason::Stale
        });
    } else if wait.precedent && wait.lasted < rules.policy.patience {
        Proof::Precedent
    } else {
        Proof::Lasted
    };
    evidence.fresh.then_some(proof).ok_or(Reason::Stale)
}
