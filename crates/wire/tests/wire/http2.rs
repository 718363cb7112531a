use httlib_hpack::Encoder;
use sre_wire::Protocol;
use sre_wire::Protocol::Http;

use crate::script::*;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_be_bytes();
    [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub fn settings() -> Vec<u8> {
    frame(4, 0, 0, &[0, 3, 0, 0, 0, 100])
}

fn last_data(stream: u32) -> Vec<u8> {
    frame(0, END_STREAM, stream, b"GET /inside HTTP/1.1\r\n\r\n")
}

fn reset(stream: u32, code: u32) -> Vec<u8> {
    frame(3, 0, stream, &code.to_be_bytes())
}

/// One side's HPACK state.
#[derive(Default)]
pub struct Peer(Encoder<'static>);

impl Peer {
    fn block(&mut self, fields: &[(&str, &str)]) -> Vec<u8> {
        let flags = Encoder::HUFFMAN_NAME
            | Encoder::HUFFMAN_VALUE
            | Encoder::WITH_INDEXING
            | Encoder::BEST_FORMAT;
        let mut block = Vec::new();
        for (name, value) in fields {
            let field = (name.as_bytes().to_vec(), value.as_bytes().to_vec(), flags);
            self.0.encode(field, &mut block).unwrap();
        }
        block
    }

    fn head(&mut self, stream: u32, flags: u8, fields: &[(&str, &str)]) -> Vec<u8> {
        frame(1, flags | END_HEADERS, stream, &self.block(fields))
    }

    pub fn get(&mut self, stream: u32, path: &str) -> Vec<u8> {
        self.head(
            stream,
            END_STREAM,
            &[(":method", "GET"), (":scheme", "http"), (":path", path)],
        )
    }

    pub fn status(&mut self, stream: u32, status: &str) -> Vec<u8> {
        self.head(stream, END_STREAM, &[(":status", status)])
    }

    fn call(&mut self, stream: u32) -> Vec<u8> {
        let fields = [
            (":method", "POST"),
            (":path", "/s.S/M"),
            ("content-type", "application/grpc"),
        ];
        [self.head(stream, 0, &fields), last_data(stream)].concat()
    }
}

fn opened() -> (Wire, Peer, Peer) {
    let mut wire = Wire::open(Http);
    wire.client(PREFACE).client(settings()).server(settings());
    (wire, Peer::default(), Peer::default())
}

pub fn dialogue() -> Dialogue {
    let (mut asks, mut answers) = (Peer::default(), Peer::default());
    let first = [
        asks.get(1, "/a?secret"),
        asks.get(3, "/b"),
        asks.get(5, "/a?secret"),
    ]
    .concat();
    let block = asks.block(&[(":method", "PUT"), ("cookie", "secret"), (":path", "/c")]);
    let padded = [&[2][..], &[0; 5], &block[..4], &[0; 2]].concat();
    let promise = [&[0, 0, 0, 2][..], &answers.block(&[(":path", "/pushed")])].concat();
    vec![
        server(settings()),
        client([PREFACE, &settings(), &first].concat()),
        server(frame(5, END_HEADERS, 1, &promise)),
        server([answers.status(2, "200"), answers.status(5, "503")].concat()),
        server(
            [
                answers.head(1, 0, &[(":status", "103")]),
                answers.head(1, 0, &[(":status", "201")]),
            ]
            .concat(),
        ),
        client(
            [
                frame(1, 0x28, 7, &padded),
                frame(9, END_HEADERS, 7, &block[4..]),
            ]
            .concat(),
        ),
        client(asks.head(7, END_STREAM, &[("trailer", "x")])),
        server(
            [
                answers.status(3, "503"),
                last_data(1),
                answers.status(7, "404"),
            ]
            .concat(),
        ),
    ]
}

#[test]
fn concurrent_streams_get_their_own_replies() {
    let expected = [
        "GET /a 503 Error",
        "GET /b 503 Error",
        "GET /a 201 Ok",
        "PUT /c 404 Ok",
    ];
    let mut dialogue = dialogue();
    check(Http, &dialogue, &expected);
    dialogue.swap(0, 1);
    check(Http, &dialogue, &expected);
}

#[test]
fn the_table_evicts_as_the_senders_does() {
    let (mut wire, mut asks, mut answers) = opened();
    let mut random = fastrand::Rng::with_seed(1);
    for stream in (1..2000).step_by(2) {
        let path = format!("/p{}?{}", random.u8(..60), "q".repeat(40));
        wire.client(asks.get(stream, &path));
        assert_eq!(
            wire.server(answers.status(stream, "200"))
                .seen
                .pop()
                .unwrap()
                .path,
            path
        );
    }
}

#[test]
fn grpc_is_judged_by_its_trailers() {
    let (mut asks, mut answers) = (Peer::default(), Peer::default());
    let mut dialogue = vec![client(PREFACE)];
    for (stream, code) in [(1, "0"), (3, "5"), (5, "13")] {
        dialogue.push(client(asks.call(stream)));
        dialogue.push(server(answers.head(stream, 0, &[(":status", "200")])));
        dialogue.push(server(answers.head(
            stream,
            END_STREAM,
            &[("grpc-status", code)],
        )));
    }
    dialogue.push(client(asks.call(7)));
    dialogue.push(server(answers.head(
        7,
        END_STREAM,
        &[(":status", "200"), ("grpc-status", "14")],
    )));
    let expected = [
        "POST /s.S/M 200 Ok",
        "POST /s.S/M 200 Rejected NOT_FOUND",
        "POST /s.S/M 200 Error INTERNAL",
        "POST /s.S/M 200 Error UNAVAILABLE",
    ];
    check(Http, &dialogue, &expected);
}

#[test]
fn streams_that_last_are_neither_waiting_nor_failed() {
    let (mut wire, mut asks, mut answers) = opened();
    wire.client(asks.call(1)).client(asks.get(3, "/e"));
    assert_eq!(wire.waiting(), ["POST /s.S/M", "GET /e"]);
    wire.server(answers.head(1, 0, &[(":status", "200")]));
    wire.server(answers.head(
        3,
        0,
        &[(":status", "200"), ("content-type", "text/event-stream")],
    ));
    assert!(wire.after(5000).waiting().is_empty());
    assert_eq!(
        wire.client(reset(1, 8)).lines(),
        ["GET /e 200 Ok lasting", "POST /s.S/M 200 Ok lasting"]
    );
    assert!(
        wire.seen
            .iter()
            .map(|seen| seen.spoken)
            .eq([Protocol::Http, Protocol::Grpc])
    );
}

#[test]
fn resets_and_goaway() {
    let (mut wire, mut asks, _) = opened();
    for stream in [1, 3, 5, 7, 9] {
        wire.client(asks.get(stream, &format!("/{stream}")));
    }
    wire.client(reset(1, 8))
        .server(reset(3, 2))
        .server(reset(5, 7));
    wire.server(frame(7, 0, 0, &[0, 0, 0, 7, 0, 0, 0, 0]))
        .client(asks.get(11, "/11"));
    let expected = [
        "GET /1 Unanswered",
        "GET /3 Dropped",
        "GET /5 Rejected RST_STREAM",
        "GET /7 Dropped",
    ];
    assert_eq!(wire.fin(ToClient).lines(), expected);
}

#[test]
fn an_upgrade_is_answered_on_stream_one() {
    let (mut asks, mut answers) = (Peer::default(), Peer::default());
    let dialogue = vec![
        client("GET /a HTTP/1.1\r\nUpgrade: h2c\r\n\r\n"),
        server([&b"HTTP/1.1 101 Go\r\nUpgrade: h2c\r\n\r\n"[..], &settings()].concat()),
        client([PREFACE, &asks.get(3, "/b")].concat()),
        server([answers.status(1, "404"), answers.status(3, "200")].concat()),
    ];
    check(Http, &dialogue, &["GET /a 404 Ok", "GET /b 200 Ok"]);
}

#[test]
fn a_midway_join_reads_what_needs_no_earlier_block() {
    let (mut wire, mut asks, mut answers) = (Wire::midway(Http), Peer::default(), Peer::default());
    let _unseen = (asks.get(99, "/old"), answers.status(99, "502"));
    let turns = [
        ("/old", "200"),
        ("/new", "503"),
        ("/new", "503"),
        ("/old", "502"),
    ];
    for (stream, (path, status)) in (101..).step_by(2).zip(turns) {
        assert_eq!(wire.client(asks.get(stream, path)).waiting().len(), 1);
        wire.after(7).server(answers.status(stream, status));
    }
    let expected = [
        "GET 200 Ok",
        "GET /new 503 Error",
        "GET /new 503 Error",
        "GET Unknown",
    ];
    assert_eq!(wire.lines(), expected);
    assert_eq!(wire.seen[3].first_byte_ns, Some(28 * MS));
}

#[test]
fn a_midway_join_finds_grpc_codes_under_a_name_that_it_never_saw() {
    let (mut wire, mut asks, mut answers) = (Wire::midway(Http), Peer::default(), Peer::default());
    let mut call = |stream: u32, code: &str| {
        let mut reply = Vec::new();
        if code == "0" {
            reply = answers.head(stream, 0, &[(":status", "200")]);
            reply.extend(frame(0, 0, stream, b"message"));
        }
        let fields = [(":status", "200"), ("grpc-status", code)];
        reply.extend(answers.head(stream, END_STREAM, &fields[usize::from(code == "0")..]));
        (asks.call(stream), reply)
    };
    let _unseen = (call(1, "0"), call(3, "5"));
    for (stream, code) in [(5, "5"), (7, "0"), (9, "14"), (11, "14"), (13, "5")] {
        let (request, reply) = call(stream, code);
        wire.client(request).server(reply);
    }
    let failed = "POST 200 Error UNAVAILABLE";
    let expected = [
        "POST Unknown",
        "POST 200 Ok",
        failed,
        failed,
        "POST Unknown",
    ];
    assert_eq!(wire.lines(), expected);
}

#[test]
fn reading_goes_on_after_a_gap_or_a_bad_block() {
    for bad_block in [
        &[0x40][..],
        &[0xff, 0x80],
        &[0xfe],
        &[0x3f, 0xff, 0xff, 0x7f],
        &[],
    ] {
        let (mut wire, mut asks, mut answers) = opened();
        wire.client(asks.get(1, "/a"));
        if bad_block.is_empty() {
            wire.gap(ToClient, 5).client(asks.get(3, "/b"));
            wire.server("the rest of a frame, and perhaps a reply");
        } else {
            wire.client(frame(1, END_HEADERS, 3, bad_block));
        }
        wire.client(asks.get(5, "/c"))
            .server(answers.status(5, "500"));
        let lines = wire.lines();
        assert_eq!(
            [&lines[0], &lines[2]],
            ["GET /a Unknown", "GET /c 500 Error"]
        );
        assert!(lines.len() == 3 && lines[1].ends_with(" Unknown"));
        assert_eq!(wire.connection.take_losses(), 1);
    }
}

#[test]
fn a_body_held_up_by_flow_control_is_no_stall() {
    let (mut wire, mut asks, mut answers) = opened();
    wire.client(frame(4, 0, 0, &[0, 4, 0, 0, 0, 3]));
    wire.client(asks.get(1, "/a"));
    wire.server(answers.head(1, 0, &[(":status", "200"), ("content-length", "9")]));
    assert_eq!(wire.server(frame(0, 0, 1, b"abc")).after(2000).paused(), 0);
    assert_eq!(wire.client(frame(8, 0, 1, &[0, 0, 0, 6])).paused(), 1);
    wire.connection.note_drained(true, wire.now_ns);
    assert!(wire.client(reset(1, 8)).seen[0].stall.unwrap().declared);
}

#[test]
fn retry_after_is_read() {
    let (mut wire, mut asks, mut answers) = opened();
    let refusal = answers.head(1, END_STREAM, &[(":status", "503"), ("retry-after", "1")]);
    assert!(wire.client(asks.get(1, "/a")).server(refusal).seen[0].intended);
}
