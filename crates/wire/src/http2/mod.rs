//! HTTP/2 in clear text, and gRPC.
//!
//! Each header block depends on all before it. So after a midway join or a loss, each direction
//! is picked up at a frame's start, and only the fields that need no earlier block are read.

mod fields;
mod frame;
mod huffman;
mod stream;
mod streams;
mod windows;

use crate::framer::{End, Framer, Handover, Waiters};
use crate::frames::{Frames, Step, number_at};
use crate::report::Report;
use crate::request::Request;
use crate::{Direction, Protocol};
use fields::Decoder;
use frame::{
    CONTINUATION, DATA, END_HEADERS, END_STREAM, GOAWAY, HEADER_LEN, HEADERS, Header,
    MAX_HEADER_BLOCK, PUSH_PROMISE, RST_STREAM, SETTINGS, STREAM_MASK, WINDOW_UPDATE,
    starts_at_frame,
};
pub use frame::{holds_request, starts_with_settings};
use streams::Streams;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A header block that may go on in CONTINUATION frames.
struct Block {
    first: Header,
    started_ns: u64,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Side {
    frames: Frames,
    decoder: Decoder,
    block: Option<Block>,
    /// Looking for a segment that starts with a frame.
    searching: bool,
}

impl Side {
    fn searching() -> Self {
        Self {
            decoder: Decoder::partial(),
            searching: true,
            ..Self::default()
        }
    }
}

/// Takes a connection back if the client's bytes show that it was never HTTP/2.
type Reclaim = fn(&[u8]) -> Option<Handover>;

#[derive(Default)]
pub struct Http2 {
    sides: [Side; 2],
    streams: Streams,
    /// What is still to come of the client's preface.
    preface: &'static [u8],
    reclaim: Option<Reclaim>,
}

impl Http2 {
    /// For a connection seen from its start, of whose preface `read` bytes have passed.
    pub fn new(read: usize) -> Self {
        Self {
            preface: PREFACE.get(read..).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn upgraded(request: Request, path: Box<str>) -> Self {
        let mut http2 = Self::new(0);
        http2.streams.adopt(request, path);
        http2
    }

    pub fn midway(reclaim: Reclaim) -> Self {
        Self {
            reclaim: Some(reclaim),
            sides: [Side::searching(), Side::searching()],
            streams: Streams::midway(),
            ..Self::default()
        }
    }

    fn read(&mut self, direction: Direction, mut bytes: &[u8], report: &mut Report) -> Option<()> {
        if direction == Direction::ToServer {
            let shared = self.preface.len().min(bytes.len());
            if self.preface.split_off(..shared) != bytes.split_off(..shared) {
                return None;
            }
        }
        while !bytes.is_empty() {
            let frames = &mut self.sides[direction as usize].frames;
            let shape_of = |header: &[u8]| Header::parse(header)?.shape();
            let step = frames.next(&mut bytes, report.now_ns, HEADER_LEN, shape_of);
            self.take(step, direction, report)?;
        }
        Some(())
    }

    fn take(&mut self, step: Step, direction: Direction, report: &mut Report) -> Option<()> {
        match step {
            Step::More => Some(()),
            Step::Frame => self.frame_ended(direction, report),
            Step::Garbage => None,
        }
    }

    fn frame_ended(&mut self, direction: Direction, report: &mut Report) -> Option<()> {
        let side = &mut self.sides[direction as usize];
        let header = Header::parse(side.frames.frame())?;
        let payload = &side.frames.frame()[HEADER_LEN..];
        let from_client = direction == Direction::ToServer;
        if side.block.is_some() != (header.kind == CONTINUATION) {
            return None;
        }
        match header.kind {
            HEADERS | PUSH_PROMISE | CONTINUATION => {
                let block = side.block.get_or_insert(Block {
                    first: header,
                    started_ns: side.frames.started_ns,
                    bytes: Vec::new(),
                });
                block.bytes.extend_from_slice(header.fragment(payload)?);
                if block.bytes.len() > MAX_HEADER_BLOCK {
                    return None;
                }
                if header.has(END_HEADERS) {
                    self.block_ended(direction, report)?;
                }
            }
            DATA if header.has(END_STREAM) && from_client => {
                self.streams.request_ended(header.stream, report.now_ns);
            }
            DATA if !from_client => {
                self.streams
                    .reply_data(header.stream, header.len, report.now_ns);
                if header.has(END_STREAM) {
                    self.streams.reply_ended(header.stream, None, report);
                }
            }
            SETTINGS if from_client => self.streams.client_settings(payload),
            WINDOW_UPDATE if from_client => {
                let bytes = number_at(payload, 0)? & STREAM_MASK;
                self.streams.grant(header.stream, bytes);
            }
            RST_STREAM => {
                let code = number_at(payload, 0)?;
                self.streams.reset(header.stream, from_client, code, report);
            }
            GOAWAY if !from_client => self.streams.go_away(number_at(payload, 0)? & STREAM_MASK),
            _ => {}
        }
        Some(())
    }

    fn block_ended(&mut self, direction: Direction, report: &mut Report) -> Option<()> {
        let side = &mut self.sides[direction as usize];
        let Block {
            first,
            started_ns,
            bytes,
        } = side.block.take()?;
        let fields = side.decoder.decode(&bytes, report.poll_mark)?;
        let id = first.stream;
        match (first.kind, direction) {
            (HEADERS, Direction::ToServer) => {
                self.streams.request_head(id, fields, started_ns, report);
                if first.has(END_STREAM) {
                    self.streams.request_ended(id, report.now_ns);
                }
            }
            (HEADERS, Direction::ToClient) => {
                self.streams.reply_head(id, &fields, started_ns, report);
                if first.has(END_STREAM) {
                    self.streams.reply_ended(id, Some(&fields), report);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn lose(&mut self, direction: Direction, report: &mut Report) {
        report.count_loss();
        self.streams.lose(report);
        let side = std::mem::replace(&mut self.sides[direction as usize], Side::searching());
        if direction == Direction::ToServer {
            self.preface = &[];
            let unread = side.block.map(|block| block.first);
            let unread = unread.or(Header::parse(side.frames.frame()));
            if unread.is_some_and(|head| head.kind == HEADERS && self.streams.claim(head.stream)) {
                report.emit_unknown(Protocol::Http);
            }
        }
    }
}

impl Framer for Http2 {
    fn data(&mut self, way: Direction, bytes: &[u8], report: &mut Report) -> Option<Handover> {
        let side = &mut self.sides[way as usize];
        if side.searching {
            side.searching = match way {
                Direction::ToServer => !holds_request(bytes),
                Direction::ToClient => !starts_at_frame(bytes),
            };
        }
        if side.searching {
            // Replies may be among these bytes.
            self.streams.lose(report);
            if way == Direction::ToServer {
                return self.reclaim?(bytes);
            }
        } else if self.read(way, bytes, report).is_none() {
            self.lose(way, report);
        }
        None
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        let side = &mut self.sides[direction as usize];
        if side.searching {
            return self.streams.lose(report);
        }
        let step = side.frames.gap(len);
        if self.take(step, direction, report).is_none() {
            self.lose(direction, report);
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        self.streams.end(end, report);
    }

    fn tick(&mut self, _: &mut Report) {
        self.sides.iter_mut().for_each(|side| side.frames.shrink());
    }

    fn skippable(&self, direction: Direction) -> u64 {
        self.sides[direction as usize].frames.skippable()
    }

    fn replying(&self) -> bool {
        self.streams.replying()
    }

    fn waiting(&self) -> Waiters<'_> {
        self.streams.waiting()
    }

    fn paused(&self, now_ns: u64) -> Waiters<'_> {
        self.streams.paused(now_ns)
    }
}
