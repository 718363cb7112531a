#![no_main]

use sre_fuzz::{Phrases, play};
use sre_wire::Connection;

const PHRASES: Phrases = &[
    b"\x16\x03\x01\0\x01.",
    b"\x14\x03\x03\0\x01\x01",
    b"\x17\x03\x03\0\x01.",
    b"GET / HTTP/1.1\r\n\r\n",
    b"\0\0\0\x04\0\0\0\0\0",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(
    Connection::sniffing("mark".into()),
    PHRASES,
    script
));
