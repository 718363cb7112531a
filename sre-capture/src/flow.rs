//! One end of one connection.

use std::sync::Arc;

use sre_ebpf::{Event, flag};
use sre_wire::{Connection, Direction, Exchange, Outcome, Protocol, Segment};

use crate::host::{MILLISECOND, SECOND};
use crate::kernel::Kernel;
use crate::tally::{Role, Tally};

/// A shorter body is over before the probe could hear of it.
const WORTH_SKIPPING: u32 = 32 << 10;
/// A connect that is given up sooner is the caller's choice, as when it races two addresses.
const PATIENT_CONNECT_NS: u64 = 100 * MILLISECOND;
/// A client that still wants to connect repeats its SYN at least this often.
const SYN_SILENCE_NS: u64 = 70 * SECOND;
/// For flows whose closing the probe may not report.
const IDLE_NS: u64 = 600 * SECOND;
const LINGER_NS: u64 = 10 * SECOND;

/// What a flow reports to.
pub struct Outlet {
    pub tally: Tally,
    pub kernel: Kernel,
    pub poll_mark: Arc<str>,
}

impl Outlet {
    /// An ending that blames someone is believed only if no event was lost meanwhile, since the
    /// reply may have been that event.
    pub fn sink(&mut self, role: Role) -> impl FnMut(Exchange<'_>) {
        move |mut exchange| {
            if matches!(exchange.outcome, Outcome::Unanswered | Outcome::Dropped)
                && self.kernel.losses().last_ring_full_ns >= exchange.started_ns
            {
                exchange.outcome = Outcome::Unknown;
            }
            self.tally.record(role, &exchange);
        }
    }

    fn connection(&self, protocol: Option<Protocol>) -> Connection {
        let mark = self.poll_mark.clone();
        match protocol {
            Some(protocol) => Connection::new(protocol, mark),
            None => Connection::sniffing(mark),
        }
    }
}

pub struct Flow {
    pub role: Role,
    /// None is a peer that is not configured.
    protocol: Option<Protocol>,
    connection: Connection,
    /// The client's first sequence number, if its SYN was seen.
    pub syn: Option<u32>,
    opened_ns: u64,
    active_ns: u64,
    established: bool,
    /// When the socket went. The RST of an abort is sent just after that.
    pub gone_ns: Option<u64>,
    /// Whether a failure to connect says anything about the callee.
    pub connect_matters: bool,
    socket: u64,
    /// The end of the body that the probe is skipping, inbound and outbound.
    skips: [Option<u32>; 2],
}

impl Flow {
    pub fn new(role: Role, protocol: Option<Protocol>, first: &Event, outlet: &Outlet) -> Self {
        let syn = is_opening(first).then_some(first.seq);
        Self {
            role,
            protocol,
            connection: outlet.connection(protocol),
            syn,
            opened_ns: first.time_ns,
            active_ns: first.time_ns,
            established: syn.is_none(),
            gone_ns: None,
            connect_matters: true,
            socket: first.socket,
            skips: [None; 2],
        }
    }

    /// For a connection that has sent nothing but its SYN, once its true callee is known.
    pub fn redirect(&mut self, role: Role, protocol: Protocol, outlet: &Outlet) {
        let Some(seq) = self.syn.filter(|_| !self.established) else {
            return;
        };
        (self.role, self.protocol) = (role, Some(protocol));
        self.connection = outlet.connection(self.protocol);
        let syn = Segment {
            direction: Direction::ToServer,
            seq,
            len: 0,
            payload: &[],
            syn: true,
            fin: false,
            rst: false,
            time_ns: self.opened_ns,
        };
        self.connection.push(&syn, &mut |_| {});
    }

    pub fn handle(&mut self, event: &Event, payload: &[u8], outlet: &mut Outlet) {
        self.active_ns = event.time_ns;
        if !self.established {
            self.follow_handshake(event, outlet);
        }
        if event.flags & flag::ESTABLISHED != 0 {
            return;
        }
        let direction = direction(event);
        let segment = Segment {
            direction,
            seq: event.seq,
            len: event.len,
            payload,
            syn: event.flags & flag::SYN != 0,
            fin: event.flags & flag::FIN != 0,
            rst: event.flags & flag::RST != 0,
            time_ns: event.time_ns,
        };
        self.connection.push(&segment, &mut outlet.sink(self.role));
        if event.len > 0 && event.flags & flag::AT_LISTENER == 0 {
            self.update_skip(event, direction, &mut outlet.kernel);
        }
    }

    fn follow_handshake(&mut self, event: &Event, outlet: &mut Outlet) {
        match self.role {
            Role::Server { .. } => self.established = event.flags & flag::AT_LISTENER == 0,
            Role::Client(_) if event.flags & flag::RST != 0 => {
                self.fail_to_connect(event.time_ns, outlet);
            }
            Role::Client(edge) if !is_opening(event) => {
                self.established = true;
                outlet
                    .tally
                    .note_call_time(edge, self.opened_ns, event.time_ns);
            }
            Role::Client(_) => {}
        }
    }

    fn fail_to_connect(&mut self, now_ns: u64, outlet: &mut Outlet) {
        if let Role::Client(edge) = self.role
            && std::mem::take(&mut self.connect_matters)
        {
            outlet
                .tally
                .record_failed_connect(edge, self.opened_ns, now_ns);
        }
    }

    fn update_skip(&mut self, event: &Event, direction: Direction, kernel: &mut Kernel) {
        let outbound = event.flags & flag::OUTBOUND != 0;
        let current = &mut self.skips[usize::from(outbound)];
        let next = event.seq.wrapping_add(event.len);
        let end = self.connection.skip_until(direction);
        if end == *current {
            return;
        }
        let is_far = |end: &u32| (WORTH_SKIPPING..1 << 31).contains(&end.wrapping_sub(next));
        let end = end.filter(is_far);
        if end != *current {
            // A range left behind would match again after 4 GB, when the numbers wrap.
            kernel.skip(event.socket, outbound, end.map(|end| [next, end]));
            (*current, self.socket) = (end, event.socket);
        }
    }

    pub fn is_finished(&self) -> bool {
        self.connection.is_closed()
    }

    /// Ends a flow whose socket is gone, or whose addresses have been taken by a new one.
    pub fn close(&mut self, outlet: &mut Outlet) {
        let Some(now_ns) = self.gone_ns else {
            return self.end(self.active_ns, Outcome::Unknown, outlet);
        };
        if !self.established
            && now_ns.saturating_sub(self.opened_ns) >= PATIENT_CONNECT_NS
            && outlet.kernel.losses().last_ring_full_ns < self.opened_ns
        {
            self.fail_to_connect(now_ns, outlet);
        }
        self.end(now_ns, Outcome::Unanswered, outlet);
    }

    pub fn end(&mut self, now_ns: u64, outcome: Outcome, outlet: &mut Outlet) {
        self.connection
            .close(now_ns, outcome, &mut outlet.sink(self.role));
        outlet
            .tally
            .count_lost("unreadable", self.connection.take_losses().into());
        for outbound in [false, true] {
            if self.skips[usize::from(outbound)].take().is_some() {
                outlet.kernel.skip(self.socket, outbound, None);
            }
        }
    }

    /// Reports what is waiting. Returns whether the flow is worth keeping.
    pub fn review(&mut self, review: &Review, queue_full: bool, outlet: &mut Outlet) -> bool {
        if self.gone_ns.is_some() {
            return true;
        }
        let now_ns = review.now_ns;
        self.connection.expire(now_ns, &mut outlet.sink(self.role));
        outlet
            .tally
            .count_lost("unreadable", self.connection.take_losses().into());
        if self.is_abandoned(review) || !outlet.tally.knows(self.role) {
            self.end(now_ns, Outcome::Unknown, outlet);
            return false;
        }

        if !self.established {
            // A SYN also stays alone when a scanner sends it, or when accept is deferred.
            let unanswered = queue_full || matches!(self.role, Role::Client(_));
            let trusted = self.active_ns > review.last_loss_ns;
            if unanswered && trusted && self.connect_matters && !self.connection.is_closed() {
                outlet
                    .tally
                    .note_connecting(self.role, self.opened_ns, now_ns);
            }
        } else if (self.connection.waiting()).any(|wait| wait.received_ns <= review.last_loss_ns) {
            // Its reply may have been lost, and later ones would pair with the wrong requests.
            self.end(now_ns, Outcome::Unknown, outlet);
            self.connection = outlet.connection(self.protocol);
        } else {
            for request in self.connection.waiting() {
                outlet.tally.note_waiting(self.role, &request, now_ns);
            }
        }
        true
    }

    fn is_abandoned(&self, review: &Review) -> bool {
        let idle_ns = review.now_ns.saturating_sub(self.active_ns);
        if self.connection.is_closed() && idle_ns > LINGER_NS {
            return true;
        }
        if !self.established {
            return idle_ns > SYN_SILENCE_NS;
        }
        let closing_is_reported = self.syn.is_some() && self.active_ns > review.last_loss_ns;
        !closing_is_reported && idle_ns > IDLE_NS
    }

    /// Whether it is a SYN that led to nothing for a second, which is all that a flood leaves.
    pub fn is_stale_syn(&self, now_ns: u64) -> bool {
        !self.established && now_ns.saturating_sub(self.active_ns) > SECOND
    }
}

pub struct Review {
    pub now_ns: u64,
    pub last_loss_ns: u64,
}

pub fn direction(event: &Event) -> Direction {
    let is_client = event.flow.caller != 0;
    if is_client == (event.flags & flag::OUTBOUND != 0) {
        Direction::ToServer
    } else {
        Direction::ToClient
    }
}

pub fn is_opening(event: &Event) -> bool {
    event.flags & flag::SYN != 0 && direction(event) == Direction::ToServer
}
