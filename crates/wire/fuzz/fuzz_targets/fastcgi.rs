#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"\x01\x01\0\x01\0\x08\0\0\0\x01\0\0\0\0\0\0",
    b"\x01\x04\0\x01\0\x0f\0\0\x0b\x02REQUEST_URI/a",
    b"\x01\x04\0\x01\0\x10\0\0",
    b"\x01\x05\0\x01\0\0\0\0",
    b"\x01\x06\0\x01\0\x0d\0\0Status: 500\n\n",
    b"\x01\x06\0\x01\0\x10\0\0",
    b"\x01\x03\0\x01\0\x08\0\0\0\0\0\0\0\0\0\0",
    b"\x01\x02\0\x01\0\0\0\0",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Fastcgi), PHRASES, script));
