//! The one way in.

use std::collections::BTreeMap;

use sre_model::constants::{RETUNE_EVERY_TICKS, SAVE_EVERY_TICKS};
use sre_model::{
    Case, CauseKind, Change, Findings, Incident, KChange, Now, Offer, Order, Silence, Stage,
    Trigger, Verdict,
};

use crate::coordinator::Coordinator;
use crate::facts::Facts;
use crate::io::{Command, Effect, Input};
use crate::record::{self, Ending};
use crate::refused::Refused;
use crate::rules::Rules;
use crate::saved::Saved;
use crate::tuning;

#[derive(Debug)]
pub struct Control {
    rules: Rules,
    /// Of the latest tick.
    findings: Findings,
    ticks: u64,
    state: Coordinator,
    /// As last handed out to be stored.
    written: Saved,
    ks: BTreeMap<String, f64>,
}

impl Control {
    /// `incidents` are the open ones, and those of [`Saved::incidents`].
    pub fn restore(
        rules: Rules,
        saved: Saved,
        cases: Vec<Case>,
        incidents: Vec<Incident>,
        now: Now,
    ) -> Self {
        let mut state = Coordinator::default();
        for case in cases {
            state.incidents.last_id = state.incidents.last_id.max(case.id);
            state.memory.keep(case);
        }
        incidents
            .into_iter()
            .for_each(|it| state.incidents.restore(it, now));
        state.saved = saved.clone();
        let mut control = Self {
            rules,
            findings: Findings::default(),
            ticks: 0,
            state,
            written: saved,
            ks: BTreeMap::new(),
        };
        control.ks = control.tuned(now).collect();
        control
    }

    /// A refused command changes nothing.
    pub fn step(&mut self, input: Input, now: Now) -> Result<Vec<Effect>, Refused> {
        let is_tick = matches!(input, Input::Tick(_));
        match input {
            Input::Tick(mut findings) => {
                crate::fleet::explain(&mut findings, &self.rules.host);
                let (limits, open) = (&self.state.saved.limits, &self.state.incidents.open);
                let is_blamed = |name: &str| {
                    let mut all = open.values().map(|it| &it.incident);
                    all.any(|it| it.root_cause == name && it.cause.kind == CauseKind::BadChange)
                };
                (limits.versions).explain(
                    &mut findings,
                    &limits.starts,
                    is_blamed,
                    &self.rules,
                    now,
                );
                self.rules.let_rules_heal(&mut findings);
                (self.findings, self.ticks) = (findings, self.ticks + 1);
            }
            Input::Reconfigured(rules) => {
                self.rules = *rules;
                self.ks = self.tuned(now).collect();
            }
            Input::Command(Command::Correct {
                stored,
                verdict,
                root_cause,
            }) => {
                self.correct(*stored, verdict, root_cause, now)?;
            }
            input => take(
                &mut self.state,
                input,
                &Facts::new(now, &self.rules, &self.findings),
            )?,
        }
        if is_tick && self.ticks == 1 {
            // A crash may have come between writing a mitigation down and applying it.
            for order in Vec::from_iter(self.in_force().cloned()) {
                if (self.rules.services.get(&order.target)).is_some_and(|it| it.takes_repeats) {
                    self.state.run(order, None);
                }
            }
        }
        if is_tick {
            self.state
                .tick(&Facts::new(now, &self.rules, &self.findings));
            if self.ticks.is_multiple_of(RETUNE_EVERY_TICKS) {
                self.retune(self.state.incidents.last_id, "older verdicts expired", now);
            }
        }
        let facts = Facts::new(now, &self.rules, &self.findings);
        (self.state.incidents.open.values_mut()).for_each(|it| it.look_ahead(&facts));
        Ok(self.effects(is_tick, now))
    }

    fn effects(&mut self, is_tick: bool, now: Now) -> Vec<Effect> {
        for id in std::mem::take(&mut self.state.closed) {
            let Some(incident) = self.state.incidents.closed.get(&id).cloned() else {
                continue;
            };
            if let Some(verdict) = incident.verdict {
                self.retune(id, &verdict.to_string().replace('_', " "), now);
            }
            self.state.effects.push(Effect::Closed(Box::new(incident)));
        }
        let state = &mut self.state;
        let mut effects = Vec::new();
        if self.written != state.saved {
            self.written.clone_from(&state.saved);
            effects.push(Effect::SaveState(Box::new(state.saved.clone())));
        }
        effects.extend(
            state
                .incidents
                .changes(is_tick && self.ticks.is_multiple_of(SAVE_EVERY_TICKS)),
        );
        effects.append(&mut state.effects);
        let needed: Vec<u64> = state.saved.incidents().collect();
        state.incidents.forget_old(|id| needed.contains(&id));
        effects
    }

    fn tuned(&self, now: Now) -> impl Iterator<Item = (String, f64)> {
        self.rules.services.iter().map(move |(name, service)| {
            let tuned =
                (self.rules.learning).then(|| tuning::k(service.k, name, &self.state.memory, now));
            (name.clone(), tuned.unwrap_or(service.k))
        })
    }

    fn retune(&mut self, incident: u64, reason: &str, now: Now) {
        for (service, k) in Vec::from_iter(self.tuned(now)) {
            if let Some(old_k) = self
                .ks
                .insert(service.clone(), k)
                .filter(|&old_k| old_k != k)
            {
                self.state.effects.push(Effect::Retuned(KChange {
                    time: now.wall,
                    service,
                    old_k,
                    k,
                    incident,
                    reason: reason.into(),
                }));
            }
        }
    }

    /// What is already so is no correction.
    fn correct(
        &mut self,
        stored: Incident,
        verdict: Option<Verdict>,
        root_cause: Option<String>,
        now: Now,
    ) -> Result<(), Refused> {
        let (id, incidents) = (stored.id, &mut self.state.incidents);
        if incidents.open.contains_key(&id)
            || stored.closed_at.is_none() && !incidents.closed.contains_key(&id)
        {
            return Err(Refused::StillOpen(id));
        }
        let known = incidents.closed.entry(id).or_insert(stored);
        let verdict = verdict.filter(|&verdict| Some(verdict) != known.verdict);
        let root_cause = root_cause.filter(|name| *name != known.root_cause);
        let changes: Vec<String> = (verdict
            .map(|it| format!("a {}", it.to_string().replace('_', " ")))
            .into_iter())
        .chain(
            root_cause
                .iter()
                .map(|name| format!("the root cause is {name}")),
        )
        .collect();
        if changes.is_empty() {
            return Ok(());
        }
        let reason = format!("A person corrected it: {}", changes.join(", and "));
        incidents.amend(id, |incident| {
            incident.verdict = verdict.or(incident.verdict);
            incident.root_cause = root_cause.unwrap_or_else(|| incident.root_cause.clone());
            (incident.corrected, incident.narrative) = (true, None);
            incident.note(now.wall, Stage::Operator, reason.as_str());
            self.state.memory.keep(Case::of(incident));
        });
        self.retune(id, &reason, now);
        Ok(())
    }

    /// The faults that the detector must take up again after a restart, each with its root cause.
    pub fn unfinished(&self) -> impl Iterator<Item = (&str, &[Trigger])> {
        let open = self
            .open_incidents()
            .map(|it| (&it.root_cause, &it.triggers));
        let given_up = self
            .state
            .saved
            .unresolved
            .iter()
            .map(|it| (&it.root_cause, &it.triggers));
        open.chain(given_up)
            .map(|(name, triggers)| (name.as_str(), triggers.as_slice()))
    }

    /// Newest first.
    pub fn open_incidents(&self) -> impl Iterator<Item = &Incident> {
        self.state
            .incidents
            .open
            .values()
            .rev()
            .map(|it| &it.incident)
    }

    /// The latest ones, and those that still matter.
    pub fn closed_incidents(&self) -> &BTreeMap<u64, Incident> {
        &self.state.incidents.closed
    }

    /// Unresolved incidents whose fault is still there.
    pub fn given_up(&self) -> impl Iterator<Item = u64> {
        self.state.saved.unresolved.iter().map(|it| it.incident)
    }

    /// Of each service, without its figures.
    pub fn announcements(&self, now: Now) -> Vec<sre_model::Announcement> {
        self.state
            .announcements(&Facts::new(now, &self.rules, &self.findings))
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    pub fn k(&self, service: &str) -> Option<f64> {
        self.ks.get(service).copied()
    }

    /// What a person can ask for just now, and what not.
    pub fn offers(&self, now: Now) -> Vec<Offer> {
        (self.state).offers(&Facts::new(now, &self.rules, &self.findings))
    }

    pub fn is_paused(&self) -> bool {
        self.state.saved.limits.holds.paused
    }

    pub fn only_proposes(&self) -> bool {
        self.state.saved.limits.holds.distrusted
    }

    pub fn silences(&self) -> &[Silence] {
        &self.state.saved.limits.holds.silences
    }

    pub fn is_silenced(&self, service: &str, now: Now) -> bool {
        (self.state.saved.limits.holds).is_silenced(service, &self.rules, now)
    }

    /// The drains and limits that the balancers should have.
    pub fn in_force(&self) -> impl Iterator<Item = &Order> {
        self.state.saved.limits.mitigations.in_force()
    }

    pub fn is_drained(&self, service: &str) -> bool {
        self.state.saved.limits.mitigations.is_drained(service)
    }

    pub fn limit_on(&self, gateway: &str) -> Option<u32> {
        self.state.saved.limits.mitigations.limit_on(gateway)
    }

    /// The daemon has only just started its process, so it is not down.
    pub fn is_launching(&self, service: &str, now: Now) -> bool {
        (self.state.saved.limits.starts).is_launching(service, self.rules.grace_of(service), now)
    }
}

/// Takes an input that comes between ticks.
fn take(state: &mut Coordinator, input: Input, facts: &Facts) -> Result<(), Refused> {
    match input {
        Input::Command(command) => obey(state, command, facts)?,
        Input::Ended(order, result) => state.ended(&order, result, facts),
        Input::StillRunning(order) => state.still_running(order),
        Input::Lapsed(order) => state.lapsed(order, facts),
        Input::Answered(id, consultation) => match state.incidents.open.get_mut(&id) {
            Some(response) => {
                response.answered(consultation, facts);
                state.decide(facts);
            }
            // The incident ended first. What the model said is still part of the record.
            None => state
                .incidents
                .amend(id, |it| it.model = Some(consultation)),
        },
        Input::Narrated(id, prose) => {
            (state.incidents).amend(id, |it| it.narrative = (!it.corrected).then_some(prose));
        }
        Input::Changed(change) => state.changed(change, facts),
        Input::Inspected(snapshot) => state.inspected(*snapshot),
        Input::Stacks(id, service, stacks) => {
            if let Some(response) = state.incidents.open.get_mut(&id) {
                record::take_stacks(&mut response.incident, &service, stacks, facts);
            }
        }
        Input::Cited(id, cure) => {
            let text = format!(
                "On {}, a {} cured the same cause in incident {}",
                cure.host,
                cure.action.in_words(),
                cure.incident
            );
            state.incidents.note(id, Stage::Diagnosed, &text, facts.now);
        }
        Input::Launched(service) => state.saved.limits.starts.launched(&service, facts.now),
        Input::Unwatched(service) => {
            let mut open = state.incidents.open.iter();
            if let Some((&id, _)) = open.find(|(_, it)| it.incident.root_cause == service) {
                state.close(id, &Ending::Unwatched, facts);
            }
        }
        Input::Distrust => state.saved.limits.holds.distrusted = true,
        Input::Tick(_) | Input::Reconfigured(_) => {}
    }
    Ok(())
}

fn obey(state: &mut Coordinator, command: Command, facts: &Facts) -> Result<(), Refused> {
    let (now, holds) = (facts.now, &mut state.saved.limits.holds);
    let approves = matches!(command, Command::Approve(..));
    match command {
        Command::Approve(id, seen) | Command::Reject(id, seen) => {
            let response = state
                .incidents
                .open
                .get_mut(&id)
                .ok_or(Refused::NotOpen(id))?;
            response.answer_proposal(&seen, approves, now)?;
            state.decide(facts);
        }
        Command::Propose(id, action, runbook) => state.propose(id, action, runbook, facts)?,
        Command::Retry(id) => drop(state.retry(id, facts)?),
        Command::Pause(paused) => {
            (holds.paused, holds.distrusted) = (paused, paused && holds.distrusted)
        }
        Command::Silence {
            service,
            length,
            reason,
        } => holds.silence(service, length, reason, now)?,
        Command::EndSilence(id) => holds.end_silence(id)?,
        Command::Deployed(service) => {
            state.changed(Change::version(&service, "it was deployed"), facts)
        }
        Command::Undrain(service) => state.undrain(&service, facts)?,
        Command::Correct { .. } => {}
    }
    Ok(())
}
