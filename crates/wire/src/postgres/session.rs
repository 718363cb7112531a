//! Pairs the messages of a Postgres session. A simple query or an Execute is one request.

use std::collections::HashMap;
use std::hash::BuildHasher;

use super::words::{is_fatal, judge_error};
use crate::framer::End;
use crate::open_requests::OpenRequests;
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::sql::{Dialect, MAX_STATEMENTS, Statement, verb_of};
use crate::{Outcome, Protocol};

#[derive(Clone, Copy, Default)]
pub struct Note {
    /// It ends at ReadyForQuery, and not at its own CommandComplete.
    synced: bool,
    /// It came by the extended protocol.
    extended: bool,
    /// No statement, such as a login. It is counted only if it fails.
    silent: bool,
    error: Option<(Outcome, &'static str)>,
}

#[derive(Default)]
pub struct Session {
    pub requests: OpenRequests<Note>,
    /// Each prepared statement, by the hash of its name.
    statements: HashMap<u64, Statement>,
    /// The name's hash of the statement that was bound last.
    bound: Option<u64>,
    /// When the first message of the next request began.
    started_ns: Option<u64>,
    /// After an error, the server passes over everything up to the next Sync.
    skipping: bool,
}

/// Splits off a string that ends in a zero.
fn string<'a>(body: &mut &'a [u8]) -> &'a [u8] {
    let mut parts = body.splitn(2, |&byte| byte == 0);
    let first = parts.next().unwrap_or_default();
    *body = parts.next().unwrap_or_default();
    first
}

impl Session {
    pub fn login(&mut self, started_ns: u64, report: &mut Report) -> Option<()> {
        self.started_ns = Some(started_ns);
        let note = Note {
            synced: true,
            silent: true,
            ..Note::default()
        };
        self.open(&Statement::of_verb("CONNECT"), note, report)
    }

    /// None if too many requests are open.
    pub fn client_sent(
        &mut self,
        kind: u8,
        mut body: &[u8],
        started_ns: u64,
        report: &mut Report,
    ) -> Option<()> {
        if matches!(kind, b'Q' | b'F' | b'P' | b'B' | b'E') {
            self.started_ns.get_or_insert(started_ns);
        }
        let synced = Note {
            synced: true,
            ..Note::default()
        };
        match kind {
            b'Q' => self.open(&Statement::read(body, Dialect::Postgres), synced, report)?,
            b'F' => self.open(&Statement::of_verb("CALL"), synced, report)?,
            b'P' => {
                if self.statements.len() == MAX_STATEMENTS {
                    self.statements.clear();
                }
                let name = self.statements.hasher().hash_one(string(&mut body));
                self.statements
                    .insert(name, Statement::read(body, Dialect::Postgres));
            }
            b'B' => {
                let _portal = string(&mut body);
                let name = self.statements.hasher().hash_one(string(&mut body));
                self.bound = Some(name);
            }
            b'E' => {
                let note = Note {
                    extended: true,
                    ..Note::default()
                };
                let bound = self
                    .bound
                    .and_then(|name| self.statements.get(&name))
                    .cloned();
                self.open(&bound.unwrap_or(Statement::of_verb(OTHER)), note, report)?;
                self.pass_over_skipped(report);
            }
            b'S' => match self.requests.newest().filter(|entry| !entry.note.synced) {
                Some(entry) => (entry.note.synced, self.started_ns) = (true, None),
                None => self.open(
                    &Statement::of_verb("PREPARE"),
                    Note {
                        silent: true,
                        ..synced
                    },
                    report,
                )?,
            },
            // A Flush after Parse alone is answered at once, and the client then takes its time.
            b'H' => self.started_ns = None,
            _ => {}
        }
        Some(())
    }

    /// A message has begun to arrive. The server may send a notice or a setting at any time.
    pub fn server_began(&mut self, kind: u8, started_ns: u64) {
        if let Some(entry) = self.requests.oldest()
            && !matches!(kind, b'A' | b'N' | b'S')
        {
            entry.request.first_byte_ns.get_or_insert(started_ns);
        }
    }

    pub fn server_sent(&mut self, kind: u8, body: &[u8], report: &mut Report) {
        self.skipping &= kind != b'Z';
        let Some(entry) = self.requests.oldest() else {
            match kind {
                b'Z' => self.requests.surplus_reply(report),
                b'E' => self.failed_unasked(body, report),
                _ => {}
            }
            return;
        };
        let (request, note) = (&mut entry.request, &mut entry.note);
        match kind {
            b'C' if request.method == OTHER => request.method = verb_of(body),
            b'E' => {
                note.error.get_or_insert(judge_error(body));
                self.skipping = !note.synced;
            }
            // During COPY FROM the server ignores a Sync, and the client sends another.
            b'G' => (note.synced, request.lasting) = (!note.extended, true),
            b'H' | b'W' => request.lasting = true,
            _ => {}
        }
        if matches!(kind, b'Z' | b'W') || (!note.synced && b"CEIs".contains(&kind)) {
            self.finish(None, report);
        }
        self.pass_over_skipped(report);
    }

    pub fn end(&mut self, end: End, report: &mut Report) {
        while !self.requests.is_empty() {
            self.finish(Some(end), report);
        }
    }

    fn open(&mut self, statement: &Statement, note: Note, report: &mut Report) -> Option<()> {
        let request = Request {
            received_ns: Some(report.now_ns),
            ..Request::new(
                statement.verb,
                self.started_ns.take().unwrap_or(report.now_ns),
            )
        };
        self.requests
            .open(request, &statement.template, note, report)
    }

    /// A Parse that was only flushed has failed, unless the server is ending an idle session.
    fn failed_unasked(&mut self, body: &[u8], report: &mut Report) {
        let error = judge_error(body);
        let note = Note {
            error: Some(error),
            ..Note::default()
        };
        if !is_fatal(body)
            && self
                .open(&Statement::of_verb("PREPARE"), note, report)
                .is_some()
        {
            self.server_began(b'E', report.now_ns);
            self.finish(None, report);
            self.skipping = true;
        }
    }

    fn pass_over_skipped(&mut self, report: &mut Report) {
        while self.skipping
            && let Some(entry) = self.requests.oldest().filter(|entry| entry.note.extended)
        {
            // The class that the server gives to statements in a failed transaction.
            entry.note.error.get_or_insert((Outcome::Rejected, "25"));
            if entry.note.synced {
                break;
            }
            entry.request.first_byte_ns.get_or_insert(report.now_ns);
            self.finish(None, report);
        }
    }

    fn finish(&mut self, cut: Option<End>, report: &mut Report) {
        let Some(entry) = self.requests.oldest() else {
            return;
        };
        let answered = entry.request.first_byte_ns.is_some();
        let (outcome, error) = match (entry.note.error, cut) {
            (Some(error), _) => error,
            (None, _) if entry.note.silent && answered => return self.requests.discard(),
            (None, Some(end)) => (end.unanswered(), ""),
            (None, None) => (Outcome::Ok, ""),
        };
        self.requests
            .answer(Protocol::Postgres, outcome, error, report);
    }
}
