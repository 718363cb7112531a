use sre_wire::Protocol::Fastcgi;

use crate::script::*;

fn record(kind: u8, id: u8, content: &[u8]) -> Vec<u8> {
    let [high, low] = (content.len() as u16).to_be_bytes();
    [&[1, kind, 0, id, high, low, 2, 0], content, &[0; 2]].concat()
}

fn request(id: u8, uri: &str) -> Vec<u8> {
    let mut pairs = [&b"\x0b\x0aSCRIPT_NAME/index.php\x0e\x03REQUEST_METHODGET"[..]].concat();
    pairs.extend(
        [
            &[11, 0x80, 0, 0, uri.len() as u8][..],
            b"REQUEST_URI",
            uri.as_bytes(),
        ]
        .concat(),
    );
    let (first, second) = pairs.split_at(30);
    let parts: [(u8, &[u8]); 6] = [
        (1, &[0, 1, 1, 0, 0, 0, 0, 0]),
        (4, first),
        (4, second),
        (4, b""),
        (5, b"body"),
        (5, b""),
    ];
    parts
        .iter()
        .flat_map(|(kind, content)| record(*kind, id, content))
        .collect()
}

fn end(id: u8, refusal: u8) -> Vec<u8> {
    record(3, id, &[0, 0, 0, 0, refusal, 0, 0, 0])
}

pub fn dialogue() -> Dialogue {
    vec![
        client([request(1, "/a?secret"), request(2, "/b")].concat()),
        server([record(7, 2, b"Status: 201\r\n"), record(6, 2, b"Stat")].concat()),
        server([record(6, 1, b"A: b\r\n\r\nStatus: 500\r\n"), end(1, 0)].concat()),
        server(
            [
                record(6, 2, b"us: 503 Busy\n\n"),
                record(6, 2, b""),
                end(2, 0),
            ]
            .concat(),
        ),
        client(request(1, "/c")),
        server([record(6, 1, b"Location: /\r\n\r\n"), end(1, 0)].concat()),
        client(request(1, "/d")),
        server(end(1, 2)),
    ]
}

#[test]
fn the_route_comes_from_the_parameters_and_the_status_from_the_head() {
    let expected = [
        "GET /a 200 Ok",
        "GET /b 503 Error",
        "GET /c 302 Ok",
        "GET /d Error OVERLOADED",
    ];
    check(Fastcgi, &dialogue(), &expected);
}

#[test]
fn a_request_waits_until_its_output_begins_and_a_dead_worker_drops_it() {
    let mut wire = Wire::midway(Fastcgi);
    wire.client(request(1, "/a"))
        .server(record(7, 1, b"a warning"));
    assert_eq!(wire.waiting(), ["GET /a"]);
    assert_eq!(wire.fin(ToClient).lines(), ["GET /a Dropped"]);
}
