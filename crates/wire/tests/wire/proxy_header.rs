use sre_wire::Protocol::{Http, Redis};

use crate::http1::{get, reply};
use crate::script::*;

fn binary(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
    let fixed = [command, family, 0, rest.len() as u8];
    [b"\r\n\r\n\0\r\nQUIT\n", &fixed[..], rest].concat()
}

#[test]
fn either_version_is_passed_over_and_names_the_client() {
    let v6 = [&[0x20, 1][..], &[0; 13], &[9], &[0; 20], &[7; 150]].concat();
    let headers: [(Vec<u8>, Option<&str>); 6] = [
        (
            b"PROXY TCP4 192.0.2.7 10.0.0.1 9 80\r\n".into(),
            Some("192.0.2.7"),
        ),
        (b"PROXY TCP6 2001::9 ::1 9 80\r\n".into(), Some("2001::9")),
        (b"PROXY UNKNOWN\r\n".into(), None),
        (
            binary(0x21, 0x11, &[192, 0, 2, 7, 10, 0, 0, 1, 0, 9, 0, 80]),
            Some("192.0.2.7"),
        ),
        (binary(0x21, 0x21, &v6), Some("2001::9")),
        (binary(0x20, 0, &[]), None),
    ];
    for (header, named) in headers {
        let opening = [&header, get("/a").as_bytes()].concat();
        let dialogue = vec![client(&opening), server(reply(200, ""))];
        check(Http, &dialogue, &["GET /a 200 Ok"]);
        let dialogue = vec![client(&header), client("PING\r\n"), server("+PONG\r\n")];
        check(Redis, &dialogue, &["PING Ok"]);
        let found = Wire::open(Http).client(opening).connection.client();
        assert_eq!(found, named.map(|text| text.parse().unwrap()));
    }
}

#[test]
fn a_request_that_starts_alike_is_read_whole() {
    let dialogue = vec![client("PROXY /a HTTP/1.1\r\n\r\n"), server(reply(405, ""))];
    check(Http, &dialogue, &["_OTHER /a 405 Ok"]);
}
