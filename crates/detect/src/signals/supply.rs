//! Limits that are reached, and those that steady growth will reach.

use std::collections::{BTreeMap, VecDeque};

use sre_model::constants::{
    CERTIFICATE_NOTICE, CERTIFICATE_OVERDUE, CREST_LASTS, FORESIGHT, GROWTH_BUCKETS, GROWTH_WIDTHS,
};
use sre_model::{Limit, Nearness, Resource, Shortage, Signal};

use super::Context;
use super::track::{Judgement, Track};
use crate::clock::TickTime;
use crate::statistics::push_bounded;

#[derive(Debug, Default)]
pub struct Supply {
    pub track: Track,
    /// The most pressing.
    pub shortage: Option<Shortage>,
    histories: BTreeMap<(Resource, Option<String>), Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    generation: u64,
    /// For each width, when each bucket began and the least that was used in it.
    floors: [VecDeque<(TickTime, f64)>; GROWTH_WIDTHS.len()],
    peak: f64,
    /// The highest peak from which it has come down by itself, as a collector's does.
    crest: Option<(TickTime, f64)>,
    /// How much was used when it was last foreseen to run out.
    foreseen_at: Option<f64>,
    /// People have been told for long enough, of a shortage this near.
    accepted: Option<Nearness>,
}

impl Supply {
    pub fn observe(&mut self, limits: &[Limit], context: Context) {
        if limits.is_empty() {
            return;
        }
        let mut before = std::mem::take(&mut self.histories);
        let shortages = limits.iter().filter_map(|limit| {
            let key = (limit.resource, limit.place.clone());
            let kept = before
                .remove(&key)
                .filter(|it| it.generation == limit.generation);
            let usage = self
                .histories
                .entry(key)
                .or_insert(kept.unwrap_or_default());
            usage.observe(limit, context.step.now)
        });
        let left = |it: &Shortage| it.seconds_left.unwrap_or(0.0);
        self.shortage = shortages.min_by(|a, b| left(a).total_cmp(&left(b)));
        let is_news = |it: &&Shortage| {
            let usage = &self.histories[&(it.limit.resource, it.limit.place.clone())];
            usage.accepted < Some(it.nearness())
        };
        let judgement = self
            .shortage
            .as_ref()
            .filter(is_news)
            .map_or(Judgement::Good, |it| {
                let name = it
                    .limit
                    .place
                    .clone()
                    .unwrap_or_else(|| it.limit.resource.to_string());
                let context = Context {
                    route: Some(&name),
                    ..context
                };
                Judgement::Bad(context.trigger(Signal::RunsOut, it.limit.share(), 1.0))
            });
        self.track.record(judgement, context);
    }

    /// It is not told again until it is worse, or has been over.
    pub fn accept(&mut self) {
        if let Some(shortage @ Shortage { limit, .. }) = &self.shortage
            && let Some(usage) = self
                .histories
                .get_mut(&(limit.resource, limit.place.clone()))
        {
            usage.accepted = Some(shortage.nearness());
        }
        self.track.clear();
    }
}

impl Usage {
    fn observe(&mut self, limit: &Limit, now: TickTime) -> Option<Shortage> {
        self.generation = limit.generation;
        self.record(limit, now);
        let floors = self.floors.iter().filter(|it| it.len() == GROWTH_BUCKETS);
        // Once said, a forecast stands for as long as the use grows.
        let stands = self.foreseen_at.is_some_and(|then| limit.used >= then);
        let is_above_crest = self.crest.is_none_or(|(_, crest)| limit.used > crest);
        let left = floors
            .filter_map(|it| seconds_left(it, limit, stands))
            .reduce(f64::min);
        let left = match limit.resource {
            Resource::Certificate => Some((limit.limit - limit.used) * 86_400.0).filter(|&left| {
                limit.share() > CERTIFICATE_OVERDUE && left < CERTIFICATE_NOTICE.as_secs_f64()
            }),
            _ => left.filter(|_| is_above_crest),
        };
        self.foreseen_at = left.and(self.foreseen_at.or(Some(limit.used)));
        let is_short = limit.is_reached() || left.is_some();
        self.accepted = self.accepted.filter(|_| is_short);
        is_short.then(|| Shortage {
            limit: limit.clone(),
            seconds_left: left.filter(|_| !limit.is_reached()),
        })
    }

    fn record(&mut self, limit: &Limit, now: TickTime) {
        for (floors, width) in self.floors.iter_mut().zip(GROWTH_WIDTHS) {
            match floors.back_mut() {
                Some((began, floor)) if now.since(*began) < width.mul_f64(0.9) => {
                    *floor = floor.min(limit.used)
                }
                _ => push_bounded(floors, (now, limit.used), GROWTH_BUCKETS),
            }
        }
        self.crest = self.crest.filter(|(at, _)| now.since(*at) < CREST_LASTS);
        self.peak = self.peak.max(limit.used);
        if self.peak - limit.used > Signal::RunsOut.row().least_effect * limit.limit {
            // What fell only after it had run out was put right by someone.
            let was_safe = !Limit {
                used: self.peak,
                ..limit.clone()
            }
            .is_reached();
            self.crest =
                was_safe.then(|| (now, self.crest.map_or(self.peak, |it| it.1.max(self.peak))));
            self.peak = limit.used;
        }
    }
}

/// By the floors of three equal stretches. Growth that slows is taken to go on slowing, as a cache's does.
fn seconds_left(floors: &VecDeque<(TickTime, f64)>, limit: &Limit, stands: bool) -> Option<f64> {
    let third = GROWTH_BUCKETS / 3;
    let floor = |part: usize| {
        floors
            .range(part * third..(part + 1) * third)
            .map(|it| it.1)
            .fold(f64::MAX, f64::min)
    };
    let (earlier, later) = (floor(1) - floor(0), floor(2) - floor(1));
    let rises = floors
        .iter()
        .zip(floors.iter().skip(1))
        .filter(|(a, b)| b.1 > a.1)
        .count();
    let (room, stretch) = (
        limit.limit - limit.used,
        floors[2 * third].0.since(floors[third].0).as_secs_f64(),
    );
    let gets_there = later >= earlier || later * later / (earlier - later) >= room;
    let is_steady = earlier > 0.0 && rises >= 2 * third && gets_there;
    let left = room / later * stretch;
    (later > 0.0 && (stands || is_steady && left < FORESIGHT * 3.0 * stretch)).then_some(left)
}
