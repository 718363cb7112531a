//! The open streams of one connection, and the verdict on each.

use std::collections::BTreeMap;

use super::fields::Fields;
use crate::framer::{End, Waiters};
use crate::http::{outcome_of, outcome_when_cut};
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::{Exchange, Outcome, SECOND_NS, Spoken};

const MAX_STREAMS: usize = 2048;
/// A gRPC reply that goes on for this long after its head is taken for a stream.
const STREAMING_NS: u64 = SECOND_NS;

const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const CANCEL: u32 = 8;

/// By code. Any client can provoke UNIMPLEMENTED, so that is not the server's fault.
const GRPC_CODES: [(&str, Outcome); 17] = [
    ("", Outcome::Ok),
    ("CANCELLED", Outcome::Rejected),
    ("UNKNOWN", Outcome::Error),
    ("INVALID_ARGUMENT", Outcome::Rejected),
    ("DEADLINE_EXCEEDED", Outcome::Error),
    ("NOT_FOUND", Outcome::Rejected),
    ("ALREADY_EXISTS", Outcome::Rejected),
    ("PERMISSION_DENIED", Outcome::Rejected),
    ("RESOURCE_EXHAUSTED", Outcome::Rejected),
    ("FAILED_PRECONDITION", Outcome::Rejected),
    ("ABORTED", Outcome::Rejected),
    ("OUT_OF_RANGE", Outcome::Rejected),
    ("UNIMPLEMENTED", Outcome::Rejected),
    ("INTERNAL", Outcome::Error),
    ("UNAVAILABLE", Outcome::Error),
    ("DATA_LOSS", Outcome::Error),
    ("UNAUTHENTICATED", Outcome::Rejected),
];

struct Stream {
    request: Request,
    path: Box<str>,
    grpc: bool,
}

impl Stream {
    fn is_streaming(&self, now_ns: u64) -> bool {
        let head_ns = self.request.first_byte_ns.filter(|_| self.grpc);
        head_ns.is_some_and(|head_ns| now_ns.saturating_sub(head_ns) >= STREAMING_NS)
    }

    fn finish(mut self, outcome: Outcome, error: &'static str, report: &mut Report) {
        self.request.lasting |= self.is_streaming(report.now_ns);
        let spoken = if self.grpc {
            Spoken::Grpc
        } else {
            Spoken::Http
        };
        let exchange = self
            .request
            .ended(spoken, &self.path, outcome, report.now_ns);
        report.emit(Exchange { error, ..exchange });
    }

    fn cut(self, end: End, report: &mut Report) {
        let status = self.request.status;
        let outcome = match end {
            End::ServerClosed if status == 0 && self.request.received_ns.is_none() => {
                Outcome::Unanswered
            }
            // A call's result is in its trailers. Cancelling is the usual way to end a stream.
            End::ClientLeft if self.grpc && !self.is_streaming(report.now_ns) => end.unanswered(),
            _ => outcome_when_cut(status, end),
        };
        self.finish(outcome, "", report);
    }
}

#[derive(Default)]
pub struct Streams {
    open: BTreeMap<u32, Stream>,
    /// The client's ids only rise, so a head with a lower one is trailers.
    newest: u32,
    /// The server has said that it will ignore the streams after this one.
    last_served: Option<u32>,
}

impl Streams {
    /// Whether the id starts a stream, which it does only once.
    pub fn claim(&mut self, id: u32) -> bool {
        let is_new = id > self.newest;
        self.newest = self.newest.max(id);
        is_new
    }

    /// Takes over the HTTP/1 request that asked for the upgrade.
    pub fn adopt(&mut self, request: Request, path: Box<str>) {
        self.claim(1);
        let grpc = false;
        self.open.insert(
            1,
            Stream {
                request,
                path,
                grpc,
            },
        );
    }

    pub fn request_head(&mut self, id: u32, fields: Fields, started_ns: u64, report: &mut Report) {
        if !self.claim(id) || self.last_served.is_some_and(|last| id > last) {
            return;
        }
        let stream = Stream {
            request: Request {
                own_poll: fields.own_poll,
                ..Request::new(fields.method.unwrap_or(OTHER), started_ns)
            },
            path: fields.path,
            grpc: fields.grpc,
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
        let Some((stream, status @ 200..)) = self.open.get_mut(&id).zip(fields.status) else {
            return;
        };
        let request = &mut stream.request;
        (request.status, request.first_byte_ns) = (status, Some(started_ns));
        request.lasting = fields.event_stream || (request.method == "CONNECT" && status < 300);
        if request.lasting {
            self.reply_ended(id, None, report);
        }
    }

    pub fn reply_ended(&mut self, id: u32, grpc_status: Option<u64>, report: &mut Report) {
        let Some(stream) = self.open.remove(&id) else {
            return;
        };
        let code = grpc_status.and_then(|code| GRPC_CODES.get(usize::try_from(code).ok()?));
        let (error, outcome) = match (stream.request.status, code) {
            (0, _) => ("", Outcome::Unknown),
            (_, Some(&verdict)) if stream.grpc => verdict,
            (..500, _) if stream.grpc => ("UNKNOWN", Outcome::Rejected),
            (status, _) => ("", outcome_of(status)),
        };
        stream.finish(outcome, error, report);
    }

    pub fn reset(&mut self, id: u32, by_client: bool, code: u32, report: &mut Report) {
        let Some(stream) = self.open.remove(&id) else {
            return;
        };
        match code {
            // A server cancels a call whose client's deadline has passed.
            _ if by_client || code == CANCEL => stream.cut(End::ClientLeft, report),
            NO_ERROR | INTERNAL_ERROR => stream.cut(End::ServerClosed, report),
            _ => stream.finish(Outcome::Rejected, "RST_STREAM", report),
        }
    }

    /// The client sends the ignored requests again elsewhere, and they are counted there.
    pub fn go_away(&mut self, last_served: u32) {
        self.last_served = Some(last_served);
        self.open.retain(|&id, _| id <= last_served);
    }

    pub fn end(&mut self, end: End, report: &mut Report) {
        for stream in std::mem::take(&mut self.open).into_values() {
            stream.cut(end, report);
        }
    }

    pub fn replying(&self) -> bool {
        self.open.values().any(|stream| stream.request.status != 0)
    }

    pub fn waiting(&self) -> Waiters<'_> {
        let streams = self.open.values();
        Box::new(streams.filter_map(|stream| stream.request.waiting(&stream.path)))
    }
}
