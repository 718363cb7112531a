//! The names of the protocols, and what each one's row must say.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::framer::Framer;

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
