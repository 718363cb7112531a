//! Splits a stream into frames that declare their length, keeping only the start of each.

use crate::framer::skip;

const IDLE_BYTES: usize = 64;

/// What a frame's header says about the bytes after it.
pub struct Shape {
    pub len: u64,
    /// How many of them are wanted.
    pub kept: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    More,
    /// A frame has ended. [`Frames::frame`] holds its start.
    Frame,
    Garbage,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Between,
    Header,
    Body,
}

#[derive(Default)]
pub struct Frames {
    state: State,
    start: Vec<u8>,
    /// The length to which `start` grows, as bytes arrive.
    wanted: usize,
    unwanted: u64,
    pub started_ns: u64,
}

impl Frames {
    /// Takes bytes up to the end of the frame in hand.
    pub fn next(
        &mut self,
        bytes: &mut &[u8],
        now_ns: u64,
        header_len: usize,
        shape_of: impl FnOnce(&[u8]) -> Option<Shape>,
    ) -> Step {
        if self.state == State::Between {
            self.start.clear();
            (self.state, self.wanted, self.started_ns) = (State::Header, header_len, now_ns);
        }
        if self.state == State::Header {
            if !self.gather(bytes) {
                return Step::More;
            }
            let Some(Shape { len, kept }) = shape_of(&self.start) else {
                return Step::Garbage;
            };
            let kept = len.min(kept as u64);
            self.wanted += kept as usize;
            (self.state, self.unwanted) = (State::Body, len - kept);
        }
        if !self.gather(bytes) {
            return Step::More;
        }
        skip(bytes, &mut self.unwanted);
        self.step()
    }

    pub fn gap(&mut self, len: u64) -> Step {
        if len > self.skippable() {
            return Step::Garbage;
        }
        self.unwanted -= len;
        self.step()
    }

    pub fn skippable(&self) -> u64 {
        let gathered = self.state == State::Body && self.start.len() == self.wanted;
        if gathered { self.unwanted } else { 0 }
    }

    /// The header and the wanted bytes of the latest frame, as far as they have come.
    pub fn frame(&self) -> &[u8] {
        &self.start
    }

    pub fn is_between_frames(&self) -> bool {
        self.state == State::Between
    }

    pub fn shrink(&mut self) {
        if self.is_between_frames() {
            self.start.clear();
            self.start.shrink_to(IDLE_BYTES);
        }
    }

    fn gather(&mut self, bytes: &mut &[u8]) -> bool {
        let (taken, rest) = bytes.split_at(bytes.len().min(self.wanted - self.start.len()));
        self.start.extend_from_slice(taken);
        *bytes = rest;
        self.start.len() == self.wanted
    }

    fn step(&mut self) -> Step {
        if self.unwanted > 0 {
            return Step::More;
        }
        self.state = State::Between;
        Step::Frame
    }
}

/// The big-endian number at `at`.
pub fn number_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The little-endian number of `len` bytes at `at`.
pub fn little_endian(bytes: &[u8], at: usize, len: usize) -> Option<u32> {
    let digits = bytes.get(at..at + len)?.iter().rev();
    Some(digits.fold(0, |sum, &byte| sum << 8 | u32::from(byte)))
}
