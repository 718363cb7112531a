//! HTTP/1.0 and 1.1.

mod message;
mod start_line;

use crate::framer::{End, Framer, Handover, Waiters};
use crate::http::{outcome_of, outcome_when_cut};
use crate::http2::{Http2, PREFACE, holds_request};
use crate::opaque::Opaque;
use crate::open_requests::OpenRequests;
use crate::progress::Progress;
use crate::protocol::Row;
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::{Direction, Outcome, Protocol, Waiting};
use message::{Event, Messages, State};
pub use start_line::starts_like_request;
use start_line::{may_become_request, may_become_status, request_line, status_line};

pub const ROW: Row = Row {
    recognises: |bytes, is_first| {
        let is_http2 = bytes.starts_with(PREFACE) || !is_first && holds_request(bytes);
        is_http2 || starts_like_request(bytes)
    },
    ..Row::new(|| Box::new(Http1::default()))
};

#[derive(Default)]
pub struct Http1 {
    requests: Messages,
    replies: Messages,
    open: OpenRequests<()>,
    /// False while looking for a segment that starts with a request.
    in_step: bool,
    /// Seen from its start, and no request line has come yet.
    untouched: bool,
    /// The client has spoken since the server last did.
    clients_turn: bool,
    /// The client has announced a body, and waits for leave to send it.
    body_withheld: bool,
    /// The reply in hand is an event stream that was already reported.
    streaming: bool,
    /// The status of the reply in hand, which may be an interim one.
    status: u16,
    body: Progress,
    request_started_ns: u64,
}

impl Http1 {
    /// An upload can happen to look like HTTP/2's frames, until the next request begins.
    fn reclaim(bytes: &[u8]) -> Option<Handover> {
        starts_like_request(bytes).then(|| Handover::to(Self::default(), bytes))?
    }

    fn read_requests(&mut self, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        self.clients_turn = true;
        if !self.in_step && holds_request(bytes) {
            return Handover::to(Http2::midway(Self::reclaim), bytes);
        }
        while !bytes.is_empty() {
            if self.requests.is_between_messages() {
                self.request_started_ns = report.now_ns;
            }
            self.body_withheld = false;
            let understood = match self.requests.next(&mut bytes, report.poll_mark) {
                Event::StartLine(line @ b"PRI * HTTP/2.0") if self.open.is_empty() => {
                    return Handover::to(Http2::new(line.len() + 2), bytes);
                }
                Event::StartLine(line) => request_line(line)
                    .filter(|line| self.in_step || line.method.is_some())
                    .and_then(|line| {
                        (self.in_step, self.untouched) = (true, false);
                        let method = line.method.unwrap_or(OTHER);
                        let request = Request::new(method, self.request_started_ns);
                        self.open.open(request, line.path, (), report)
                    })
                    .is_some(),
                Event::HeadEnded => self.request_head_ended(report),
                Event::Ended => {
                    self.request_ended(report);
                    true
                }
                Event::Garbage => false,
                Event::None => {
                    self.requests.state != State::StartLine
                        || may_become_request(self.requests.lines.partial())
                }
            };
            if !understood {
                self.lose_request(report);
                break;
            }
        }
        None
    }

    fn request_head_ended(&mut self, report: &mut Report) -> bool {
        let head = self.requests.head;
        if let Some(entry) = self.open.arriving() {
            entry.request.own_poll = head.own_poll;
        }
        self.requests.state = match (head.chunked, head.length) {
            (Some(true), _) => State::ChunkSize,
            (Some(false), _) => return false,
            (None, Some(length @ 1..)) => State::Body(length),
            (None, _) => {
                self.request_ended(report);
                State::StartLine
            }
        };
        self.body_withheld = head.expects_continue && self.requests.state != State::StartLine;
        true
    }

    fn request_ended(&mut self, report: &Report) {
        if let Some(entry) = self.open.arriving() {
            entry.request.received_ns = Some(report.now_ns);
        }
    }

    fn read_replies(&mut self, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        self.clients_turn = false;
        self.body.advance(report.now_ns);
        // An HTTP/2 server may send its settings before it has read the client's preface.
        if self.untouched && bytes.starts_with(&[0]) {
            let read = self.requests.lines.partial();
            if PREFACE.starts_with(read) {
                return Handover::to(Http2::new(read.len()), bytes);
            }
        }
        while !bytes.is_empty() {
            if self.replies.is_between_messages() {
                // Some servers end a body with a line break that they did not declare.
                if let [b'\r' | b'\n', rest @ ..] = bytes {
                    bytes = rest;
                    continue;
                }
                let Some(entry) = self.open.oldest() else {
                    self.surplus_reply(report);
                    break;
                };
                entry.request.first_byte_ns = Some(report.now_ns);
            }
            let understood = match self.replies.next(&mut bytes, "") {
                Event::StartLine(line) => status_line(line)
                    .map(|status| self.status = status)
                    .is_some(),
                Event::HeadEnded => match self.reply_head_ended(report) {
                    Some(to) => {
                        let unread = bytes.len();
                        return Some(Handover { to, unread });
                    }
                    None => true,
                },
                Event::Ended => {
                    self.reply_ended(report);
                    true
                }
                Event::Garbage => false,
                Event::None => {
                    self.replies.state != State::StartLine
                        || may_become_status(self.replies.lines.partial())
                }
            };
            if !understood {
                self.lose(report);
                break;
            }
        }
        None
    }

    /// Returns the next framer if the reply ends HTTP/1 on this connection.
    fn reply_head_ended(&mut self, report: &mut Report) -> Option<Box<dyn Framer>> {
        let (head, status) = (self.replies.head, self.status);
        self.replies.state = State::StartLine;
        let request = &mut self.open.oldest()?.request;
        if status < 200 && status != 101 {
            request.first_byte_ns = None;
            self.body_withheld &= status != 100;
            return None;
        }
        if status == 101 && head.upgrades_to_h2c {
            let request = Request {
                first_byte_ns: None,
                ..*request
            };
            let path = self.open.oldest_path()?.into();
            return Some(Box::new(Http2::upgraded(request, path)));
        }
        (request.status, request.retry_after) = (status, head.retry_after);
        self.body = Progress::starting(report.now_ns);
        if status == 101 || (request.method == "CONNECT" && status < 300) {
            request.lasting = true;
            self.reply_ended(report);
            self.open.abandon(Protocol::Http, Outcome::Unknown, report);
            return Some(Box::new(Opaque));
        }
        self.replies.state = match (head.chunked, head.length) {
            _ if request.method == "HEAD" || status == 204 || status == 304 => State::StartLine,
            (Some(true), _) => State::ChunkSize,
            (None, Some(0)) => State::StartLine,
            (None, Some(length)) => State::Body(length),
            (Some(false), _) | (None, None) => State::UntilClose,
        };
        if self.replies.state == State::StartLine {
            self.reply_ended(report);
        } else if head.event_stream {
            request.lasting = true;
            self.reply_ended(report);
            self.streaming = true;
        }
        None
    }

    fn reply_ended(&mut self, report: &mut Report) {
        if std::mem::take(&mut self.streaming) {
            return;
        }
        let outcome = outcome_of(self.status);
        self.open.answer(Protocol::Http, outcome, "", report);
        if self.body_withheld && self.open.is_empty() {
            // Refused before its body, a client may send that body or the next request.
            self.requests = Messages::default();
            (self.in_step, self.body_withheld) = (false, false);
        }
    }

    fn paused_reply(&self, now_ns: u64) -> Option<Waiting<'_>> {
        let declared = match self.replies.state {
            _ if self.streaming => return None,
            State::StartLine | State::Headers => return None,
            state => matches!(state, State::Body(_)),
        };
        self.open.stalled(self.body.stall(declared, now_ns)?)
    }

    fn surplus_reply(&mut self, report: &mut Report) {
        self.open.surplus_reply(report);
        if !self.in_step {
            self.requests = Messages::default();
        } else if !self.requests.lines.partial().is_empty() {
            self.lose_request(report);
        }
    }

    fn lose_request(&mut self, report: &mut Report) {
        if !self.in_step {
            self.requests = Messages::default();
            return;
        }
        let uncounted = self.open.arriving().is_none()
            && matches!(self.requests.state, State::StartLine | State::Headers);
        self.lose(report);
        if uncounted {
            report.emit_unknown(Protocol::Http);
        }
    }

    fn lose(&mut self, report: &mut Report) {
        self.untouched = false;
        report.count_loss();
        self.open.abandon(Protocol::Http, Outcome::Unknown, report);
        self.requests = Messages::default();
        self.replies = Messages::default();
        (self.in_step, self.body_withheld, self.streaming) = (false, false, false);
    }
}

impl Framer for Http1 {
    fn opened(&mut self) {
        (self.in_step, self.untouched) = (true, true);
        self.open.trust();
    }

    fn data(
        &mut self,
        direction: Direction,
        bytes: &[u8],
        report: &mut Report,
    ) -> Option<Handover> {
        match direction {
            Direction::ToServer => self.read_requests(bytes, report),
            Direction::ToClient => self.read_replies(bytes, report),
        }
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        let to_server = direction == Direction::ToServer;
        let new_turn = std::mem::replace(&mut self.clients_turn, to_server) != to_server;
        if to_server {
            self.body_withheld = false;
            if !self.in_step && new_turn {
                report.emit_unknown(Protocol::Http);
            }
            match self.requests.gap(len) {
                Event::Ended => self.request_ended(report),
                Event::Garbage => self.lose_request(report),
                _ => {}
            }
        } else if self.open.is_empty() && self.replies.is_between_messages() {
            self.surplus_reply(report);
        } else {
            self.body.advance(report.now_ns);
            match self.replies.gap(len) {
                Event::Ended => self.reply_ended(report),
                Event::Garbage => self.lose(report),
                _ => {}
            }
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        let stall = self
            .paused_reply(report.now_ns)
            .and_then(|reply| reply.stall);
        let stall = stall.filter(|s| end == End::ClientLeft && report.record.blames_server(s));
        if stall.is_some() {
            let outcome = outcome_of(self.status);
            (self.open).answer_stalled(Protocol::Http, outcome, "", stall, report);
        } else if self.replies.state == State::UntilClose && !matches!(end, End::Forced(_)) {
            self.reply_ended(report);
        }
        // Requests pipelined behind `Connection: close` are for the client to send again.
        let announced = self.replies.head.closes;
        while let Some(entry) = self.open.oldest() {
            let request = entry.request;
            let unfinished = request.received_ns.is_none() && request.status == 0;
            // A server may throw out a client that does not finish its request.
            let outcome = match end {
                _ if unfinished && self.requests.state == State::Headers => Outcome::Unknown,
                End::ServerClosed if unfinished || (announced && request.status == 0) => {
                    Outcome::Unanswered
                }
                _ => outcome_when_cut(request.status, end),
            };
            self.open.answer(Protocol::Http, outcome, "", report);
        }
    }

    fn tick(&mut self, _: &mut Report) {
        self.open.shrink();
    }

    fn skippable(&self, direction: Direction) -> u64 {
        match direction {
            Direction::ToServer if self.body_withheld => 0,
            Direction::ToServer => self.requests.skippable(),
            Direction::ToClient => self.replies.skippable(),
        }
    }

    fn replying(&self) -> bool {
        self.open.replying()
    }

    fn waiting(&self) -> Waiters<'_> {
        if self.streaming {
            return Box::new(std::iter::empty());
        }
        self.open.waiting()
    }

    fn paused(&self, now_ns: u64) -> Waiters<'_> {
        match self.paused_reply(now_ns) {
            Some(request) => Box::new(std::iter::once(request)),
            None => Box::new(std::iter::empty()),
        }
    }
}
