#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"\x24\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0",
    b"\x24\0\0\0\x01\0\0\0\0\0\0\0\xd4\x07\0\0",
    b"\x24\0\0\0\x02\0\0\0\x01\0\0\0\xdd\x07\0\0",
    b"\0\0\0\0\0\x0f\0\0\0",
    b"\x10find\0\x01\0\0\0\0",
    b"\x10ok\0\0\0\0\0\0\0\0",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Mongodb), PHRASES, script));
