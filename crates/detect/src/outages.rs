//! Groups failing services into outages, one for each origin of trouble.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sre_model::{Evaluation, Outage, OutageId, Signal, Suspect, Trigger};

use crate::clock::Moment;
use crate::detect::Service;
use crate::rank::Ranking;
use crate::scene::{SETTLE, SETTLE_TICKS, Scene};

/// However long the interval, an outage freezes its members for this many ticks.
const FREEZE_TICKS: u64 = 10;
const MAX_SUSPECTS: usize = 10;

#[derive(Debug)]
struct Open {
    culprit: String,
    /// The culprit has failed in its own right, and wasn't merely pointed at by its callers.
    confirmed: bool,
    opened: Moment,
    /// The latest time that the host explained it. A starved host's figures swing from tick to tick.
    host_cause: Option<(Moment, String)>,
    members: BTreeSet<String>,
    triggers: BTreeMap<(String, Option<String>, Signal), Trigger>,
}

impl Open {
    fn admit<'a>(&mut self, name: &str, triggers: impl Iterator<Item = &'a Trigger>) {
        self.members.insert(name.to_owned());
        for trigger in triggers {
            let key = (name.to_owned(), trigger.route.clone(), trigger.signal);
            self.triggers.insert(key, trigger.clone());
        }
    }

    /// What explained slowness or errors does not explain a death.
    fn lasting_host_cause(&self, ranking: &Ranking, now: Moment) -> Option<String> {
        let (at, cause) = self.host_cause.as_ref()?;
        let down = ranking
            .cases()
            .get(&self.culprit)
            .is_some_and(|case| case.down);
        (!down && !now.is_past(*at, SETTLE, SETTLE_TICKS)).then(|| cause.clone())
    }

    /// The culprit's come first.
    fn triggers(&self) -> Vec<Trigger> {
        let mut triggers: Vec<Trigger> = self.triggers.values().cloned().collect();
        triggers.sort_by_key(|trigger| trigger.service != self.culprit);
        triggers
    }
}

#[derive(Debug, Default)]
pub struct Outages {
    open: BTreeMap<OutageId, Open>,
    /// The outage that each suffering service is put down to at present.
    owners: BTreeMap<String, OutageId>,
    /// Services that last failed while the host explained it. An idle one can't clear itself.
    excused: BTreeSet<String>,
    issued: u64,
}

impl Outages {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Members learn nothing, unless the outage drags on and they are well.
    pub fn freezes(&self, name: &str, accept_after: Duration, now: Moment) -> bool {
        (self.open.values()).any(|open| {
            open.members.contains(name) && !now.is_past(open.opened, accept_after, FREEZE_TICKS)
        })
    }

    fn start(&mut self, culprit: &str, now: Moment) -> OutageId {
        self.issued += 1;
        let id = OutageId(self.issued);
        let open = Open {
            culprit: culprit.to_owned(),
            confirmed: false,
            opened: now,
            host_cause: None,
            members: BTreeSet::from([culprit.to_owned()]),
            triggers: BTreeMap::new(),
        };
        self.open.insert(id, open);
        id
    }

    pub fn resume(&mut self, triggers: &[Trigger], culprit: &str, now: Moment) -> OutageId {
        let id = self.start(culprit, now);
        for trigger in triggers {
            self.admit(id, &trigger.service, [trigger].into_iter());
        }
        id
    }

    fn admit<'a>(&mut self, id: OutageId, name: &str, triggers: impl Iterator<Item = &'a Trigger>) {
        if let Some(open) = self.open.get_mut(&id) {
            open.admit(name, triggers);
            open.confirmed |= open.culprit == name;
            self.owners.insert(name.to_owned(), id);
        }
    }

    /// Puts each service that failed in this tick down to an outage, and reports the new ones.
    pub fn assign(&mut self, scene: Scene) -> Vec<Transition> {
        let mut failed: Vec<(&str, &Service)> = (scene.services.iter())
            .filter(|(_, service)| service.last_failure == Some(scene.now))
            .map(|(name, service)| (name.as_str(), service))
            .collect();
        if failed.is_empty() {
            return Vec::new();
        }
        let ranking = scene.rank(failed.iter().map(|(name, _)| *name));
        // Callees first, so that their callers find an outage to join.
        failed.sort_by_cached_key(|(name, _)| {
            if ranking.is_origin(name) {
                scene.graph.below(name).len()
            } else {
                usize::MAX
            }
        });
        let first_new = OutageId(self.issued + 1);
        for &(name, service) in &failed {
            if let Some(id) = self.place(name, service, &ranking, scene) {
                self.admit(id, name, service.triggers());
                let origin = ranking.origin_of(name);
                if let Some(cause) = scene.services.get(origin).filter(|it| it.is_failing()) {
                    self.admit(id, origin, cause.triggers());
                }
            }
        }
        for open in self.open.values_mut() {
            let unrefuted = || {
                (open.lasting_host_cause(&ranking, scene.now))
                    .filter(|_| open.members.iter().any(|it| scene.hides_its_witnesses(it)))
            };
            if let Some(cause) = scene.host_cause(&open.culprit, &ranking).or_else(unrefuted) {
                open.host_cause = Some((scene.now, cause));
            }
        }
        for (name, _) in failed {
            let open = self.owners.get(name).and_then(|id| self.open.get(id));
            match open.and_then(|open| open.lasting_host_cause(&ranking, scene.now)) {
                Some(_) => self.excused.insert(name.to_owned()),
                None => self.excused.remove(name),
            };
        }
        let new = self.open.range(first_new..);
        new.filter_map(|(&id, _)| self.describe(id, scene).map(Transition::Opened))
            .collect()
    }

    pub fn culprit(&self, id: OutageId) -> Option<&str> {
        Some(&self.open.get(&id)?.culprit)
    }

    fn blamed_on(&self, name: &str) -> Option<OutageId> {
        let mut open = self.open.iter();
        open.find(|(_, open)| open.culprit == name)
            .map(|(&id, _)| id)
    }

    fn place(
        &mut self,
        name: &str,
        service: &Service,
        ranking: &Ranking,
        scene: Scene,
    ) -> Option<OutageId> {
        let origin = ranking.origin_of(name);
        if let Some(id) = self.blamed_on(origin) {
            return Some(id);
        }
        let current = self.owners.get(name).copied();
        let unsettled = scene.unsettled_below(origin, ranking);
        if !unsettled.is_empty() {
            let mut owners = unsettled.iter().filter_map(|&name| self.owners.get(name));
            return current.or(owners.next().copied());
        }
        let confirmed = scene.is(origin, Service::is_unwell);
        if confirmed && let Some(id) = self.misattributed(origin, ranking) {
            let open = self.open.get_mut(&id)?;
            origin.clone_into(&mut open.culprit);
            return Some(id);
        }
        if let Some(id) = self.with_common_cause(origin, ranking, scene) {
            return Some(id);
        }
        // An outside callee matters only once it hurts a service.
        if !service.watched || !confirmed && current.is_some() {
            return current;
        }
        // A callee that is one evaluation behind its caller gets the tick to catch up.
        let catching_up = !confirmed
            && scene.is(origin, |origin| origin.onset == Some(scene.now))
            && (service.onset).is_some_and(|onset| scene.now.ticks_since(onset) < 2);
        (!catching_up).then(|| self.start(origin, scene.now))
    }

    /// An outage that turns out to come from `origin`.
    fn misattributed(&self, origin: &str, ranking: &Ranking) -> Option<OutageId> {
        let found = self.open.iter().find(|(_, open)| {
            let traces_back = |name: &String| ranking.origin_of(name) == origin;
            traces_back(&open.culprit) || !open.confirmed && open.members.iter().any(traces_back)
        });
        found.map(|(&id, _)| id)
    }

    /// One surge, or one starved host, is one outage however many services it hits. So is all that
    /// fails under a caller that was never well, unless measured calls tell the faults apart.
    fn with_common_cause(&self, origin: &str, ranking: &Ranking, scene: Scene) -> Option<OutageId> {
        let host_cause = scene.host_cause(origin, ranking);
        let slow = ranking
            .cases()
            .get(origin)
            .is_some_and(|case| case.is_slow() && !case.down);
        let is_blind_caller = |name: &String| {
            scene.is(name, |it| {
                it.is_failing() && !it.is_known_well() && !it.measures_calls()
            }) && scene.graph.below(name).contains(origin)
        };
        let found = self.open.iter().find(|(_, open)| {
            let same_surge =
                scene.is_overloaded(origin, ranking) && scene.is_overloaded(&open.culprit, ranking);
            same_surge
                || open.members.iter().any(is_blind_caller)
                || host_cause.is_some() && host_cause == scene.host_cause(&open.culprit, ranking)
                || slow
                    && scene.machine.is_strained()
                    && open.lasting_host_cause(ranking, scene.now).is_some()
        });
        found.map(|(&id, _)| id)
    }

    /// Ends the outages that are over, and learns afresh where a new level is accepted.
    pub fn close(
        &mut self,
        services: &mut BTreeMap<String, Service>,
        now: Moment,
    ) -> Vec<Transition> {
        (self.owners).retain(|name, _| services.get(name).is_some_and(|it| it.is_troubled(now)));
        self.excused.retain(|name| self.owners.contains_key(name));
        let mut events: Vec<Transition> = Vec::new();
        self.open.retain(|&id, open| {
            let suffering = |name: &String, service: &Service| {
                service.is_troubled(now)
                    && (*name == open.culprit || self.owners.get(name) == Some(&id))
            };
            let mut left: Vec<&mut Service> = (services.iter_mut())
                .filter(|(name, service)| suffering(name, service))
                .map(|(_, service)| service)
                .collect();
            let lasting = |service: &&mut Service| service.could_be_normal(now);
            if left.is_empty() {
                events.push(Transition::Recovered(id));
            } else if left.iter().all(lasting) && left.iter().any(|it| it.is_unwell()) {
                let triggers = left.iter().flat_map(|service| service.triggers());
                events.push(Transition::LevelAccepted {
                    outage: id,
                    triggers: triggers.cloned().collect(),
                });
                left.iter_mut().for_each(|service| service.accept_level());
            } else {
                return true;
            }
            false
        });
        self.owners.retain(|_, id| self.open.contains_key(id));
        events
    }

    pub fn describe(&self, id: OutageId, scene: Scene) -> Option<Outage> {
        let open = self.open.get(&id)?;
        let culprit = open.culprit.as_str();
        let members = || open.members.iter().map(String::as_str);
        let ranking = scene.rank(members());
        let host_cause = (scene.host_cause(culprit, &ranking))
            .or_else(|| open.lasting_host_cause(&ranking, scene.now));

        // The culprit stays first while it restarts, when its callers look worse than it does.
        let below = scene.graph.reach(members(), |_| true);
        let mut others: Vec<Suspect> = ranking.suspects();
        others.retain(|other| {
            let name = other.service.as_str();
            let troubled = below.contains(name) && scene.is(name, |it| it.is_troubled(scene.now));
            (open.members.contains(name) || troubled) && self.blamed_on(name).is_none()
        });
        others.truncate(MAX_SUSPECTS - 1);
        let mut first = ranking.suspect(culprit);
        first.score = first.score.max(others.first().map_or(0.0, |it| it.score));
        first.evidence.extend(scene.machine.evidence());
        let case = ranking.cases().get(culprit);
        let excused = host_cause.is_some() || self.excused.contains(culprit);
        first.supported = scene.is(culprit, |it| it.watched && it.is_unwell())
            && ranking.is_origin(culprit)
            && case.is_some_and(|case| case.down || !case.only_waits() && !excused)
            && scene.unsettled_below(culprit, &ranking).is_empty();

        Some(Outage {
            id,
            members: members().map(str::to_owned).collect(),
            triggers: open.triggers(),
            suspects: [first].into_iter().chain(others).collect(),
            overloaded: scene.is_overloaded(culprit, &ranking),
            host_cause,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    Opened(Outage),
    /// Every member had two healthy evaluations on the signals that failed.
    Recovered(OutageId),
    /// A lasting new level became the baseline. It ends the outage, and is no recovery.
    LevelAccepted {
        outage: OutageId,
        triggers: Vec<Trigger>,
    },
}

/// What one tick led to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub events: Vec<Transition>,
    pub evaluations: Vec<Evaluation>,
}
