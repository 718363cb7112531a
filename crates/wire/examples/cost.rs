//! Measures framing and templating alone: `cargo run --release -p sre-wire --example cost`.

use std::hint::black_box;
use std::time::Instant;

use sre_wire::{Connection, Direction, Protocol, Routes, Segment};

const ROUNDS: usize = 200;
const REQUESTS_PER_ROUND: u32 = 1000;

const HTTP_REQUEST: &[u8] = b"GET /api/orders/1234?full=1 HTTP/1.1\r\nHost: shop:8080\r\n\
    User-Agent: client/1.0\r\nAccept: */*\r\nAccept-Encoding: gzip\r\n\r\n";
const HTTP_REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nServer: nginx/1.22.1\r\n\
    Date: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\
    Connection: keep-alive\r\n\r\nok";

/// What the client opens with, then a request and its reply by the request's number.
type Script = (&'static [u8], fn(u32) -> [Vec<u8>; 2]);

fn http2(number: u32) -> [Vec<u8>; 2] {
    let stream = (2 * number + 1).to_be_bytes();
    let frame = |kind: u8, flags: u8, payload: &[u8]| {
        [
            &[0, 0, payload.len() as u8, kind, flags],
            &stream[..],
            payload,
        ]
        .concat()
    };
    let reply = [frame(1, 4, b"\x88\x0f\x0d\x012"), frame(0, 1, b"ok")];
    [
        frame(1, 5, b"\x82\x86\x04\x10/api/orders/1234"),
        reply.concat(),
    ]
}

fn redis(_: u32) -> [Vec<u8>; 2] {
    [
        b"*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n".into(),
        b"$5\r\nvalue\r\n".into(),
    ]
}

fn postgres(_: u32) -> [Vec<u8>; 2] {
    let reply = b"T\0\0\0\x06..D\0\0\0\x06..C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I";
    [b"Q\0\0\0\x0dSELECT 1\0".into(), reply.into()]
}

/// Nanoseconds per request in the fastest round, which other load disturbs least.
fn measure(protocol: Protocol, (opening, exchange): Script) -> u128 {
    let mut messages: Vec<[Vec<u8>; 2]> = (0..REQUESTS_PER_ROUND).map(exchange).collect();
    messages.insert(0, [opening.into(), Vec::new()]);
    let mut routes = Routes::new(&[], 100);
    let round = |_| {
        let mut connection = Connection::new(protocol, "mark".into());
        let (mut seqs, mut answered) = ([0u32; 2], 0);
        let start = Instant::now();
        for pair in &messages {
            for (direction, payload) in [Direction::ToServer, Direction::ToClient]
                .into_iter()
                .zip(pair)
            {
                let (seq, len) = (seqs[direction as usize], payload.len() as u32);
                seqs[direction as usize] += len;
                let segment = Segment {
                    direction,
                    seq,
                    len,
                    payload,
                    syn: false,
                    fin: false,
                    rst: false,
                    time_ns: 0,
                };
                connection.push(&segment, &mut |exchange| {
                    black_box(routes.template(exchange.path));
                    answered += u32::from(exchange.first_byte_ns.is_some());
                });
            }
        }
        let elapsed = start.elapsed();
        // The last turn of an unread protocol ends only with the next.
        assert!(answered >= REQUESTS_PER_ROUND - 1);
        elapsed.as_nanos() / u128::from(answered)
    };
    (0..ROUNDS).map(round).min().unwrap_or(0)
}

fn main() {
    let http1: Script = (b"", |_| [HTTP_REQUEST.into(), HTTP_REPLY.into()]);
    let cases: [(&str, Protocol, Script); 5] = [
        ("HTTP/1", Protocol::Http, http1),
        (
            "HTTP/2",
            Protocol::Http,
            (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", http2),
        ),
        ("Postgres", Protocol::Postgres, (b"", postgres)),
        ("Redis", Protocol::Redis, (b"", redis)),
        ("Turns", Protocol::Tcp, http1),
    ];
    for (name, protocol, script) in cases {
        println!("{name:<9}{:>5} ns per request", measure(protocol, script));
    }
}
