//! Any protocol that cannot be read. What the client sends is taken for a request, and what the
//! server then sends for its reply.

use crate::framer::{End, Framer, Handover, Waiters};
use crate::report::Report;
use crate::request::Request;
use crate::{Direction, MILLISECOND_NS, Outcome, Protocol, SECOND_NS};

/// A reply is over once the server has been silent for this long.
const QUIET_NS: u64 = 250 * MILLISECOND_NS;
/// A client that closes this soon after speaking was saying goodbye.
const GOODBYE_NS: u64 = 50 * MILLISECOND_NS;
/// Some messages need no reply, so none waits for ever.
const PATIENCE_NS: u64 = 60 * SECOND_NS;
/// Payload is read for this many turns, to tell the protocol and to see a TLS handshake out.
const TURNS_READ: u8 = 3;
const BYTES_READ: u64 = 256 << 10;

const TLS_CHANGE_CIPHER: u8 = 0x14;
const TLS_HANDSHAKE: u8 = 0x16;
const TLS_DATA: u8 = 0x17;
/// A sealed alert, such as close_notify, under an AEAD cipher.
const TLS_ALERT_BYTES: u64 = 31;
/// The same under TLS 1.3, where no real reply is this short.
const TLS_13_ALERT_BYTES: u64 = 24;
/// Room for two sealed HTTP/2 acknowledgements, which get no reply.
const TLS_CONTROL_BYTES: u64 = 80;

struct Turn {
    request: Request,
    sent: u64,
    handshake: bool,
    /// A TLS client's first message or its repeat, which every server answers.
    hello: bool,
    latest_ns: u64,
}

#[derive(Default)]
pub struct Turns {
    turn: Option<Turn>,
    turns_seen: u8,
    bytes_seen: u64,
    tls: bool,
    /// The client's latest turn was a ClientHello.
    after_hello: bool,
    sniffing: bool,
    from_start: bool,
    recognise: Option<Recognise>,
}

/// The framer for bytes that start a turn, given whether they are the connection's first.
type Recognise = fn(Direction, &[u8], bool) -> Option<Box<dyn Framer>>;

/// Whether the bytes start with the header of a TLS record.
pub fn starts_like_tls(bytes: &[u8]) -> bool {
    matches!(bytes, [TLS_CHANGE_CIPHER..=TLS_DATA, 3, 0..=4, ..])
}

/// One that the server asked to have repeated may follow a ChangeCipherSpec.
fn is_client_hello(bytes: &[u8]) -> bool {
    let record = bytes.strip_prefix(&[TLS_CHANGE_CIPHER, 3, 3, 0, 1, 1]);
    let &[TLS_HANDSHAKE, 3, _, a, b, 1, 0, c, d, ..] = record.unwrap_or(bytes) else {
        return false;
    };
    // The lengths tell it from a sealed record that happens to start alike.
    u16::from_be_bytes([a, b]).checked_sub(4) == Some(u16::from_be_bytes([c, d]))
}

/// TLS 1.3 seals the client's Finished as one data record. A second one is a request.
/// Where Finished is due, no ChangeCipherSpec need come before it.
fn is_only_handshake(mut bytes: &[u8], finished_due: bool) -> bool {
    let sealed_first = finished_due && bytes.starts_with(&[TLS_DATA, 3]);
    if !(sealed_first || matches!(bytes, [TLS_CHANGE_CIPHER | TLS_HANDSHAKE, 3, ..])) {
        return false;
    }
    let mut sealed = 0;
    while let [kind, _, _, high, low, rest @ ..] = bytes {
        sealed += usize::from(*kind == TLS_DATA);
        let len = usize::from(u16::from_be_bytes([*high, *low]));
        bytes = rest.get(len..).unwrap_or_default();
    }
    sealed < 2
}

impl Turns {
    pub fn tls() -> Self {
        Self {
            tls: true,
            ..Self::default()
        }
    }

    pub fn sniffing() -> Self {
        Self {
            sniffing: true,
            ..Self::default()
        }
    }

    /// Hands over once the protocol shows.
    pub fn until(self, recognise: Recognise) -> Box<Self> {
        Box::new(Self {
            recognise: Some(recognise),
            ..self
        })
    }

    fn client_spoke(&mut self, bytes: &[u8], len: u64, report: &mut Report) {
        let now_ns = report.now_ns;
        self.bytes_seen = self.bytes_seen.saturating_add(len);
        if self.replying() {
            self.finish(Outcome::Ok, report);
        }
        self.tls |= self.turn.is_none() && self.turns_seen < TURNS_READ && starts_like_tls(bytes);
        let finished_due = self.after_hello && self.turn.is_none();
        let handshake = self.tls && is_only_handshake(bytes, finished_due);
        let superseded = self.turn.as_ref().is_some_and(|turn| {
            let paused = now_ns.saturating_sub(turn.latest_ns) >= QUIET_NS;
            let is_data = turn.handshake && bytes.starts_with(&[TLS_DATA, 3]);
            is_data || (paused && !self.expects_reply(turn))
        });
        if superseded || self.turn.is_none() {
            self.after_hello = handshake && is_client_hello(bytes);
            if self.after_hello {
                // A repeated hello starts the handshake over, and with it the turns to read.
                self.turns_seen = 0;
            }
            self.turn = Some(Turn {
                request: Request::new(if self.tls { "TLS" } else { "TCP" }, now_ns),
                sent: 0,
                handshake,
                hello: handshake && self.turns_seen == 0,
                latest_ns: now_ns,
            });
            self.turns_seen = self.turns_seen.saturating_add(1);
        }
        if let Some(turn) = &mut self.turn {
            turn.sent = turn.sent.saturating_add(len);
            turn.request.received_ns = Some(now_ns);
            turn.latest_ns = now_ns;
        }
    }

    fn server_spoke(&mut self, len: u64, now_ns: u64) {
        self.bytes_seen = self.bytes_seen.saturating_add(len);
        let is_alert = self.tls && len == TLS_13_ALERT_BYTES;
        if let Some(turn) = self.turn.as_mut().filter(|_| !is_alert) {
            turn.request.first_byte_ns.get_or_insert(now_ns);
            turn.latest_ns = now_ns;
        }
    }

    fn expects_reply(&self, turn: &Turn) -> bool {
        !self.tls || turn.hello || (!turn.handshake && turn.sent > TLS_CONTROL_BYTES)
    }

    /// Ends the turn, with `unanswered` as its outcome if the server has not spoken.
    fn finish(&mut self, unanswered: Outcome, report: &mut Report) {
        let Some(turn) = self.turn.take() else {
            return;
        };
        let request = turn.request;
        if request.first_byte_ns.is_none() {
            if self.expects_reply(&turn) {
                report.emit(request.ended(Protocol::Tcp, "", unanswered, report.now_ns));
            }
        } else if !(turn.handshake || self.tls && turn.sent <= TLS_ALERT_BYTES) {
            report.emit(request.ended(Protocol::Tcp, "", Outcome::Ok, turn.latest_ns));
        }
    }

    fn sniff(&mut self, bytes: &[u8], report: &mut Report) -> Option<Handover> {
        let turn_starts = self.turn.is_none() || self.replying();
        // Once payload may be skipped, it is too late to start reading it.
        let in_time = self.skippable(Direction::ToClient) == 0;
        if !(in_time && turn_starts) {
            return None;
        }
        let is_first = self.from_start && self.turns_seen == 0;
        let to = self.recognise?(Direction::ToServer, bytes, is_first)?;
        self.finish(Outcome::Unknown, report);
        let unread = bytes.len();
        Some(Handover { to, unread })
    }
}

impl Framer for Turns {
    fn opened(&mut self) {
        self.from_start = true;
    }

    fn data(
        &mut self,
        direction: Direction,
        bytes: &[u8],
        report: &mut Report,
    ) -> Option<Handover> {
        if direction == Direction::ToClient {
            let is_first = self.from_start && self.turns_seen == 0;
            let recognise = self.recognise.filter(|_| self.sniffing && is_first);
            if let Some(to) = recognise.and_then(|recognise| recognise(direction, bytes, true)) {
                let unread = bytes.len();
                return Some(Handover { to, unread });
            }
            self.server_spoke(bytes.len() as u64, report.now_ns);
            return None;
        }
        let handover = self.sniff(bytes, report);
        if handover.is_none() {
            self.client_spoke(bytes, bytes.len() as u64, report);
        }
        handover
    }

    fn gap(&mut self, direction: Direction, len: u64, report: &mut Report) {
        match direction {
            Direction::ToServer => self.client_spoke(&[], len, report),
            Direction::ToClient => self.server_spoke(len, report.now_ns),
        }
    }

    fn end(&mut self, end: End, report: &mut Report) {
        let left_ns = report.record.client_fin_ns;
        self.turn.take_if(|turn| {
            let at_once =
                |left_ns: u64| left_ns.saturating_sub(turn.request.started_ns) < GOODBYE_NS;
            turn.request.first_byte_ns.is_none() && left_ns.is_some_and(at_once)
        });
        self.finish(end.unanswered(), report);
    }

    fn tick(&mut self, report: &mut Report) {
        let limit_ns = if self.replying() {
            QUIET_NS
        } else {
            PATIENCE_NS
        };
        let is_over = |turn: &Turn| report.now_ns.saturating_sub(turn.latest_ns) >= limit_ns;
        if self.turn.as_ref().is_some_and(is_over) {
            self.finish(Outcome::Unknown, report);
        }
    }

    fn skippable(&self, direction: Direction) -> u64 {
        // A protocol may still be recognised, and would then need the server's bytes too.
        let needed = direction == Direction::ToServer || (self.sniffing && !self.tls);
        if needed && self.turns_seen < TURNS_READ && self.bytes_seen < BYTES_READ {
            0
        } else {
            u64::MAX
        }
    }

    fn replying(&self) -> bool {
        let turn = self.turn.as_ref();
        turn.is_some_and(|turn| turn.request.first_byte_ns.is_some())
    }

    fn waiting(&self) -> Waiters<'_> {
        let turn = self.turn.as_ref().filter(|turn| self.expects_reply(turn));
        match turn.and_then(|turn| turn.request.waiting("")) {
            Some(waiting) => Box::new(std::iter::once(waiting)),
            None => Box::new(std::iter::empty()),
        }
    }
}
