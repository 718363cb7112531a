#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"get a\r\n",
    b"set a 0 0 1\r\n",
    b"ms a 1 q\r\n",
    b"mn\r\n",
    b"x\r\n",
    b"VALUE a 0 1\r\n",
    b"VA 1\r\n",
    b"END\r\n",
    b"MN\r\n",
    b"SERVER_ERROR a\r\n",
    b"\x80\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
    b"\x81\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Memcached), PHRASES, script));
