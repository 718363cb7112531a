//! The lines of the text protocol.

use crate::Outcome;
use crate::framer::decimal;
use crate::request::OTHER;

/// Each with its method, and the place of its value's length if it carries one.
const COMMANDS: [(&str, &str, Option<usize>); 25] = [
    ("get", "GET", None),
    ("set", "SET", Some(4)),
    ("mg", "MG", None),
    ("ms", "MS", Some(2)),
    ("gets", "GETS", None),
    ("add", "ADD", Some(4)),
    ("delete", "DELETE", None),
    ("replace", "REPLACE", Some(4)),
    ("append", "APPEND", Some(4)),
    ("prepend", "PREPEND", Some(4)),
    ("cas", "CAS", Some(4)),
    ("incr", "INCR", None),
    ("decr", "DECR", None),
    ("touch", "TOUCH", None),
    ("gat", "GAT", None),
    ("gats", "GATS", None),
    ("md", "MD", None),
    ("ma", "MA", None),
    ("mn", "MN", None),
    ("me", "ME", None),
    ("stats", "STATS", None),
    ("version", "VERSION", None),
    ("verbosity", "VERBOSITY", None),
    ("flush_all", "FLUSH_ALL", None),
    ("quit", "QUIT", None),
];

fn words(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.split(|&byte| byte == b' ')
        .filter(|word| !word.is_empty())
}

/// With the line break that follows the value.
fn value_len(line: &[u8], place: usize) -> Option<u64> {
    decimal(words(line).nth(place)?)?.checked_add(2)
}

fn is_meta(method: &str) -> bool {
    method.len() == 2
}

pub struct Command {
    /// None for one outside the known set.
    pub word: Option<&'static str>,
    pub method: &'static str,
    pub value_len: u64,
    pub is_quiet: bool,
}

impl Command {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let first = words(line).next().unwrap_or_default();
        let known = COMMANDS.iter().find(|(word, ..)| word.as_bytes() == first);
        let (method, place) = known.map_or((OTHER, None), |&(_, method, place)| (method, place));
        let is_quiet = match method {
            "GET" | "GETS" | "GAT" | "GATS" | "STATS" | "VERSION" => false,
            _ if is_meta(method) => words(line).skip(2).any(|flag| flag == b"q"),
            _ => words(line).next_back() == Some(b"noreply"),
        };
        Some(Self {
            word: known.map(|&(word, ..)| word),
            method,
            value_len: place.map_or(Some(0), |place| value_len(line, place))?,
            is_quiet,
        })
    }
}

pub struct Reply {
    /// None if more lines follow.
    pub verdict: Option<(Outcome, &'static str)>,
    pub value_len: u64,
    /// A meta reply's code.
    code: Option<[u8; 2]>,
}

impl Reply {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let first = words(line).next()?;
        let verdict = match first {
            b"VALUE" | b"STAT" | b"ITEM" | b"PREFIX" => None,
            // A dump of the keys.
            _ if first.starts_with(b"key=") => None,
            b"SERVER_ERROR" if line.starts_with(b"SERVER_ERROR object too large") => {
                Some((Outcome::Rejected, "TOO_LARGE"))
            }
            b"SERVER_ERROR" => Some((Outcome::Error, "SERVER_ERROR")),
            b"ERROR" if line.starts_with(b"ERROR Too many open") => Some((Outcome::Error, "ERROR")),
            b"ERROR" => Some((Outcome::Rejected, "ERROR")),
            b"CLIENT_ERROR" => Some((Outcome::Rejected, "CLIENT_ERROR")),
            // A miss is no error.
            _ if first.iter().all(|&b| b.is_ascii_uppercase() || b == b'_') => {
                Some((Outcome::Ok, ""))
            }
            _ => decimal(first).map(|_| Some((Outcome::Ok, "")))?,
        };
        let value_len = match first {
            b"VALUE" => value_len(line, 3)?,
            b"VA" => value_len(line, 1)?,
            _ => 0,
        };
        let code = first
            .try_into()
            .ok()
            .filter(|code: &[u8; 2]| code[0].is_ascii_uppercase() && code != b"OK");
        Some(Self {
            verdict,
            value_len,
            code,
        })
    }

    /// If not, it answers a quiet command.
    pub fn may_answer(&self, method: &str) -> bool {
        let is_error = self
            .verdict
            .is_some_and(|(outcome, _)| outcome != Outcome::Ok);
        match (method, self.code.as_ref()) {
            ("MN", code) => code == Some(b"MN"),
            ("MG", Some(code)) => matches!(code, b"VA" | b"HD" | b"EN"),
            (_, code) => is_error || is_meta(method) == code.is_some(),
        }
    }
}
