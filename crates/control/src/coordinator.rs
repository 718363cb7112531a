//! Gives each outage its incident, and lets the incidents act in turn.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sre_model::constants::SETTLE;
use sre_model::{
    Case, Disruption, Fact, Failure, Occasion, Order, Outage, ServiceSnapshot, Severity, Stage,
};

use crate::facts::Facts;
use crate::guards::Turns;
use crate::incidents::Incidents;
use crate::io::{Effect, ModelQuestion};
use crate::memory::Memory;
use crate::paging;
use crate::record::{self, Ending};
use crate::refused::Refused;
use crate::response::{Move, Response};
use crate::saved::{Need, Review, Saved, Unresolved};
use crate::wait::Bout;

#[derive(Debug, Default)]
pub struct Coordinator {
    pub saved: Saved,
    pub memory: Memory,
    pub incidents: Incidents,
    /// The orders that are running, by target, each with the incident whose attempt it is.
    running: BTreeMap<String, Option<u64>>,
    /// By root cause: the incident that has just passed by itself, and when.
    pub just_passed: BTreeMap<String, (u64, Timestamp, Bout)>,
    pub effects: Vec<Effect>,
    /// The incidents that have closed in this step.
    pub closed: Vec<u64>,
}

impl Coordinator {
    pub fn tick(&mut self, facts: &Facts) {
        self.saved.limits.holds.expire(facts.now);
        self.saved.limits.starts.review(facts);
        (self.saved.limits.versions).review(&self.saved.limits.starts, facts);
        self.just_passed
            .retain(|_, it| facts.now.since(it.1) < SETTLE);
        self.review_unresolved(facts);
        self.attend_to_outages(facts);
        let mut crowd_is_told = self.incidents.open.values().any(Response::leads_a_crowd);
        for id in Vec::from_iter(self.incidents.open.keys().copied()) {
            let Some(response) = self.incidents.open.get_mut(&id) else {
                continue;
            };
            let ending =
                response.observe(&mut self.saved.limits, (&self.memory, crowd_is_told), facts);
            crowd_is_told |= response.leads_a_crowd();
            if let Some(ending) = ending {
                self.close(id, &ending, facts);
            }
        }
        // A replica that has failed its trial is drained again before it is restarted.
        self.review_mitigations(facts);
        self.decide(facts);
    }

    pub fn inspected(&mut self, snapshot: ServiceSnapshot) {
        if let Some(&Some(id)) = self.running.get(&snapshot.service) {
            self.incidents.amend(id, |incident| {
                // One that is declined again and again would fill the record.
                incident
                    .snapshots
                    .truncate(incident.remedies().count().saturating_sub(1));
                incident.snapshots.push(snapshot);
            });
        }
    }

    /// An incident follows the blame until it has acted. From then on it stays with its service, so
    /// that another's passing trouble neither renews its attempts nor passes for a cure.
    fn attend_to_outages(&mut self, facts: &Facts) {
        let open = self
            .incidents
            .open
            .values()
            .map(|it| &it.incident.root_cause);
        let given_up = self.saved.unresolved.iter().map(|it| &it.root_cause);
        let mut attended: BTreeSet<String> = open.chain(given_up).cloned().collect();
        let free: BTreeMap<_, u64> = (self.incidents.open.iter())
            .filter(|(_, it)| facts.outage_of(&it.incident.root_cause).is_none())
            .filter(|(_, it)| it.incident.remedies().next().is_none())
            .filter_map(|(&id, it)| Some((it.outage?, id)))
            .collect();
        for outage in &facts.findings.outages {
            // What someone has stopped is no incident, unless others suffer from that.
            let is_planned = |name: &String| facts.is(name, |it| it.is_planned);
            if outage.members.iter().all(is_planned) || !attended.insert(outage.culprit().into()) {
                continue;
            }
            match free
                .get(&outage.id)
                .and_then(|id| self.incidents.open.get_mut(id))
            {
                Some(response) => response.blame(outage, &self.saved.limits, facts),
                None => drop(self.open(outage, facts)),
            }
        }
    }

    fn open(&mut self, outage: &Outage, facts: &Facts) -> u64 {
        self.incidents.last_id += 1;
        let (id, limits) = (self.incidents.last_id, &self.saved.limits);
        let mut crowd = facts
            .findings
            .outages
            .iter()
            .filter(|it| it.evidence.has(Fact::OthersFail));
        let follows = outage.evidence.has(Fact::OthersFail)
            && crowd.next().is_some_and(|it| it.id != outage.id);
        let mut response = Response::open(id, outage, limits, (&self.memory, follows), facts);
        let kind = response.incident.cause.kind;
        let is_same = |case: &Case| case.patterns.iter().any(|it| it.cause == kind);
        if let Some((earlier, _, bout)) = self.just_passed.remove(outage.culprit())
            && self.memory.case(earlier).is_some_and(is_same)
        {
            response.carry_on(earlier, bout, facts.now);
        }
        if response.wants_the_model() {
            let (incident, turns) = (&response.incident, Turns::default());
            let orders = response
                .planner(limits, &turns, facts)
                .orders(&outage.evidence);
            let similar = incident
                .similar_cases
                .iter()
                .filter_map(|&id| self.memory.case(id));
            self.effects.push(Effect::Consult(Box::new(ModelQuestion {
                incident: incident.clone(),
                possible: orders.iter().map(|order| order.action).collect(),
                similar: similar.cloned().collect(),
            })));
        }
        self.incidents.open.insert(id, response);
        id
    }

    pub fn close(&mut self, id: u64, ending: &Ending, facts: &Facts) {
        let Some(mut response) = self.incidents.open.remove(&id) else {
            return;
        };
        record::close(&mut response.incident, ending, facts);
        self.memory.keep(Case::of(&response.incident));
        if response.incident.passed_by_itself() {
            let passed = (id, facts.now.steady, response.bout());
            self.just_passed
                .insert(response.incident.root_cause.clone(), passed);
        }
        if matches!(ending, Ending::GaveUp(_) | Ending::Unwatched) {
            let revivals = self
                .saved
                .limits
                .starts
                .revivals(&response.incident.root_cause);
            (self.saved.unresolved).push(Unresolved::new(&response.incident, revivals, facts));
        }
        let incident = &mut response.incident;
        let news = match ending {
            Ending::GaveUp(_) => (
                Occasion::GaveUp,
                paging::ask_for_person(incident, paging::hurts(incident, facts)),
            ),
            _ => (Occasion::Closed, Severity::Info),
        };
        self.incidents.file(response, news);
        self.closed.push(id);
    }

    fn turns(&self, facts: &Facts) -> Turns {
        let mut turns = Turns {
            busy: (self
                .running
                .keys()
                .chain(self.saved.limits.undos.orders().map(|it| &it.target)))
            .cloned()
            .collect(),
            restarts: self.saved.limits.starts.all_restarts(),
            ..Turns::default()
        };
        let given_up = self.saved.unresolved.iter();
        (given_up.filter_map(|it| self.incidents.closed.get(&it.incident)))
            .for_each(|it| turns.note_trial(it));
        (self.incidents.open.values()).for_each(|response| response.claim(&mut turns, facts));
        turns
    }

    /// A drain or a limit changes only the balancer, so a deploy meanwhile is someone else's.
    pub fn is_changing(&self, service: &str, facts: &Facts) -> bool {
        let is_gateway = (facts.rules.services.get(service)).is_some_and(|it| it.is_gateway);
        is_gateway && self.running.contains_key(service)
            || self
                .saved
                .limits
                .undos
                .orders()
                .any(|it| it.target == service)
            || (self.incidents.open.values())
                .any(|it| it.incident.root_cause == service && it.is_changing())
    }

    /// Callees first, so that a caller comes up to callees that work.
    pub fn decide(&mut self, facts: &Facts) {
        let depth = |it: &Response| Some(facts.outage_of(&it.incident.root_cause)?.evidence.depth);
        let mut order: Vec<_> = self
            .incidents
            .open
            .iter()
            .map(|(&id, it)| (depth(it), id))
            .collect();
        order.sort_unstable();
        let mut turns = self.turns(facts);
        for (_, id) in order {
            let Some(response) = self.incidents.open.get_mut(&id) else {
                continue;
            };
            let limits = &mut self.saved.limits;
            match response.decide(limits, &turns, facts) {
                Some(Move::Close(ending)) => self.close(id, &ending, facts),
                Some(Move::Run(order)) => {
                    if order.action.is_disruptive() {
                        limits.starts.restarted(&order.target, facts.now);
                        turns.restarts += 1;
                    }
                    if order.action.row().disruption == Disruption::Reverts {
                        limits.versions.rolled_back(&order.target, facts.now);
                    }
                    if order.action.row().undo.is_some() && order.runbook.is_none() {
                        limits.mitigations.add(id, &order, facts);
                    }
                    response.claim(&mut turns, facts);
                    turns.busy.insert(order.target.clone());
                    self.run(order, Some(id));
                }
                None => {}
            }
        }
    }

    pub fn run(&mut self, order: Order, incident: Option<u64>) {
        if !self.running.contains_key(&order.target) {
            self.running.insert(order.target.clone(), incident);
            self.effects.push(Effect::Run { order, incident });
        }
    }

    pub fn still_running(&mut self, order: Order) {
        let mut open = self.incidents.open.iter_mut();
        let incident = open.find_map(|(&id, it)| it.await_result(&order).then_some(id));
        self.running.insert(order.target, incident);
    }

    /// What is in force may have changed since the balancer was read.
    pub fn lapsed(&mut self, order: Order, facts: &Facts) {
        let (holds, mitigations) = (&self.saved.limits.holds, &self.saved.limits.mitigations);
        let kept = (mitigations.in_force()).find(|it| it.undoing() == order.undoing());
        let is_held = holds.paused || holds.is_silenced(&order.target, facts.rules, facts.now);
        if kept.map_or(order.undo, |it| *it == order) && !is_held {
            self.run(order, None);
        }
    }

    pub fn ended(&mut self, order: &Order, result: Result<(), Failure>, facts: &Facts) {
        let limits = &mut self.saved.limits;
        match self.running.remove(&order.target) {
            Some(Some(id)) => {
                limits.mitigations.attempt_ended(order, &result);
                let did_nothing = result.as_ref().is_err_and(Failure::did_nothing);
                if order.action.is_disruptive() && did_nothing {
                    limits.starts.refund(&order.target);
                }
                if order.action.row().disruption == Disruption::Reverts {
                    limits.versions.rollback_ended(&order.target, did_nothing);
                }
                if let Some(response) = self.incidents.open.get_mut(&id) {
                    response.attempt_ended(order, result, limits, facts);
                }
            }
            Some(None) if order.runbook.is_some() => {
                if let Some(id) = limits.undos.ended(order, result.is_ok()) {
                    let text = if result.is_ok() {
                        format!("Done: {order}")
                    } else {
                        format!("Could not {order}")
                    };
                    self.incidents.note(id, Stage::Action, &text, facts.now);
                }
            }
            Some(None) => {
                if let Some(id) = limits.mitigations.upkeep_ended(order, &result, facts.now) {
                    self.incidents
                        .note(id, Stage::Action, &format!("Done: {order}"), facts.now);
                }
            }
            None => {}
        }
    }

    pub fn undrain(&mut self, service: &str, facts: &Facts) -> Result<(), Refused> {
        let id = (self.saved.limits.mitigations.release(service))
            .ok_or_else(|| Refused::NotDrained(service.into()))?;
        let text = format!("A person gave {service} its traffic back");
        self.incidents.note(id, Stage::Operator, &text, facts.now);
        self.review_mitigations(facts);
        Ok(())
    }

    fn review_mitigations(&mut self, facts: &Facts) {
        let Saved { limits, unresolved } = &mut self.saved;
        let is_held = |target: &str| {
            limits.holds.paused || limits.holds.is_silenced(target, facts.rules, facts.now)
        };
        let undos = Vec::from_iter(
            limits
                .undos
                .orders()
                .filter(|it| !is_held(&it.target))
                .cloned(),
        );
        let orders = limits.mitigations.review(facts, |id, target| {
            if undos.iter().any(|it| it.target == target) || self.running.contains_key(target) {
                Need::Busy
            } else if is_held(target) {
                Need::HandsOff
            } else if self.incidents.open.contains_key(&id)
                || unresolved.iter().any(|it| it.incident == id)
            {
                Need::Needed
            } else {
                Need::Over
            }
        });
        (orders.into_iter().chain(undos)).for_each(|order| self.run(order, None));
    }

    fn review_unresolved(&mut self, facts: &Facts) {
        for mut fault in std::mem::take(&mut self.saved.unresolved) {
            let (id, outage) = (fault.incident, facts.outage_of(&fault.root_cause));
            let review = fault.review(facts);
            let text = match review {
                Review::Stands => {
                    self.saved.unresolved.push(fault);
                    continue;
                }
                Review::Over => "The fault is gone",
                Review::NewFault => "The service now fails in another way, which is a new incident",
                Review::Due => "The fault is still there, and is tried again",
            };
            let (is_retry, starts) = (matches!(review, Review::Due), &mut self.saved.limits.starts);
            if is_retry {
                starts.set_revivals(&fault.root_cause, starts.revivals(&fault.root_cause) + 1);
            }
            self.incidents.note(id, Stage::Verified, text, facts.now);
            self.succeed(id, outage, is_retry, facts);
        }
    }

    /// Stops following an unresolved incident. If its service still fails, a new incident takes over.
    pub fn succeed(
        &mut self,
        id: u64,
        outage: Option<&Outage>,
        is_retry: bool,
        facts: &Facts,
    ) -> Option<u64> {
        self.incidents.tell(id, Occasion::Cleared, Severity::Info);
        let successor = self.open(outage?, facts);
        self.saved.limits.mitigations.hand_over(id, successor);
        let earlier = self.incidents.closed.get(&id).filter(|_| is_retry);
        let urgency = earlier
            .map(|it| (it.severity, it.paged_as))
            .unwrap_or_default();
        self.incidents.amend(successor, |it| {
            (it.severity, it.paged_as) = urgency;
            (it.retry_of, it.detect_seconds) = (is_retry.then_some(id), None)
        });
        self.incidents
            .amend(id, |it| it.retried_as = is_retry.then_some(successor));
        Some(successor)
    }
}
