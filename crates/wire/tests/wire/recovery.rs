//! Midway joins, lost events and garbage.

use sre_wire::Outcome;
use sre_wire::Protocol::Http;

use crate::http1::{get, reply};
use crate::script::*;

fn exchange<'a>(wire: &'a mut Wire, path: &str, status: u16) -> &'a mut Wire {
    wire.client(get(path)).server(reply(status, ""))
}

#[test]
fn a_midway_join_starts_at_the_next_request() {
    let mut wire = Wire::midway(Http);
    wire.client("the end of an upload")
        .server(reply(500, ""))
        .client("TAIL")
        .server("tail");
    assert_eq!(
        exchange(&mut wire, "/a", 200).after(1000).lines(),
        ["GET /a 200 Ok"]
    );
    assert_eq!(
        exchange(&mut wire, "/b", 404).lines()[1..],
        ["GET /b 404 Ok"]
    );
    assert_eq!(wire.connection.take_losses(), 0);
}

#[test]
fn a_midway_join_gives_no_request_the_reply_to_an_unseen_one() {
    for unseen in 1..4 {
        for seen in 1..4 {
            let mut wire = Wire::midway(Http);
            wire.client(get("/a").repeat(seen));
            wire.server(reply(500, "").repeat(unseen) + &reply(200, "").repeat(seen));
            exchange(&mut wire, "/b", 201);
            wire.client(get("/c").repeat(2))
                .server(reply(202, "").repeat(2));
            let mut expected = vec!["GET /a Unknown"; seen];
            expected.extend(["GET /b 201 Ok", "GET /c 202 Ok", "GET /c 202 Ok"]);
            assert_eq!(wire.lines(), expected);
        }
    }
}

#[test]
fn a_lost_reply_makes_only_its_own_request_unknown() {
    let mut wire = Wire::open(Http);
    wire.client(get("/a")).lose(ToClient, 38);
    exchange(&mut wire, "/b", 500);
    exchange(&mut wire, "/c", 200);
    assert!(wire.after(1000).waiting().is_empty() && wire.seen.is_empty());
    let lines = wire.after(1000).lines();
    assert_eq!(lines, ["GET /a Unknown", "GET /b Unknown", "GET /c 200 Ok"]);
    assert_eq!(wire.connection.take_losses(), 1);
}

#[test]
fn a_lost_last_reply_is_no_dropped_request() {
    for resets in [false, true] {
        let mut wire = Wire::open(Http);
        wire.client(get("/a")).lose(ToClient, 38);
        let wire = if resets {
            wire.rst(ToClient)
        } else {
            wire.fin(ToClient)
        };
        assert_eq!(wire.after(2000).lines(), ["GET /a Unknown"]);
    }
}

#[test]
fn a_lost_request_is_unknown_and_the_next_is_paired() {
    let mut wire = Wire::open(Http);
    exchange(&mut wire, "/a", 200)
        .lose(ToServer, 30)
        .server(reply(500, ""));
    exchange(&mut wire, "/c", 201).after(2000);
    assert_eq!(
        wire.lines(),
        ["GET /a 200 Ok", "_OTHER Unknown", "GET /c 201 Ok"]
    );
}

#[test]
fn lengths_without_payload_still_count_each_turn() {
    let mut wire = Wire::open(Http);
    for _ in 0..3 {
        wire.gap(ToServer, 30).gap(ToServer, 5).gap(ToClient, 40);
    }
    assert_eq!(wire.lines(), ["_OTHER Unknown"; 3]);
    assert_eq!(
        exchange(&mut wire, "/a", 200).after(1000).lines()[3..],
        ["GET /a 200 Ok"]
    );
}

#[test]
fn a_hole_in_a_declared_body_is_harmless() {
    let mut wire = Wire::open(Http);
    wire.client(get("/a"))
        .server("HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n");
    wire.lose(ToClient, 999).server(".").after(2000);
    assert_eq!(wire.lines(), ["GET /a 200 Ok"]);
    assert_eq!(
        (wire.seen[0].ended_ns, wire.connection.take_losses()),
        (0, 0)
    );
}

#[test]
fn a_hole_holds_back_only_so_much() {
    let mut wire = Wire::open(Http);
    wire.client(get("/a")).lose(ToClient, 38);
    for _ in 0..300 {
        exchange(&mut wire, "/b", 200);
    }
    assert_eq!(wire.seen.len(), 301);
}

#[test]
fn a_request_is_received_when_its_hole_is_filled() {
    let mut wire = Wire::open(Http);
    let late = wire.client("GET /a ").segment(ToServer, b"HTTP/1.1");
    wire.client("\r\n\r\n")
        .after(200)
        .push(late)
        .server(reply(200, ""));
    assert_eq!(wire.seen[0].received_ns, 200 * MS);
}

#[test]
fn garbage_is_a_loss_and_never_an_error() {
    let endless = format!("GET /a HTTP/1.1\r\nA: {}", "a".repeat(1 << 20));
    for garbage in [
        "\x16\x03\x01\x02\x00\x01",
        "hello there\r\n",
        "GET /a HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "GET /a HTTP/1.1\r\nContent-Length: 99999999999999999999999\r\n\r\n",
        "PUT /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        &endless,
    ] {
        let mut wire = Wire::open(Http);
        wire.client(garbage).server(reply(500, ""));
        exchange(&mut wire, "/b", 200).after(1000);
        let outcomes: Vec<Outcome> = wire.seen.iter().map(|seen| seen.outcome).collect();
        assert_eq!(outcomes, [Outcome::Unknown, Outcome::Ok]);
        assert_eq!(wire.connection.take_losses(), 1);
    }
}

#[test]
fn a_reply_in_another_protocol_is_unknown() {
    let mut wire = Wire::open(Http);
    wire.client(get("/a")).server("SSH-2.0").fin(ToClient);
    assert_eq!(wire.lines(), ["GET /a Unknown"]);
}

#[test]
fn endless_pipelining_is_counted_in_bounded_memory() {
    let mut wire = Wire::open(Http);
    for _ in 0..20_000 {
        wire.client(get("/a"));
    }
    assert!(wire.waiting().len() <= 16_384);
    assert_eq!(wire.close(Outcome::Unknown).seen.len(), 20_000);
}
