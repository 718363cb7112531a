//! Reads the top-level fields of a BSON document whose end may be missing.

use crate::Outcome;
use crate::frames::little_endian;
use crate::request::OTHER;

const COMMANDS: [&str; 26] = [
    "find",
    "insert",
    "update",
    "delete",
    "aggregate",
    "getMore",
    "findAndModify",
    "count",
    "distinct",
    "bulkWrite",
    "hello",
    "isMaster",
    "ping",
    "killCursors",
    "endSessions",
    "commitTransaction",
    "abortTransaction",
    "saslStart",
    "saslContinue",
    "create",
    "drop",
    "createIndexes",
    "listIndexes",
    "listCollections",
    "buildInfo",
    "serverStatus",
];

const SERVER_FAULTS: [(u32, &str); 9] = [
    (1, "InternalError"),
    (6, "HostUnreachable"),
    (89, "NetworkTimeout"),
    (91, "ShutdownInProgress"),
    (133, "FailedToSatisfyReadPreference"),
    (146, "ExceededMemoryLimit"),
    (9001, "SocketException"),
    (11600, "InterruptedAtShutdown"),
    (14031, "OutOfDiskSpace"),
];

const DOUBLE: u8 = 1;

struct Field<'a> {
    kind: u8,
    name: &'a [u8],
    /// From the value's start to the end of what is kept.
    onward: &'a [u8],
}

fn fields(document: &[u8]) -> impl Iterator<Item = Field<'_>> {
    let mut rest = document.get(4..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (&kind, named) = rest.split_first().filter(|(kind, _)| **kind != 0)?;
        let (name, onward) = named.split_at(memchr::memchr(0, named)?);
        let onward = &onward[1..];
        let declared = little_endian(onward, 0, 4).map(|len| len as usize);
        let len = match kind {
            0x0a => Some(0),
            0x08 => Some(1),
            0x10 => Some(4),
            DOUBLE | 0x09 | 0x11 | 0x12 => Some(8),
            0x07 => Some(12),
            0x13 => Some(16),
            0x03 | 0x04 => declared,
            0x02 => declared.map(|len| len + 4),
            0x05 => declared.map(|len| len + 5),
            _ => None,
        };
        rest = len.and_then(|len| onward.get(len..)).unwrap_or_default();
        Some(Field { kind, name, onward })
    })
}

/// The command's name, and whether it may be meant to wait. Nothing in a `getMore` tells whether
/// its cursor tails.
pub fn read_command(document: &[u8]) -> (&'static str, bool) {
    let name = fields(document).next().map_or(&[][..], |field| field.name);
    let known = COMMANDS
        .into_iter()
        .find(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    let lasting = match known {
        Some("hello" | "isMaster") => fields(document).any(|field| field.name == b"maxAwaitTimeMS"),
        known => known == Some("getMore"),
    };
    (known.unwrap_or(OTHER), lasting)
}

/// A failure puts `ok` near the start, and a success may put it after all its results.
pub fn judge_reply(document: &[u8]) -> (Outcome, &'static str) {
    let find = |name: &[u8]| fields(document).find(|field| field.name == name);
    let is_zero = |ok: Field<'_>| {
        ok.onward
            .starts_with(&[0; 8][..if ok.kind == DOUBLE { 8 } else { 1 }])
    };
    if !find(b"ok").is_some_and(is_zero) {
        return match find(b"writeErrors") {
            Some(_) => (Outcome::Rejected, "WriteError"),
            None => (Outcome::Ok, ""),
        };
    }
    let code = find(b"code").and_then(|code| little_endian(code.onward, 0, 4));
    match SERVER_FAULTS.iter().find(|fault| Some(fault.0) == code) {
        Some(&(_, name)) => (Outcome::Error, name),
        None => (Outcome::Rejected, OTHER),
    }
}
