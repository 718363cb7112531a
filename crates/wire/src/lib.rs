//! Turns the TCP segments of one connection into requests paired with their replies.
//! It does no I/O, and its memory is bounded whatever the input.

mod connection;
mod dns;
mod exchange;
mod fastcgi;
mod framer;
mod frames;
mod http;
mod http1;
mod http2;
mod lines;
mod memcached;
mod mongodb;
mod mysql;
mod opaque;
mod open_requests;
mod postgres;
mod progress;
mod protocol;
mod proxy_header;
mod reassembly;
mod redis;
mod report;
mod request;
mod routes;
mod segment;
mod sql;
mod table;
mod turns;

pub use connection::Connection;
pub use dns::{DnsAnswer, DnsMessage};
pub use exchange::{Exchange, Outcome, Stall, Waiting, is_out_of_connections};
pub use protocol::{Data, Protocol};
pub use routes::{RouteId, Routes};
pub use segment::{Direction, Segment};

const MILLISECOND_NS: u64 = 1_000_000;
const SECOND_NS: u64 = 1_000 * MILLISECOND_NS;
