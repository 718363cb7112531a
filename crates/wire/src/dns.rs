//! The fixed header of a DNS message. No name is read.

const SERVER_FAILURE: u8 = 2;
const REFUSED: u8 = 5;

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
