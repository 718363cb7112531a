//! Gathers what a restart would destroy, and hands it to the incident.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use sre_control::Input;
use sre_model::{CauseKind, ServiceSnapshot, Stack};

use super::dispatch::{Dispatch, spawn};
use super::handle::Message;
use crate::sources::{STACKS_TIME, snapshot, take_stacks};

/// It goes on whether or not anyone waits for it, and ends within [`STACKS_TIME`].
pub type PendingStacks = Shared<BoxFuture<'static, Vec<Stack>>>;

impl Dispatch<'_> {
    /// If the service hangs, spins or is slow.
    pub fn stacks_for_diagnosis(
        &self,
        id: u64,
        service: &str,
        cause: CauseKind,
    ) -> Option<PendingStacks> {
        let outages = &self.control.findings().outages;
        let outage = outages.iter().find(|it| it.culprit() == service)?;
        (cause.shows_in_stacks(&outage.evidence)).then(|| self.stacks(id, service))
    }

    fn stacks(&self, id: u64, service: &str) -> PendingStacks {
        let (holders, service) = (self.sampler.holders(service), service.to_owned());
        let (shared, config) = (self.shared.clone(), self.inventory.config.clone());
        let taking = spawn(async move {
            let stacks = take_stacks(&holders, &config).await;
            if !stacks.is_empty() {
                shared.send(Message::Input(Input::Stacks(id, service, stacks.clone())));
            }
            stacks
        });
        taking.map(Result::unwrap_or_default).boxed().shared()
    }

    /// It begins at once, and ends within [`STACKS_TIME`].
    pub fn before_restart(&self, id: u64, service: &str) -> impl Future<Output = ()> + use<> {
        let processes = self.sampler.services.get(service).map(|it| &it.processes);
        let sample = self.sampler.tick.services.get(service);
        let (holders, shared) = (self.sampler.holders(service), self.shared.clone());
        let mut inspected = ServiceSnapshot {
            at: shared.clock.now().wall,
            service: service.into(),
            processes: Vec::new(),
            limits: processes.map(|it| it.limits.clone()).unwrap_or_default(),
            waiting: sample.and_then(|it| it.waiting),
            oldest_wait_ms: sample.and_then(|it| it.oldest_wait_ms),
        };
        let inspection = tokio::task::spawn_blocking(move || {
            inspected.processes = snapshot(&holders);
            if !inspected.processes.is_empty() {
                shared.send(Message::Input(Input::Inspected(Box::new(inspected))));
            }
        });
        let inspection = tokio::time::timeout(STACKS_TIME, inspection);
        futures_util::future::join(inspection, self.stacks(id, service)).map(drop)
    }
}
