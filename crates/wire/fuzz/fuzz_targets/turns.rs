#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"\x16\x03\x01\0\x01.",
    b"\x14\x03\x03\0\x01\x01",
    b"\x17\x03\x03\0\x01.",
    b"GET / HTTP/1.1\r\n\r\n",
    b"\0\0\0\x04\0\0\0\0\0",
    b"PROXY TCP4 1.2.3.4 ",
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Auto), PHRASES, script));
