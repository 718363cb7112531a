use sre_wire::Protocol::Http;

use crate::script::*;

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: shop\r\n\r\n")
}

pub fn reply(status: u16, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} Reason\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

#[test]
fn keep_alive_and_pipelining_pair_each_request_with_its_own_reply() {
    let dialogue = vec![
        client(get("/a")),
        server(reply(200, "one")),
        client(get("/b") + &get("/c") + &get("/d")),
        server(reply(404, "") + &reply(503, "three")),
        client(get("/e")),
        server(reply(201, "four") + &reply(302, "")),
    ];
    let expected = [
        "GET /a 200 Ok",
        "GET /b 404 Ok",
        "GET /c 503 Error",
        "GET /d 201 Ok",
        "GET /e 302 Ok",
    ];
    check(Http, &dialogue, &expected);
}

#[test]
fn heads_of_16_kb_and_long_targets() {
    let filler = "x".repeat(16 << 10);
    let query = &filler[..3000];
    let dialogue = vec![
        client(format!(
            "POST /a?{query} HTTP/1.1\r\nCookie: {filler}\r\nContent-Length: 2\r\n\r\nhi"
        )),
        server(format!(
            "HTTP/1.1 200 OK\r\n{}content-length:1\r\n\r\n!",
            "A: b\r\n".repeat(150)
        )),
    ];
    check(Http, &dialogue, &["POST /a 200 Ok"]);
}

#[test]
fn interim_replies_give_way_to_the_final_status() {
    let dialogue = vec![
        client("PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"),
        server("HTTP/1.1 100 Continue\r\n\r\n"),
        client("body"),
        server("HTTP/1.1 103 Early Hints\r\nLink: </x>\r\n\r\n".to_owned() + &reply(201, "")),
        client(get("/b")),
        server(reply(200, "")),
    ];
    check(Http, &dialogue, &["PUT /a 201 Ok", "GET /b 200 Ok"]);
}

#[test]
fn a_refused_body_may_or_may_not_follow() {
    for body in ["", "{\"a\": 1}"] {
        let mut wire = Wire::open(Http);
        wire.client("PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 8\r\n\r\n");
        assert_eq!(wire.skipped(ToServer), 0);
        wire.server(reply(417, ""))
            .client(body)
            .client(get("/b"))
            .server(reply(200, ""));
        assert_eq!(wire.lines(), ["PUT /a 417 Ok", "GET /b 200 Ok"]);
    }
}

#[test]
fn an_early_reply_leaves_the_rest_of_the_upload_a_body() {
    let rest = get("/inside");
    let dialogue = vec![
        client(format!(
            "POST /a HTTP/1.1\r\nContent-Length: {}\r\n\r\n.",
            rest.len() + 1
        )),
        server(reply(413, "")),
        client(rest + &get("/b")),
        server(reply(200, "")),
    ];
    check(Http, &dialogue, &["POST /a 413 Ok", "GET /b 200 Ok"]);
}

#[test]
fn head_204_and_304_have_no_body_whatever_they_declare() {
    let dialogue = vec![
        client("HEAD /a HTTP/1.1\r\n\r\n".to_owned() + &get("/b") + &get("/c") + &get("/d")),
        server("HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\nHTTP/1.1 204\r\n\r\n"),
        server("HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n"),
        server(reply(500, "")),
    ];
    check(
        Http,
        &dialogue,
        &[
            "HEAD /a 200 Ok",
            "GET /b 204 Ok",
            "GET /c 304 Ok",
            "GET /d 500 Error",
        ],
    );
}

#[test]
fn chunks_with_extensions_and_trailers() {
    let body = "Transfer-Encoding: gzip, Chunked\r\nContent-Length: 3\r\n\r\n\
                A;x=y\r\n0\r\n\r\n01234\r\n1\r\n!\r\n0\r\nContent-Length: 9\r\n\r\n";
    let dialogue = vec![
        client(format!("POST /a HTTP/1.1\r\n{body}") + &get("/b")),
        server(format!("HTTP/1.1 200 OK\r\n{body}") + &reply(404, "")),
    ];
    check(Http, &dialogue, &["POST /a 200 Ok", "GET /b 404 Ok"]);
}

#[test]
fn http_1_0_ends_with_the_connection() {
    let dialogue = vec![
        client("GET /a HTTP/1.0\n\n"),
        server("HTTP/1.0 200 OK\n\n".to_owned() + &reply(500, "")),
    ];
    check(Http, &dialogue, &["GET /a 200 Ok"]);
}

#[test]
fn a_body_that_looks_like_a_message_is_not_counted() {
    let inner = get("/inside");
    let dialogue = vec![
        client(format!(
            "POST /a HTTP/1.1\r\nContent-Length: {}\r\n\r\n{inner}\r\n",
            inner.len()
        )),
        server(reply(200, &reply(500, "")) + "\r\n"),
        client(get("/b")),
        server(reply(200, "")),
    ];
    check(Http, &dialogue, &["POST /a 200 Ok", "GET /b 200 Ok"]);
}

#[test]
fn targets_lose_their_host_credentials_and_query() {
    for (line, expected) in [
        ("GET /a/b?token=secret#x", "GET /a/b 200 Ok"),
        ("GET http://user:secret@shop:80/a?secret", "GET /a 200 Ok"),
        ("GET http://shop?next=/secret", "GET / 200 Ok"),
        ("OPTIONS *", "OPTIONS * 200 Ok"),
        ("PROPFIND /a", "_OTHER /a 200 Ok"),
        ("CONNECT secret:443", "CONNECT 200 Ok lasting"),
    ] {
        let dialogue = vec![
            client(format!("{line} HTTP/1.1\r\n\r\n")),
            server(reply(200, "")),
        ];
        check(Http, &dialogue, &[expected]);
    }
}

#[test]
fn times_run_from_the_first_byte_to_the_last() {
    let mut wire = Wire::open(Http);
    wire.after(1)
        .client("PO")
        .after(1)
        .client("ST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\n.");
    assert!(wire.after(5000).waiting().is_empty(), "a slow client");
    wire.client(".")
        .after(3)
        .server("HTTP/1.1 102 Processing\r\n\r\n");
    assert_eq!(wire.waiting(), ["POST /a"]);
    wire.after(5)
        .server("H")
        .after(1)
        .server("TTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n");
    assert!(wire.client(get("/behind-a-download")).waiting().is_empty());
    let seen = wire.after(9).server(".").seen[0];
    let times = [
        seen.started_ns,
        seen.received_ns,
        seen.first_byte_ns.unwrap(),
        seen.ended_ns,
    ];
    assert_eq!(times, [1, 5002, 5010, 5020].map(|time| time * MS));
}

#[test]
fn a_declared_body_needs_no_copying_even_past_4_gb() {
    let mut wire = Wire::open(Http);
    wire.client(get("/a"))
        .server("HTTP/1.1 200 OK\r\nContent-Length: 5368709220\r\n\r\n");
    for _ in 0..5 {
        assert_eq!(wire.skipped(ToClient), 1 << 30);
        wire.gap(ToClient, 1 << 30);
    }
    assert_eq!((wire.skipped(ToClient), wire.skipped(ToServer)), (100, 0));
    assert_eq!(wire.gap(ToClient, 100).lines(), ["GET /a 200 Ok"]);
    assert_eq!(wire.skipped(ToClient), 0);
}

#[test]
fn a_websocket_is_one_request() {
    let mut wire = Wire::open(Http);
    wire.client(get("/ws"))
        .server("HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n\x01\x00");
    assert_eq!(wire.lines(), ["GET /ws 101 Ok lasting"]);
    assert!(wire.skipped(ToServer) > 1 << 20 && wire.skipped(ToClient) > 1 << 20);
    assert!(wire.client(get("/inside")).waiting().is_empty());
    assert_eq!(wire.server(reply(500, "")).rst(ToServer).seen.len(), 1);
}

#[test]
fn an_event_stream_is_reported_at_its_head_and_the_connection_lives_on() {
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n\
                Transfer-Encoding: chunked\r\n\r\n";
    let mut wire = Wire::open(Http);
    assert_eq!(
        wire.client(get("/e")).server(head).lines(),
        ["GET /e 200 Ok lasting"]
    );
    let dialogue = vec![
        client(get("/e")),
        server(format!("{head}9\r\ndata: 1\n\n\r\n0\r\n\r\n")),
        client(get("/b")),
        server(reply(404, "")),
    ];
    check(Http, &dialogue, &["GET /e 200 Ok lasting", "GET /b 404 Ok"]);
}

#[test]
fn only_the_right_mark_makes_a_poll() {
    let mut wire = Wire::open(Http);
    for mark in [MARK, "guess", ""] {
        wire.client(format!(
            "GET /health HTTP/1.1\r\nX-Sre-Poll: {mark}\r\n\r\n"
        ));
    }
    let waiting: Vec<bool> = wire.connection.waiting().map(|w| w.own_poll).collect();
    assert_eq!(waiting, [true, false, false]);
    wire.server(reply(200, "").repeat(3));
    assert!(wire.seen.iter().map(|seen| seen.own_poll).eq(waiting));
}
