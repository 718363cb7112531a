use sre_wire::Protocol::Memcached;

use crate::script::*;

pub fn text() -> Dialogue {
    vec![
        client("set a 0 0 7\r\nget b\r\n\r\nget a b\r\n"),
        server("STORED\r\nVALUE a 0 5\r\nEND\r\n\r\nEND\r\n"),
        client("delete a noreply\r\nincr n 1\r\nadd a 0 0 1\r\nx\r\nwhat\r\n"),
        server("12\r\nSERVER_ERROR out of memory storing object\r\nERROR\r\n"),
        client("mg a v q\r\nmg b v q\r\nmn\r\nms a 1\r\nx\r\nmg a v\r\nquit\r\n"),
        server("VA 2\r\nMN\r\nMN\r\nNS\r\nVA 1\r\nx\r\n"),
    ]
}

fn packet(magic: u8, opcode: u8, status: u8, key: &str) -> Vec<u8> {
    let len = key.len() as u8;
    let start = [magic, opcode, 0, len, 0, 0, 0, status, 0, 0, 0, len];
    [&start[..], &[0; 12], key.as_bytes()].concat()
}

pub fn binary() -> Dialogue {
    let asks = [0x0d, 0x0a, 0x00, 0x10, 0x01].map(|opcode| packet(0x80, opcode, 0, "key"));
    let answers = [
        (0x0d, 0, "key"),
        (0x0a, 0, ""),
        (0x00, 1, ""),
        (0x10, 0, "pid"),
        (0x10, 0, ""),
        (0x01, 0x82, ""),
    ];
    let answers = answers.map(|(opcode, status, key)| packet(0x81, opcode, status, key));
    vec![client(asks.concat()), server(answers.concat())]
}

#[test]
fn text_and_meta_commands() {
    let expected = [
        "SET Ok",
        "GET Ok",
        "DELETE Ok lasting",
        "INCR Ok",
        "ADD Error SERVER_ERROR",
        "_OTHER Rejected ERROR",
        "MG Ok lasting",
        "MG Ok lasting",
        "MN Ok",
        "MS Ok",
        "MG Ok",
    ];
    check(Memcached, &text(), &expected);
}

#[test]
fn binary_commands() {
    let expected = [
        "GET Ok lasting",
        "NOOP Ok",
        "GET Ok",
        "STATS Ok",
        "SET Error SERVER_ERROR",
    ];
    check(Memcached, &binary(), &expected);
}

#[test]
fn a_quiet_command_never_waits() {
    let mut wire = Wire::open(Memcached);
    wire.client("set a 0 0 1 noreply\r\nx\r\nmg a q\r\nget a\r\n");
    assert_eq!(wire.waiting(), ["GET"]);
}
