#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"\0\0\0\x08\x04\xd2\x16\x2f",
    b"\0\0\0\x09\0\x03\0\0\0",
    b"Q\0\0\0\x10",
    b"Q\0\0\0\x0bSELECT\0",
    b"P\0\0\0\x0a\0COPY\0",
    b"B\0\0\0\x06\0\0",
    b"E\0\0\0\x04",
    b"S\0\0\0\x04",
    b"C\0\0\0\x0bINSERT\0",
    b"E\0\0\0\x0bC53100\0",
    b"G\0\0\0\x04",
    b"W\0\0\0\x04",
    b"Z\0\0\0\x05I",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Postgres), PHRASES, script));
