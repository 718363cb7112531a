//! Tells a person who waits how far a long job has come.

use std::time::{Duration, Instant};

const EVERY: Duration = Duration::from_secs(2);

pub struct Progress {
    /// None when a program reads the output.
    last_report: Option<Instant>,
}

impl Progress {
    pub fn new(for_people: bool) -> Self {
        Self {
            last_report: for_people.then(Instant::now),
        }
    }

    pub fn report(&mut self, text: impl FnOnce() -> String) {
        if self.last_report.is_some_and(|last| last.elapsed() >= EVERY) {
            eprintln!("{}", text());
            self.last_report = Some(Instant::now());
        }
    }
}
