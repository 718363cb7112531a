//! One end of one connection.

use sre_ebpf::{Event, flag};
use sre_wire::{Outcome, Protocol};

use crate::host::{MILLISECOND, SECOND};
use crate::plaintext::Plaintext;
use crate::stream::{Outlet, Review, Stream, is_opening};
use crate::tally::Role;

/// A connect that is given up sooner is the caller's choice, as when it races two addresses.
const PATIENT_CONNECT_NS: u64 = 100 * MILLISECOND;
/// A client that still wants to connect repeats its SYN at least this often.
const SYN_SILENCE_NS: u64 = 70 * SECOND;
/// For flows whose closing the probe may not report.
const IDLE_NS: u64 = 600 * SECOND;
const LINGER_NS: u64 = 10 * SECOND;

pub struct Flow {
    pub role: Role,
    protocol: Protocol,
    stream: Stream,
    /// Set if a TLS library shows what `stream` hides.
    plaintext: Option<Box<Plaintext>>,
    /// The client's first sequence number, if its SYN was seen.
    pub syn: Option<u32>,
    opened_ns: u64,
    active_ns: u64,
    established: bool,
    /// With payload, since the last review.
    segments: u64,
    /// The sequence number after all that this end has sent.
    sent_until: Option<u32>,
    /// When the socket went. The RST of an abort is sent just after that.
    pub gone_ns: Option<u64>,
    /// Whether a failure to connect says anything about the callee.
    pub connect_matters: bool,
}

impl Flow {
    pub fn new(role: Role, protocol: Protocol, first: &Event, outlet: &Outlet) -> Self {
        let syn = is_opening(first).then_some(first.seq);
        Self {
            role,
            protocol,
            stream: stream_for(role, protocol, outlet),
            plaintext: None,
            syn,
            opened_ns: first.time_ns,
            active_ns: first.time_ns,
            established: syn.is_none(),
            segments: 0,
            sent_until: None,
            gone_ns: None,
            connect_matters: true,
        }
    }

    /// For a connection that has sent nothing but its SYN, once its true callee is known.
    pub fn redirect(&mut self, role: Role, protocol: Protocol, outlet: &Outlet) {
        let Some(seq) = self.syn.filter(|_| !self.established) else {
            return;
        };
        (self.role, self.protocol) = (role, protocol);
        self.stream = Stream::new(self.protocol, outlet);
        self.stream.open(seq, self.opened_ns);
    }

    pub fn handle(&mut self, event: &Event, payload: &[u8], outlet: &mut Outlet) {
        self.active_ns = event.time_ns;
        if event.len > 0 && event.flags & (flag::PLAINTEXT | flag::UNIX) == 0 {
            self.segments += 1;
            self.follow_budget(event, outlet);
        }
        if event.flags & (flag::STREAM | flag::UNIX) == flag::OUTBOUND {
            self.follow_sending(event, outlet);
        }
        if !self.established {
            self.follow_handshake(event, outlet);
            if self.established {
                self.stream.establish(event.time_ns);
                self.time_handshake(event, outlet);
            }
        }
        if event.flags & flag::ESTABLISHED != 0 {
            return;
        }
        if event.flags & flag::OPENED != 0 {
            self.plaintext = Some(Box::new(Plaintext::new(self.role, event, outlet)));
        }
        match &mut self.plaintext {
            Some(plaintext) => plaintext.handle(event, payload, &mut self.stream, outlet),
            None if event.flags & flag::PLAINTEXT != 0 => {}
            None => self.stream.push(event, payload, outlet, self.role),
        }
        if let Role::Server { client, .. } = &mut self.role
            && let Some(named) = self.stream.proxied_client()
        {
            *client = named;
        }
    }

    /// A request in flight is counted, with an unknown outcome.
    fn follow_budget(&mut self, event: &Event, outlet: &mut Outlet) {
        let mut role = self.role;
        let wanted = event.flags & flag::SKIMMED != 0;
        if let Role::Server { is_skimmed, .. } = &mut role
            && std::mem::replace(is_skimmed, wanted) != wanted
        {
            self.end(event.time_ns, Outcome::Unknown, outlet);
            (self.role, self.plaintext) = (role, None);
            self.stream = stream_for(role, self.protocol, outlet);
        }
    }

    fn count_segments(&mut self, outlet: &mut Outlet) {
        if let segments @ 1.. = std::mem::take(&mut self.segments) {
            (outlet.tally).note_transport(self.role, |it| it.segments += segments);
        }
    }

    fn follow_sending(&mut self, event: &Event, outlet: &mut Outlet) {
        let len = event.len + u32::from(event.flags & flag::SYN != 0);
        let is_old = |until: u32| until.wrapping_sub(event.seq).cast_signed() > 0;
        if len > 0 && self.sent_until.is_some_and(is_old) {
            (outlet.tally).note_transport(self.role, |it| it.retransmits += 1);
        } else if len > 0 {
            self.sent_until = Some(event.seq.wrapping_add(len));
        }
    }

    fn time_handshake(&self, last: &Event, outlet: &mut Outlet) {
        if last.flags & (flag::SYN | flag::ESTABLISHED) != 0 && last.flags & flag::UNIX == 0 {
            outlet.tally.note_transport(self.role, |it| {
                it.handshakes += 1;
                it.handshakes_ns += last.time_ns.saturating_sub(self.opened_ns);
            });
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

    pub fn is_finished(&self) -> bool {
        self.stream.is_closed() && self.plaintext.as_ref().is_none_or(|p| p.is_closed())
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
        self.count_segments(outlet);
        match &mut self.plaintext {
            Some(plaintext) => plaintext.end(now_ns, outcome, &mut self.stream, outlet),
            None => self.stream.end(now_ns, outcome, outlet, self.role),
        }
    }

    /// Reports what is waiting. Returns whether the flow is worth keeping.
    pub fn review(
        &mut self,
        review: &Review,
        queue_full: bool,
        is_drained: impl FnOnce() -> Option<bool>,
        outlet: &mut Outlet,
    ) -> bool {
        if self.gone_ns.is_some() {
            return true;
        }
        let now_ns = review.now_ns;
        self.count_segments(outlet);
        match &mut self.plaintext {
            Some(plaintext) => plaintext.expire(now_ns, &mut self.stream, outlet),
            None => self.stream.expire(now_ns, outlet, self.role),
        }
        if self.is_abandoned(review) || !outlet.tally.knows(self.role) {
            self.end(now_ns, Outcome::Unknown, outlet);
            return false;
        }

        if !self.established {
            // A SYN also stays alone when a scanner sends it, or when accept is deferred.
            let unanswered = queue_full || matches!(self.role, Role::Client(_));
            let trusted = self.active_ns > review.last_loss_ns;
            if unanswered && trusted && self.connect_matters && !self.is_finished() {
                outlet
                    .tally
                    .note_connecting(self.role, self.opened_ns, now_ns);
            }
            return true;
        }
        let stream = self
            .plaintext
            .as_ref()
            .map_or(&self.stream, |p| p.telling(&self.stream));
        if stream
            .waiting()
            .any(|request| request.received_ns <= review.last_loss_ns)
        {
            // Its reply may have been lost, and later ones would pair with the wrong requests.
            self.end(now_ns, Outcome::Unknown, outlet);
            self.stream = stream_for(self.role, self.protocol, outlet);
            if let Some(plaintext) = &mut self.plaintext {
                plaintext.rejoin(outlet);
            }
        } else {
            for request in stream.waiting() {
                outlet.tally.note_waiting(self.role, &request, now_ns);
            }
            let bodies = match &mut self.plaintext {
                Some(plaintext) => plaintext.bodies(),
                None => Some(&mut self.stream),
            };
            if let Some(stream) = bodies {
                stream.review_stalls(self.role, review, is_drained, &mut outlet.tally);
            }
        }
        true
    }

    fn is_abandoned(&self, review: &Review) -> bool {
        let idle_ns = review.now_ns.saturating_sub(self.active_ns);
        if self.is_finished() && idle_ns > LINGER_NS {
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

fn stream_for(role: Role, protocol: Protocol, outlet: &Outlet) -> Stream {
    match role {
        Role::Server {
            is_skimmed: true, ..
        } if protocol != Protocol::Https => Stream::new(Protocol::Tcp, outlet),
        _ => Stream::new(protocol, outlet),
    }
}
