//! The tasks that a configuration asks for. Dropping them ends them.

use std::sync::Arc;
use std::time::Instant;

use tokio::task::{JoinHandle, JoinSet};

use super::handle::{Shared, View};
use crate::inventory::Inventory;
use crate::llm::Model;
use crate::reports::burn::{Burns, CHECK_EVERY};
use crate::reports::notices::Notifier;
use crate::reports::otlp::Exporter;
use crate::reports::status::ModelStatus;
use crate::sources::{Pollers, rules};
use crate::support::blocking;

pub struct Tasks {
    pub model: Option<(Arc<Model>, ModelStatus)>,
    pub notifier: Notifier,
    pub exporter: Exporter,
    pub pollers: Pollers,
    burn_review: Option<(Instant, JoinHandle<()>)>,
    _watchers: JoinSet<()>,
}

impl Tasks {
    pub fn start(inventory: &Inventory, poll_mark: &str, shared: &Shared) -> anyhow::Result<Self> {
        let config = &inventory.config;
        let model = config
            .llm
            .as_ref()
            .map(Model::new)
            .transpose()?
            .map(|model| {
                let status = ModelStatus {
                    name: model.name().into(),
                    calls: 0,
                    error: None,
                };
                (Arc::new(model), status)
            });
        let mut watchers = JoinSet::new();
        for rule in &config.rules {
            watchers.spawn(rules::watch(
                rule.clone(),
                shared.store.clone(),
                shared.inbox.clone(),
            ));
        }
        Ok(Self {
            model,
            notifier: Notifier::start(config, &shared.store, &shared.writer)?,
            exporter: Exporter::start(config, &shared.metrics),
            burn_review: None,
            pollers: Pollers::start(inventory, poll_mark, &shared.inbox)?,
            _watchers: watchers,
        })
    }

    /// One review runs at a time. It also runs once with no objective, to end the alert of one that was removed.
    pub fn review_burns(&mut self, shared: &Shared, view: &View) {
        let has_objectives = || view.config.services.iter().any(|it| it.slo.is_some());
        let is_due = (self.burn_review.as_ref()).is_none_or(|(began, task)| {
            began.elapsed() >= CHECK_EVERY && task.is_finished() && has_objectives()
        });
        if !is_due {
            return;
        }
        let (writer, outbox, view) = (
            shared.writer.clone(),
            self.notifier.outbox.clone(),
            view.clone(),
        );
        let burns = Burns {
            config: view.config.clone(),
            store: shared.store.clone(),
            outbox: outbox.clone(),
        };
        let task = tokio::spawn(async move {
            match blocking(move || burns.review(&view.overview, &view.closed)).await {
                Ok(records) if records.is_empty() => {}
                Ok(records) => {
                    writer.records(records);
                    writer.sync().await;
                    outbox.wake();
                }
                Err(error) => tracing::warn!("cannot review the error budgets: {error:#}"),
            }
        });
        self.burn_review = Some((Instant::now(), task));
    }
}
