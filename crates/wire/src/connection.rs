//! The life of one TCP connection, whatever it speaks.

use std::net::IpAddr;
use std::sync::Arc;

use crate::framer::{End, Framer};
use crate::proxy_header::ProxyHeader;
use crate::reassembly::{Piece, Reassembly};
use crate::report::{Record, Report};
use crate::{Direction, Exchange, Outcome, Protocol, SECOND_NS, Segment, Waiting};

/// How long after the client's FIN a reply may still begin.
const HALF_CLOSE_NS: u64 = 2 * SECOND_NS;
/// Well inside the half of the sequence space that compares as "ahead".
const MAX_SKIP: u64 = 1 << 30;

/// Follows one connection, from its SYN or from any later point.
pub struct Connection {
    reassembly: Reassembly,
    reader: Reader,
    /// Reset, given up or closed by the caller.
    aborted: bool,
}

/// Takes the ordered streams.
struct Reader {
    /// None once no more replies can come.
    framer: Option<Box<dyn Framer>>,
    proxy_header: ProxyHeader,
    client: Option<IpAddr>,
    record: Record,
    poll_mark: Arc<str>,
    latest_ns: u64,
}

type Sink<'a> = &'a mut dyn FnMut(Exchange<'_>);

impl Connection {
    /// [`Protocol::Https`] expects ciphertext. Plaintext taken from a TLS library is
    /// [`Protocol::Http`].
    pub fn new(protocol: Protocol, poll_mark: Arc<str>) -> Self {
        Self {
            reassembly: Reassembly::default(),
            reader: Reader {
                framer: Some((protocol.row().framer)()),
                proxy_header: ProxyHeader::default(),
                client: None,
                record: Record::default(),
                poll_mark,
                latest_ns: 0,
            },
            aborted: false,
        }
    }

    /// Takes the segments of both directions in the order in which they were seen.
    pub fn push(&mut self, segment: &Segment<'_>, sink: &mut impl FnMut(Exchange<'_>)) {
        if self.aborted {
            return;
        }
        if segment.rst {
            return self.reset(segment, sink);
        }
        if segment.syn
            && segment.direction == Direction::ToServer
            && !self.reassembly.has_begun()
            && let Some(framer) = &mut self.reader.framer
        {
            framer.opened();
        }
        let Some(segment) = self.reassembly.admit(segment) else {
            return;
        };
        if self.reassembly.must_hold(&segment) {
            let skippable = self.skippable(segment.direction);
            let mut read = |piece: Piece<'_>| self.reader.read(piece, sink);
            self.reassembly.hold(&segment, skippable, &mut read);
        } else if let Some(piece) = self.reassembly.pass(&segment) {
            self.reader.read(piece, sink);
        }
    }

    /// The handshake is over, so a server that speaks first now owes its greeting.
    pub fn establish(&mut self, now_ns: u64) {
        let mut nothing_ends = |_: Exchange<'_>| {};
        if let (Some(framer), mut report) = self.reader.parts(now_ns, &mut nothing_ends)
            && !self.reassembly.has_begun()
        {
            framer.established(&mut report);
        }
    }

    /// Settles whatever only time can settle. Call it about every second.
    pub fn expire(&mut self, now_ns: u64, sink: &mut impl FnMut(Exchange<'_>)) {
        let mut read = |piece: Piece<'_>| self.reader.read(piece, sink);
        self.reassembly.abandon_old_holes(now_ns, &mut read);
        if self.reassembly.is_blocked() {
            return;
        }
        if let Some(fin_ns) = self.reader.left_without_reply(now_ns) {
            self.reader.end(End::ClientLeft, fin_ns, sink);
            self.aborted = true;
        }
        let (framer, mut report) = self.reader.parts(now_ns, sink);
        if let Some(framer) = framer {
            framer.tick(&mut report);
        }
        report.confirm_parked_if_old();
    }

    /// Stops following the connection. Open requests end with `outcome`.
    pub fn close(&mut self, now_ns: u64, outcome: Outcome, sink: &mut impl FnMut(Exchange<'_>)) {
        self.abort(sink);
        self.reader.end(End::Forced(outcome), now_ns, sink);
        self.reader.parts(now_ns, sink).1.confirm_parked();
    }

    /// Whether it has ended and has nothing left to report.
    pub fn is_closed(&self) -> bool {
        (self.aborted || self.reassembly.both_finished()) && self.reader.record.is_settled()
    }

    /// The sequence number up to which only lengths are needed, and no payload.
    pub fn skip_until(&self, direction: Direction) -> Option<u32> {
        let skippable = self.skippable(direction).min(MAX_SKIP) as u32;
        let next = self.reassembly.next_seq(direction)?;
        (skippable > 0).then_some(next.wrapping_add(skippable))
    }

    /// Whole requests whose reply has not begun. There are none while segments are held back,
    /// since the replies may be among them.
    pub fn waiting(&self) -> impl Iterator<Item = Waiting<'_>> {
        let framer = self.reader.framer.as_ref();
        let framer = framer.filter(|_| !self.reassembly.is_blocked());
        framer.into_iter().flat_map(|framer| framer.waiting())
    }

    /// Requests whose reply's body has stopped. The segments do not show who is holding it up.
    pub fn paused(&self, now_ns: u64) -> impl Iterator<Item = Waiting<'_>> {
        let framer = self.reader.framer.as_ref();
        let framer = framer.filter(|_| !self.reassembly.is_blocked());
        (framer.into_iter()).flat_map(move |framer| framer.paused(now_ns))
    }

    /// Tells what the socket's queue shows: whether the client has taken all that was sent.
    pub fn note_drained(&mut self, drained: bool, now_ns: u64) {
        self.reader.record.drained = (now_ns, drained);
    }

    /// The paused replies that the server is known to be holding up.
    pub fn stalled(&self, now_ns: u64) -> impl Iterator<Item = Waiting<'_>> {
        let record = &self.reader.record;
        self.paused(now_ns)
            .filter(|request| request.stall.is_some_and(|s| record.blames_server(&s)))
    }

    /// The client that a PROXY header named.
    pub fn client(&self) -> Option<IpAddr> {
        self.reader.client
    }

    /// How often framing was lost, to garbage or a gap, since the last call.
    pub fn take_losses(&mut self) -> u32 {
        std::mem::take(&mut self.reader.record.losses)
    }

    fn skippable(&self, direction: Direction) -> u64 {
        let framer = self.reader.framer.as_ref();
        framer.map_or(0, |framer| framer.skippable(direction))
    }

    fn abort(&mut self, sink: Sink<'_>) {
        self.aborted = true;
        let mut read = |piece: Piece<'_>| self.reader.read(piece, sink);
        self.reassembly.abandon_all_holes(&mut read);
    }

    fn reset(&mut self, reset: &Segment<'_>, sink: Sink<'_>) {
        self.abort(sink);
        if reset.direction == Direction::ToServer {
            self.reader.end(End::ClientLeft, reset.time_ns, sink);
            self.reader.parts(reset.time_ns, sink).1.refuse_parked();
        } else {
            if let Some(missed) = self.reassembly.missed_before_reset(reset) {
                self.reader.read(missed, sink);
            }
            self.reader.server_closed(reset.time_ns, sink);
            self.reader.parts(reset.time_ns, sink).1.confirm_parked();
        }
    }
}

impl Reader {
    fn parts<'a>(
        &'a mut self,
        now_ns: u64,
        sink: Sink<'a>,
    ) -> (&'a mut Option<Box<dyn Framer>>, Report<'a>) {
        let report = Report {
            now_ns,
            poll_mark: &self.poll_mark,
            record: &mut self.record,
            sink,
        };
        (&mut self.framer, report)
    }

    fn read(&mut self, mut piece: Piece<'_>, sink: Sink<'_>) {
        if !self.proxy_header.is_over() && piece.direction == Direction::ToServer {
            let mut held = self.proxy_header.strip(&mut piece.bytes, &mut self.client);
            if piece.gap > 0 || piece.fin {
                held.append(&mut self.proxy_header.give_up());
            }
            let (bytes, gap, fin) = (held.as_slice(), 0, false);
            self.frame(
                Piece {
                    bytes,
                    gap,
                    fin,
                    ..piece
                },
                sink,
            );
        }
        self.frame(piece, sink);
    }

    fn frame(&mut self, piece: Piece<'_>, sink: Sink<'_>) {
        self.latest_ns = self.latest_ns.max(piece.time_ns);
        let (Some(framer), mut report) = self.parts(piece.time_ns, sink) else {
            return;
        };
        let mut bytes = piece.bytes;
        while !bytes.is_empty()
            && let Some(handover) = framer.data(piece.direction, bytes, &mut report)
        {
            *framer = handover.to;
            bytes = &bytes[bytes.len() - handover.unread..];
        }
        if piece.gap > 0 {
            framer.gap(piece.direction, piece.gap.into(), &mut report);
        }
        match (piece.fin, piece.direction) {
            (false, _) => {}
            (true, Direction::ToServer) => self.client_closed(piece.time_ns, sink),
            (true, Direction::ToClient) => self.server_closed(piece.time_ns, sink),
        }
    }

    fn client_closed(&mut self, now_ns: u64, sink: Sink<'_>) {
        self.record.client_fin_ns = Some(now_ns);
        // A half-close comes with the request. One that comes in a pause is a client giving up.
        let framer = self.framer.as_ref();
        if framer.is_some_and(|framer| framer.paused(now_ns).next().is_some()) {
            self.end(End::ClientLeft, now_ns, sink);
        }
    }

    fn server_closed(&mut self, now_ns: u64, sink: Sink<'_>) {
        // A server that drops a reply after the client's FIN is not at fault.
        let end = match self.record.client_fin_ns {
            Some(_) => End::ClientLeft,
            None => End::ServerClosed,
        };
        self.end(end, now_ns, sink);
    }

    fn end(&mut self, end: End, now_ns: u64, sink: Sink<'_>) {
        let (framer, mut report) = self.parts(now_ns, sink);
        if let Some(mut framer) = framer.take() {
            framer.end(end, &mut report);
        }
    }

    /// The time of the client's FIN, if the server has been silent for too long since.
    fn left_without_reply(&self, now_ns: u64) -> Option<u64> {
        let silent = now_ns.saturating_sub(self.latest_ns) >= HALF_CLOSE_NS;
        let fin_ns = self.record.client_fin_ns.filter(|_| silent)?;
        (!self.framer.as_ref()?.replying()).then_some(fin_ns)
    }
}
