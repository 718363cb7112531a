use sre_wire::Protocol::Mongodb;

use crate::script::*;

/// Whose fields are all 32-bit numbers.
fn message(id: u32, answers: u32, flags: u32, fields: &[(&str, u32)]) -> Vec<u8> {
    let field =
        |(name, n): &(&str, u32)| [b"\x10", name.as_bytes(), b"\0", &n.to_le_bytes()].concat();
    let fields: Vec<u8> = fields.iter().flat_map(field).collect();
    let len = fields.len() as u32 + 5;
    let header = [len + 21, id, answers, 2013, flags]
        .map(u32::to_le_bytes)
        .concat();
    [&header[..], &[0], &len.to_le_bytes(), &fields, &[0]].concat()
}

pub fn dialogue() -> Dialogue {
    vec![
        client(
            [
                message(1, 0, 0, &[("find", 1)]),
                message(2, 0, 0, &[("ping", 1)]),
            ]
            .concat(),
        ),
        server(message(7, 2, 0, &[("ok", 0), ("code", 91)])),
        server(message(8, 1, 0, &[("cursor", 0), ("ok", 1)])),
        client(
            [
                message(3, 0, 2, &[("insert", 1)]),
                message(4, 0, 0, &[("secret", 1)]),
            ]
            .concat(),
        ),
        server(message(9, 4, 0, &[("ok", 0), ("code", 59)])),
    ]
}

#[test]
fn replies_name_their_commands() {
    let expected = [
        "ping Error ShutdownInProgress",
        "find Ok",
        "insert Ok lasting",
        "_OTHER Rejected _OTHER",
    ];
    check(Mongodb, &dialogue(), &expected);
}

#[test]
fn a_waiting_hello_or_cursor_is_no_latency() {
    let mut wire = Wire::midway(Mongodb);
    wire.client(message(1, 0, 0, &[("hello", 1), ("maxAwaitTimeMS", 9)]));
    wire.client(message(2, 0, 0, &[("getMore", 1)]));
    assert_eq!(
        wire.client(message(3, 0, 0, &[("hello", 1)])).waiting(),
        ["hello"]
    );
}
