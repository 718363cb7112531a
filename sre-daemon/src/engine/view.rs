//! The daemon's state as readers see it.

use std::sync::Arc;

use sre_model::Now;

use super::{Daemon, Engine};
use crate::api::model::{Overview, ServiceStatus};

impl Daemon {
    pub(super) fn publish(&self, engine: &Engine) {
        let overview = Arc::new(engine.overview(self.clock.now(), self.writer.error()));
        self.view.send_modify(|view| {
            (view.config, view.overview, view.ticked) =
                (engine.config.clone(), overview, engine.tick.at);
        });
    }
}

impl Engine {
    pub(super) fn overview(&self, now: Now, store_error: Option<String>) -> Overview {
        let standing = &self.responder.standing;
        Overview {
            time: now.wall,
            mode: self.config.mode,
            paused: standing.ledger.paused,
            probe: self.probe.status().clone(),
            model: self.wiring.model.as_ref().map(|(_, status)| status.clone()),
            store_error,
            host: self.tick.host,
            services: self.services(now),
            open_incidents: self.responder.open_incidents().cloned().collect(),
            still_broken: standing
                .lingering
                .iter()
                .map(|lingering| lingering.incident)
                .collect(),
            incidents_version: self.incidents_version,
            silences: standing.ledger.silences.clone(),
        }
    }

    pub(super) fn services(&self, now: Now) -> Vec<ServiceStatus> {
        let ledger = &self.responder.standing.ledger;
        let services = self.config.services.iter().map(|service| {
            let name = &service.name;
            let (sample, settings) = (
                self.tick.services.get(name),
                self.config.settings_of(service),
            );
            ServiceStatus {
                name: name.clone(),
                state: self.monitor.health(name),
                k: self.ks.get(name).copied().unwrap_or(settings.k),
                calls: self.monitor.calls(name),
                address: service.address.as_ref().map(ToString::to_string),
                protocol: service.protocol,
                mode: self.config.mode_of(service),
                figures: self.merger.shown(name),
                own_ms: sample.and_then(|sample| sample.own_ms),
                waiting: sample.and_then(|sample| sample.waiting),
                oldest_wait_ms: sample.and_then(|sample| sample.oldest_wait_ms),
                max_p95_ms: settings.max_p95_ms,
                max_error_rate: settings.max_error_rate,
                upstreams: service.upstreams().to_vec(),
                drained: ledger.is_drained(name),
                limit_per_second: ledger.limit_on(name),
                silenced: ledger.is_silenced(name, &self.config, now),
                chaos: service.chaos.is_some(),
                warning: self.warnings.get(name).cloned(),
            }
        });
        services.collect()
    }
}
