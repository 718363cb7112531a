//! Judges a service's polls.

use std::collections::VecDeque;

use sre_model::constants::{LOOP_DEATHS, LOOP_LIFE, MIN_VALUES, RECENT_TICKS};
use sre_model::{POLL_ROUTE, Poll, Sample, Signal};

use super::Context;
use super::track::{Judgement, Track};
use crate::clock::TickTime;
use crate::statistics::push_bounded;

#[derive(Debug, Default)]
pub struct Polls {
    pub track: Track,
    last_bad: Option<Poll>,
    /// The latest real requests were served, although the poll was failing by then.
    pub refuted: bool,
    /// The present trouble began as it ceased to take connections, and not before.
    pub began_down: bool,
    down_since: Option<TickTime>,
    /// The host's last kill for memory, as of just after it went down.
    oom_kill: Option<TickTime>,
    /// A good poll came during a loop. It counts once that is over, since no other may follow.
    has_passed: bool,
    /// When its process last ended by itself.
    deaths: VecDeque<TickTime>,
    last_death: Option<TickTime>,
    /// A poll has seen it down since its last start.
    was_seen_down: bool,
}

impl Polls {
    /// `onset` is that of the service's present trouble.
    pub fn observe(&mut self, sample: &Sample, onset: Option<TickTime>, context: Context) {
        let now = context.step.now;
        let was_down = self.down_since.is_some();
        let is_down = sample.poll.map_or(was_down, |it| it == Poll::Unreachable);
        self.down_since = is_down.then_some(self.down_since.unwrap_or(now));
        self.began_down &= onset.is_some();
        self.was_seen_down |= is_down;
        // It can die and start again between two polls, time after time.
        let died_unseen =
            sample.has_started && !std::mem::take(&mut self.was_seen_down) && self.track.failing;
        let went_down = is_down && !was_down;
        self.began_down |= went_down && onset.is_none_or(|at| now.ticks_since(at) < RECENT_TICKS);
        if went_down || died_unseen {
            // The first death of a process that was in trouble may be the daemon's own restart.
            let is_its_own = self.began_down || self.last_death.replace(now) >= onset;
            if is_its_own
                && !sample.intent.is_planned()
                && (sample.processes.is_some() || sample.waiting.is_some())
            {
                push_bounded(&mut self.deaths, now, LOOP_DEATHS);
            }
        }
        if sample.is_active() {
            let served = sample.figures.error_rate.is_some_and(|rate| rate < 1.0);
            self.refuted = self.track.suspected && served;
        }
        let settings = context.settings;
        let bad = |signal: Signal, route: Option<&str>| {
            Judgement::Bad(Context { route, ..context }.trigger(signal, 1.0, 0.0))
        };
        let poll = match died_unseen && self.is_looping(now) {
            true => Some(Poll::Unreachable),
            false => sample.poll,
        };
        let judgement = match poll {
            None if context.step.after_pause => Judgement::Doubtful,
            None if self.has_passed && self.track.failing => Judgement::Good,
            None => return,
            Some(Poll::Degraded) if settings.on_degraded => bad(Signal::Degraded, None),
            Some(Poll::Failed) if settings.on_unreachable => bad(Signal::Errors, Some(POLL_ROUTE)),
            Some(Poll::TimedOut | Poll::Unreachable) if settings.on_unreachable => {
                bad(Signal::Unreachable, None)
            }
            Some(_) => Judgement::Good,
        };
        if matches!(judgement, Judgement::Bad(_)) {
            self.last_bad = poll;
        }
        self.has_passed = matches!(judgement, Judgement::Good)
            && (self.is_looping(now) || self.has_passed && self.track.failing);
        // In a loop, each short life would pass for a recovery.
        match judgement {
            Judgement::Bad(trigger) if self.is_looping(now) => self.track.fail(trigger, now),
            _ if self.is_looping(now) => {}
            judgement => self.track.record(judgement, context),
        }
    }

    /// Why a process died does not change while it stays dead.
    pub fn note_oom_kill(&mut self, latest: Option<TickTime>, now: TickTime) {
        if (self.down_since).is_none_or(|at| now.ticks_since(at) < MIN_VALUES as u64) {
            self.oom_kill = latest;
        }
    }

    /// The host killed for memory between just before this trouble's onset and its death.
    pub fn died_with_oom_kill(&self, onset: TickTime) -> bool {
        (self.oom_kill).is_some_and(|at| onset.ticks_since(at) < MIN_VALUES as u64)
    }

    /// It has died again and again, and has yet to live twice as long as it did in between.
    pub fn is_looping(&self, now: TickTime) -> bool {
        let lives = (self.deaths.iter().zip(self.deaths.iter().skip(1))).map(|(a, b)| b.since(*a));
        let longest = lives
            .max()
            .filter(|&it| it <= LOOP_LIFE && self.deaths.len() == LOOP_DEATHS);
        (longest.zip(self.deaths.back())).is_some_and(|(life, &last)| now.since(last) <= 2 * life)
    }

    pub fn refuses(&self) -> bool {
        self.down_since.is_some() && self.track.is_unwell()
    }

    pub fn is_refused(&self, now: TickTime) -> bool {
        self.track.alarm(now).is_some() && self.last_bad == Some(Poll::Unreachable)
    }
}
