//! The incidents in memory, and which of them have changed.

use std::collections::{BTreeMap, BTreeSet};

use sre_model::constants::KEPT_CLOSED;
use sre_model::{CauseKind, Hold, Incident, Now, Occasion, Severity, Stage, State};

use crate::io::Effect;
use crate::postmortem;
use crate::response::Response;

/// What of an open incident is worth a write at once. Its figures change with every tick.
#[derive(Clone, Debug, Default, PartialEq)]
struct Fingerprint {
    moments: usize,
    state: State,
    hold: Option<Hold>,
    announced: bool,
    severity: Severity,
    has_stacks: bool,
    root_cause: String,
    causes: BTreeSet<CauseKind>,
}

#[derive(Debug, Default)]
pub struct Incidents {
    pub open: BTreeMap<u64, Response>,
    pub closed: BTreeMap<u64, Incident>,
    pub last_id: u64,
    written: BTreeMap<u64, Fingerprint>,
    /// Closed ones that have changed, with the moments that they had before.
    amended: BTreeMap<u64, usize>,
    news: Vec<(u64, (Occasion, Severity))>,
}

impl Incidents {
    pub fn restore(&mut self, incident: Incident, now: Now) {
        self.last_id = self.last_id.max(incident.id);
        if incident.closed_at.is_some() {
            self.closed.insert(incident.id, incident);
        } else {
            let moments = incident.timeline.len();
            self.written.insert(
                incident.id,
                Fingerprint {
                    moments,
                    root_cause: incident.root_cause.clone(),
                    causes: incident.patterns.iter().map(|it| it.cause).collect(),
                    ..Fingerprint::default()
                },
            );
            self.open
                .insert(incident.id, Response::resume(incident, now));
        }
    }

    /// Takes one that has just been closed.
    pub fn file(&mut self, response: Response, (occasion, severity): (Occasion, Severity)) {
        let incident = response.incident;
        let written = self.written.remove(&incident.id).unwrap_or_default();
        self.amended.insert(incident.id, written.moments);
        self.news
            .extend(response.news.into_iter().map(|news| (incident.id, news)));
        let id = incident.id;
        self.closed.insert(id, incident);
        self.tell(id, occasion, severity);
    }

    /// Of a closed one, if people were told of its opening.
    pub fn tell(&mut self, id: u64, occasion: Occasion, severity: Severity) {
        if self.closed.get(&id).is_some_and(|it| it.announced) {
            self.news.push((id, (occasion, severity)));
        }
    }

    pub fn amend(&mut self, id: u64, change: impl FnOnce(&mut Incident)) {
        if let Some(response) = self.open.get_mut(&id) {
            change(&mut response.incident);
        } else if let Some(incident) = self.closed.get_mut(&id) {
            self.amended.entry(id).or_insert(incident.timeline.len());
            change(incident);
            incident.postmortem = Some(postmortem::write(incident));
        }
    }

    pub fn note(&mut self, id: u64, stage: Stage, text: &str, now: Now) {
        self.amend(id, |incident| incident.note(now.wall, stage, text));
    }

    /// What has changed since the last call, then whom to tell. With `all`, every open one is saved.
    pub fn changes(&mut self, all: bool) -> Vec<Effect> {
        let (mut effects, mut notices) = (Vec::new(), Vec::new());
        let mut save =
            |incident: &Incident, moments: usize| {
                effects.push(Effect::Save(Box::new(incident.clone())));
                effects.extend(incident.timeline.iter().skip(moments).map(|moment| {
                    Effect::Noted {
                        incident: incident.id,
                        root_cause: incident.root_cause.clone(),
                        stage: moment.stage,
                        text: moment.text.clone(),
                    }
                }));
            };
        let tell = |incident: &Incident, (occasion, severity)| {
            Effect::Tell(Box::new(incident.clone()), occasion, severity)
        };
        for (id, moments) in std::mem::take(&mut self.amended) {
            self.closed
                .get(&id)
                .inspect(|incident| save(incident, moments));
        }
        let news = self.news.drain(..);
        notices.extend(news.filter_map(|(id, news)| Some(tell(self.closed.get(&id)?, news))));
        for (&id, Response { incident, news, .. }) in &mut self.open {
            let present = Fingerprint {
                moments: incident.timeline.len(),
                state: incident.state,
                hold: incident.hold,
                announced: incident.announced,
                severity: incident.severity,
                has_stacks: !incident.stacks.is_empty(),
                root_cause: incident.root_cause.clone(),
                causes: incident.patterns.iter().map(|it| it.cause).collect(),
            };
            let before = self.written.insert(id, present.clone()).unwrap_or_default();
            notices.extend(
                (present.causes.iter())
                    .filter(|it| {
                        before.root_cause != present.root_cause || !before.causes.contains(it)
                    })
                    .map(|&cause| Effect::Diagnosed(id, incident.root_cause.clone(), cause)),
            );
            if all || before != present {
                save(incident, before.moments);
            }
            notices.extend(news.drain(..).map(|news| tell(incident, news)));
        }
        effects.extend(notices);
        effects
    }

    pub fn forget_old(&mut self, is_needed: impl Fn(u64) -> bool) {
        if let Some(&oldest_kept) = self.closed.keys().nth_back(KEPT_CLOSED) {
            self.closed
                .retain(|&id, _| id > oldest_kept || is_needed(id));
        }
    }
}
