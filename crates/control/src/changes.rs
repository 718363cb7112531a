//! Tells a deploy from the daemon's own doing, and takes note of it.

use sre_model::{Change, ChangeKind, Fact};

use crate::coordinator::Coordinator;
use crate::facts::Facts;
use crate::io::Effect;

impl Coordinator {
    pub fn changed(&mut self, mut change: Change, facts: &Facts) {
        let (service, now) = (&change.service.clone(), facts.now);
        change.time = now.wall;
        change.is_deploy &= !self.is_changing(service, facts);
        let limits = &mut self.saved.limits;
        match change.kind {
            ChangeKind::Stop => {}
            ChangeKind::Version => {
                change.is_deploy = change.is_deploy && limits.versions.changed(&change, facts);
                let given_up = self.saved.unresolved.iter_mut();
                (given_up.filter(|it| change.is_deploy && it.root_cause == *service))
                    .for_each(|it| it.changed(facts));
            }
            ChangeKind::Start | ChangeKind::Reload => {
                let is_looping =
                    (facts.outage_of(service)).is_some_and(|it| it.evidence.has(Fact::CrashLoop));
                change.is_deploy &= !is_looping && !limits.starts.is_own_start(service, facts);
                if change.is_deploy {
                    limits.versions.took_effect(service, facts);
                }
                limits.versions.count_start(service);
            }
        }
        match change.kind {
            ChangeKind::Reload if change.is_deploy => limits.versions.reloaded(&change, facts),
            // The incident has the daemon's own.
            ChangeKind::Reload => return,
            _ => {}
        }
        if change.is_deploy {
            limits.starts.deployed(&change, now);
            self.just_passed.remove(service);
            (self.incidents.open.values_mut()).for_each(|it| it.deployed(service, now));
        }
        self.effects.push(Effect::Changed(change));
    }
}
