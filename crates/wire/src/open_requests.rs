//! The open requests of a protocol that answers in order.
//!
//! After a midway join or a loss, replies to unseen requests may still be on their way. So
//! pairs are trusted only once the client has been seen to wait for its turn.

use std::collections::VecDeque;

use crate::framer::{End, Waiters};
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::{Exchange, Outcome, Protocol, Stall, Waiting};

const MAX_OPEN: usize = 16_384;
const MAX_PATH_BYTES: usize = 256 << 10;
const IDLE_ENTRIES: usize = 4;
const IDLE_PATH_BYTES: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Trust {
    #[default]
    None,
    /// A reply has ended, and no surplus one has followed it.
    Probation,
    Full,
}

pub struct Entry<T> {
    pub request: Request,
    /// What the protocol must remember to read the reply.
    pub note: T,
    path_len: u16,
}

#[derive(Default)]
pub struct OpenRequests<T> {
    entries: VecDeque<Entry<T>>,
    /// The entries' paths, end to end from `paths_start`, so that none is allocated alone.
    paths: String,
    paths_start: usize,
    trust: Trust,
    /// Requests were pipelined without full trust, so their replies cannot be told apart.
    ambiguous: bool,
}

impl<T> OpenRequests<T> {
    pub fn trust(&mut self) {
        self.trust = Trust::Full;
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// None if too many requests are open.
    pub fn open(
        &mut self,
        request: Request,
        path: &str,
        note: T,
        report: &mut Report,
    ) -> Option<()> {
        if self.entries.len() == MAX_OPEN || self.paths.len() - self.paths_start > MAX_PATH_BYTES {
            return None;
        }
        if self.trust != Trust::Full {
            self.ambiguous = !self.is_empty();
            if self.trust == Trust::Probation && self.is_empty() {
                self.trust = Trust::Full;
                report.confirm_parked();
            }
        }
        let path_len = path.len().try_into().ok()?;
        self.paths.push_str(path);
        self.entries.push_back(Entry {
            request,
            note,
            path_len,
        });
        Some(())
    }

    /// The request that the next reply answers.
    pub fn oldest(&mut self) -> Option<&mut Entry<T>> {
        self.entries.front_mut()
    }

    pub fn newest(&mut self) -> Option<&mut Entry<T>> {
        self.entries.back_mut()
    }

    /// The request that is still arriving, unless an early reply has ended it.
    pub fn arriving(&mut self) -> Option<&mut Entry<T>> {
        self.newest()
            .filter(|entry| entry.request.received_ns.is_none())
    }

    /// Ends the oldest request.
    pub fn answer(
        &mut self,
        spoken: Protocol,
        outcome: Outcome,
        error: &'static str,
        report: &mut Report,
    ) {
        self.answer_stalled(spoken, outcome, error, None, report);
    }

    pub fn answer_stalled(
        &mut self,
        spoken: Protocol,
        mut outcome: Outcome,
        mut error: &'static str,
        mut stall: Option<Stall>,
        report: &mut Report,
    ) {
        let Some((entry, path)) = self.entries.front().zip(self.oldest_path()) else {
            return;
        };
        if self.ambiguous {
            (outcome, error, stall) = (Outcome::Unknown, "", None);
        }
        let exchange = Exchange {
            error,
            stall,
            ..entry.request.ended(spoken, path, outcome, report.now_ns)
        };
        if self.trust == Trust::Full || exchange.first_byte_ns.is_none() {
            report.emit(exchange);
        } else {
            report.park(exchange);
        }
        self.discard();
    }

    /// Ends the oldest request without counting it.
    pub fn discard(&mut self) {
        let Some(entry) = self.entries.pop_front() else {
            return;
        };
        if self.trust == Trust::None {
            self.trust = Trust::Probation;
        }
        self.paths_start += usize::from(entry.path_len);
        if self.paths_start * 2 >= self.paths.len() {
            self.paths.drain(..self.paths_start);
            self.paths_start = 0;
        }
    }

    /// The server sent a reply that no request accounts for.
    pub fn surplus_reply(&mut self, report: &mut Report) {
        if self.trust == Trust::Probation {
            report.doubt_parked();
        }
        self.trust = Trust::None;
    }

    /// Ends every request with `outcome`, and withdraws all trust.
    pub fn abandon(&mut self, spoken: Protocol, outcome: Outcome, report: &mut Report) {
        while !self.is_empty() {
            self.answer(spoken, outcome, "", report);
        }
        self.trust = Trust::None;
        self.ambiguous = false;
    }

    /// The same at the end of a connection. A server may hang up on a line that is no command, as
    /// a misdirected HTTP client sends, and that is the client's fault.
    pub fn end_lines(&mut self, spoken: Protocol, end: End, report: &mut Report) {
        let has_no_command = self.entries.iter().any(|it| it.request.method == OTHER);
        let outcome = match end {
            End::ServerClosed if has_no_command => Outcome::Rejected,
            end => end.unanswered(),
        };
        self.abandon(spoken, outcome, report);
    }

    /// Gives back the memory of a past burst.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            self.entries.shrink_to(IDLE_ENTRIES);
            self.paths.shrink_to(IDLE_PATH_BYTES);
        }
    }

    pub fn replying(&self) -> bool {
        let oldest = self.entries.front();
        oldest.is_some_and(|entry| entry.request.first_byte_ns.is_some())
    }

    /// Requests behind a download or a blocking command wait for that, not for the server.
    pub fn waiting(&self) -> Waiters<'_> {
        if self.is_empty() {
            return Box::new(std::iter::empty());
        }
        let mut paths = &self.paths[self.paths_start..];
        Box::new(self.entries.iter().map_while(move |entry| {
            let path;
            (path, paths) = paths.split_at(entry.path_len.into());
            entry.request.waiting(path)
        }))
    }

    /// The oldest request, as one whose reply has stalled.
    pub fn stalled(&self, stall: Stall) -> Option<Waiting<'_>> {
        let request = &self.entries.front()?.request;
        request.held_up(self.oldest_path()?, Some(stall))
    }

    pub fn oldest_path(&self) -> Option<&str> {
        let len = usize::from(self.entries.front()?.path_len);
        self.paths.get(self.paths_start..self.paths_start + len)
    }
}
