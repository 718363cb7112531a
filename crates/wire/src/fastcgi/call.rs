//! One request's parameters, and the head of its reply.

use crate::framer::{End, decimal};
use crate::frames::number_at;
use crate::http::{
    has_prefix, is_event_stream, known_method, outcome_of, outcome_when_cut, path_of,
};
use crate::lines::Lines;
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::{Exchange, Outcome, Protocol, Waiting};

const MAX_PAIR: usize = 64 << 10;
const OVERLOADED: u8 = 2;

pub struct Call {
    request: Request,
    path: String,
    /// The start of a name and value that go on in the next record.
    unfinished: Vec<u8>,
    /// None once the reply's head has ended.
    head: Option<Lines>,
    redirects: bool,
}

fn split_pair<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut rest = *bytes;
    let mut length = || match *rest.first()? {
        short @ ..0x80 => rest.split_off_first().map(|_| usize::from(short)),
        _ => Some((number_at(rest.split_off(..4)?, 0)? & !(1 << 31)) as usize),
    };
    let (name_len, value_len) = (length()?, length()?);
    let pair = (rest.split_off(..name_len)?, rest.split_off(..value_len)?);
    *bytes = rest;
    Some(pair)
}

impl Call {
    pub fn new(started_ns: u64) -> Self {
        Self {
            request: Request::new(OTHER, started_ns),
            path: String::new(),
            unfinished: Vec::new(),
            head: Some(Lines::default()),
            redirects: false,
        }
    }

    pub fn read_parameters(&mut self, content: &[u8], poll_mark: &str) -> Option<()> {
        let mut joined = std::mem::take(&mut self.unfinished);
        let mut bytes = content;
        if !joined.is_empty() {
            joined.extend_from_slice(content);
            bytes = &joined;
        }
        while let Some((name, value)) = split_pair(&mut bytes) {
            match name {
                b"REQUEST_METHOD" => self.request.method = known_method(value).unwrap_or(OTHER),
                b"REQUEST_URI" => path_of(value).clone_into(&mut self.path),
                b"SCRIPT_NAME" if self.path.is_empty() => path_of(value).clone_into(&mut self.path),
                b"HTTP_X_SRE_POLL" => {
                    self.request.own_poll = !value.is_empty() && value == poll_mark.as_bytes();
                }
                _ => {}
            }
        }
        self.unfinished = bytes.to_vec();
        (bytes.len() <= MAX_PAIR).then_some(())
    }

    pub fn request_ended(&mut self, now_ns: u64) {
        self.request.received_ns.get_or_insert(now_ns);
    }

    pub fn wants_head(&self) -> bool {
        self.head.is_some()
    }

    /// Returns whether the reply is an event stream, which is counted at its head.
    pub fn read_output(&mut self, mut content: &[u8], is_whole: bool, started_ns: u64) -> bool {
        let request = &mut self.request;
        request.first_byte_ns.get_or_insert(started_ns);
        let Some(lines) = &mut self.head else {
            return false;
        };
        let mut has_ended = !is_whole;
        while let Some(line) = lines.next(&mut content) {
            let value =
                |name: &[u8]| has_prefix(line, name).then(|| line[name.len()..].trim_ascii());
            if line.is_empty() {
                has_ended = true;
                break;
            } else if let Some(status) = value(b"status:") {
                request.status = status.get(..3).and_then(decimal).unwrap_or(0) as u16;
            } else if let Some(kind) = value(b"content-type:") {
                request.lasting = is_event_stream(kind);
            }
            request.retry_after |= has_prefix(line, b"retry-after:");
            self.redirects |= has_prefix(line, b"location:");
        }
        if has_ended {
            self.head = None;
            if request.status == 0 {
                request.status = if self.redirects { 302 } else { 200 };
            }
        }
        has_ended && request.lasting
    }

    /// `refusal` is the protocol's status, which is 0 if the request was run.
    pub fn complete(mut self, refusal: u8, report: &mut Report) {
        self.request.first_byte_ns.get_or_insert(report.now_ns);
        let (outcome, error) = match (refusal, self.request.status) {
            (0, 0) => (Outcome::Error, "NO_HEAD"),
            (0, status) => (outcome_of(status), ""),
            (OVERLOADED, _) => (Outcome::Error, "OVERLOADED"),
            _ => (Outcome::Rejected, "REFUSED"),
        };
        self.finish(outcome, error, report);
    }

    pub fn cut(self, end: End, report: &mut Report) {
        let outcome = outcome_when_cut(self.request.status, end);
        self.finish(outcome, "", report);
    }

    fn finish(self, outcome: Outcome, error: &'static str, report: &mut Report) {
        let exchange = (self.request).ended(Protocol::Fastcgi, &self.path, outcome, report.now_ns);
        report.emit(Exchange { error, ..exchange });
    }

    pub fn is_replying(&self) -> bool {
        self.request.first_byte_ns.is_some()
    }

    pub fn waiting(&self) -> Option<Waiting<'_>> {
        self.request.waiting(&self.path)
    }
}
