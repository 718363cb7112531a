//! A TLS connection whose plaintext its library reports.
//!
//! Requests come from the plaintext. The socket still tells when they arrived, how the
//! connection ended, and what a frozen server has not read.

use sre_ebpf::{Event, flag};
use sre_wire::{Direction, Exchange, Outcome, Protocol};

use crate::stream::{Claim, Outlet, Stream, direction};
use crate::tally::Role;

pub struct Plaintext {
    stream: Stream,
    reading: Reading,
    /// When ciphertext last arrived.
    arrived_ns: u64,
    /// Ciphertext has left since the last plaintext, as with `SSL_sendfile` or a slow client.
    sending_unseen: bool,
    /// By direction.
    next_seq: [u32; 2],
    /// The client's FIN, if it overtook bytes that the server has yet to read.
    held_fin: Option<Event>,
}

/// Claims, of the ciphertext's turns, those that ended before the server read them.
struct Reading {
    role: Role,
    last_read_ns: u64,
    /// A turn was counted, so its plaintext must not be if the server wakes up.
    given_up: bool,
}

impl Claim for &mut Reading {
    fn claim(&mut self, turn: &Exchange<'_>) -> Option<Role> {
        let unread = turn.first_byte_ns.is_none() && turn.started_ns > self.last_read_ns;
        let ended = matches!(turn.outcome, Outcome::Unanswered | Outcome::Dropped);
        self.given_up |= unread && ended;
        (unread && ended).then_some(self.role)
    }
}

impl Plaintext {
    pub fn new(role: Role, hello: &Event, outlet: &Outlet) -> Self {
        let mut stream = Stream::new(Protocol::Http, outlet);
        stream.open(0, hello.time_ns);
        Self {
            stream,
            reading: Reading {
                role,
                last_read_ns: hello.time_ns,
                given_up: false,
            },
            arrived_ns: 0,
            sending_unseen: false,
            next_seq: [1; 2],
            held_fin: None,
        }
    }

    pub fn handle(
        &mut self,
        event: &Event,
        payload: &[u8],
        cipher: &mut Stream,
        outlet: &mut Outlet,
    ) {
        let inbound = direction(event) == Direction::ToServer;
        if event.flags & flag::PLAINTEXT != 0 {
            return self.read(event, payload, outlet);
        }
        cipher.push(event, payload, outlet, &mut self.reading);
        if inbound && event.len > 0 {
            self.arrived_ns = event.time_ns;
        }
        self.sending_unseen |= !inbound && event.len > 0;
        if event.flags & (flag::FIN | flag::RST) == 0 {
            return;
        }
        if inbound && event.flags & flag::RST == 0 && self.has_unread() {
            self.held_fin = Some(*event);
        } else {
            self.release_fin(outlet);
            self.pass_ending(event, outlet);
        }
    }

    fn read(&mut self, event: &Event, payload: &[u8], outlet: &mut Outlet) {
        if self.reading.given_up {
            return;
        }
        let (direction, mut event) = (direction(event), *event);
        if direction == Direction::ToServer {
            self.reading.last_read_ns = event.time_ns;
            // The time that it spent in the socket's queue is part of its latency.
            event.time_ns = self.arrived_ns;
        } else {
            self.sending_unseen = false;
            self.release_fin(outlet);
        }
        self.next_seq[direction as usize] = event.seq.wrapping_add(event.len);
        self.stream.push(&event, payload, outlet, self.reading.role);
        if self.stream.waiting().next().is_some() {
            self.release_fin(outlet);
        }
    }

    fn release_fin(&mut self, outlet: &mut Outlet) {
        if let Some(fin) = self.held_fin.take() {
            self.pass_ending(&fin, outlet);
        }
    }

    fn pass_ending(&mut self, event: &Event, outlet: &mut Outlet) {
        if self.sending_unseen {
            self.stream.note_drained(false, event.time_ns);
        }
        let ending = Event {
            seq: self.next_seq[direction(event) as usize],
            len: 0,
            ..*event
        };
        self.stream.push(&ending, &[], outlet, self.reading.role);
    }

    fn has_unread(&self) -> bool {
        self.arrived_ns > self.reading.last_read_ns && self.stream.waiting().next().is_none()
    }

    /// The stream that knows what is waiting.
    pub fn telling<'a>(&'a self, cipher: &'a Stream) -> &'a Stream {
        if self.has_unread() {
            cipher
        } else {
            &self.stream
        }
    }

    /// The stream that knows how far a body has come, if any does.
    pub fn bodies(&mut self) -> Option<&mut Stream> {
        (!self.sending_unseen).then_some(&mut self.stream)
    }

    pub fn expire(&mut self, now_ns: u64, cipher: &mut Stream, outlet: &mut Outlet) {
        cipher.expire(now_ns, outlet, &mut self.reading);
        self.stream.expire(now_ns, outlet, self.reading.role);
    }

    pub fn end(&mut self, now_ns: u64, outcome: Outcome, cipher: &mut Stream, outlet: &mut Outlet) {
        cipher.end(now_ns, outcome, outlet, &mut self.reading);
        self.stream.end(now_ns, outcome, outlet, self.reading.role);
    }

    /// Starts afresh from whatever comes next.
    pub fn rejoin(&mut self, outlet: &Outlet) {
        self.stream = Stream::new(Protocol::Http, outlet);
    }

    pub fn is_closed(&self) -> bool {
        self.stream.is_closed()
    }
}
