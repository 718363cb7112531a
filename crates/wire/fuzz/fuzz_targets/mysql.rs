#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"\x03\0\0\0\x0a8.",
    b"\x04\0\0\x01\0\x02\0\0",
    b"\x07\0\0\x02\0\0\0\x08\0\0\0",
    b"\x07\0\0\x01\0\0\0\0\0\0\0",
    b"\x07\0\0\0\x03SELECT",
    b"\x07\0\0\0\x16UPDATE",
    b"\x0a\0\0\0\x17\x01\0\0\0\0\x01\0\0\0",
    b"\x09\0\0\x01\0\x01\0\0\0\x01\0\x01\0",
    b"\x01\0\0\x01\x01",
    b"\x01\0\0\x01\xfb",
    b"\x05\0\0\x03\xfe\0\0\x02\0",
    b"\x03\0\0\x01\xff\x10\x04",
    b"\xff\xff\xff\0",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Mysql), PHRASES, script));
