#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"GET /a?b HTTP/1.1\r\n",
    b"HEAD http://h/a HTTP/1.1\r\n\r\n",
    b"CONNECT h:1 HTTP/1.1\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n",
    b"HTTP/1.1 100\r\n\r\n",
    b"HTTP/1.1 101\r\n",
    b"Content-Length: 5\r\n",
    b"Transfer-Encoding: chunked\r\n",
    b"Content-Type: text/event-stream\r\n",
    b"Expect: 100-continue\r\n",
    b"Upgrade: h2c\r\n",
    b"\r\n",
    b"3\r\nabc\r\n",
    b"0\r\n",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Http), PHRASES, script));
