//! memcached's text and meta commands. Only a command's name is kept, never a key or a value.

mod binary;
mod words;

use crate::framer::{End, Framer, Handover, Waiters, skip};
use crate::lines::Lines;
use crate::opaque::Opaque;
use crate::open_requests::OpenRequests;
use crate::protocol::Row;
use crate::report::Report;
use crate::request::Request;
use crate::turns::{Turns, starts_like_tls};
use crate::{Direction, Outcome, Protocol};
use binary::Binary;
use words::{Command, Reply};

pub const ROW: Row = Row {
    recognises,
    ping: Some(b"version\r\n"),
    ..Row::new(|| Box::new(Memcached::default()))
};

/// Lines, each of which may announce a value.
#[derive(Default)]
struct Half {
    lines: Lines,
    /// What is left of a value and its line break.
    value_left: u64,
    started_ns: u64,
}

#[derive(Default)]
pub struct Memcached {
    in_step: bool,
    halves: [Half; 2],
    requests: OpenRequests<()>,
    /// The value in hand ends the oldest request's reply.
    value_is_last: bool,
    /// A quiet command may be answered or not, so a stray reply is no surprise.
    was_quiet: bool,
}

/// Whether bytes of an unknown protocol start as a client's do. Other line protocols share some
/// of the words, but open no connection with those that name a key.
pub fn recognises(bytes: &[u8], is_first: bool) -> bool {
    let is_telling = |word| match word {
        "stats" | "quit" => false,
        "delete" | "touch" => is_first,
        _ => true,
    };
    binary::starts_like_request(bytes) || first_command(bytes).is_some_and(is_telling)
}

fn first_command(bytes: &[u8]) -> Option<&'static str> {
    let line = bytes[..memchr::memchr(b'\n', bytes)?].strip_suffix(b"\r")?;
    Command::parse(line)?.word
}

/// It is counted at once and not timed, since no reply may come.
fn count_quiet(method: &'static str, started_ns: u64, report: &mut Report) {
    let request = Request {
        lasting: true,
        ..Request::new(method, started_ns)
    };
    report.emit(request.ended(Protocol::Memcached, "", Outcome::Ok, started_ns));
}

impl Memcached {
    fn command(&mut self, command: Command, report: &mut Report) -> Option<()> {
        let half = &mut self.halves[Direction::ToServer as usize];
        half.value_left = command.value_len;
        self.was_quiet |= command.is_quiet;
        if command.is_quiet {
            count_quiet(command.method, half.started_ns, report);
        } else if command.word != Some("quit") {
            let request = Request {
                received_ns: (command.value_len == 0).then_some(report.now_ns),
                ..Request::new(command.method, half.started_ns)
            };
            self.requests.open(request, "", (), report)?;
        }
        Some(())
    }

    fn reply(&mut self, reply: Reply, report: &mut Report) {
        let half = &mut self.halves[Direction::ToClient as usize];
        (half.value_left, self.value_is_last) = (reply.value_len, false);
        let oldest = self.requests.oldest();
        let Some(entry) = oldest.filter(|e| !self.was_quiet || reply.may_answer(e.request.method))
        else {
            if !self.was_quiet {
                self.requests.surplus_reply(report);
            }
            return;
        };
        entry.request.first_byte_ns.get_or_insert(half.started_ns);
        match reply.verdict {
            Some(_) if reply.value_len > 0 => self.value_is_last = true,
            Some((outcome, error)) => {
                self.requests
                    .answer(Protocol::Memcached, outcome, error, report)
            }
            None => {}
        }
    }

    fn value_ended(&mut self, way: Direction, report: &mut Report) {
        if way == Direction::ToServer {
            if let Some(entry) = self.requests.arriving() {
                entry.request.received_ns = Some(report.now_ns);
            }
        } else if self.value_is_last {
            self.requests
                .answer(Protocol::Memcached, Outcome::Ok, "", report);
        }
    }

    fn lose(&mut self, direction: Direction, report: &mut Report) {
        report.count_loss();
        if direction == Direction::ToServer && self.requests.arriving().is_none() {
            report.emit_unknown(Protocol::Memcached);
        }
        self.end(End::Forced(Outcome::Unknown), report);
        *self = Self::default();
    }
}

impl Framer for Memcached {
    fn opened(&mut self) {
        self.in_step = true;
        self.requests.trust();
    }

    fn data(&mut self, way: Direction, mut bytes: &[u8], report: &mut Report) -> Option<Handover> {
        let half = &self.halves[way as usize];
        if way == Direction::ToServer && half.value_left == 0 && half.lines.partial().is_empty() {
            if self.in_step && bytes.starts_with(&[binary::REQUEST])
                || binary::starts_like_request(bytes)
            {
                self.end(End::Forced(Outcome::Unknown), report);
                return Handover::to(Binary::in_step(), bytes);
            } else if starts_like_tls(bytes) {
                return Handover::to(Turns::tls(), bytes);
            }
            self.in_step = self.in_step || first_command(bytes).is_some();
        }
        while self.in_step && !bytes.is_empty() {
            let half = &mut self.halves[way as usize];
            if half.value_left > 0 {
                skip(&mut bytes, &mut half.value_left);
                if half.value_left == 0 {
                    self.value_ended(way, report);
                }
                continue;
            }
            if half.lines.partial().is_empty() {
                half.started_ns = report.now_ns;
            }
            let line = half.lines.next(&mut bytes)?;
            let understood = match way {
                Direction::ToServer if line.starts_with(b"watch") => {
                    self.end(End::Forced(Outcome::Unknown), report);
                    return Handover::to(Opaque, &[]);
                }
                Direction::ToServer => Command::parse(line).and_then(|c| self.command(c, report)),
                Direction::ToClient => Reply::parse(line).map(|reply| self.reply(reply, report)),
            };
            if understood.is_none() {
                self.lose(way, report);
            }
        }
        None
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        let left = &mut self.halves[direction as usize].value_left;
        match left.checked_sub(len) {
            _ if !self.in_step => {}
            None => self.lose(direction, report),
            Some(rest) => {
                *left = rest;
                if rest == 0 {
                    self.value_ended(direction, report);
                }
            }
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        self.requests.end_lines(Protocol::Memcached, end, report);
    }

    fn tick(&mut self, _: &mut Report) {
        self.requests.shrink();
    }

    fn skippable(&self, direction: Direction) -> u64 {
        self.halves[direction as usize].value_left
    }

    fn replying(&self) -> bool {
        self.requests.replying()
    }

    fn waiting(&self) -> Waiters<'_> {
        self.requests.waiting()
    }
}
