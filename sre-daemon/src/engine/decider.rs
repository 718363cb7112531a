//! The detector and the policy, brought back from the record and kept in step with the inventory.

use std::collections::BTreeSet;

use sre_control::{Control, Saved};
use sre_detect::{Monitor, Period, Settings};
use sre_model::{Now, between};
use sre_store::Store;

use crate::inventory::Inventory;
use crate::remedies::means;

pub const STATE_KEY: &str = "policy";

pub struct Decider {
    pub monitor: Monitor,
    pub control: Control,
}

impl Decider {
    pub fn restore(inventory: &Inventory, store: &Store, now: Now) -> anyhow::Result<Self> {
        let saved: Saved = store.state(STATE_KEY)?.unwrap_or_default();
        let mut incidents = store.open_incidents()?;
        for id in saved.incidents().collect::<BTreeSet<_>>() {
            incidents.extend(store.incident(id)?.filter(|it| it.closed_at.is_some()));
        }
        let mut decider = Self {
            monitor: Monitor::default(),
            control: Control::restore(
                inventory.rules(means),
                saved,
                store.cases()?,
                incidents,
                now,
            ),
        };
        decider.configure(inventory);
        let monitor = &mut decider.monitor;
        let is_known = |name: &str| inventory.service(name).is_some();
        for ((name, signal), values) in store
            .baselines()?
            .iter()
            .filter(|(key, _)| is_known(&key.0))
        {
            monitor.seed(name, *signal, values);
        }
        for (name, shares) in store.usual_routes()?.iter().filter(|it| is_known(it.0)) {
            monitor.seed_routes(name, shares);
        }
        for (name, hours) in store.hours()?.iter().filter(|(name, _)| is_known(name)) {
            let periods = hours.iter().map(|hour| Period {
                at: -between(hour.time, now.wall).as_secs_f64(),
                ms: hour.ms,
                requests_per_second: hour.requests_per_second,
            });
            monitor.seed_hours(name, &Vec::from_iter(periods));
        }
        (store.polled_well()?.iter().filter(|name| is_known(name)))
            .for_each(|name| monitor.seed_polls(name));
        for (root_cause, triggers) in decider.control.unfinished() {
            monitor.resume(triggers, root_cause);
        }
        Ok(decider)
    }

    /// The services of unfinished incidents that the inventory no longer has.
    pub fn removed(&self, inventory: &Inventory) -> BTreeSet<String> {
        let triggers = self.control.unfinished().flat_map(|(_, triggers)| triggers);
        // Only an outside callee has a colon in its name.
        (triggers.map(|trigger| trigger.service.clone()))
            .filter(|name| inventory.service(name).is_none() && !name.contains(':'))
            .collect()
    }

    /// Gives the detector each service's settings, with its tuned `k`, and its declared calls.
    pub fn configure(&mut self, inventory: &Inventory) {
        self.monitor.forget_declared_calls();
        for service in inventory.services() {
            let settings = inventory.settings_of(service);
            let k = self.control.k(&service.name).unwrap_or(settings.k);
            self.monitor
                .configure(&service.name, Settings { k, ..settings });
            for callee in service.depends_on.iter().chain(service.upstreams()) {
                self.monitor.declare_call(&service.name, callee);
            }
        }
    }
}
