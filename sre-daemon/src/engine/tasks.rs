//! The tasks that a configuration asks for. Dropping them ends them.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::handle::Shared;
use crate::inventory::Inventory;
use crate::llm::Model;
use crate::reports::notices::Notifier;
use crate::reports::status::ModelStatus;
use crate::sources::{Pollers, rules};

pub struct Tasks {
    pub model: Option<(Arc<Model>, ModelStatus)>,
    pub notifier: Notifier,
    pub pollers: Pollers,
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
            pollers: Pollers::start(inventory, poll_mark, &shared.inbox)?,
            _watchers: watchers,
        })
    }
}
