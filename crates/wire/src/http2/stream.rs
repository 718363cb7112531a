//! One stream, and the verdict on it.

use super::fields::Fields;
use super::windows::Credit;
use crate::framer::End;
use crate::http::{outcome_of, outcome_when_cut};
use crate::progress::Progress;
use crate::report::Report;
use crate::request::Request;
use crate::{Exchange, Outcome, Protocol, SECOND_NS, Stall, Waiting};

/// A gRPC reply that goes on for this long after its head is taken for a stream.
const STREAMING_NS: u64 = SECOND_NS;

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

pub struct Stream {
    pub request: Request,
    pub path: Box<str>,
    pub grpc: bool,
    /// A POST whose content type could not be read.
    pub may_be_grpc: bool,
    pub credit: Credit,
    pub body: Progress,
    pub has_body: bool,
    pub has_length: bool,
}

impl Stream {
    pub fn new(request: Request, path: Box<str>) -> Self {
        Self {
            request,
            path,
            grpc: false,
            may_be_grpc: false,
            credit: Credit::default(),
            body: Progress::default(),
            has_body: false,
            has_length: false,
        }
    }

    fn is_streaming(&self, now_ns: u64) -> bool {
        let head_ns = self.request.first_byte_ns.filter(|_| self.grpc);
        head_ns.is_some_and(|head_ns| now_ns.saturating_sub(head_ns) >= STREAMING_NS)
    }

    /// An idle gRPC stream looks the same as a stalled call, so neither is reported.
    pub fn paused(&self, now_ns: u64) -> Option<Waiting<'_>> {
        self.request.first_byte_ns.filter(|_| !self.grpc)?;
        let stall = self.body.stall(self.has_length, now_ns)?;
        self.request.held_up(&self.path, Some(stall))
    }

    /// `last` is the header block that ended the reply, if one did.
    pub fn complete(self, last: Option<&Fields>, report: &mut Report) {
        let unread = last.filter(|fields| fields.incomplete && fields.grpc_status.is_none());
        let code = match unread {
            Some(fields) if self.grpc => fields.nameless_code,
            _ => last.and_then(|fields| fields.grpc_status),
        };
        let code = code.and_then(|code| GRPC_CODES.get(usize::try_from(code).ok()?));
        let (error, outcome) = match (self.request.status, code) {
            (0, _) => ("", Outcome::Unknown),
            (_, Some(&verdict)) if self.grpc => verdict,
            // A call that fails sends no message.
            (200, _) if unread.is_some() && self.has_body => ("", Outcome::Ok),
            (200, _) if unread.is_some() && (self.grpc || self.may_be_grpc) => {
                ("", Outcome::Unknown)
            }
            (..500, _) if self.grpc => ("UNKNOWN", Outcome::Rejected),
            (status, _) => ("", outcome_of(status)),
        };
        let head_ns = self.request.first_byte_ns;
        let mut exchange = self.exchange(outcome, report.now_ns);
        // Its time is known even where its status is not.
        if let Some(head_ns) = head_ns.filter(|_| outcome == Outcome::Unknown) {
            exchange.first_byte_ns = Some(head_ns.clamp(exchange.received_ns, exchange.ended_ns));
        }
        report.emit(Exchange { error, ..exchange });
    }

    pub fn finish(self, outcome: Outcome, error: &'static str, report: &mut Report) {
        let exchange = self.exchange(outcome, report.now_ns);
        report.emit(Exchange { error, ..exchange });
    }

    pub fn cut(self, end: End, stall: Option<Stall>, report: &mut Report) {
        let Request {
            status,
            first_byte_ns,
            ..
        } = self.request;
        let outcome = match end {
            End::ServerClosed if status == 0 && self.request.received_ns.is_none() => {
                Outcome::Unanswered
            }
            // A call's result is in its trailers. Cancelling is the usual way to end a stream.
            End::ClientLeft if self.grpc && !self.is_streaming(report.now_ns) => end.unanswered(),
            End::ClientLeft if status == 0 && first_byte_ns.is_some() => Outcome::Unknown,
            _ => outcome_when_cut(status, end),
        };
        let stall = stall.filter(|s| end == End::ClientLeft && report.record.blames_server(s));
        let exchange = self.exchange(outcome, report.now_ns);
        report.emit(Exchange { stall, ..exchange });
    }

    fn exchange(&self, outcome: Outcome, now_ns: u64) -> Exchange<'_> {
        let spoken = if self.grpc {
            Protocol::Grpc
        } else {
            Protocol::Http
        };
        let mut exchange = self.request.ended(spoken, &self.path, outcome, now_ns);
        exchange.lasting |= self.is_streaming(now_ns);
        exchange
    }
}
