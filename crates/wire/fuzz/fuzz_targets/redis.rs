#![no_main]

use sre_fuzz::{Phrases, connection, play};
use sre_wire::Protocol;

const PHRASES: Phrases = &[
    b"*1\r\n",
    b"*2\r\n",
    b">2\r\n",
    b"%1\r\n",
    b"|1\r\n",
    b"$3\r\nGET\r\n",
    b"$9\r\nsubscribe\r\n",
    b"$7\r\nmessage\r\n",
    b"$18446744073709551615\r\n",
    b"$40\r\n",
    b"XREAD BLOCK 0\r\n",
    b"CLIENT REPLY OFF\r\n",
    b"MONITOR\r\n",
    b"PING\r\n",
    b"+OK\r\n",
    b"-OOM\r\n",
];

libfuzzer_sys::fuzz_target!(|script: &[u8]| play(connection(Protocol::Redis), PHRASES, script));
