//! What MySQL and Postgres share: statements, their verbs, and the reading of a session.

mod reader;
mod statement;

pub use reader::{MAX_STATEMENTS, Reader, SqlSession, Stop};
pub use statement::{Dialect, Statement};

use crate::request::OTHER;

/// Of a statement's text. An ORM's list of columns can take kilobytes before the table is named.
pub const KEPT_BYTES: usize = 8 << 10;

const VERBS: [&str; 42] = [
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "BEGIN",
    "COMMIT",
    "END",
    "ROLLBACK",
    "SET",
    "SHOW",
    "MERGE",
    "CALL",
    "COPY",
    "START",
    "SAVEPOINT",
    "RELEASE",
    "PREPARE",
    "EXECUTE",
    "DEALLOCATE",
    "DECLARE",
    "FETCH",
    "CLOSE",
    "CREATE",
    "ALTER",
    "DROP",
    "TRUNCATE",
    "GRANT",
    "VACUUM",
    "ANALYZE",
    "EXPLAIN",
    "LISTEN",
    "NOTIFY",
    "LOCK",
    "DO",
    "DISCARD",
    "RESET",
    "REPLACE",
    "USE",
    "LOAD",
    "UNLOCK",
    "FLUSH",
    "DESCRIBE",
];

/// The verb that starts a statement or a command tag, after any comments and brackets.
pub fn verb_of(mut text: &[u8]) -> &'static str {
    loop {
        let end_of = |mark: &[u8]| memchr::memmem::find(text, mark).map(|at| at + mark.len());
        let passed = match text {
            [b'(' | b';' | b' ' | b'\t' | b'\r' | b'\n', ..] => Some(1),
            [b'-', b'-', ..] | [b'#', ..] => end_of(b"\n"),
            [b'/', b'*', ..] => end_of(b"*/"),
            _ => break,
        };
        text = &text[passed.unwrap_or(text.len())..];
    }
    let word = text
        .split(|byte| !byte.is_ascii_alphabetic())
        .next()
        .unwrap_or(text);
    let mut verbs = VERBS.into_iter();
    verbs
        .find(|verb| word.eq_ignore_ascii_case(verb.as_bytes()))
        .unwrap_or(OTHER)
}
