//! Replies that stop after their head, and those that are meant to refuse.

use sre_wire::Protocol::Http;

use crate::http1::get;
use crate::script::*;

fn begun(header: &str) -> Wire {
    let mut wire = Wire::open(Http);
    wire.client(get("/a"));
    wire.server(format!("HTTP/1.1 200 OK\r\n{header}\r\n\r\n"));
    wire
}

#[test]
fn a_pause_is_the_servers_only_if_the_client_has_kept_up() {
    for drained in [true, false] {
        let mut wire = begun("Content-Length: 9");
        assert_eq!(wire.after(900).paused(), 0);
        assert_eq!(wire.after(200).paused(), 1);
        assert_eq!(wire.connection.stalled(wire.now_ns).count(), 0);
        wire.connection.note_drained(drained, wire.now_ns);
        let stalled = wire.connection.stalled(wire.now_ns).count();
        assert_eq!(stalled, usize::from(drained));
        assert_eq!(wire.rst(ToServer).seen[0].stall.is_some(), drained);
    }
}

#[test]
fn a_client_that_closes_in_a_pause_gave_up() {
    for (header, declared) in [("Content-Length: 9", true), ("Connection: close", false)] {
        let seen = begun(header).after(1500).fin(ToServer).seen[0];
        assert_eq!(seen.stall.unwrap().declared, declared);
    }
}

#[test]
fn an_event_stream_and_a_throttled_download_do_not_pause() {
    assert_eq!(
        begun("Content-Type: text/event-stream")
            .after(9000)
            .paused(),
        0
    );
    let mut wire = begun("Content-Length: 9");
    assert_eq!(wire.after(900).server(".").after(1700).paused(), 0);
    assert_eq!(wire.gap(ToClient, 1).after(3000).paused(), 0);
    assert_eq!(wire.after(1000).paused(), 1);
}

#[test]
fn retry_after_marks_a_refusal_as_intended() {
    let mut wire = Wire::open(Http);
    for head in [
        "503 X\r\nretry-AFTER: 1",
        "429 X\r\nRetry-After: 1",
        "503 X",
        "301 X\r\nRetry-After: 1",
    ] {
        wire.client(get("/a"));
        wire.server(format!("HTTP/1.1 {head}\r\nContent-Length: 0\r\n\r\n"));
    }
    let intended: Vec<bool> = wire.seen.iter().map(|seen| seen.intended).collect();
    assert_eq!(intended, [true, true, false, false]);
}
