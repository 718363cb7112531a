//! Every protocol, as a name and a row. Each row stands in its protocol's folder.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::framer::Framer;
use crate::turns::Turns;
use crate::{Direction, fastcgi, http1, http2, memcached, mongodb, mysql, postgres, redis};

// Unknown bytes are tried against these in order.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Protocol {
    /// HTTP/1, and HTTP/2 or gRPC in clear text.
    #[default]
    Http,
    Grpc,
    Https,
    Redis,
    Postgres,
    Fastcgi,
    Memcached,
    Mongodb,
    /// MariaDB too.
    Mysql,
    Dns,
    /// Any other protocol, or TLS. Only turns are seen.
    Tcp,
    /// Whichever each connection looks like, and otherwise turns.
    Auto,
}

impl Protocol {
    pub(crate) fn row(self) -> Row {
        match self {
            Self::Http | Self::Grpc => http1::ROW,
            Self::Redis => redis::ROW,
            Self::Postgres => postgres::ROW,
            Self::Fastcgi => fastcgi::ROW,
            Self::Memcached => memcached::ROW,
            Self::Mongodb => mongodb::ROW,
            Self::Mysql => mysql::ROW,
            Self::Https => Row::new(|| Turns::tls().until(recognise)),
            // Lookups are read at their callers.
            Self::Dns | Self::Tcp => Row::new(|| Turns::default().until(recognise)),
            Self::Auto => Row::new(|| Turns::sniffing().until(recognise)),
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn data(self) -> Data {
        self.row().data
    }

    pub fn ping(self) -> Option<&'static [u8]> {
        self.row().ping
    }
}

pub(crate) struct Row {
    pub framer: fn() -> Box<dyn Framer>,
    /// Whether only its requests start with these bytes, given whether they are a connection's first.
    /// A wrong guess makes every request unknown, where none would still time them, so it is strict.
    pub recognises: fn(&[u8], bool) -> bool,
    pub data: Data,
    /// A harmless request that needs no credentials.
    pub ping: Option<&'static [u8]>,
}

impl Row {
    pub const fn new(framer: fn() -> Box<dyn Framer>) -> Self {
        Self {
            framer,
            recognises: |_, _| false,
            data: Data::None,
            ping: None,
        }
    }
}

/// What a server of a protocol keeps, and so what a restart would risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    None,
    Keys,
    /// It runs queries, and takes locks.
    Tables,
}

fn recognise(direction: Direction, bytes: &[u8], is_first: bool) -> Option<Box<dyn Framer>> {
    let row = match direction {
        Direction::ToServer => (Protocol::VARIANTS.iter().map(|it| it.row()))
            .find(|it| (it.recognises)(bytes, is_first))?,
        Direction::ToClient if http2::starts_with_settings(bytes) => {
            return Some(Box::new(http2::Http2::new(0)));
        }
        Direction::ToClient => mysql::starts_with_greeting(bytes).then_some(mysql::ROW)?,
    };
    let mut framer = (row.framer)();
    if is_first {
        framer.opened();
    }
    Some(framer)
}
