//! Damaged traffic in every protocol.

use sre_wire::{Outcome, Protocol};

use crate::http1::{get, reply};
use crate::script::*;
use crate::{fastcgi, http2, memcached, mongodb, mysql, postgres, redis};

pub fn dialogues() -> [(Protocol, Dialogue); 9] {
    let turn = |n: u16| {
        [
            client(get(&format!("/{n}"))),
            server(reply(200 + n, "body")),
        ]
    };
    [
        (Protocol::Http, (0..4).flat_map(turn).collect()),
        (Protocol::Http, http2::dialogue()),
        (Protocol::Redis, redis::dialogue()),
        (Protocol::Postgres, postgres::dialogue()),
        (Protocol::Mysql, mysql::dialogue()),
        (Protocol::Fastcgi, fastcgi::dialogue()),
        (Protocol::Memcached, memcached::text()),
        (Protocol::Memcached, memcached::binary()),
        (Protocol::Mongodb, mongodb::dialogue()),
    ]
}

#[test]
fn corrupt_bytes_cause_no_panic_and_leave_nothing_open() {
    for (protocol, clean) in dialogues() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut dialogue = clean.clone();
            for _ in 0..3 {
                let bytes = &mut dialogue[random.usize(..clean.len())].1;
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(..);
            }
            let mut wire = over_bad_network(protocol, &dialogue, seed);
            wire.fin(ToServer).fin(ToClient).after(1000);
            assert!(
                wire.connection.is_closed() && wire.waiting().is_empty(),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_gap_anywhere_invents_no_result() {
    for (protocol, dialogue) in dialogues() {
        let truth = over_bad_network(protocol, &dialogue, 0).lines();
        for (damaged, (_, message)) in dialogue.iter().enumerate() {
            for kept in 0..message.len() {
                let mut wire = Wire::open(protocol);
                for (index, (direction, bytes)) in dialogue.iter().enumerate() {
                    let kept = if index == damaged { kept } else { bytes.len() };
                    wire.send(*direction, &bytes[..kept])
                        .gap(*direction, (bytes.len() - kept) as u32);
                }
                wire.fin(ToClient)
                    .after(1000)
                    .seen
                    .retain(|seen| seen.outcome != Outcome::Unknown);
                for line in wire.lines() {
                    // A statement's verb or a request's path may have been lost with the gap.
                    let is_true = truth.iter().any(|real| {
                        let mut words = real.split(' ');
                        let mut known = line
                            .split(' ')
                            .filter(|word| !["_OTHER", "EXECUTE"].contains(word));
                        known.all(|word| words.any(|other| other == word))
                    });
                    assert!(
                        is_true,
                        "{line}, with a gap at byte {kept} of message {damaged}"
                    );
                }
            }
        }
    }
}
