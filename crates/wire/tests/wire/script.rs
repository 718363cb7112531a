//! Plays both ends of a connection.

use sre_wire::{Connection, Direction, Exchange, Outcome, Protocol, Segment};

pub use Direction::{ToClient, ToServer};

pub const MS: u64 = 1_000_000;
pub const MARK: &str = "mark-of-this-run";

/// What each side sends, in order.
pub type Dialogue = Vec<(Direction, Vec<u8>)>;

pub fn client(bytes: impl AsRef<[u8]>) -> (Direction, Vec<u8>) {
    (ToServer, bytes.as_ref().to_vec())
}

pub fn server(bytes: impl AsRef<[u8]>) -> (Direction, Vec<u8>) {
    (ToClient, bytes.as_ref().to_vec())
}

pub struct Wire {
    pub connection: Connection,
    pub now_ns: u64,
    pub seq: [u32; 2],
    pub seen: Vec<Exchange<'static>>,
}

fn keep(seen: &mut Vec<Exchange<'static>>) -> impl FnMut(Exchange<'_>) {
    |exchange| {
        assert!(exchange.started_ns <= exchange.received_ns);
        assert!(exchange.received_ns <= exchange.first_byte_ns.unwrap_or(exchange.ended_ns));
        assert!(exchange.first_byte_ns.unwrap_or(0) <= exchange.ended_ns);
        let path: &'static str = exchange.path.to_owned().leak();
        seen.push(Exchange { path, ..exchange });
    }
}

/// Statements and queries have tests of their own.
fn route(path: &str) -> &str {
    let is_path = path.starts_with(['/', '*']);
    path.split('?')
        .next()
        .filter(|_| is_path)
        .unwrap_or_default()
}

impl Wire {
    pub fn around(connection: Connection) -> Self {
        Self {
            connection,
            now_ns: 0,
            // Every test crosses the end of the sequence space.
            seq: [u32::MAX - 20, u32::MAX - 9],
            seen: Vec::new(),
        }
    }

    pub fn midway(protocol: Protocol) -> Self {
        Self::around(Connection::new(protocol, MARK.into()))
    }

    pub fn open(protocol: Protocol) -> Self {
        Self::midway(protocol).handshake()
    }

    pub fn handshake(mut self) -> Self {
        for direction in [ToServer, ToClient] {
            let segment = self.segment(direction, b"");
            self.push(Segment {
                syn: true,
                ..segment
            });
            self.seq[direction as usize] += 1;
        }
        self.connection.establish(self.now_ns);
        self
    }

    /// The next segment of a stream, not yet pushed.
    pub fn segment<'a>(&mut self, direction: Direction, payload: &'a [u8]) -> Segment<'a> {
        let seq = self.seq[direction as usize];
        let len = payload.len() as u32;
        self.seq[direction as usize] = seq.wrapping_add(len);
        Segment {
            direction,
            seq,
            len,
            payload,
            syn: false,
            fin: false,
            rst: false,
            time_ns: 0,
        }
    }

    pub fn push(&mut self, segment: Segment<'_>) -> &mut Self {
        let segment = Segment {
            time_ns: self.now_ns,
            ..segment
        };
        self.connection.push(&segment, &mut keep(&mut self.seen));
        self
    }

    pub fn send(&mut self, direction: Direction, bytes: impl AsRef<[u8]>) -> &mut Self {
        let segment = self.segment(direction, bytes.as_ref());
        self.push(segment)
    }

    pub fn client(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.send(ToServer, bytes)
    }

    pub fn server(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.send(ToClient, bytes)
    }

    /// A segment that is reported without its payload.
    pub fn gap(&mut self, direction: Direction, len: u32) -> &mut Self {
        let segment = self.segment(direction, b"");
        self.lose(direction, len).push(Segment { len, ..segment })
    }

    /// A segment that is not reported at all.
    pub fn lose(&mut self, direction: Direction, len: u32) -> &mut Self {
        self.seq[direction as usize] = self.seq[direction as usize].wrapping_add(len);
        self
    }

    pub fn fin(&mut self, direction: Direction) -> &mut Self {
        let segment = self.segment(direction, b"");
        self.lose(direction, 1).push(Segment {
            fin: true,
            ..segment
        })
    }

    pub fn rst(&mut self, direction: Direction) -> &mut Self {
        let segment = self.segment(direction, b"");
        self.push(Segment {
            rst: true,
            ..segment
        })
    }

    pub fn after(&mut self, milliseconds: u64) -> &mut Self {
        self.now_ns += milliseconds * MS;
        self.connection
            .expire(self.now_ns, &mut keep(&mut self.seen));
        self
    }

    pub fn close(&mut self, outcome: Outcome) -> &mut Self {
        self.connection
            .close(self.now_ns, outcome, &mut keep(&mut self.seen));
        self
    }

    /// How many of the next bytes the kernel would not copy.
    pub fn skipped(&self, direction: Direction) -> u32 {
        let until = self.connection.skip_until(direction);
        until.map_or(0, |until| until.wrapping_sub(self.seq[direction as usize]))
    }

    pub fn waiting(&self) -> Vec<String> {
        let waiting = self.connection.waiting();
        waiting
            .map(|w| format!("{} {}", w.method, route(w.path)).trim().to_owned())
            .collect()
    }

    pub fn paused(&self) -> usize {
        self.connection.paused(self.now_ns).count()
    }

    /// Each exchange as a line such as `GET /a 200 Ok`, leaving out what is empty.
    pub fn lines(&self) -> Vec<String> {
        let line = |exchange: &Exchange<'_>| {
            let status = exchange.status.to_string();
            let words = [
                exchange.method,
                route(exchange.path),
                status.trim_start_matches('0'),
                &format!("{:?}", exchange.outcome),
                exchange.error,
                if exchange.lasting { "lasting" } else { "" },
            ];
            let words: Vec<&str> = words.into_iter().filter(|word| !word.is_empty()).collect();
            words.join(" ")
        };
        self.seen.iter().map(line).collect()
    }
}

/// Checks a dialogue whole, split at every byte, byte by byte, and on a seeded bad network.
#[track_caller]
pub fn check(protocol: Protocol, dialogue: &Dialogue, expected: &[&str]) {
    let verify = |mut wire: Wire, how: &str| {
        wire.fin(ToClient).fin(ToServer);
        assert_eq!(wire.lines(), expected, "{how}");
        assert_eq!(wire.connection.take_losses(), 0, "{how}");
        assert!(wire.connection.is_closed(), "{how}");
    };
    let total: usize = dialogue.iter().map(|(_, bytes)| bytes.len()).sum();
    for split in 0..total {
        let mut wire = Wire::open(protocol);
        let mut left = split;
        for (direction, bytes) in dialogue {
            let (first, second) = bytes.split_at(left.min(bytes.len()));
            left = left.checked_sub(bytes.len()).unwrap_or(usize::MAX);
            wire.send(*direction, first).send(*direction, second);
        }
        verify(wire, &format!("split at {split}"));
    }
    for obeys_skips in [false, true] {
        let mut wire = Wire::open(protocol);
        for (direction, bytes) in dialogue {
            for byte in bytes {
                if obeys_skips && wire.skipped(*direction) > 0 {
                    wire.gap(*direction, 1);
                } else {
                    wire.send(*direction, [*byte]);
                }
            }
        }
        verify(wire, &format!("byte by byte, skipping: {obeys_skips}"));
    }
    for seed in 0..100 {
        verify(
            over_bad_network(protocol, dialogue, seed),
            &format!("seed {seed}"),
        );
    }
}

/// Splits each message at random, then shuffles, repeats and overlaps its segments.
pub fn over_bad_network(protocol: Protocol, dialogue: &Dialogue, seed: u64) -> Wire {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut wire = Wire::open(protocol);
    let mut sent: Vec<Segment<'_>> = Vec::new();
    for (direction, bytes) in dialogue {
        let whole = wire.segment(*direction, bytes);
        let part = |start: usize, end: usize| Segment {
            seq: whole.seq.wrapping_add(start as u32),
            len: (end - start) as u32,
            payload: &bytes[start..end],
            ..whole
        };
        let (mut segments, mut start) = (Vec::new(), 0);
        while start < bytes.len() {
            let end = bytes
                .len()
                .min(start + random.usize(1..bytes.len() / 4 + 8));
            segments.push(part(start, end));
            if random.u8(..4) == 0 {
                segments.push(part(
                    random.usize(..=start),
                    random.usize(end..=bytes.len()),
                ));
            }
            start = end;
        }
        random.shuffle(&mut segments);
        for segment in segments {
            sent.push(segment);
            wire.push(segment);
            if random.u8(..4) == 0 {
                wire.push(sent[random.usize(..sent.len())]);
            }
        }
    }
    wire
}
