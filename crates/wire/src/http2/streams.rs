//! The open streams of one connection.

use std::collections::BTreeMap;

use super::fields::Fields;
use super::stream::Stream;
use super::windows::Windows;
use crate::framer::{End, Waiters};
use crate::progress::Progress;
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::{Outcome, Waiting};

const MAX_STREAMS: usize = 2048;

const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const CANCEL: u32 = 8;

#[derive(Default)]
pub struct Streams {
    open: BTreeMap<u32, Stream>,
    /// The client's ids only rise, so a head with a lower one is trailers.
    newest: u32,
    newest_answered: u32,
    /// The server has said that it will ignore the streams after this one.
    last_served: Option<u32>,
    windows: Windows,
    /// Frames were missed, so the windows are not known.
    has_missed: bool,
    /// The latest reply with a body ended in trailers, as only gRPC's do.
    speaks_grpc: bool,
}

impl Streams {
    pub fn midway() -> Self {
        Self {
            has_missed: true,
            ..Self::default()
        }
    }

    /// Whether the id starts a stream, which it does only once.
    pub fn claim(&mut self, id: u32) -> bool {
        let is_new = id > self.newest;
        self.newest = self.newest.max(id);
        is_new
    }

    /// Takes over the HTTP/1 request that asked for the upgrade.
    pub fn adopt(&mut self, request: Request, path: Box<str>) {
        self.claim(1);
        self.open.insert(1, Stream::new(request, path));
    }

    pub fn request_head(&mut self, id: u32, fields: Fields, started_ns: u64, report: &mut Report) {
        if !self.claim(id) || self.last_served.is_some_and(|last| id > last) {
            return;
        }
        let request = Request {
            own_poll: fields.own_poll,
            ..Request::new(fields.method.unwrap_or(OTHER), started_ns)
        };
        let may_be_grpc = fields.incomplete && !fields.has_content_type && request.method == "POST";
        let stream = Stream {
            grpc: fields.grpc || may_be_grpc && self.speaks_grpc,
            may_be_grpc,
            ..Stream::new(request, fields.path)
        };
        if self.open.len() < MAX_STREAMS {
            self.open.insert(id, stream);
        } else {
            report.count_loss();
            stream.finish(Outcome::Unknown, "", report);
        }
    }

    pub fn request_ended(&mut self, id: u32, now_ns: u64) {
        if let Some(stream) = self.open.get_mut(&id) {
            stream.request.received_ns.get_or_insert(now_ns);
        }
    }

    pub fn reply_head(&mut self, id: u32, fields: &Fields, started_ns: u64, report: &mut Report) {
        let Some(stream) = self.open.get_mut(&id) else {
            return;
        };
        let request = &mut stream.request;
        let status = match fields.status {
            Some(status @ 200..) => status,
            None if fields.incomplete && request.first_byte_ns.is_none() => 0,
            _ => return,
        };
        (request.status, request.first_byte_ns) = (status, Some(started_ns));
        request.retry_after = fields.retry_after;
        request.lasting =
            fields.event_stream || (request.method == "CONNECT" && (200..300).contains(&status));
        stream.body = Progress::starting(report.now_ns);
        stream.has_length = fields.has_length;
        self.newest_answered = self.newest_answered.max(id);
        if request.lasting {
            self.reply_ended(id, None, report);
        }
    }

    pub fn reply_data(&mut self, id: u32, len: usize, now_ns: u64) {
        self.windows.connection.add(-(len as i64));
        if let Some(stream) = self.open.get_mut(&id) {
            stream.credit.add(-(len as i64));
            stream.body.advance(now_ns);
            stream.has_body |= len > 0;
        }
    }

    /// `last` is the header block that ended the reply, if one did.
    pub fn reply_ended(&mut self, id: u32, last: Option<&Fields>, report: &mut Report) {
        let Some(mut stream) = self.open.remove(&id) else {
            return;
        };
        if stream.may_be_grpc && stream.has_body {
            self.speaks_grpc = last.is_some();
            stream.grpc = self.speaks_grpc;
        }
        stream.grpc |= stream.may_be_grpc && last.is_some_and(|last| last.grpc_status.is_some());
        stream.complete(last, report);
    }

    pub fn client_settings(&mut self, payload: &[u8]) {
        self.windows.read_settings(payload);
    }

    pub fn grant(&mut self, id: u32, bytes: u32) {
        if id == 0 {
            self.windows.connection.add(bytes.into());
        } else if let Some(stream) = self.open.get_mut(&id) {
            stream.credit.add(bytes.into());
        }
    }

    pub fn reset(&mut self, id: u32, by_client: bool, code: u32, report: &mut Report) {
        let Some(stream) = self.open.remove(&id) else {
            return;
        };
        match code {
            // A server cancels a call whose client's deadline has passed.
            _ if by_client || code == CANCEL => self.cut(stream, End::ClientLeft, report),
            NO_ERROR | INTERNAL_ERROR => self.cut(stream, End::ServerClosed, report),
            _ => stream.finish(Outcome::Rejected, "RST_STREAM", report),
        }
    }

    /// The client sends the ignored requests again elsewhere, and they are counted there.
    pub fn go_away(&mut self, last_served: u32) {
        self.last_served = Some(last_served);
        self.open.retain(|&id, _| id <= last_served);
    }

    pub fn lose(&mut self, report: &mut Report) {
        self.has_missed = true;
        self.end(End::Forced(Outcome::Unknown), report);
    }

    pub fn end(&mut self, end: End, report: &mut Report) {
        for stream in std::mem::take(&mut self.open).into_values() {
            self.cut(stream, end, report);
        }
    }

    fn cut(&self, stream: Stream, end: End, report: &mut Report) {
        let stall = self.pause_of(&stream, report.now_ns).and_then(|p| p.stall);
        stream.cut(end, stall, report);
    }

    fn pause_of<'a>(&self, stream: &'a Stream, now_ns: u64) -> Option<Waiting<'a>> {
        let may_send = !self.has_missed && self.windows.have_room(stream.credit);
        stream.paused(now_ns).filter(|_| may_send)
    }

    pub fn replying(&self) -> bool {
        (self.open.values()).any(|stream| stream.request.first_byte_ns.is_some())
    }

    /// A request whose path was unreadable may be a long poll, so it waits only while no later
    /// one is answered.
    pub fn waiting(&self) -> Waiters<'_> {
        let streams = (self.open.iter())
            .filter(|&(&id, stream)| !stream.path.is_empty() || id > self.newest_answered);
        Box::new(streams.filter_map(|(_, stream)| stream.request.waiting(&stream.path)))
    }

    pub fn paused(&self, now_ns: u64) -> Waiters<'_> {
        Box::new((self.open.values()).filter_map(move |stream| self.pause_of(stream, now_ns)))
    }
}
