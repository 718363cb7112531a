use crate::frames::{Shape, number_at};

pub const HEADER_LEN: usize = 9;
pub const MAX_HEADER_BLOCK: usize = 64 << 10;
const MAX_SETTINGS: usize = 16 * 6;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PUSH_PROMISE: u8 = 5;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const END_STREAM: u8 = 0x01;
pub const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;

pub const STREAM_MASK: u32 = u32::MAX >> 1;

#[derive(Clone, Copy)]
pub struct Header {
    pub len: usize,
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            stream: number_at(bytes, 5)? & STREAM_MASK,
            len: (number_at(bytes, 0)? >> 8) as usize,
            kind: bytes[3],
            flags: bytes[4],
        })
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn shape(self) -> Option<Shape> {
        let kept = match self.kind {
            HEADERS | PUSH_PROMISE | CONTINUATION if self.len > MAX_HEADER_BLOCK => return None,
            HEADERS | PUSH_PROMISE | CONTINUATION => self.len,
            RST_STREAM | GOAWAY | WINDOW_UPDATE => 4,
            SETTINGS => MAX_SETTINGS,
            _ => 0,
        };
        let len = self.len as u64;
        self.is_valid().then_some(Shape { len, kept })
    }

    /// The part of a payload that belongs to a header block.
    pub fn fragment<'a>(&self, mut payload: &'a [u8]) -> Option<&'a [u8]> {
        if self.kind != CONTINUATION && self.has(PADDED) {
            let (&padding, rest) = payload.split_first()?;
            payload = &rest[..rest.len().checked_sub(padding.into())?];
        }
        match self.kind {
            HEADERS if self.has(PRIORITY) => payload.get(5..),
            PUSH_PROMISE => payload.get(4..),
            _ => Some(payload),
        }
    }

    fn is_valid(&self) -> bool {
        let on_a_stream = self.stream != 0;
        match self.kind {
            DATA | HEADERS | PUSH_PROMISE | CONTINUATION => on_a_stream,
            RST_STREAM => on_a_stream && self.len == 4,
            SETTINGS => !on_a_stream && self.len.is_multiple_of(6),
            GOAWAY => !on_a_stream && self.len >= 8,
            // Extensions are allowed, but none is numbered like a letter of text.
            kind => !(b' '..0xf0).contains(&kind),
        }
    }
}

/// Whether the bytes start as an HTTP/2 server does.
pub fn starts_with_settings(bytes: &[u8]) -> bool {
    Header::parse(bytes).is_some_and(|header| header.kind == SETTINGS && header.is_valid())
}

/// Whether the bytes are a run of a client's frames with the whole head of a request among them.
pub fn holds_request(bytes: &[u8]) -> bool {
    run_of_frames(bytes).is_some_and(|(longest_head, _)| longest_head >= 3)
}

/// Whether the bytes start where a frame does, on a connection that is known to be HTTP/2.
pub fn starts_at_frame(bytes: &[u8]) -> bool {
    run_of_frames(bytes).is_some_and(|(longest_head, left)| longest_head > 0 || left == 0)
}

/// The length of the longest whole head in a run of frames, and the bytes after the last frame.
fn run_of_frames(mut bytes: &[u8]) -> Option<(usize, usize)> {
    let mut longest_head = 0;
    while let Some(header) = Header::parse(bytes) {
        if header.kind > CONTINUATION || header.shape().is_none() {
            return None;
        }
        let Some(rest) = bytes.get(HEADER_LEN + header.len..) else {
            break;
        };
        if header.kind == HEADERS
            && header.stream % 2 == 1
            && header.flags & !(END_STREAM | PADDED | PRIORITY) == END_HEADERS
        {
            longest_head = longest_head.max(header.len);
        }
        bytes = rest;
    }
    Some((longest_head, bytes.len()))
}
