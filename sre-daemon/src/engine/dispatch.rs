//! Carries out the policy's effects. All that takes time runs in a task, and comes back as an input.

use std::sync::Arc;

use sre_control::{Effect, Input, ModelQuestion};
use sre_model::{Failure, Incident, Order};
use sre_store::Record;

use super::decider::STATE_KEY;
use super::handle::{Commons, Message};
use super::wiring::Wiring;
use crate::executors::{Executor, Target};
use crate::inventory::Inventory;
use crate::llm::{Errand, prompt};
use crate::sources::Sampler;
use crate::status::ServiceStatus;

pub struct Dispatch<'a> {
    pub shared: &'a Commons,
    pub wiring: &'a Wiring,
    pub executor: &'a Arc<Executor>,
    pub inventory: &'a Arc<Inventory>,
    pub sampler: &'a Sampler,
}

impl Dispatch<'_> {
    /// All changes are written together, and before any order runs.
    pub fn carry_out(&self, effects: Vec<Effect>, services: impl Fn() -> Vec<ServiceStatus>) {
        let (mut records, mut orders, mut told) = (Vec::new(), Vec::new(), false);
        let services = std::cell::LazyCell::new(services);
        for effect in effects {
            match effect {
                Effect::Save(incident) => records.push(Record::Incident(incident)),
                Effect::SaveState(saved) => {
                    records
                        .extend(serde_json::to_value(saved).map(|it| Record::State(STATE_KEY, it)));
                }
                Effect::Deployed(service) => {
                    tracing::info!(service, "deployed");
                    records.push(Record::Deploy(self.shared.clock.now().wall, service));
                }
                Effect::Retuned(change) => records.push(Record::KChange(change)),
                Effect::Noted {
                    incident,
                    root_cause,
                    text,
                } => tracing::info!(incident, root_cause, "{text}"),
                Effect::Tell(incident, occasion) => {
                    records.extend(self.wiring.notifier.letters(&incident, occasion));
                    told = true;
                }
                Effect::Consult(question) => drop(self.consult(&question, &services)),
                Effect::Closed(incident) => {
                    self.shared.metrics.closed(&incident);
                    self.narrate(&incident);
                }
                Effect::Run { order, is_attempt } => orders.push((order, is_attempt)),
            }
        }
        if !records.is_empty() {
            self.shared.writer.records(records);
        }
        if told {
            self.wiring.notifier.wake();
        }
        orders
            .into_iter()
            .for_each(|(order, is_attempt)| self.execute(order, is_attempt));
    }

    fn execute(&self, order: Order, is_attempt: bool) {
        let (shared, executor, inventory) = (
            self.shared.clone(),
            self.executor.clone(),
            self.inventory.clone(),
        );
        let last_up = self.sampler.last_up.get(&order.target).copied();
        let (writer, copy) = (shared.writer.clone(), order.clone());
        // In a task of its own, so that even a panic ends the attempt.
        let attempt = tokio::spawn(async move {
            if !writer.sync().await && is_attempt {
                return Err(Failure::Declined(
                    "the action can't be written down first, since DuckDB refuses writes".into(),
                ));
            }
            let gone = || Failure::Declined(format!("{} is no longer configured", copy.target));
            let target = Target {
                service: inventory.service(&copy.target).ok_or_else(gone)?,
                inventory: &inventory,
                last_up,
            };
            executor.run(&copy, &target).await
        });
        tokio::spawn(async move {
            let result =
                (attempt.await).unwrap_or_else(|panic| Err(Failure::Failed(panic.to_string())));
            if let (Err(Failure::Failed(why)), false) = (&result, is_attempt) {
                tracing::warn!("cannot {order}: {why}");
            }
            shared.metrics.acted(&order, &result);
            shared.send(Message::Input(Input::Ended(order, result)));
        });
    }

    fn consult(&self, question: &ModelQuestion, services: &[ServiceStatus]) -> Option<()> {
        let (model, shared) = (self.wiring.model.as_ref()?.0.clone(), self.shared.clone());
        let ModelQuestion {
            incident,
            possible,
            similar,
        } = question;
        let (prompt, choices) =
            prompt::diagnosis(incident, services, possible, &Vec::from_iter(similar));
        let id = incident.id;
        tokio::spawn(async move {
            let consultation = model.diagnose(&prompt, &choices).await;
            shared.send(Message::ModelCalled(
                Errand::Diagnosis,
                consultation.error.clone(),
            ));
            shared.send(Message::Input(Input::Answered(id, consultation)));
        });
        Some(())
    }

    fn narrate(&self, incident: &Incident) -> Option<()> {
        let (model, shared) = (self.wiring.model.as_ref()?.0.clone(), self.shared.clone());
        let (id, prompt) = (incident.id, prompt::postmortem(incident));
        tokio::spawn(async move {
            let prose = model.prose(&prompt).await;
            shared.send(Message::ModelCalled(
                Errand::Postmortem,
                prose.clone().err(),
            ));
            if let Some(prose) = prose
                .ok()
                .filter(|it| prompt::keeps_to_figures(it, &prompt))
            {
                shared.send(Message::Input(Input::Narrated(id, prose)));
            }
        });
        Some(())
    }
}
