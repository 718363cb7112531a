use allocation_counter::measure;
use sre_wire::{Connection, Protocol, Routes};

use crate::http1::{get, reply};
use crate::script::*;

/// Pushes past the script's own bookkeeping, which allocates.
fn send(wire: &mut Wire, turn: &(sre_wire::Direction, Vec<u8>), routes: &mut Routes) -> usize {
    let (segment, mut count) = (wire.segment(turn.0, &turn.1), 0);
    wire.connection.push(&segment, &mut |exchange| {
        routes.template(exchange.path);
        count += 1;
    });
    count
}

#[test]
fn a_known_http1_route_costs_no_allocation_and_an_idle_connection_little() {
    let turns = [client(get("/orders/17?x")), server(reply(200, "body"))];
    let mut routes = Routes::new(&[], 100);
    routes.template("/orders/1");
    let mut opened = None;
    let first = measure(|| {
        let wire = opened.insert(Wire::open(Protocol::Http));
        send(wire, &turns[0], &mut routes);
        send(wire, &turns[1], &mut routes);
    });
    let idle_bytes = first.bytes_current as usize + size_of::<Connection>();
    assert!(idle_bytes <= 1024, "{idle_bytes}");

    let (mut wire, mut count) = (opened.unwrap(), 0);
    let steady = measure(|| {
        for turn in turns.iter().cycle().take(2000) {
            count += send(&mut wire, turn, &mut routes);
        }
    });
    assert_eq!((count, steady.count_total), (1000, 0));
}

#[test]
fn neither_a_declared_length_nor_a_long_line_is_buffered() {
    let filler = client(vec![b'a'; 60_000]);
    let openings: [(Protocol, &[u8]); 5] = [
        (Protocol::Http, b"GET / HTTP/1.1\r\nCookie: "),
        (
            Protocol::Http,
            b"PUT / HTTP/1.1\r\nContent-Length: 4000000000\r\n\r\n",
        ),
        (
            Protocol::Http,
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\xff\xff\xff\0\0\0\0\0\x01",
        ),
        (
            Protocol::Redis,
            b"*4000000000\r\n$3\r\nSET\r\n$4000000000\r\n",
        ),
        (Protocol::Postgres, b"\0\0\0\x08\0\x03\0\0Q\x3f\xff\xff\xff"),
    ];
    for (protocol, opening) in openings {
        let (mut wire, mut routes) = (Wire::open(protocol), Routes::new(&[], 1));
        let used = measure(|| {
            wire.client(opening);
            for _ in 0..10 {
                send(&mut wire, &filler, &mut routes);
            }
        });
        // Of 600 KB sent. A statement's first 8 KB are kept, to find its table.
        assert!(used.bytes_max < 10 << 10, "{protocol:?}: {used:?}");
        assert_eq!(wire.connection.take_losses(), 0);
    }
}
