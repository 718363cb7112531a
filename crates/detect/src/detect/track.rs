//! Turns one signal's verdicts into a state: two bad in a row fail it, two good ones clear it.

use std::time::Duration;

use sre_model::{Signal, Trigger};

use crate::clock::{Moment, Step};

const GOOD_TO_RECOVER: u8 = 2;
/// However long the interval, a new level is seen this often before it is accepted.
const SCORES_TO_ACCEPT: u32 = 10;

/// For how many ticks a bad verdict is still news.
pub const RECENT_TICKS: u64 = 3;

pub enum Verdict {
    Good,
    /// Unusual, but too brief or too thin to count. It proves nothing either way.
    Doubtful,
    Bad(Trigger),
    /// Bad over a stretched batch whose latest requests were fine. The cause may be long gone, so
    /// it can raise suspicion but not confirm it.
    Fading(Trigger),
}

#[derive(Debug, Default)]
pub struct Track {
    /// The latest bad verdict.
    pub trigger: Option<(Moment, Trigger)>,
    /// The latest verdict was bad.
    pub suspected: bool,
    pub failing: bool,
    good_in_a_row: u8,
    /// Since when, and how often, it has failed by its score and within the fixed thresholds.
    scored: Option<(Moment, u32)>,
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
                let by_score = trigger.score.is_some() && trigger.signal != Signal::Rule;
                let (since, count) = self.scored.unwrap_or((step.now, 0));
                self.scored =
                    (self.failing && by_score).then_some((since, count.saturating_add(1)));
                self.trigger = Some((step.now, trigger));
            }
            Verdict::Fading(trigger) => {
                self.suspected = true;
                self.good_in_a_row = 0;
                if !self.failing {
                    self.trigger = Some((step.now, trigger));
                }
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
            scored: None,
        };
    }

    pub fn is_new_level(&self, span: Duration, now: Moment) -> bool {
        (self.scored)
            .is_some_and(|(since, count)| count >= SCORES_TO_ACCEPT && now.is_past(since, span, 0))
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
