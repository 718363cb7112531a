//! Reads the values of RESP2 and RESP3. Nesting needs no stack, only a count of what is owed.

use crate::framer::{decimal, skip};
use crate::lines::Lines;

/// Longer than any command's name.
pub const MAX_WORD: usize = 24;
/// Redis's own limit for an inline command.
const MAX_LINE: usize = 64 << 10;
/// The kind of a line that starts with no type's mark.
pub const INLINE: u8 = 0;

pub struct Value<'a> {
    pub kind: u8,
    /// The text of a line, or the start of a bulk string if that was asked for.
    pub text: &'a [u8],
    /// Its place among the values of the message, at any depth.
    pub index: u64,
    pub ends_message: bool,
}

pub enum Step<'a> {
    More,
    Value(Value<'a>),
    Garbage,
}

#[derive(Default)]
struct Count {
    index: u64,
    owed: u64,
}

impl Count {
    fn value<'a>(&mut self, kind: u8, text: &'a [u8], children: u64) -> Step<'a> {
        let index = self.index;
        self.owed = self.owed.saturating_sub(1).saturating_add(children);
        self.index = if self.owed == 0 { 0 } else { index + 1 };
        Step::Value(Value {
            kind,
            text,
            index,
            ends_message: self.owed == 0,
        })
    }
}

#[derive(Default)]
struct Bulk {
    kind: u8,
    /// With the line ending.
    left: u64,
    word: [u8; MAX_WORD],
    word_len: usize,
    word_wanted: usize,
}

#[derive(Default)]
pub struct Resp {
    lines: Lines,
    line_bytes: usize,
    count: Count,
    bulk: Bulk,
}

impl Resp {
    /// Takes bytes up to the end of the next value, or of a bulk string's length.
    pub fn next<'a, 'b: 'a>(&'a mut self, bytes: &mut &'b [u8], wants_word: bool) -> Step<'a> {
        if self.bulk.left > 0 {
            let bulk = &mut self.bulk;
            let taken = bytes.len().min(bulk.word_wanted - bulk.word_len);
            bulk.word[bulk.word_len..][..taken].copy_from_slice(&bytes[..taken]);
            bulk.word_len += taken;
            skip(bytes, &mut bulk.left);
            return self.after_skip();
        }
        let before = bytes.len();
        let Some(line) = self.lines.next(bytes) else {
            self.line_bytes += before;
            return if self.line_bytes > MAX_LINE {
                Step::Garbage
            } else {
                Step::More
            };
        };
        self.line_bytes = 0;
        let Some((&kind, text)) = line.split_first() else {
            return Step::More;
        };
        match (kind, decimal(text)) {
            (b'$' | b'*', None) if text == b"-1" => self.count.value(kind, b"", 0),
            (b'$' | b'=' | b'!', Some(len)) => {
                let wanted = wants_word || kind == b'!';
                self.bulk = Bulk {
                    kind,
                    left: len.saturating_add(2),
                    word_wanted: if wanted {
                        len.min(MAX_WORD as u64) as usize
                    } else {
                        0
                    },
                    ..Bulk::default()
                };
                Step::More
            }
            (b'*' | b'~' | b'>', Some(len)) => self.count.value(kind, b"", len),
            (b'%', Some(pairs)) => self.count.value(kind, b"", pairs.saturating_mul(2)),
            // Attributes come before the value that they describe.
            (b'|', Some(pairs)) => self.count.value(kind, b"", pairs.saturating_mul(2) | 1),
            (b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(', _) => self.count.value(kind, text, 0),
            (b'A'..=b'Z' | b'a'..=b'z', _) if self.count.owed == 0 => {
                self.count.value(INLINE, line, 0)
            }
            _ => Step::Garbage,
        }
    }

    pub fn gap(&mut self, len: u64) -> Step<'_> {
        if len > self.skippable() {
            return Step::Garbage;
        }
        self.bulk.left -= len;
        self.after_skip()
    }

    pub fn skippable(&self) -> u64 {
        if self.bulk.word_wanted == 0 {
            self.bulk.left
        } else {
            0
        }
    }

    /// The index of the value that comes next.
    pub fn index(&self) -> u64 {
        self.count.index
    }

    pub fn is_between_messages(&self) -> bool {
        self.count.owed == 0 && self.bulk.left == 0 && self.lines.partial().is_empty()
    }

    fn after_skip(&mut self) -> Step<'_> {
        if self.bulk.left > 0 {
            return Step::More;
        }
        self.count
            .value(self.bulk.kind, &self.bulk.word[..self.bulk.word_len], 0)
    }
}
