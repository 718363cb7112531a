//! What a service speaks.

use serde::{Deserialize, Serialize};
use sre_wire::Spoken;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Http,
    Https,
    Redis,
    Postgres,
    Mysql,
    Fastcgi,
    Memcached,
    Mongodb,
    Dns,
    Tcp,
    Auto,
}

impl Protocol {
    pub(super) fn is_of_a_store(self) -> bool {
        matches!(
            self,
            Self::Postgres | Self::Redis | Self::Mysql | Self::Mongodb
        )
    }
}

impl From<Spoken> for Protocol {
    fn from(spoken: Spoken) -> Self {
        match spoken {
            Spoken::Http | Spoken::Grpc => Self::Http,
            Spoken::Redis => Self::Redis,
            Spoken::Postgres => Self::Postgres,
            Spoken::Mysql => Self::Mysql,
            Spoken::FastCgi => Self::Fastcgi,
            Spoken::Memcached => Self::Memcached,
            Spoken::MongoDb => Self::Mongodb,
            Spoken::Dns => Self::Dns,
            Spoken::Tcp => Self::Tcp,
        }
    }
}

impl From<Protocol> for sre_wire::Protocol {
    fn from(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Http => Self::Http,
            Protocol::Https => Self::Https,
            Protocol::Redis => Self::Redis,
            Protocol::Postgres => Self::Postgres,
            Protocol::Mysql => Self::Mysql,
            Protocol::Fastcgi => Self::FastCgi,
            Protocol::Memcached => Self::Memcached,
            Protocol::Mongodb => Self::MongoDb,
            // Lookups are read at their callers.
            Protocol::Tcp | Protocol::Dns => Self::Tcp,
            Protocol::Auto => Self::Auto,
        }
    }
}
