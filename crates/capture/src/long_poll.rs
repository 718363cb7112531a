//! Learns which routes are meant to wait.
//!
//! Mistaking a fault for a long poll would hide it, so the evidence is strict. A long poll has
//! been held from the start, and is let go with success after a steady time. A route that was
//! quick for a while and then turned slow is never one.

use crate::host::SECOND;

/// A reply that takes this long was held.
pub const HELD_NS: u64 = SECOND;
/// A steady hold this long needs no quick neighbour to show that the service is well.
const SURELY_MEANT_NS: u64 = 10 * SECOND;
/// After this many quick replies in a row from the start, a route is an ordinary one.
const ORDINARY_AFTER: u32 = 20;
const STEADY_HOLDS: u32 = 3;
/// A hold within a twentieth of the longest is the same timeout.
const TOLERANCE: u64 = 20;

#[derive(Debug, Default)]
pub struct WaitPattern {
    /// Before the first held reply.
    quick: u32,
    held: u32,
    /// Held replies close to the longest.
    steady: u32,
    longest_ns: u64,
    first_held_from_ns: u64,
    /// Enough holds have been seen, over two rounds, to judge.
    judged: bool,
    /// The service answered something else quickly during a hold.
    service_was_lively: bool,
}

impl WaitPattern {
    /// Notes a successful reply. `lively` tells that a quick one was given meanwhile.
    pub fn observe(&mut self, from_ns: u64, to_ns: u64, lively: bool) {
        let wait_ns = to_ns.saturating_sub(from_ns);
        if self.is_ordinary() {
            return;
        }
        if wait_ns < HELD_NS {
            self.quick += u32::from(self.held == 0);
            return;
        }
        if self.held == 0 {
            self.first_held_from_ns = from_ns;
        }
        let margin = self.longest_ns / TOLERANCE;
        if wait_ns <= self.longest_ns + margin {
            self.steady =
                (self.steady).saturating_add((wait_ns + margin >= self.longest_ns).into());
        } else if !self.is_long_poll() {
            (self.longest_ns, self.steady) = (wait_ns, 1);
        }
        self.held = self.held.saturating_add(1);
        self.service_was_lively |= lively;
        self.judged |= self.held >= STEADY_HOLDS
            && to_ns.saturating_sub(self.first_held_from_ns) >= 2 * self.longest_ns;
    }

    pub fn is_ordinary(&self) -> bool {
        self.quick >= ORDINARY_AFTER
    }

    fn is_long_poll(&self) -> bool {
        let steady = self.steady >= STEADY_HOLDS && self.steady >= self.held / 2;
        self.judged && steady && (self.service_was_lively || self.longest_ns >= SURELY_MEANT_NS)
    }

    /// Whether a wait of this length is nothing to worry about. Until a route that has never been
    /// quick can be judged, it has the benefit of the doubt while the service is `lively`.
    pub fn excuses(&self, wait_ns: u64, lively: bool) -> bool {
        if self.is_long_poll() {
            return wait_ns <= 2 * self.longest_ns;
        }
        self.quick == 0 && !self.judged && lively
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::MILLISECOND as MS;

    fn after(waits_ms: impl IntoIterator<Item = u64>, lively: bool) -> WaitPattern {
        let (mut habit, mut now) = (WaitPattern::default(), 0);
        for wait in waits_ms {
            habit.observe(now, now + wait * MS, lively);
            now += wait * MS;
        }
        habit
    }

    #[test]
    fn a_steady_hold_is_learned_among_early_replies() {
        let habit = after([5, 30_000, 12_000, 40, 30_010, 30_004], false);
        assert!(habit.is_long_poll());
        assert!(habit.excuses(31_000 * MS, false));
        assert!(
            !habit.excuses(61_000 * MS, true),
            "a long poll can hang too"
        );
    }

    #[test]
    fn a_route_that_was_quick_is_never_excused() {
        let habit = after([5; 20].into_iter().chain([30_000; 10]), true);
        assert!(!habit.excuses(30_000 * MS, true));
    }

    #[test]
    fn a_fault_from_before_the_start_is_not_learned() {
        let scattered = after((0..100).map(|n| 2000 + n * 737 % 3000), true);
        assert!(!scattered.excuses(3000 * MS, true));
        let everything_slow = after([3000; 10], false);
        assert!(!everything_slow.excuses(3000 * MS, false));
    }

    #[test]
    fn a_new_route_is_excused_only_while_others_are_answered() {
        assert!(WaitPattern::default().excuses(5000 * MS, true));
        assert!(!WaitPattern::default().excuses(5000 * MS, false));
    }
}
