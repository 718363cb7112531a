//! Chooses a framer, by the protocol's name or by a connection's bytes.

use crate::fastcgi::{self, FastCgi};
use crate::framer::Framer;
use crate::http1::{self, Http1};
use crate::memcached::{self, Memcached};
use crate::mongodb::{self, MongoDb};
use crate::mysql::{self, Mysql};
use crate::postgres::{self, Postgres};
use crate::redis::{self, Redis};
use crate::turns::Turns;
use crate::{Direction, Protocol, http2};

pub fn framer_for(protocol: Protocol) -> Box<dyn Framer> {
    match protocol {
        Protocol::Http => Box::new(Http1::default()),
        Protocol::Https => Turns::tls().until(recognise),
        Protocol::Redis => Box::new(Redis::default()),
        Protocol::Postgres => Box::new(Postgres::default()),
        Protocol::Mysql => Box::new(Mysql::default()),
        Protocol::FastCgi => Box::new(FastCgi::default()),
        Protocol::Memcached => Box::new(Memcached::default()),
        Protocol::MongoDb => Box::new(MongoDb::default()),
        Protocol::Tcp => Turns::default().until(recognise),
        Protocol::Auto => Turns::sniffing().until(recognise),
    }
}

fn recognise(direction: Direction, bytes: &[u8], is_first: bool) -> Option<Box<dyn Framer>> {
    let protocol = match direction {
        Direction::ToServer => protocol_of_request(bytes, is_first)?,
        Direction::ToClient if http2::starts_with_settings(bytes) => {
            return Some(Box::new(http2::Http2::new(0)));
        }
        Direction::ToClient => mysql::starts_with_greeting(bytes).then_some(Protocol::Mysql)?,
    };
    let mut framer = framer_for(protocol);
    if is_first {
        framer.opened();
    }
    Some(framer)
}

/// The protocol whose requests alone start like this. A wrong guess would make every request
/// unknown, where none would still time them, so each test is strict.
fn protocol_of_request(bytes: &[u8], is_first: bool) -> Option<Protocol> {
    let is_http2 = bytes.starts_with(http2::PREFACE) || !is_first && http2::holds_request(bytes);
    Some(if is_http2 || http1::starts_like_request(bytes) {
        Protocol::Http
    } else if redis::starts_like_command(bytes) {
        Protocol::Redis
    } else if postgres::recognises(bytes) {
        Protocol::Postgres
    } else if fastcgi::starts_like_request(bytes) {
        Protocol::FastCgi
    } else if memcached::recognises(bytes, is_first) {
        Protocol::Memcached
    } else if mongodb::starts_like_request(bytes) {
        Protocol::MongoDb
    } else if !is_first && mysql::starts_like_command(bytes) {
        Protocol::Mysql
    } else {
        return None;
    })
}
