#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"\0\0\0\x04\0\0\0\0\0",
    b"\0\0\x03\x01\x05\0\0\0\x01\x82\x86\x84",
    b"\0\0\x14\x01\x04\0\0\0\x03\x83\x84\x5f\x10application/grpc",
    b"\0\0\x01\x01\x04\0\0\0\x03\x88",
    b"\0\0\x01\x01\x05\0\0\0\x01\x8e",
    b"\0\0\x0f\x01\x05\0\0\0\x03\x40\x0bgrpc-status\x012",
    b"\0\0\x10\x01\x04\0\0\0\x05",
    b"\0\0\x01\x01\0\0\0\0\x07\x82",
    b"\0\0\x04\x09\x04\0\0\0\x07",
    b"\0\0\x02\0\x01\0\0\0\x03",
    b"\0\0\x04\x03\0\0\0\0\x03",
    b"\0\0\x08\x07\0\0\0\0\0",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Http), PHRASES, script));
