//! Where reasons become sentences. Nothing reads them back.

use std::fmt::{self, Display, Formatter};

use sre_model::{
    Alibi, Breadth, Busy, CauseKind, DiagnosedBy, Ending, Evidence, Incident, LockHolder, Outage,
    ProcessState, Proof, Remote, Trigger, Word,
};

use crate::reason::{Defeat, Reason, Setback};
use crate::refused::Refused;

pub fn triggers(triggers: &[Trigger]) -> String {
    let first: Vec<String> = triggers.iter().take(4).map(Trigger::to_string).collect();
    first.join("; ")
}

pub fn reason(reason: &Reason, name: &str) -> String {
    match reason {
        Reason::Alibi(alibi) => self::alibi(alibi, name),
        Reason::BlamedElsewhere => {
            format!("the trouble of {name} is now put down to another service")
        }
        Reason::OwnedBy(host, Some(id)) => {
            format!("{name} is looked after by {host}, in its incident {id}")
        }
        Reason::OwnedBy(host, None) => format!("{host} has yet to say what is wrong with {name}"),
        Reason::FailedOn(action, peer) => format!(
            "a {} did not help {peer}, so it would not help here",
            action.in_words()
        ),
        Reason::Intended => format!("{name} refuses requests on purpose, with Retry-After"),
        Reason::LooksWell => format!("the latest figures of {name} show no trouble of its own"),
        Reason::OnlyWarning => format!("no request of {name} has suffered yet"),
        Reason::OnlyPoll => format!(
            "only a poll of {name} fails, and real requests are served; is the check right?"
        ),
        Reason::OnlyRule => format!("{name} breaks a rule"),
        Reason::Narrow(breadth) => self::breadth(breadth, name),
        Reason::NeverWell => {
            format!("{name} has never been seen well in this respect; is a setting wrong?")
        }
        Reason::NotWellSinceDeploy => format!(
            "{name} has not been well since it was deployed, and a restart would start the same again; consider rolling back"
        ),
        Reason::Busy(busy) => self::busy(*busy, name),
        Reason::Fading => "the trouble is fading by itself".into(),
        Reason::Young(patience) => format!(
            "the trouble must last {:.0} s before an action, since much passes by itself",
            patience.as_secs_f64()
        ),
        Reason::Stale => format!("nothing has shown the trouble of {name} in the last seconds"),
        Reason::NoRemedy => format!("no remedy is left that fits and is allowed on {name}"),
        Reason::Unquiet => format!("a planned restart of {name} waits for a quiet moment"),
        Reason::Silenced(silenced) => format!("{silenced} is silenced"),
        Reason::Paused => "actions are paused".into(),
        Reason::Starting => {
            format!("{name} was just started or changed, and is in its grace period")
        }
        Reason::Turn(other) => format!("an action on {other} is under way"),
        Reason::Cooldown => format!("{name} is cooling down after a failed restart"),
        Reason::Budget(most) => format!("{name} has spent its budget of {most} restarts an hour"),
        Reason::HostBudget(most) => {
            format!("the host has spent its budget of {most} restarts an hour")
        }
        Reason::LastReplica => format!("{name} is the last replica that still serves"),
        Reason::Observing(order) => format!("it would {order}"),
        Reason::Declined(why) => why.clone(),
        Reason::ModelWantsPerson => "the model advises that a person looks at it".into(),
    }
}

/// The status of an incident that is held.
pub fn held(why: &Reason, name: &str, needs_person: bool) -> String {
    let opening = match why {
        Reason::Observing(_) => "Observing",
        _ if needs_person => "A person is needed",
        _ if why.refutes() => "Not acting",
        _ => "Waiting",
    };
    format!("{opening}: {}", reason(why, name))
}

fn alibi(alibi: &Alibi, name: &str) -> String {
    match alibi {
        Alibi::Outside => format!("{name} is outside the watched services"),
        Alibi::Callee(callee) => {
            format!("the calls of {name} to {callee} fail, wait or are rejected")
        }
        Alibi::CalleeSettling(callee) => format!("{name} needs time after the trouble of {callee}"),
        Alibi::CalleeAvoided(callee) => {
            format!("{name} stopped calling {callee} when that failed, as an open breaker does")
        }
        Alibi::CalleeUnread(callee) => {
            format!("{name} depends on {callee}, and those calls can't be seen")
        }
        Alibi::Unheard(peer) => format!(
            "what {name} sends to {peer} is not acknowledged, as behind a firewall or a broken link"
        ),
        Alibi::CalleeUnknown => format!("{name} waits on something that can't be seen"),
        Alibi::Upstream => format!("{name} answers as a proxy does when what lies behind it fails"),
        Alibi::StoreAnswers => {
            format!(
                "{name} is a store that still runs; a restart mends no lock, long query or state of its data"
            )
        }
        Alibi::Shared(count) => format!(
            "{count} services began to fail together, which points to what they share, such as DNS, a disk or the network"
        ),
        Alibi::Host(trouble) => format!("the host explains the trouble: {trouble}"),
    }
}

fn breadth(breadth: &Breadth, name: &str) -> String {
    match breadth {
        Breadth::Unproven => {
            format!("too few requests of {name} have suffered to call the harm broad")
        }
        Breadth::UsualServed => {
            format!("{name} still serves as many requests well as it usually does")
        }
        Breadth::Route(route) => {
            format!("{name} fails or is slow on {route}, and serves its usual routes well")
        }
        Breadth::Client(client) => format!("{name} fails or is slow only for the client {client}"),
        Breadth::Broad => format!("{name} fails broadly"),
    }
}

fn busy(busy: Busy, name: &str) -> String {
    match busy {
        Busy::Surge => format!("far more requests arrive at {name} than it can serve"),
        Busy::Demand => format!("{name} gets more requests than usual, and still completes them"),
        Busy::Computing => format!("{name} is busy on the CPU, and its requests still complete"),
        Busy::Throttled => format!("{name} is held back by its CPU quota"),
        Busy::Disk => format!("{name} waits for a disk"),
        Busy::Starved(trouble) => format!("{name} waits for a CPU: {trouble}"),
    }
}

fn lock(holder: &LockHolder, name: &str) -> String {
    let details = [
        holder.account.as_ref().map(|it| format!(" of {it:?}")),
        holder
            .is_idle
            .map(|it| if it { ", idle" } else { ", at work" }.to_owned()),
        holder
            .seconds
            .map(|it| format!(" in a transaction for {it} s")),
    ];
    let details: String = details.into_iter().flatten().collect();
    format!(
        "a lock in {name} has {} waiting, and is held by session {}{details}",
        holder.waiting, holder.session
    )
}

pub fn cause(kind: CauseKind, outage: &Outage) -> String {
    let (name, Evidence { alibi, busy, .. }) = (outage.culprit(), &outage.evidence);
    let headline = (outage.suspects.first()).and_then(|suspect| suspect.evidence.first());
    let headline = headline.map_or(name, String::as_str);
    let Evidence {
        change,
        shortage,
        remote,
        ..
    } = &outage.evidence;
    match (kind, alibi, busy) {
        _ if let Some(owned) = remote.as_ref().and_then(Remote::incident) => {
            format!("on {}, {}", owned.host, owned.cause.summary)
        }
        (CauseKind::Network, ..) if let Some(Remote { host, word }) = remote => match word {
            Word::Heard(_) => {
                format!("{name} is well on {host}, and calls to it suffer on the way: {headline}")
            }
            _ => format!("{host} has fallen silent, and calls to {name} there fail"),
        },
        (CauseKind::BadChange, ..) if let Some(change) = change => {
            format!(
                "the trouble began {} s after a change to {name}: {}",
                change.lead.as_secs(),
                change.what
            )
        }
        (
            CauseKind::DiskFull
            | CauseKind::Descriptors
            | CauseKind::MemoryLeak
            | CauseKind::PoolExhausted
            | CauseKind::Certificate,
            ..,
        ) if let Some(shortage) = shortage => {
            format!("{name} {shortage}")
        }
        (CauseKind::LockWait, ..) if let Some(holder) = &outage.evidence.lock => lock(holder, name),
        (CauseKind::LockWait, ..) => {
            format!("queries wait in {name} while its threads sleep, as they do for a lock")
        }
        (CauseKind::SlowQuery, ..) => {
            format!("queries are slow in {name} while its threads work on them")
        }
        (CauseKind::DiskSlow | CauseKind::CpuThrottled, Some(Alibi::StoreAnswers), Some(busy)) => {
            self::busy(*busy, name)
        }
        (CauseKind::Crash, ..) => match outage.evidence.ending {
            Some(Ending::Status(status)) => {
                format!("the process of {name} is gone: it exited with status {status}")
            }
            Some(Ending::Signal(signal)) => {
                format!("the process of {name} is gone: it was ended by {signal}")
            }
            None => format!("the process of {name} is gone"),
        },
        (CauseKind::OutOfMemory, ..) => {
            format!("the process of {name} went as the kernel killed one for lack of memory")
        }
        (CauseKind::Frozen, ..) => {
            format!("a process of {name} is stopped, or its cgroup is frozen")
        }
        (CauseKind::Hung, ..) => format!("{name} takes requests, and completes none"),
        (CauseKind::Maintenance, ..) => reason(&Reason::Intended, name),
        (CauseKind::OneRoute | CauseKind::OneClient, ..) => breadth(&outage.evidence.breadth, name),
        _ if outage.evidence.condition == ProcessState::Refusing => {
            format!("{name} runs, and accepts no connections")
        }
        (CauseKind::Unknown, ..) | (_, None | Some(Alibi::Outside), None) => headline.into(),
        (_, Some(alibi), _) => self::alibi(alibi, name),
        (_, None, Some(busy)) => self::busy(*busy, name),
    }
}

pub fn proof(proof: Proof) -> &'static str {
    match proof {
        Proof::Gone => "its process is gone",
        Proof::Reversible => "it can be undone",
        Proof::Precedent => "it cured this fault before",
        Proof::Lasted => "steady, broad harm of its own has lasted",
        Proof::Fits => "it was made for this cause, which has lasted",
        Proof::Foreseen => "it will run out, and allows a planned restart",
        Proof::Asked => "someone asked for it",
    }
}

pub fn diagnosis(by: DiagnosedBy, name: &str, why: &str) -> String {
    let source = match by {
        DiagnosedBy::Llm => "The model",
        DiagnosedBy::Evidence => "The evidence",
        DiagnosedBy::Memory => "The memory",
    };
    format!("{source} names {name}: {why}")
}

pub fn defeat(defeat: Defeat, name: &str) -> String {
    match defeat {
        Defeat::AttemptsSpent(1) => "1 attempt did not heal it".into(),
        Defeat::AttemptsSpent(count) => format!("{count} attempts did not heal it"),
        Defeat::AfterDeploy => format!(
            "the trouble began just after {name} was deployed, and a restart did not help; consider rolling back"
        ),
        Defeat::DidNotHelp(action) => {
            format!(
                "a {} of {name} did not help, so another would not either",
                action.in_words()
            )
        }
    }
}

pub fn resolved(incident: &Incident) -> String {
    let how = match incident.remedies().last() {
        Some(last) => format!("following a {}", last.in_words()),
        None => "with no action of the daemon's".into(),
    };
    format!(
        "Resolved after {:.1} s, {how}",
        incident.seconds_open().unwrap_or_default()
    )
}

impl Display for Setback {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotUp => "it was not healthy by the end of its grace period",
            Self::TroubleGoesOn => "the trouble goes on",
            Self::Worse => "more requests fail than before",
            Self::ReplicasUnwell => "the other replicas are not well under its traffic",
        })
    }
}

impl Display for Refused {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoProposal(id) => write!(
                out,
                "incident {id} has no action that awaits approval just now"
            ),
            Self::OtherProposal(id, action, service) => {
                write!(
                    out,
                    "incident {id} proposes something else: a {} of {service}",
                    action.in_words()
                )
            }
            Self::NotOpen(id) => write!(out, "incident {id} is not open"),
            Self::Occupied(id) => write!(
                out,
                "incident {id} has a proposal or an action under way, or no attempt left"
            ),
            Self::NotPossible(action, service) => write!(
                out,
                "no such {} of {service} is configured, allowed by its mode, and possible just now",
                action.in_words()
            ),
            Self::NotGivenUp(id) => write!(
                out,
                "incident {id} is not an unresolved one whose fault is still there"
            ),
            Self::Cleared(id, service) => write!(
                out,
                "a retry would act on {service}, which the correction of incident {id} cleared"
            ),
            Self::StillOpen(id) => write!(
                out,
                "incident {id} is still open; correct it once it has closed"
            ),
            Self::TooManySilences(most) => {
                write!(out, "there are {most} silences already; end some")
            }
            Self::NoSilence(id) => write!(out, "there is no silence {id}"),
        }
    }
}
