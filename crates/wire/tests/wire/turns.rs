use sre_wire::Protocol::{Auto, Https, Tcp};

use crate::http1::{get, reply};
use crate::http2::{PREFACE, Peer, settings};
use crate::script::*;

fn record(kind: u8, len: u16) -> Vec<u8> {
    [&[kind, 3, 3][..], &len.to_be_bytes(), &vec![0; len.into()]].concat()
}

fn sniffing() -> Wire {
    Wire::open(Auto)
}

#[test]
fn each_change_of_speaker_is_a_request() {
    let dialogue = vec![
        server("greeting"),
        client("one"),
        server("first"),
        client("two"),
        server("second"),
    ];
    check(Tcp, &dialogue, &["TCP Ok"; 2]);
}

#[test]
fn a_reply_ends_at_its_last_byte() {
    let mut wire = Wire::open(Tcp);
    assert_eq!(wire.client("ask").after(5).waiting(), ["TCP"]);
    let seen = wire.server("an").after(5).server("swer").after(1000).seen[0];
    assert_eq!((seen.first_byte_ns, seen.ended_ns), (Some(5 * MS), 10 * MS));
}

#[test]
fn endings_without_a_reply() {
    let asked = || {
        let mut wire = Wire::open(Tcp);
        wire.client("ask");
        wire
    };
    assert_eq!(asked().rst(ToClient).lines(), ["TCP Dropped"]);
    assert_eq!(
        asked().after(900).fin(ToServer).after(2000).lines(),
        ["TCP Unanswered"]
    );
    assert_eq!(asked().after(60_000).lines(), ["TCP Unknown"]);
    assert!(
        asked().fin(ToServer).fin(ToClient).seen.is_empty(),
        "a goodbye"
    );
}

#[test]
fn a_tls_handshake_acknowledgement_or_goodbye_is_no_request() {
    for protocol in [Https, Tcp] {
        let mut wire = Wire::open(protocol);
        assert_eq!(wire.client(record(0x16, 300)).waiting(), ["TLS"]);
        wire.server(record(0x16, 900))
            .client([record(0x14, 1), record(0x17, 69)].concat());
        assert!(wire.after(1000).waiting().is_empty());
        wire.client(record(0x17, 200))
            .after(7)
            .server(record(0x17, 500));
        assert!(
            wire.client(record(0x17, 26))
                .after(5000)
                .waiting()
                .is_empty()
        );
        wire.client(record(0x17, 19))
            .server(record(0x17, 19))
            .fin(ToClient);
        assert_eq!(wire.lines(), ["TLS Ok"]);
        assert_eq!(wire.seen[0].ended_ns - wire.seen[0].started_ns, 7 * MS);
    }
}

#[test]
fn a_finished_that_comes_alone_is_no_request() {
    let mut hello = record(0x16, 204);
    hello[5..9].copy_from_slice(&[1, 0, 0, 200]);
    let (finished, request) = (record(0x17, 53), record(0x17, 200));
    for (retry, ticket) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut wire = Wire::open(Tcp);
        wire.client(&hello);
        if retry {
            wire.server(record(0x16, 90))
                .client([&[0x14, 3, 3, 0, 1, 1][..], &hello].concat());
        }
        wire.server(record(0x16, 900)).client(&finished);
        if ticket {
            wire.server(record(0x17, 180));
        }
        wire.after(3)
            .client(&request)
            .after(7)
            .server(record(0x17, 500))
            .fin(ToClient);
        assert_eq!(wire.lines(), ["TLS Ok"], "retry {retry}, ticket {ticket}");
        assert_eq!(wire.seen[0].ended_ns - wire.seen[0].started_ns, 7 * MS);
    }
}

#[test]
fn sniffing_finds_http_and_leaves_the_rest_to_turns() {
    assert_eq!(
        sniffing().client(get("/a")).server(reply(502, "")).lines(),
        ["GET /a 502 Error"]
    );
    assert_eq!(
        sniffing()
            .client("GET key\r\n")
            .server("$-1\r\n")
            .after(1000)
            .lines(),
        ["TCP Ok"]
    );
    for greeting in [settings(), Vec::new()] {
        let mut wire = sniffing();
        wire.server(greeting)
            .client([PREFACE, &Peer::default().get(1, "/a")].concat());
        assert_eq!(
            wire.server(Peer::default().status(1, "200")).lines(),
            ["GET /a 200 Ok"]
        );
    }
}

#[test]
fn payload_is_not_needed_for_long() {
    let mut wire = sniffing();
    for _ in 0..3 {
        wire.client("ask").server("answer");
    }
    assert!(wire.skipped(ToServer) > 1 << 20 && wire.skipped(ToClient) > 1 << 20);
    assert!(
        sniffing()
            .client("ask")
            .server("answer")
            .gap(ToClient, 1 << 20)
            .skipped(ToClient)
            > 1 << 20
    );
}

#[test]
fn a_tls_client_that_gives_up_politely_is_still_unanswered() {
    let mut wire = Wire::open(Https);
    wire.client(record(0x17, 200))
        .after(3000)
        .client(record(0x17, 19))
        .fin(ToServer);
    assert_eq!(
        wire.server(record(0x17, 19)).fin(ToClient).lines(),
        ["TLS Unanswered"]
    );
}
