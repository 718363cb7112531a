//! Plays a fuzzer's bytes as the segments of one connection.

use sre_wire::{Connection, Direction, Exchange, Outcome, Protocol, Segment};

/// Whole messages that the fuzzer may splice in, to get deep into a protocol quickly.
pub type Phrases = &'static [&'static [u8]];

pub fn connection(protocol: Protocol) -> Connection {
    Connection::new(protocol, "mark".into())
}

fn check(exchange: Exchange<'_>) {
    let replied_ns = exchange.first_byte_ns.unwrap_or(exchange.ended_ns);
    let times = [
        exchange.started_ns,
        exchange.received_ns,
        replied_ns,
        exchange.ended_ns,
    ];
    assert!(times.is_sorted(), "{exchange:?}");
    assert!(exchange.path.len() <= 512, "{exchange:?}");
    let unanswered = [Outcome::Unanswered, Outcome::Dropped, Outcome::Unknown];
    assert!(
        exchange.status == 0 || !unanswered.contains(&exchange.outcome),
        "{exchange:?}"
    );
}

/// Each step of the script is an action, an argument and perhaps a payload.
pub fn play(mut connection: Connection, phrases: Phrases, mut script: &[u8]) {
    let mut next_seqs = [u32::MAX - 40; 2];
    let mut now_ns: u64 = 0;
    while let [action, argument, rest @ ..] = script {
        script = rest;
        now_ns += 1_000_000;
        let direction = [Direction::ToServer, Direction::ToClient][usize::from(action & 1)];
        let next_seq = &mut next_seqs[direction as usize];
        let (action, argument) = (action >> 1 & 15, usize::from(*argument));
        let payload: &[u8] = match action {
            0..=4 => phrases[argument % phrases.len()],
            5..=8 => script
                .split_off(..argument.min(script.len()))
                .unwrap_or_default(),
            _ => &[],
        };
        let mut segment = Segment {
            direction,
            seq: *next_seq,
            len: payload.len() as u32,
            payload,
            syn: action == 9,
            fin: action == 10,
            rst: action == 11,
            time_ns: now_ns,
        };
        match action {
            12 => segment.len = argument as u32,
            13 => {
                segment.len = connection
                    .skip_until(direction)
                    .map_or(0, |end| end.wrapping_sub(*next_seq))
            }
            14 => *next_seq = next_seq.wrapping_add_signed((argument as i8).into()),
            15 => {
                now_ns += argument as u64 * 100_000_000;
                connection.expire(now_ns, &mut check);
            }
            _ => {}
        }
        *next_seq = next_seq
            .wrapping_add(segment.len)
            .wrapping_add(segment.syn.into());
        connection.push(&segment, &mut check);
        if segment.syn {
            connection.establish(now_ns);
        }
        assert!(
            connection
                .stalled(now_ns)
                .all(|reply| reply.since_ns() <= now_ns)
        );
        assert!(
            connection
                .waiting()
                .all(|waiting| waiting.received_ns <= now_ns)
        );
    }
    connection.close(now_ns, Outcome::Unknown, &mut check);
    assert!(connection.is_closed() && connection.waiting().next().is_none());
}
