//! Does what the incidents' state machine asks for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::setup::tuned_settings;
use super::{Daemon, Engine};
use crate::executors::{Failure, Order};
use crate::incident::Effect;
use crate::llm::{Purpose, prompt};
use crate::locked;
use sre_model::KChange;
use sre_store::Record;

pub const STANDING_KEY: &str = "standing";

impl Daemon {
    pub(super) fn carry_out(self: &Arc<Self>, engine: &mut Engine) {
        let (mut records, mut changed, mut runs) = (Vec::new(), BTreeSet::new(), Vec::new());
        let mut told = false;
        for effect in engine.responder.take_effects() {
            match effect {
                Effect::Save(id) => drop(changed.insert(id)),
                Effect::SaveStanding => {
                    let standing = serde_json::to_value(&engine.responder.standing);
                    records.extend(standing.map(|standing| Record::State(STANDING_KEY, standing)));
                }
                Effect::Tell(id, occasion) => {
                    let incident = engine.responder.incidents.get(&id);
                    records.extend(
                        incident.iter().flat_map(|incident| {
                            engine.wiring.notifier.letters(incident, occasion)
                        }),
                    );
                    told = true;
                }
                Effect::Retune {
                    service,
                    incident,
                    reason,
                } => {
                    records.extend(
                        self.retune(engine, service, incident, reason)
                            .map(Record::KChange),
                    );
                }
                Effect::Deployed(service) => {
                    records.push(Record::Deploy(self.clock.now().wall, service))
                }
                Effect::Consult(id) => drop(self.consult(engine, id)),
                Effect::Closed(id) => {
                    engine
                        .responder
                        .incidents
                        .get(&id)
                        .inspect(|incident| self.metrics.closed(incident));
                    self.narrate(engine, id);
                }
                Effect::Run { incident, order } => runs.push((incident, order)),
            }
        }
        engine.incidents_version += changed.len() as u64;
        let changed = changed
            .iter()
            .filter_map(|id| engine.responder.incidents.get(id));
        records.extend(changed.map(|incident| Record::Incident(Box::new(incident.clone()))));
        if !records.is_empty() {
            self.writer.records(records);
        }
        if told {
            engine.wiring.notifier.wake();
        }
        for (incident, order) in runs {
            tokio::spawn(self.clone().execute(incident, order));
        }
        self.publish(engine);
    }

    async fn execute(self: Arc<Self>, incident: Option<u64>, order: Order) {
        let daemon = self.clone();
        let copy = order.clone();
        // In a task of its own, so that even a panic ends the attempt.
        let attempt = tokio::spawn(async move {
            if !daemon.writer.sync().await && incident.is_some() {
                return Err(Failure::Declined(
                    "the action can't be written down first, since DuckDB refuses writes".into(),
                ));
            }
            let last_up = locked(&daemon.engine).last_up.get(copy.service()).copied();
            daemon
                .executor
                .run(&copy, &daemon.view().config, last_up)
                .await
        });
        let result = attempt
            .await
            .unwrap_or_else(|panic| Err(Failure::Failed(panic.to_string())));
        self.metrics.acted(&order, &result);
        self.respond(|responder, scene| match incident {
            Some(id) => responder.attempt_ended(id, &order, result, scene),
            None => responder.upkeep_ended(&order, result, scene),
        });
    }

    fn retune(
        &self,
        engine: &mut Engine,
        service: String,
        incident: u64,
        reason: String,
    ) -> Option<KChange> {
        let settings = tuned_settings(
            &engine.config,
            engine.config.service(&service)?,
            &engine.responder.memory,
        );
        let k = settings.k;
        let old_k = engine
            .ks
            .insert(service.clone(), k)
            .filter(|&old_k| old_k != k)?;
        engine.monitor.configure(&service, settings);
        Some(KChange {
            time: self.clock.now().wall,
            service,
            old_k,
            k,
            incident,
            reason,
        })
    }

    fn consult(self: &Arc<Self>, engine: &mut Engine, id: u64) -> Option<()> {
        let model = engine.wiring.model.as_ref()?.0.clone();
        let services = engine.services(self.clock.now());
        let (responder, scene) = engine.parts(&self.clock);
        let incident = responder.incidents.get(&id)?;
        let cases: Vec<_> = incident
            .similar_cases
            .iter()
            .filter_map(|&case| responder.memory.case(case))
            .collect();
        let (prompt, choices) = prompt::diagnosis(
            incident,
            &services,
            &responder.possible_actions(incident, scene),
            &cases,
        );
        let daemon = self.clone();
        tokio::spawn(async move {
            let consultation = model.diagnose(&prompt, &choices).await;
            daemon.model_called(Purpose::Diagnosis, consultation.error.as_deref());
            daemon.respond(|responder, scene| responder.model_answered(id, consultation, scene));
        });
        Some(())
    }

    fn narrate(self: &Arc<Self>, engine: &Engine, id: u64) -> Option<()> {
        let model = engine.wiring.model.as_ref()?.0.clone();
        let prompt = prompt::postmortem(engine.responder.incidents.get(&id)?);
        let daemon = self.clone();
        tokio::spawn(async move {
            let prose = model.prose(&prompt).await;
            daemon.model_called(
                Purpose::Postmortem,
                prose.as_ref().err().map(String::as_str),
            );
            if let Some(prose) = prose
                .ok()
                .filter(|prose| prompt::keeps_to_figures(prose, &prompt))
            {
                daemon.respond(|responder, _| responder.narrated(id, prose));
            }
        });
        Some(())
    }

    pub fn model_called(&self, purpose: Purpose, error: Option<&str>) {
        self.metrics.model_called(purpose, error.is_none());
        error.inspect(|error| tracing::warn!("the model failed: {error}"));
        if let Some((_, status)) = &mut locked(&self.engine).wiring.model {
            status.calls += 1;
            status.error = error.map(String::from);
        }
    }
}
