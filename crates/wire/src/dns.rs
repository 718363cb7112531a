//! A DNS message's header, and the addresses that a reply gives for a name.

use std::net::IpAddr;

const SERVER_FAILURE: u8 = 2;
const REFUSED: u8 = 5;
const TYPE_A: u16 = 1;
const TYPE_AAAA: u16 = 28;
const MAX_NAME: usize = 253;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DnsMessage {
    pub id: u16,
    pub is_reply: bool,
    /// A name that does not exist is no failure: search lists are walked that way.
    pub is_failure: bool,
}

impl DnsMessage {
    /// None for anything but an ordinary query or its reply.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let &[high, low, kind, code, ..] = bytes.first_chunk::<12>()?;
        (kind & 0x78 == 0).then_some(Self {
            id: u16::from_be_bytes([high, low]),
            is_reply: kind & 0x80 != 0,
            is_failure: matches!(code & 0x0f, SERVER_FAILURE | REFUSED),
        })
    }
}

/// The name that was asked for, whatever aliases lie between it and the addresses.
#[derive(Debug, PartialEq, Eq)]
pub struct DnsAnswer {
    pub name: String,
    pub addresses: Vec<IpAddr>,
}

impl DnsAnswer {
    /// None unless it is about one host name. A reply that is cut short gives what it has.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&[.., 0, 1, high, low, _, _, _, _], mut rest) = bytes.split_first_chunk::<12>()?
        else {
            return None;
        };
        let name = String::from_utf8(labels(&mut rest)?.join(&b'.')).ok()?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        (name.len() <= MAX_NAME && !name.is_empty() && name.chars().all(is_plain)).then_some(())?;
        rest.split_off(..4)?;
        let records = (0..u16::from_be_bytes([high, low])).map_while(|_| record(&mut rest));
        let addresses = records.filter_map(|(kind, data)| match kind {
            TYPE_A => <[u8; 4]>::try_from(data).ok().map(IpAddr::from),
            TYPE_AAAA => <[u8; 16]>::try_from(data).ok().map(IpAddr::from),
            _ => None,
        });
        Some(Self {
            name: name.to_ascii_lowercase(),
            addresses: addresses.collect(),
        })
    }
}

/// Up to the name's end, or to a pointer, which is not followed.
fn labels<'a>(rest: &mut &'a [u8]) -> Option<Vec<&'a [u8]>> {
    let mut labels = Vec::new();
    loop {
        match *rest.split_off_first()? {
            0 => return Some(labels),
            0xc0.. => return rest.split_off_first().map(|_| labels),
            len => labels.push(rest.split_off(..usize::from(len))?),
        }
    }
}

/// Its type and data.
fn record<'a>(rest: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    labels(rest)?;
    let &[kind_high, kind_low, .., high, low] = rest.split_off(..10)? else {
        return None;
    };
    let data = rest.split_off(..usize::from(u16::from_be_bytes([high, low])))?;
    Some((u16::from_be_bytes([kind_high, kind_low]), data))
}
