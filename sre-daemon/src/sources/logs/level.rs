//! How grave a line says that it is.

use sre_model::{LogLevel, clipped};

use super::clean::without_controls;

/// A level stands among a line's first words. Later ones are about something else.
const LEVEL_WORDS: usize = 14;
const LEVEL_BYTES: usize = 500;
#[rustfmt::skip]
const ERRORS: [&str; 12] = [
    "error", "err", "fatal", "crit", "critical", "emerg", "emergency", "alert", "panic", "severe", "exception",
    "traceback",
];
const CALM: [&str; 6] = ["info", "notice", "note", "debug", "trace", "log"];

pub fn named(word: &str) -> Option<LogLevel> {
    let is_among = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(word));
    if is_among(&ERRORS) || word.ends_with("Error") || word.ends_with("Exception") {
        Some(LogLevel::Error)
    } else if is_among(&["warn", "warning"]) {
        Some(LogLevel::Warning)
    } else {
        is_among(&CALM).then_some(LogLevel::Info)
    }
}

/// On the scale of pino and bunyan. Below it, loggers disagree even on which end is grave.
pub fn numbered(level: u64) -> Option<LogLevel> {
    match level {
        10..40 => Some(LogLevel::Info),
        40..50 => Some(LogLevel::Warning),
        50..100 => Some(LogLevel::Error),
        _ => None,
    }
}

pub fn of_text(line: &str) -> LogLevel {
    let line = without_controls(clipped(line, LEVEL_BYTES));
    let words = line.split(|it: char| !it.is_ascii_alphabetic());
    let mut words = words.filter(|it| it.len() > 2).take(LEVEL_WORDS);
    // The words after an access log's method are the client's.
    let is_method = |word: &str| {
        ["get", "post"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(word))
    };
    let level = words.find_map(|word| named(word).or(is_method(word).then_some(LogLevel::Info)));
    level.unwrap_or(LogLevel::Info)
}
