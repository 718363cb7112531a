//! Carries out the policy's effects. All that takes time runs in a task, and comes back as an input.

use std::collections::HashMap;
use std::sync::Arc;

use sre_control::{Control, Effect, Input, ModelQuestion};
use sre_model::{ActionOutcome, CauseKind, Cure, Failure, Incident, Order};
use sre_store::Record;
use tokio::task::JoinHandle;
use tracing::{Instrument, Span, info_span};

use super::decider::STATE_KEY;
use super::ending;
use super::evidence::PendingStacks;
use super::handle::{Message, Shared};
use super::tasks::Tasks;
use crate::fleet::Fleet;
use crate::inventory::Inventory;
use crate::llm::{figures, prompt};
use crate::remedies::{Executor, Slot, Target};
use crate::reports::notices::Notice;
use crate::reports::status::ModelTask;
use crate::reports::status::Overview;
use crate::sources::Sampler;

fn incident_span(id: u64) -> Span {
    info_span!("incident", id)
}

/// What the task logs names the incident and the action that it was started for.
pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(task.in_current_span())
}

pub struct Dispatch<'a> {
    pub shared: &'a Shared,
    pub tasks: &'a Tasks,
    pub executor: &'a Arc<Executor>,
    pub inventory: &'a Arc<Inventory>,
    pub sampler: &'a Sampler,
    pub control: &'a Control,
}

impl Dispatch<'_> {
    /// All changes are written together, and before any order runs.
    pub fn carry_out(&self, effects: Vec<Effect>, overview: impl Fn() -> Overview) {
        let (mut records, mut orders, mut told) = (Vec::new(), Vec::new(), false);
        let overview = std::cell::LazyCell::new(|| Arc::new(overview()));
        let mut stacks = HashMap::new();
        for effect in effects {
            match effect {
                Effect::Save(incident) => records.push(Record::Incident(incident)),
                Effect::SaveState(saved) => {
                    records
                        .extend(serde_json::to_value(saved).map(|it| Record::State(STATE_KEY, it)));
                }
                Effect::Diagnosed(id, service, cause) => {
                    let _incident = incident_span(id).entered();
                    self.seek_cure(id, &service, cause);
                    stacks.extend(
                        self.stacks_for_diagnosis(id, &service, cause)
                            .map(|it| (id, it)),
                    );
                }
                Effect::Changed(change) => {
                    tracing::info!(
                        service = change.service,
                        is_deploy = change.is_deploy,
                        "{}",
                        change.what
                    );
                    self.tasks.exporter.changed(&change);
                    records.push(Record::Change(change));
                }
                Effect::Retuned(change) => records.push(Record::KChange(change)),
                Effect::Noted {
                    incident,
                    root_cause,
                    stage,
                    text,
                } => {
                    tracing::info!(incident, root_cause, "{text}");
                    let mut known = (self.control.open_incidents())
                        .chain(self.control.closed_incidents().get(&incident));
                    if let Some(incident) = known.find(|it| it.id == incident) {
                        self.tasks.exporter.noted(incident, stage, &text);
                    }
                }
                Effect::Tell(incident, occasion, severity) => {
                    let notice = Notice::of(&incident, occasion, severity, &self.inventory.config);
                    records.extend(self.tasks.notifier.outbox.records(&notice));
                    told = true;
                }
                Effect::Consult(question) => {
                    let id = question.incident.id;
                    incident_span(id)
                        .in_scope(|| self.consult(*question, stacks.remove(&id), &overview));
                }
                Effect::Closed(incident) => {
                    let _incident = incident_span(incident.id).entered();
                    self.shared.metrics.closed(&incident);
                    self.narrate(&incident);
                    self.share_cure(&incident);
                }
                Effect::Run { order, incident } => orders.push((order, incident)),
            }
        }
        if !records.is_empty() {
            self.shared.writer.records(records);
        }
        if told {
            self.tasks.notifier.outbox.wake();
        }
        for (order, incident) in orders {
            let _incident = incident.map(|id| incident_span(id).entered());
            let _action = info_span!("action", name = %order.action, service = order.target, undo = order.undo).entered();
            self.execute(order, incident);
        }
    }

    fn execute(&self, order: Order, incident: Option<u64>) {
        let is_attempt = incident.is_some();
        let (shared, executor, inventory) = (
            self.shared.clone(),
            self.executor.clone(),
            self.inventory.clone(),
        );
        let inspection = (incident.filter(|_| order.action.is_disruptive()))
            .map(|id| self.before_restart(id, &order.target));
        let turn = self.turn_to_take(&order).filter(|_| is_attempt);
        let mut known = self
            .control
            .open_incidents()
            .chain(self.control.closed_incidents().values().rev());
        let incident = known.find(|it| order.runbook.is_some() && it.root_cause == order.target);
        let incident = incident
            .and_then(|it| serde_json::to_vec(it).ok())
            .unwrap_or_default();
        let (writer, fleet, copy) = (shared.writer.clone(), shared.fleet.clone(), order.clone());
        let data_dir = inventory.config.data_dir.clone();
        let attempt = move |slot: Arc<Slot>| async move {
            if !writer.sync().await && is_attempt {
                return Err(Failure::Declined(
                    "the action can't be written down first, since the disk takes no writes".into(),
                ));
            }
            if let (Some(fleet), Some((group, is_approved))) = (fleet, turn) {
                fleet.take_turn(&group, is_approved).await?;
            }
            if let Some(inspection) = inspection {
                inspection.await;
            }
            let gone = || Failure::Declined(format!("{} is no longer configured", copy.target));
            let target = Target {
                service: inventory.service(&copy.target).ok_or_else(gone)?,
                inventory: &inventory,
                incident: &incident,
                slot: &slot,
            };
            executor.run(&copy, &target).await
        };
        spawn(async move {
            let slot = Slot::take(&data_dir, &order).map(Arc::new);
            let result = match &slot {
                // In a task of its own, so that even a panic ends the attempt.
                Ok(slot) => (spawn(attempt(slot.clone())).await)
                    .unwrap_or_else(|panic| Err(Failure::Failed(panic.to_string()))),
                Err(error) => Err(Failure::Failed(error.to_string())),
            };
            if let Err(Failure::Failed(why)) = &result {
                tracing::warn!("cannot {order}: {why}");
            }
            ending::report(&shared, order, result, slot.as_deref().ok()).await;
        });
    }

    /// The group whose lease it needs, and whether policy has had a person approve it for want of the fleet.
    /// A process that is gone is down already.
    fn turn_to_take(&self, order: &Order) -> Option<(String, bool)> {
        let findings = self.control.findings();
        let is_gone = findings
            .outages
            .iter()
            .any(|it| it.culprit() == order.target && it.evidence.is_gone());
        let group = findings
            .fleet
            .groups
            .get(&order.target)
            .filter(|_| order.action.is_disruptive() && !is_gone)?;
        let balancing = &self.inventory.service(&order.target)?.balancing;
        Some((balancing.replica_group.clone()?, group.is_cut_off))
    }

    /// Replicas share their cures, whatever their names.
    fn in_fleet(&self, service: &str) -> Option<(Arc<Fleet>, String)> {
        let group = &self.inventory.service(service)?.balancing.replica_group;
        let name = group.as_deref().unwrap_or(service);
        Some((self.shared.fleet.clone()?, name.into()))
    }

    fn share_cure(&self, incident: &Incident) -> Option<()> {
        let (fleet, name) = self.in_fleet(&incident.root_cause)?;
        let remedy = incident
            .remedies()
            .find(|it| it.outcome == ActionOutcome::Succeeded && !incident.load_fell)?;
        let cure = Cure {
            host: self.control.rules().host.clone(),
            incident: incident.id,
            cause: incident.cause.kind,
            action: remedy.action,
        };
        spawn(async move { fleet.remember(&name, &cure).await });
        Some(())
    }

    fn seek_cure(&self, id: u64, service: &str, cause: CauseKind) -> Option<()> {
        let ((fleet, name), shared) = (self.in_fleet(service)?, self.shared.clone());
        spawn(async move {
            fleet
                .recall(&name, cause)
                .await
                .map(|cure| shared.send(Message::Input(Input::Cited(id, cure))))
        });
        Some(())
    }

    /// The model waits for the stacks, if they are being taken.
    fn consult(
        &self,
        mut question: ModelQuestion,
        stacks: Option<PendingStacks>,
        overview: &Arc<Overview>,
    ) -> Option<()> {
        let (model, shared) = (self.tasks.model.as_ref()?.0.clone(), self.shared.clone());
        let (id, overview) = (question.incident.id, overview.clone());
        spawn(async move {
            if let Some(stacks) = stacks {
                question.incident.stacks = stacks.await;
            }
            let (prompt, choices) = prompt::diagnosis(
                &question.incident,
                &overview.services,
                &question.possible,
                &Vec::from_iter(&question.similar),
            );
            let toolbox = shared.toolbox(overview, model.may_read_logs());
            let consultation = model.diagnose(&prompt, &choices, Some(&toolbox)).await;
            shared.model_called(ModelTask::Diagnosis, consultation.error.as_deref());
            shared.send(Message::Input(Input::Answered(id, consultation)));
        });
        Some(())
    }

    fn narrate(&self, incident: &Incident) -> Option<()> {
        let (model, shared) = (self.tasks.model.as_ref()?.0.clone(), self.shared.clone());
        let (id, prompt) = (incident.id, prompt::postmortem(incident));
        spawn(async move {
            let prose = model.inquire(&prompt).prose(None).await;
            shared.model_called(ModelTask::Postmortem, prose.clone().err().as_deref());
            if let Some(prose) = prose.ok().filter(|it| figures::keeps_to(it, &prompt.user)) {
                shared.send(Message::Input(Input::Narrated(id, prose)));
            }
        });
        Some(())
    }
}
