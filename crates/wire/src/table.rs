//! Leads from each protocol to its row, which stands in its folder.

use strum::VariantArray;

use crate::framer::Framer;
use crate::protocol::{Data, Protocol, Row};
use crate::turns::Turns;
use crate::{Direction, fastcgi, http1, http2, memcached, mongodb, mysql, postgres, redis};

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
