//! Turns one signal's verdicts into a state: two bad in a row fail it, two good ones clear it.

use crate::Trigger;
use crate::clock::{Moment, Step};

const GOOD_TO_RECOVER: u8 = 2;

/// For how many ticks a bad verdict is still news.
pub const RECENT_TICKS: u64 = 3;

pub enum Verdict {
    Good,
    /// Unusual, but too brief or too thin to count. It proves nothing either way.
    Doubtful,
    Bad(Trigger),
}

#[derive(Debug, Default)]
pub struct Track {
    /// The latest bad verdict.
    pub trigger: Option<(Moment, Trigger)>,
    /// The latest verdict was bad.
    pub suspected: bool,
    pub failing: bool,
    good_in_a_row: u8,
}

impl Track {
    pub fn record(&mut self, verdict: Verdict, step: Step) {
        match verdict {
            // What piled up during a pause may be the observer's own doing.
            _ if step.after_pause => self.suspected &= self.failing,
            Verdict::Bad(trigger) => {
                self.failing |= self.suspected;
                self.suspected = true;
                self.good_in_a_row = 0;
                self.trigger = Some((step.now, trigger));
            }
            Verdict::Doubtful => {
                self.suspected = false;
                self.good_in_a_row = 0;
            }
            Verdict::Good => {
                self.suspected = false;
                self.good_in_a_row = self.good_in_a_row.saturating_add(1);
                self.failing &= self.good_in_a_row < GOOD_TO_RECOVER;
            }
        }
    }

    pub fn fail(&mut self, trigger: Trigger, now: Moment) {
        *self = Self {
            trigger: Some((now, trigger)),
            suspected: true,
            failing: true,
            good_in_a_row: 0,
        };
    }

    pub fn bad_at(&self) -> Option<Moment> {
        self.trigger.as_ref().map(|(at, _)| *at)
    }

    /// Failing, with no sign of getting better.
    pub fn is_unwell(&self) -> bool {
        self.failing && self.good_in_a_row == 0
    }

    /// The trigger, while it may still account for what callers see.
    pub fn alarm(&self, now: Moment) -> Option<&Trigger> {
        let (at, trigger) = self.trigger.as_ref()?;
        (self.is_unwell() || now.ticks_since(*at) < RECENT_TICKS).then_some(trigger)
    }
}
