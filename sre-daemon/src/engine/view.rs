//! The daemon's state as readers see it.

use sre_control::Control;
use sre_model::{Action, Health, Intent, Now};

use super::handle::Shared;
use crate::inventory::Inventory;
use crate::reports::status::{ServiceStatus, SignalValue};
use crate::sources::Sampler;

pub fn services(
    inventory: &Inventory,
    sampler: &Sampler,
    control: &Control,
    shared: &Shared,
    now: Now,
) -> Vec<ServiceStatus> {
    let mut logs_since = shared.logs.read_since();
    let mut callers = (shared.fleet.as_ref()).map_or_else(Default::default, |it| it.callers());
    let rules = control.rules();
    let local = now.wall.to_zoned(rules.zone.clone());
    let can_shed = rules.services.values().any(|it| it.is_gateway);
    let services = inventory.services().iter().map(|service| {
        let (name, settings) = (&service.name, inventory.settings_of(service));
        let (sample, condition) = (
            sampler.tick.services.get(name),
            control.findings().services.get(name),
        );
        let sampled = sampler.services.get(name);
        let readings = sampled.iter().flat_map(|it| &it.readings);
        let declared = || {
            service
                .depends_on
                .iter()
                .chain(service.upstreams())
                .cloned()
                .collect()
        };
        ServiceStatus {
            name: name.clone(),
            state: match condition {
                Some(it) if it.intent == Intent::Stopped => Health::Stopped,
                it => it.map(|it| it.health).unwrap_or_default(),
            },
            k: control.k(name).unwrap_or(settings.k),
            calls: condition.map_or_else(declared, |it| it.calls.clone()),
            remote_callers: callers.remove(name).unwrap_or_default(),
            logs_read_since: logs_since.remove(name),
            address: service.place.address.as_ref().map(ToString::to_string),
            addresses: service.addresses().map(ToString::to_string).collect(),
            discovered: service.found.discovered_as.is_some(),
            host: rules.host.clone(),
            protocol: sampled.map_or(service.protocol(), |it| it.visibility.protocol(service)),
            hidden: sampled
                .and_then(|it| it.visibility.hidden)
                .map(String::from),
            limits: sampled
                .map(|it| it.processes.limits.clone())
                .unwrap_or_default(),
            shortage: condition.and_then(|it| it.shortage.clone()),
            remedies: rules
                .services
                .get(name)
                .iter()
                .flat_map(|it| &it.remedies)
                .copied()
                .filter(|&it| can_shed || it != Action::RateLimit)
                .collect(),
            runbooks: service
                .remedies
                .runbooks
                .iter()
                .map(|it| it.name.clone())
                .collect(),
            mode: inventory.mode_of(service),
            figures: sampler.merger.shown(name),
            own_ms: sample.and_then(|sample| sample.own_ms),
            waiting: sample.and_then(|sample| sample.waiting),
            oldest_wait_ms: sample.and_then(|sample| sample.oldest_wait_ms),
            signals: readings
                .map(|(&signal, &value)| SignalValue::new(signal, value))
                .collect(),
            max_p95_ms: settings.max_p95_ms,
            max_error_rate: settings.max_error_rate,
            upstreams: service.upstreams().to_vec(),
            drained: control.is_drained(name),
            limit_per_second: control.limit_on(name),
            silenced: control.is_silenced(name, now),
            weekly_silence_until: rules
                .silences
                .iter()
                .filter_map(|it| it.end(name, &local))
                .max(),
            slo: service.slo,
            chaos: service.chaos.is_some(),
            warning: sampled.and_then(|it| it.warning.clone()),
        }
    });
    services.collect()
}
