//! Redis. Only a command's name is kept, never a key or a value.

mod commands;
mod resp;

use crate::exchange::TOO_MANY_CONNECTIONS;
use crate::framer::{End, Framer, Handover, Waiters};
use crate::http::has_prefix;
use crate::opaque::Opaque;
use crate::open_requests::OpenRequests;
use crate::protocol::{Data, Row};
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::turns::{Turns, starts_like_tls};
use crate::{Direction, Outcome, Protocol};
use commands::{always_blocks, judge_error, known_command, starts_feed, subscribes};
use resp::{INLINE, Resp, Step, Value};

pub const ROW: Row = Row {
    recognises: |bytes, _| starts_like_command(bytes),
    data: Data::Keys,
    ping: Some(b"*1\r\n$4\r\nPING\r\n"),
    ..Row::new(|| Box::new(Redis::default()))
};

/// In `XREADGROUP GROUP g c COUNT n NOACK BLOCK`, the last place for `BLOCK`.
const LAST_OPTION: u64 = 8;

/// Why the streams cannot be followed as they were.
enum Stop {
    Lost,
    /// Replies no longer match requests one to one.
    Feed,
}

#[derive(Default)]
pub struct Redis {
    requests: Resp,
    replies: Resp,
    session: Session,
    in_step: bool,
}

/// What the values mean.
#[derive(Default)]
struct Session {
    requests: OpenRequests<()>,
    command: &'static str,
    request_started_ns: u64,
    reply_started_ns: u64,
    /// The reply in hand, if it is an error.
    error: Option<(Outcome, &'static str)>,
    /// The message in hand was pushed, and is no ordinary reply.
    pushed: bool,
    /// The command that the pushed message confirms.
    confirms: Option<&'static str>,
    /// Arrays may be pushed messages, as in RESP2.
    subscribed: bool,
    was_inline: bool,
}

impl Session {
    fn wants_argument(&self, index: u64) -> bool {
        let has_options = matches!(self.command, "XREAD" | "XREADGROUP" | "CLIENT" | "REPLCONF");
        index == 1 || (has_options && index <= LAST_OPTION)
    }

    fn request_step(&mut self, step: Step<'_>, report: &mut Report) -> Result<(), Stop> {
        let value = match step {
            Step::More => return Ok(()),
            Step::Garbage => return Err(Stop::Lost),
            Step::Value(value) => value,
        };
        match (value.kind, value.index) {
            (b'*', 0) => {}
            (b'$', 1..) => self.argument(value.index, value.text, report)?,
            (INLINE, 0) => {
                self.was_inline = true;
                let words = value.text.split(u8::is_ascii_whitespace);
                for (index, word) in (1..).zip(words.filter(|word| !word.is_empty())) {
                    self.argument(index, word, report)?;
                }
            }
            _ => return Err(Stop::Lost),
        }
        if let Some(entry) = self.requests.arriving().filter(|_| value.ends_message) {
            entry.request.received_ns = Some(report.now_ns);
        }
        Ok(())
    }

    fn argument(&mut self, index: u64, word: &[u8], report: &mut Report) -> Result<(), Stop> {
        let is = |option: &str| word.eq_ignore_ascii_case(option.as_bytes());
        match (index, self.command) {
            (1, _) => {
                self.command = known_command(word).unwrap_or(OTHER);
                let request = Request {
                    lasting: always_blocks(self.command),
                    ..Request::new(self.command, self.request_started_ns)
                };
                self.requests
                    .open(request, "", (), report)
                    .ok_or(Stop::Lost)?;
            }
            (_, "XREAD" | "XREADGROUP") if is("BLOCK") => {
                if let Some(entry) = self.requests.arriving() {
                    entry.request.lasting = true;
                }
            }
            (2, "CLIENT") if is("REPLY") => return Err(Stop::Feed),
            (2, "REPLCONF") if is("ACK") => return Err(Stop::Feed),
            _ => {}
        }
        Ok(())
    }

    fn reply_step(&mut self, step: Step<'_>, report: &mut Report) -> Result<(), Stop> {
        let value = match step {
            Step::More => return Ok(()),
            Step::Value(value) if value.kind != INLINE => value,
            _ => return Err(Stop::Lost),
        };
        self.classify(&value);
        if !value.ends_message {
            return Ok(());
        }
        // A server that is full says so as it accepts the connection.
        if self.requests.is_empty() && self.error == Some((Outcome::Error, TOO_MANY_CONNECTIONS)) {
            let login = Request {
                received_ns: Some(self.reply_started_ns),
                ..Request::new("CONNECT", self.reply_started_ns)
            };
            self.requests
                .open(login, "", (), report)
                .ok_or(Stop::Lost)?;
        }
        let Some(entry) = self.requests.oldest() else {
            if !self.pushed {
                self.requests.surplus_reply(report);
            }
            return Ok(());
        };
        let (request, succeeded) = (&mut entry.request, self.error.is_none());
        let command = request.method;
        // A subscription is confirmed once for each channel. The first counts as its reply.
        if self.pushed && self.confirms != Some(command) {
            return Ok(());
        }
        request.first_byte_ns = Some(self.reply_started_ns);
        request.lasting |= succeeded && (subscribes(command) || starts_feed(command));
        self.subscribed &= self.pushed || !succeeded || command == "PING";
        let (outcome, error) = self.error.unwrap_or((Outcome::Ok, ""));
        self.requests
            .answer(Protocol::Redis, outcome, error, report);
        if succeeded && starts_feed(command) {
            return Err(Stop::Feed);
        }
        Ok(())
    }

    fn classify(&mut self, value: &Value<'_>) {
        if value.index == 0 {
            self.error = matches!(value.kind, b'-' | b'!').then(|| judge_error(value.text));
            (self.pushed, self.confirms) = (value.kind == b'>', None);
            let oldest = self.requests.oldest();
            self.subscribed |= oldest.is_some_and(|e| e.request.method.ends_with("SUBSCRIBE"));
        } else if value.index == 1 && (self.pushed || self.subscribed) {
            self.confirms = known_command(value.text).filter(|name| name.ends_with("SUBSCRIBE"));
            let is_message = matches!(value.text, b"message" | b"pmessage" | b"smessage");
            self.pushed |= is_message || self.confirms.is_some();
        }
    }
}

/// Whether the bytes start with an array whose first word is a command, or with a bare PING.
pub fn starts_like_command(mut bytes: &[u8]) -> bool {
    if has_prefix(bytes, b"PING\r\n") {
        return true;
    }
    let mut resp = Resp::default();
    while !bytes.is_empty() {
        match resp.next(&mut bytes, true) {
            Step::More => {}
            Step::Value(value) if value.index == 0 && value.kind == b'*' => {}
            Step::Value(value) => return value.index == 1 && known_command(value.text).is_some(),
            Step::Garbage => break,
        }
    }
    false
}

impl Redis {
    fn read(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Result<(), Stop> {
        let session = &mut self.session;
        while !bytes.is_empty() {
            if way == Direction::ToServer {
                if self.requests.is_between_messages() {
                    session.request_started_ns = report.now_ns;
                }
                let wanted = session.wants_argument(self.requests.index());
                session.request_step(self.requests.next(&mut bytes, wanted), report)?;
            } else {
                if self.replies.is_between_messages() {
                    session.reply_started_ns = report.now_ns;
                }
                let wanted = self.replies.index() == 1 && (session.pushed || session.subscribed);
                session.reply_step(self.replies.next(&mut bytes, wanted), report)?;
            }
        }
        Ok(())
    }

    fn lose(&mut self, direction: Direction, report: &mut Report) {
        let requests = &mut self.session.requests;
        let uncounted = direction == Direction::ToServer && requests.arriving().is_none();
        requests.abandon(Protocol::Redis, Outcome::Unknown, report);
        if uncounted {
            report.emit_unknown(Protocol::Redis);
        }
        report.count_loss();
        *self = Self::default();
    }
}

impl Framer for Redis {
    fn opened(&mut self) {
        self.in_step = true;
        self.session.requests.trust();
    }

    fn data(&mut self, way: Direction, bytes: &[u8], report: &mut Report) -> Option<Handover> {
        if way == Direction::ToServer {
            if self.requests.is_between_messages() && starts_like_tls(bytes) {
                return Handover::to(Turns::tls(), bytes);
            }
            self.in_step = self.in_step || starts_like_command(bytes);
        }
        if self.in_step {
            match self.read(way, bytes, report) {
                Ok(()) => {}
                Err(Stop::Lost) => self.lose(way, report),
                Err(Stop::Feed) => {
                    self.end(End::Forced(Outcome::Unknown), report);
                    return Handover::to(Opaque, &[]);
                }
            }
        }
        None
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        let result = match direction {
            _ if !self.in_step => Ok(()),
            Direction::ToServer => self.session.request_step(self.requests.gap(len), report),
            Direction::ToClient => self.session.reply_step(self.replies.gap(len), report),
        };
        if result.is_err() {
            self.lose(direction, report);
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        let requests = &mut self.session.requests;
        if let Some(entry) = requests.oldest()
            && entry.request.method == "SHUTDOWN"
        {
            // Its only reply is the end of the connection.
            requests.discard();
        }
        // In an array, an unknown command may be a module's.
        match self.session.was_inline {
            true => requests.end_lines(Protocol::Redis, end, report),
            false => requests.abandon(Protocol::Redis, end.unanswered(), report),
        }
    }

    fn tick(&mut self, _: &mut Report) {
        self.session.requests.shrink();
    }

    fn skippable(&self, direction: Direction) -> u64 {
        match direction {
            Direction::ToServer => self.requests.skippable(),
            Direction::ToClient => self.replies.skippable(),
        }
    }

    fn replying(&self) -> bool {
        !self.replies.is_between_messages()
    }

    fn waiting(&self) -> Waiters<'_> {
        if self.replying() {
            return Box::new(std::iter::empty());
        }
        self.session.requests.waiting()
    }
}
