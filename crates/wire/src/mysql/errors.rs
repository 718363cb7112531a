//! The bounded set of error numbers.

use crate::Outcome;
use crate::exchange::TOO_MANY_CONNECTIONS;
use crate::request::OTHER;

const SERVER_FAULTS: [(u32, &str); 17] = [
    (3, "ERROR_ON_WRITE"),
    (126, "CRASHED"),
    (145, "CRASHED"),
    (1021, "DISK_FULL"),
    (1026, "ERROR_ON_WRITE"),
    (1030, "STORAGE_ENGINE"),
    (1037, "OUT_OF_MEMORY"),
    (1040, TOO_MANY_CONNECTIONS),
    (1041, "OUT_OF_MEMORY"),
    (1053, "SERVER_SHUTDOWN"),
    (1114, "TABLE_FULL"),
    (1135, "CANT_CREATE_THREAD"),
    (1194, "CRASHED"),
    (1195, "CRASHED"),
    (1203, TOO_MANY_CONNECTIONS),
    // A proxy passes these on from its own client library.
    (2006, "SERVER_LOST"),
    (2013, "SERVER_LOST"),
];

const CLIENT_FAULTS: [(u32, &str); 14] = [
    (1044, "ACCESS_DENIED"),
    (1045, "ACCESS_DENIED"),
    (1049, "BAD_DATABASE"),
    (1054, "BAD_FIELD"),
    (1062, "DUPLICATE"),
    (1064, "SYNTAX"),
    (1129, "HOST_BLOCKED"),
    (1146, "NO_SUCH_TABLE"),
    (1205, "LOCK_WAIT_TIMEOUT"),
    (1213, "DEADLOCK"),
    (1290, "READ_ONLY"),
    (1317, "INTERRUPTED"),
    (1969, "STATEMENT_TIMEOUT"),
    (3024, "STATEMENT_TIMEOUT"),
];

pub fn judge_error(number: u32) -> (Outcome, &'static str) {
    let among = |known: &[(u32, &'static str)]| Some(known.iter().find(|row| row.0 == number)?.1);
    match among(&SERVER_FAULTS) {
        Some(name) => (Outcome::Error, name),
        None => (Outcome::Rejected, among(&CLIENT_FAULTS).unwrap_or(OTHER)),
    }
}
