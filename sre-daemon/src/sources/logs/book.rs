//! Groups one service's lines into patterns, as Drain does: lines of one length and level that
//! mostly agree are one pattern, with a mask where they differ.

use std::cmp::Reverse;
use std::collections::VecDeque;

use sre_model::{LogLevel, LogPattern};

use super::clean::MASK;
use super::record::LogRecord;

const MAX_PATTERNS: usize = 200;
const SHOWN: usize = 50;
/// The share of a line's own words that a pattern must have.
const ALIKE: f64 = 0.7;
const BUCKET_SECONDS: i64 = 5;
const KEPT_SECONDS: i64 = 900;
/// A pattern has risen at this many times its earlier rate.
const RISE: f64 = 3.0;

struct Template {
    level: LogLevel,
    words: Vec<String>,
    first_seen: i64,
    /// When each bucket began, and its lines.
    counts: VecDeque<(i64, u64)>,
}

impl Template {
    fn count(&self, from: i64, to: i64) -> u64 {
        self.counts
            .iter()
            .filter(|it| it.0 + BUCKET_SECONDS > from && it.0 <= to)
            .map(|it| it.1)
            .sum()
    }

    fn between(&self, from: i64, to: i64) -> LogPattern {
        LogPattern {
            level: self.level,
            pattern: self.words.join(" "),
            count: self.count(from, to),
            is_new: self.first_seen >= from,
        }
    }
}

/// Times are Unix seconds.
pub struct PatternBook {
    opened: i64,
    templates: Vec<Template>,
}

impl PatternBook {
    pub fn open(now: i64) -> Self {
        Self {
            opened: now,
            templates: Vec::new(),
        }
    }

    pub fn add(&mut self, record: &LogRecord, now: i64) {
        let (level, words) = (record.level, record.text.words());
        if words.is_empty() {
            return;
        }
        let own = words.iter().filter(|it| *it != MASK).count();
        let alike = self
            .templates
            .iter()
            .enumerate()
            .filter(|(_, it)| it.level == level && it.words.len() == words.len());
        let agreements = alike.map(|(at, it)| {
            (
                it.words
                    .iter()
                    .zip(words)
                    .filter(|(a, b)| a == b && *a != MASK)
                    .count(),
                at,
            )
        });
        let best = agreements
            .max()
            .filter(|it| it.0 as f64 >= ALIKE * own as f64);
        let template = match best {
            Some((_, at)) => &mut self.templates[at],
            None => {
                self.make_room();
                self.templates.push_mut(Template {
                    level,
                    words: words.to_vec(),
                    first_seen: now,
                    counts: VecDeque::new(),
                })
            }
        };
        (template.words.iter_mut().zip(words).filter(|(a, b)| a != b))
            .for_each(|(word, _)| MASK.clone_into(word));
        match template.counts.back_mut() {
            Some((began, count)) if now < *began + BUCKET_SECONDS => *count += 1,
            _ => template.counts.push_back((now, 1)),
        }
        template.counts.pop_front_if(|it| now - it.0 > KEPT_SECONDS);
    }

    /// Of the least grave, the one that has been quiet for longest goes.
    fn make_room(&mut self) {
        let ranked = self
            .templates
            .iter()
            .enumerate()
            .map(|(at, it)| (Reverse(it.level), it.counts.back().copied(), at));
        if let Some((.., at)) = ranked
            .min()
            .filter(|_| self.templates.len() >= MAX_PATTERNS)
        {
            self.templates.swap_remove(at);
        }
    }

    /// The earliest time that it knows of.
    pub fn begins(&self, now: i64) -> i64 {
        self.opened.max(now - KEPT_SECONDS)
    }

    pub fn between(&self, from: i64, to: i64, now: i64) -> Vec<LogPattern> {
        let from = from.max(now - KEPT_SECONDS);
        let all = (self.templates.iter().filter(|_| from <= to)).map(|it| it.between(from, to));
        sorted(
            all.map(|it| LogPattern {
                is_new: it.is_new && self.opened < from,
                ..it
            }),
            SHOWN,
        )
    }

    pub fn risen(&self, since: i64, now: i64) -> Vec<LogPattern> {
        let earlier = (since - self.begins(now)).max(1) as f64;
        let risen = self.templates.iter().filter(|it| {
            let (after, all) = (
                it.count(since, now) as f64,
                it.count(now - KEPT_SECONDS, now) as f64,
            );
            after / (now - since + BUCKET_SECONDS) as f64 > RISE * (all - after) / earlier
        });
        sorted(risen.map(|it| it.between(since, now)), SHOWN / 5)
    }
}

fn sorted(patterns: impl Iterator<Item = LogPattern>, most: usize) -> Vec<LogPattern> {
    let mut patterns = Vec::from_iter(patterns.filter(|it| it.count > 0));
    patterns.sort_by_key(|it| (it.level, Reverse(it.count)));
    patterns.truncate(most);
    patterns
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(line: &str, level: LogLevel) -> LogRecord {
        LogRecord {
            level,
            ..LogRecord::read(line)
        }
    }

    #[test]
    fn an_incident_shows_what_is_new_or_rose_and_not_what_goes_on() {
        let mut book = PatternBook::open(0);
        for now in 0..130 {
            let user = ["ann", "bob"][now as usize % 2];
            book.add(
                &record(
                    &format!("served a page to {user} in {now} ms"),
                    LogLevel::Info,
                ),
                now,
            );
            if now % 50 == 0 || now >= 120 {
                book.add(&record("the pool is busy", LogLevel::Warning), now);
            }
            if now >= 120 {
                book.add(&record("cannot open /etc/app.conf", LogLevel::Error), now);
            }
        }
        let shown = |patterns: Vec<LogPattern>| {
            Vec::from_iter(
                patterns
                    .iter()
                    .map(|it| format!("{} {} {}", it.count, it.is_new, it.pattern)),
            )
        };
        assert_eq!(
            shown(book.risen(120, 130)),
            [
                "10 true cannot open /etc/app.conf",
                "10 false the pool is busy"
            ]
        );
        assert_eq!(
            shown(book.between(0, 130, 130))[2],
            "130 false served a page to <*> in <*> ms"
        );
        assert_eq!(
            shown(book.between(10, 29, 130)),
            ["20 false served a page to <*> in <*> ms"]
        );
        assert!(book.between(0, 130, 2000).is_empty());
    }

    #[test]
    fn a_flood_of_different_lines_keeps_the_errors() {
        let mut book = PatternBook::open(0);
        book.add(&record("it broke", LogLevel::Error), 0);
        for (first, second) in (1..15).flat_map(|first| (1..19).map(move |second| (first, second)))
        {
            let word = format!("{}-{}", "o".repeat(first), "u".repeat(second));
            book.add(&record(&word, LogLevel::Info), 1);
        }
        assert_eq!(
            (book.templates.len(), &*book.between(0, 2, 2)[0].pattern),
            (MAX_PATTERNS, "it broke")
        );
    }
}
