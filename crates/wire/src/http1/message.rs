//! Reads the messages of one direction line by line, so no head is ever buffered whole.

use crate::framer::{decimal, skip};
use crate::http::{POLL_HEADER, is_event_stream};
use crate::lines::Lines;

/// The most that any common server accepts (Go's default).
const MAX_HEAD: usize = 1 << 20;

/// The few things that are read from a message's headers.
#[derive(Clone, Copy, Default)]
pub struct Head {
    pub length: Option<u64>,
    /// Whether the last transfer coding is `chunked`, if there is any.
    pub chunked: Option<bool>,
    pub closes: bool,
    pub expects_continue: bool,
    pub event_stream: bool,
    pub upgrades_to_h2c: bool,
    pub own_poll: bool,
    pub retry_after: bool,
}

impl Head {
    fn read(&mut self, line: &[u8], poll_mark: &str) -> Option<()> {
        // Most headers are passed over by their first letter.
        if !matches!(line[0] | 0x20, b'c' | b't' | b'e' | b'u' | b'x') {
            self.retry_after |= line[0] | 0x20 == b'r' && value_of(line, b"retry-after").is_some();
            return Some(());
        }
        if let Some(value) = value_of(line, b"content-length") {
            for item in value.split(|&byte| byte == b',') {
                let length = decimal(item.trim_ascii())?;
                if *self.length.get_or_insert(length) != length {
                    return None;
                }
            }
        } else if let Some(value) = value_of(line, b"content-type") {
            self.event_stream = is_event_stream(value);
        } else if let Some(value) = value_of(line, b"transfer-encoding") {
            let last = value.rsplit(|&byte| byte == b',').next()?.trim_ascii();
            if !last.eq_ignore_ascii_case(b"identity") {
                self.chunked = Some(last.eq_ignore_ascii_case(b"chunked"));
            }
        } else if let Some(value) = value_of(line, b"connection") {
            self.closes = value.eq_ignore_ascii_case(b"close");
        } else if let Some(value) = value_of(line, b"expect") {
            self.expects_continue = value.eq_ignore_ascii_case(b"100-continue");
        } else if let Some(value) = value_of(line, b"upgrade") {
            self.upgrades_to_h2c = value.eq_ignore_ascii_case(b"h2c");
        } else if let Some(value) = value_of(line, POLL_HEADER) {
            self.own_poll = !value.is_empty() && value == poll_mark.as_bytes();
        }
        Some(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    StartLine,
    Headers,
    Body(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    UntilClose,
}

pub enum Event<'a> {
    StartLine(&'a [u8]),
    /// The caller must now set the state that reads the body.
    HeadEnded,
    Ended,
    Garbage,
    None,
}

#[derive(Default)]
pub struct Messages {
    pub state: State,
    pub head: Head,
    pub lines: Lines,
    /// Bytes read since the last start line or chunk.
    line_bytes: usize,
}

impl Messages {
    /// Takes bytes up to the next event. It takes at least one, if there is any.
    #[inline]
    pub fn next<'a, 'b: 'a>(&'a mut self, bytes: &mut &'b [u8], poll_mark: &str) -> Event<'a> {
        match &mut self.state {
            State::UntilClose => {
                *bytes = &[];
                return Event::None;
            }
            State::Body(left) | State::Chunk(left) => {
                skip(bytes, left);
                return self.after_skip();
            }
            _ => {}
        }
        let before = bytes.len();
        let line = self.lines.next(bytes);
        self.line_bytes += before - bytes.len();
        if self.line_bytes > MAX_HEAD {
            return Event::Garbage;
        }
        let Some(line) = line else {
            return Event::None;
        };
        match (self.state, line.is_empty()) {
            (State::StartLine, false) => {
                (self.state, self.head, self.line_bytes) = (State::Headers, Head::default(), 0);
                return Event::StartLine(line);
            }
            (State::Headers, true) => return Event::HeadEnded,
            (State::Headers, false) if self.head.read(line, poll_mark).is_none() => {
                return Event::Garbage;
            }
            (State::ChunkSize, _) => {
                self.line_bytes = 0;
                self.state = match chunk_size(line) {
                    Some(0) => State::Trailers,
                    Some(size) => State::Chunk(size),
                    None => return Event::Garbage,
                };
            }
            (State::ChunkEnd, true) => self.state = State::ChunkSize,
            (State::ChunkEnd, false) => return Event::Garbage,
            (State::Trailers, true) => {
                self.state = State::StartLine;
                return Event::Ended;
            }
            _ => {}
        }
        Event::None
    }

    pub fn gap(&mut self, len: u64) -> Event<'static> {
        match &mut self.state {
            State::UntilClose => Event::None,
            State::Body(left) | State::Chunk(left) if len <= *left => {
                *left -= len;
                self.after_skip()
            }
            _ => Event::Garbage,
        }
    }

    pub fn skippable(&self) -> u64 {
        match self.state {
            State::Body(left) | State::Chunk(left) => left,
            State::UntilClose => u64::MAX,
            _ => 0,
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.state == State::StartLine && self.lines.partial().is_empty()
    }

    fn after_skip(&mut self) -> Event<'static> {
        match self.state {
            State::Body(0) => {
                self.state = State::StartLine;
                return Event::Ended;
            }
            State::Chunk(0) => self.state = State::ChunkEnd,
            _ => {}
        }
        Event::None
    }
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    let digits = line.split(|&byte| byte == b';').next()?.trim_ascii();
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Inlined so that the comparison is compiled for each name.
#[inline(always)]
fn value_of<'a>(line: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = line.split_at_checked(name.len())?;
    let value = rest.strip_prefix(b":")?;
    // Setting this bit lowers a letter and leaves a hyphen as it is.
    let differences = start
        .iter()
        .zip(name)
        .fold(0, |sum, (a, b)| sum | ((a | 0x20) ^ b));
    (differences == 0).then(|| value.trim_ascii())
}
