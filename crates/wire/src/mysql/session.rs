//! Pairs commands with their replies, without the capabilities that a midway join has missed.

use std::collections::{HashMap, VecDeque};

use super::errors::judge_error;
use super::{FULL, Packet};
use crate::framer::End;
use crate::frames::little_endian;
use crate::open_requests::OpenRequests;
use crate::report::Report;
use crate::request::{OTHER, Request};
use crate::sql::{Dialect, MAX_STATEMENTS, Statement, Stop};
use crate::{Outcome, Protocol, SECOND_NS};

/// A client that leaves sooner than this without a greeting was only checking the port.
const PORT_CHECK_NS: u64 = SECOND_NS;
const LOGIN: &str = "CONNECT";

const QUIT: u8 = 0x01;
const INIT_DB: u8 = 0x02;
pub const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const STATISTICS: u8 = 0x09;
pub const PING: u8 = 0x0e;
const CHANGE_USER: u8 = 0x11;
const BINLOG_DUMP: u8 = 0x12;
pub const PREPARE: u8 = 0x16;
pub const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
const RESET_STATEMENT: u8 = 0x1a;
const SET_OPTION: u8 = 0x1b;
const FETCH: u8 = 0x1c;
const BINLOG_DUMP_GTID: u8 = 0x1e;
const RESET_CONNECTION: u8 = 0x1f;
const BULK_EXECUTE: u8 = 0xfa;

const OK: u8 = 0x00;
const LOCAL_FILE: u8 = 0xfb;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;
/// Tells an EOF packet from the OK packet that newer peers send under the same first byte.
const EOF_LEN: usize = 5;
/// MariaDB reports progress as an error with this number.
const PROGRESS: u32 = 0xffff;
/// MariaDB's name for the statement that was prepared last.
const LATEST_STATEMENT: u32 = u32::MAX;

const WANTS_TLS: u32 = 1 << 11;
const WANTS_COMPRESSION: u32 = 1 << 5 | 1 << 26;
const MORE_RESULTS: u32 = 0x08;
const CURSOR_EXISTS: u32 = 0x40;

/// What the server is to send next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Due {
    /// OK, an error, or the start of a result set.
    #[default]
    Result,
    Columns,
    Rows,
    AnyPacket,
    /// The id of a statement.
    Prepared,
    Definitions(u32),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    Greeting,
    Greeted,
    Login,
    #[default]
    Commands,
    /// The client is sending a file for `LOAD DATA LOCAL`.
    Upload,
}

#[derive(Default)]
pub struct Session {
    pub requests: OpenRequests<Due>,
    phase: Phase,
    compressed: bool,
    /// Older peers follow a statement's definitions with an EOF, numbered so.
    spare_eof: Option<u8>,
    statements: HashMap<u32, Statement>,
    /// Those whose ids are yet to come, oldest first.
    preparing: VecDeque<Statement>,
}

/// MySQL 8 puts a count of attributes before the text.
pub fn statement_in(payload: &[u8]) -> &[u8] {
    payload.strip_prefix(&[0, 1]).unwrap_or(payload)
}

/// The server's status flags, from an OK or an EOF packet.
fn status_of(packet: &Packet<'_>) -> Option<u32> {
    if packet.len == EOF_LEN {
        return little_endian(packet.start, 3, 2);
    }
    let after_number = |at: usize| match packet.start.get(at)? {
        0xfc => Some(at + 3),
        0xfd => Some(at + 4),
        0xfe => Some(at + 9),
        _ => Some(at + 1),
    };
    little_endian(packet.start, after_number(after_number(1)?)?, 2)
}

impl Session {
    pub fn open(&mut self) {
        self.phase = Phase::Greeting;
        self.requests.trust();
    }

    pub fn await_greeting(&mut self, report: &mut Report) {
        if self.phase == Phase::Greeting && self.requests.is_empty() {
            let request = Request::new(LOGIN, report.now_ns);
            self.requests.open(request, "", Due::Result, report);
            self.request_ended(report.now_ns);
        }
    }

    pub fn client_sent(&mut self, packet: &Packet<'_>, report: &mut Report) -> Result<(), Stop> {
        match self.phase {
            Phase::Greeting => return Err(Stop::Lost),
            Phase::Greeted => {
                let wants = little_endian(packet.start, 0, 4).ok_or(Stop::Lost)?;
                if wants & WANTS_TLS != 0 {
                    return Err(Stop::Tls);
                }
                self.compressed = wants & WANTS_COMPRESSION != 0;
                self.phase = Phase::Login;
            }
            Phase::Login if self.requests.is_empty() => {}
            Phase::Login => return Ok(()),
            Phase::Upload => {
                if packet.len == 0 {
                    self.phase = Phase::Commands;
                }
                return Ok(());
            }
            Phase::Commands => return self.command(packet, report),
        }
        self.ask(&Statement::of_verb(LOGIN), Due::Result, packet, report)
    }

    fn command(&mut self, packet: &Packet<'_>, report: &mut Report) -> Result<(), Stop> {
        let (0, [command, rest @ ..]) = (packet.sequence, packet.start) else {
            return Err(Stop::Lost);
        };
        let statement = little_endian(rest, 0, 4).unwrap_or_default();
        let (method, due) = match *command {
            QUIT | SEND_LONG_DATA => return Ok(()),
            CLOSE => {
                self.statements.remove(&statement);
                return Ok(());
            }
            BINLOG_DUMP | BINLOG_DUMP_GTID => return Err(Stop::Feed),
            QUERY => {
                return self.ask(
                    &Statement::read(statement_in(rest), Dialect::Mysql),
                    Due::Result,
                    packet,
                    report,
                );
            }
            PREPARE => {
                let statement = Statement::read(rest, Dialect::Mysql);
                self.statements.insert(LATEST_STATEMENT, statement.clone());
                // What is left belongs to requests that failed or were lost.
                if self.requests.is_empty() || self.preparing.len() >= MAX_STATEMENTS {
                    self.preparing.clear();
                }
                self.preparing.push_back(statement);
                ("PREPARE", Due::Prepared)
            }
            EXECUTE | BULK_EXECUTE => {
                let known = self.statements.get(&statement).cloned();
                return self.ask(
                    &known.unwrap_or(Statement::of_verb("EXECUTE")),
                    Due::Result,
                    packet,
                    report,
                );
            }
            CHANGE_USER => {
                self.phase = Phase::Login;
                (LOGIN, Due::Result)
            }
            FETCH => ("FETCH", Due::Rows),
            FIELD_LIST => ("SHOW", Due::Rows),
            STATISTICS => ("SHOW", Due::AnyPacket),
            PING => ("PING", Due::AnyPacket),
            SET_OPTION => ("SET", Due::AnyPacket),
            INIT_DB => ("USE", Due::AnyPacket),
            RESET_STATEMENT | RESET_CONNECTION => ("RESET", Due::AnyPacket),
            _ => (OTHER, Due::Result),
        };
        self.ask(&Statement::of_verb(method), due, packet, report)
    }

    fn ask(
        &mut self,
        statement: &Statement,
        due: Due,
        packet: &Packet<'_>,
        report: &mut Report,
    ) -> Result<(), Stop> {
        let request = Request::new(statement.verb, packet.started_ns);
        self.requests
            .open(request, &statement.template, due, report)
            .ok_or(Stop::Lost)
    }

    pub fn request_ended(&mut self, now_ns: u64) {
        if let Some(entry) = self.requests.arriving() {
            entry.request.received_ns = Some(now_ns);
        }
    }

    pub fn server_sent(&mut self, packet: &Packet<'_>, report: &mut Report) -> Result<(), Stop> {
        self.await_greeting(report);
        let kind = packet.start.first().copied();
        let is_eof = kind == Some(EOF) && packet.len == EOF_LEN;
        if self.spare_eof.take() == Some(packet.sequence) && is_eof {
            return Ok(());
        }
        let error = little_endian(packet.start, 1, 2).filter(|_| kind == Some(ERROR));
        let Some(entry) = self.requests.oldest() else {
            if self.phase == Phase::Login && kind == Some(OK) {
                return self.logged_in();
            }
            self.requests.surplus_reply(report);
            return Ok(());
        };
        entry.request.first_byte_ns.get_or_insert(packet.started_ns);
        match (error, self.phase, kind) {
            (Some(PROGRESS), ..) => {}
            (Some(number), ..) => {
                if entry.note == Due::Prepared {
                    self.preparing.pop_front();
                }
                let (outcome, error) = judge_error(number);
                self.requests
                    .answer(Protocol::Mysql, outcome, error, report);
                self.phase = Phase::Commands;
            }
            (None, Phase::Greeting, Some(10)) => {
                self.requests.discard();
                self.phase = Phase::Greeted;
            }
            (None, Phase::Greeting, _) => return Err(Stop::Lost),
            // Each round of a login waits for the server, and counts only if it fails.
            (None, Phase::Login, _) => {
                self.requests.discard();
                if kind == Some(OK) {
                    return self.logged_in();
                }
            }
            _ => self.read_reply(packet, report).ok_or(Stop::Lost)?,
        }
        Ok(())
    }

    fn logged_in(&mut self) -> Result<(), Stop> {
        self.phase = Phase::Commands;
        if self.compressed {
            Err(Stop::Unreadable)
        } else {
            Ok(())
        }
    }

    fn read_reply(&mut self, packet: &Packet<'_>, report: &mut Report) -> Option<()> {
        let entry = self.requests.oldest()?;
        let kind = *packet.start.first()?;
        // A row may start with this byte too, but is then longer than a packet.
        let is_end = kind == EOF && packet.len < FULL;
        let unless_last = || Some((status_of(packet)? & MORE_RESULTS != 0).then_some(Due::Result));
        let next = match entry.note {
            Due::Result if kind == OK || is_end => unless_last()?,
            Due::Result if kind == LOCAL_FILE => {
                (self.phase, entry.request.lasting) = (Phase::Upload, true);
                Some(Due::Result)
            }
            // A count of columns, and perhaps a flag.
            Due::Result => (packet.len <= 4).then_some(Some(Due::Columns))?,
            Due::Columns if is_end && packet.len == EOF_LEN => {
                (status_of(packet)? & CURSOR_EXISTS == 0).then_some(Due::Rows)
            }
            Due::Columns | Due::Rows if is_end => unless_last()?,
            due @ (Due::Columns | Due::Rows) => Some(due),
            Due::AnyPacket => None,
            Due::Prepared => {
                if self.statements.len() >= MAX_STATEMENTS {
                    self.statements.clear();
                }
                let id = little_endian(packet.start, 1, 4)?;
                self.statements
                    .extend(self.preparing.pop_front().map(|it| (id, it)));
                let count = little_endian(packet.start, 5, 2)? + little_endian(packet.start, 7, 2)?;
                Some(Due::Definitions(count))
            }
            Due::Definitions(left) => Some(Due::Definitions(left - u32::from(!is_end))),
        };
        match next {
            Some(Due::Definitions(0)) => {
                self.requests.discard();
                self.spare_eof = Some(packet.sequence.wrapping_add(1));
            }
            Some(due) => entry.note = due,
            None => self
                .requests
                .answer(Protocol::Mysql, Outcome::Ok, "", report),
        }
        Some(())
    }

    pub fn end(&mut self, end: End, report: &mut Report) {
        let is_brief = |started_ns: u64| report.now_ns.saturating_sub(started_ns) < PORT_CHECK_NS;
        if self.phase == Phase::Greeting
            && end.unanswered() == Outcome::Unanswered
            && (self.requests.oldest()).is_some_and(|entry| is_brief(entry.request.started_ns))
        {
            self.requests.discard();
        }
        self.requests
            .abandon(Protocol::Mysql, end.unanswered(), report);
    }
}
