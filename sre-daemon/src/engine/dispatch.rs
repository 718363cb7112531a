//! Carries out the policy's effects. All that takes time runs in a task, and comes back as an input.

use std::sync::Arc;
use std::time::Duration;

use sre_control::{Control, Effect, Input, ModelQuestion};
use sre_model::{ActionOutcome, CauseKind, Cure, Failure, Incident, Order, ServiceSnapshot};
use sre_store::Record;
use tokio::task::JoinHandle;
use tracing::{Instrument, Span, info_span};

use super::decider::STATE_KEY;
use super::ending;
use super::handle::{Message, Shared};
use super::tasks::Tasks;
use crate::fleet::Fleet;
use crate::inventory::Inventory;
use crate::llm::{figures, prompt};
use crate::remedies::{Executor, Slot, Target};
use crate::reports::status::ModelTask;
use crate::reports::status::Overview;
use crate::sources::{Sampler, snapshot};

/// How long the evidence may hold up the restart that destroys it.
const SNAPSHOT_TIME: Duration = Duration::from_secs(1);

fn incident_span(id: u64) -> Span {
    info_span!("incident", id)
}

/// What the task logs names the incident and the action that it was started for.
fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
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
        for effect in effects {
            match effect {
                Effect::Save(incident) => records.push(Record::Incident(incident)),
                Effect::SaveState(saved) => {
                    records
                        .extend(serde_json::to_value(saved).map(|it| Record::State(STATE_KEY, it)));
                }
                Effect::Diagnosed(id, service, cause) => {
                    incident_span(id).in_scope(|| self.seek_cure(id, &service, cause));
                }
                Effect::Changed(change) => {
                    tracing::info!(
                        service = change.service,
                        is_deploy = change.is_deploy,
                        "{}",
                        change.what
                    );
                    records.push(Record::Change(change));
                }
                Effect::Retuned(change) => records.push(Record::KChange(change)),
                Effect::Noted {
                    incident,
                    root_cause,
                    text,
                } => tracing::info!(incident, root_cause, "{text}"),
                Effect::Tell(incident, occasion) => {
                    records.extend(self.tasks.notifier.notices(&incident, occasion));
                    told = true;
                }
                Effect::Consult(question) => {
                    incident_span(question.incident.id)
                        .in_scope(|| self.consult(&question, &overview));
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
            self.tasks.notifier.wake();
        }
        for (order, incident) in orders {
            let _incident = incident.map(|id| incident_span(id).entered());
            let _action = info_span!("action", name = %order.action, service = order.target, undo = order.undo).entered();
            self.execute(order, incident.is_some());
        }
    }

    fn execute(&self, order: Order, is_attempt: bool) {
        let (shared, executor, inventory) = (
            self.shared.clone(),
            self.executor.clone(),
            self.inventory.clone(),
        );
        let inspection =
            (is_attempt && order.action.is_disruptive()).then(|| self.inspect(&order.target));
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
                tokio::time::timeout(SNAPSHOT_TIME, inspection).await.ok();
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

    fn inspect(&self, service: &str) -> JoinHandle<()> {
        let (processes, sample) = (
            self.sampler.services.get(service).map(|it| &it.processes),
            self.sampler.tick.services.get(service),
        );
        let (holders, shared) = (
            processes.map(|it| it.holders()).unwrap_or_default(),
            self.shared.clone(),
        );
        let mut inspected = ServiceSnapshot {
            at: shared.clock.now().wall,
            service: service.into(),
            processes: Vec::new(),
            limits: processes.map(|it| it.limits.clone()).unwrap_or_default(),
            waiting: sample.and_then(|it| it.waiting),
            oldest_wait_ms: sample.and_then(|it| it.oldest_wait_ms),
        };
        tokio::task::spawn_blocking(move || {
            inspected.processes = snapshot(&holders);
            if !inspected.processes.is_empty() {
                shared.send(Message::Input(Input::Inspected(Box::new(inspected))));
            }
        })
    }

    fn consult(&self, question: &ModelQuestion, overview: &Arc<Overview>) -> Option<()> {
        let (model, shared) = (self.tasks.model.as_ref()?.0.clone(), self.shared.clone());
        let ModelQuestion {
            incident,
            possible,
            similar,
        } = question;
        let (prompt, choices) = prompt::diagnosis(
            incident,
            &overview.services,
            possible,
            &Vec::from_iter(similar),
        );
        let (id, toolbox) = (
            incident.id,
            shared.toolbox(overview.clone(), model.may_read_logs()),
        );
        spawn(async move {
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
