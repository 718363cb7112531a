use sre_wire::Protocol::{self, Auto};

use crate::damage::dialogues;
use crate::script::*;
use crate::{http2, mysql};

fn play(mut wire: Wire, dialogue: &Dialogue) -> Vec<String> {
    for (direction, bytes) in dialogue {
        wire.send(*direction, bytes);
    }
    wire.after(1000).lines()
}

#[test]
fn every_protocol_is_read_the_same_when_it_is_not_named() {
    for (protocol, dialogue) in dialogues() {
        let named = play(Wire::open(protocol), &dialogue);
        assert!(!named.is_empty());
        assert_eq!(play(Wire::open(Auto), &dialogue), named, "{protocol:?}");
    }
}

#[test]
fn a_connection_joined_midway_is_recognised_too() {
    let query = vec![client(mysql::query("SELECT 1")), server(mysql::ok(1, 0))];
    let (mut asks, mut answers) = (http2::Peer::default(), http2::Peer::default());
    let stream = vec![client(asks.get(9, "/a")), server(answers.status(9, "500"))];
    assert_eq!(play(Wire::midway(Auto), &query), ["SELECT Ok"]);
    assert_eq!(play(Wire::midway(Auto), &stream), ["GET /a 500 Error"]);
    let mut wire = Wire::midway(Auto);
    wire.client("*3\r\n$5\r\nBRPOP\r\n$1\r\nq\r\n$1\r\n0\r\n");
    assert!(wire.after(5000).waiting().is_empty());
}

#[test]
fn other_bytes_are_left_to_turns() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = (0..2000).map(|n| (0..=n % 80).map(|_| random.u8(..)).collect::<Vec<u8>>());
    let texts = [
        "EHLO a\r\n",
        "SSH-2.0-x\r\n",
        "stats\r\n",
        "CONNECT {}\r\n",
        "AMQP\0\0\x09\x01",
    ];
    for bytes in noise.chain(texts.map(Vec::from)) {
        let dialogue = vec![client(&bytes), server("answer")];
        let expected = play(Wire::midway(Protocol::Tcp), &dialogue);
        assert_eq!(play(Wire::midway(Auto), &dialogue), expected, "{bytes:?}");
    }
}
