//! The PROXY header, versions 1 and 2, which a balancer may send before any protocol.

use std::net::IpAddr;

use crate::framer::skip;

const V1: &[u8] = b"PROXY ";
const V1_LONGEST: usize = 107;
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
/// The signature, a command, a family and a length.
const V2_FIXED: usize = 16;
const V2_PROXIED: u8 = 0x21;

/// Takes the header, if there is one, off the front of the client's stream.
pub enum ProxyHeader {
    /// Holds the bytes that may yet become one.
    Gathering(Vec<u8>),
    /// What is left of a version 2 header after the client's address.
    Skipping(u64),
    Over,
}

impl Default for ProxyHeader {
    fn default() -> Self {
        Self::Gathering(Vec::new())
    }
}

enum Verdict {
    Undecided,
    Absent,
    /// A balancer's own health check names no client.
    Found {
        len: usize,
        client: Option<IpAddr>,
    },
}

impl ProxyHeader {
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Over)
    }

    /// Returns the earlier bytes that proved to be no header. They come before `bytes`.
    pub fn strip(&mut self, bytes: &mut &[u8], client: &mut Option<IpAddr>) -> Vec<u8> {
        if let Self::Gathering(held) = self {
            let before = held.len();
            let start = &bytes[..bytes.len().min(V1_LONGEST)];
            let verdict = if held.is_empty() {
                judge(start)
            } else {
                judge(&[held, start].concat())
            };
            match verdict {
                Verdict::Undecided => held.extend_from_slice(std::mem::take(bytes)),
                Verdict::Absent => return self.give_up(),
                Verdict::Found { len, client: named } => {
                    *client = named.map(|address| address.to_canonical());
                    *self = Self::Skipping(len.saturating_sub(before) as u64);
                }
            }
        }
        if let Self::Skipping(left) = self {
            skip(bytes, left);
            if *left == 0 {
                *self = Self::Over;
            }
        }
        Vec::new()
    }

    /// Returns the bytes that were held back.
    pub fn give_up(&mut self) -> Vec<u8> {
        match std::mem::replace(self, Self::Over) {
            Self::Gathering(held) => held,
            _ => Vec::new(),
        }
    }
}

fn judge(bytes: &[u8]) -> Verdict {
    if bytes.starts_with(V1) {
        judge_text(bytes)
    } else if bytes.starts_with(V2) {
        judge_binary(bytes).unwrap_or(Verdict::Undecided)
    } else if V1.starts_with(bytes) || V2.starts_with(bytes) {
        Verdict::Undecided
    } else {
        Verdict::Absent
    }
}

fn judge_text(bytes: &[u8]) -> Verdict {
    let end = match memchr::memchr(b'\n', bytes) {
        Some(end) => end,
        None if bytes.len() < V1_LONGEST => return Verdict::Undecided,
        None => return Verdict::Absent,
    };
    let mut words = bytes[V1.len()..end].split(u8::is_ascii_whitespace);
    let client = match words.next() {
        Some(b"UNKNOWN") => None,
        Some(b"TCP4" | b"TCP6") => {
            (words.next()).and_then(|word| str::from_utf8(word).ok()?.parse().ok())
        }
        _ => return Verdict::Absent,
    };
    let len = end + 1;
    Verdict::Found { len, client }
}

/// None until the client's address has come.
fn judge_binary(bytes: &[u8]) -> Option<Verdict> {
    let (&[.., command, family, high, low], rest) = bytes.split_first_chunk::<V2_FIXED>()?;
    let len = usize::from(u16::from_be_bytes([high, low]));
    let client = match (command, family >> 4, len) {
        (V2_PROXIED, 1, 12..) => Some(IpAddr::from(*rest.first_chunk::<4>()?)),
        (V2_PROXIED, 2, 36..) => Some(IpAddr::from(*rest.first_chunk::<16>()?)),
        _ => None,
    };
    let len = V2_FIXED + len;
    Some(Verdict::Found { len, client })
}
