//! Reads the few header fields that matter from an HPACK block (RFC 7541).
//!
//! The tables and the Huffman code are httlib's. Its own walk over a block is not used, because
//! that panics on a truncated one and would keep cookies and queries in the table.

use std::borrow::Cow;

use httlib_hpack::table::Table;
use httlib_huffman::DecoderSpeed;

use crate::framer::decimal;
use crate::http::{POLL_HEADER, has_prefix, is_event_stream, known_method, path_of};

const MAX_TABLE: u32 = 64 << 10;
/// No real field has an empty name.
const UNSEEN_NAME: &[u8] = b"";

#[derive(Default)]
pub struct Fields {
    pub method: Option<&'static str>,
    pub path: Box<str>,
    pub status: Option<u16>,
    pub grpc: bool,
    pub grpc_status: Option<u64>,
    pub event_stream: bool,
    pub own_poll: bool,
    pub retry_after: bool,
    pub has_length: bool,
    pub has_content_type: bool,
    /// Some field referred to a part of the table that was never seen.
    pub incomplete: bool,
    /// The first small number under a name that was never seen, as `grpc-status` would be.
    pub nameless_code: Option<u64>,
}

impl Fields {
    /// Returns how many of the value's first bytes were of use.
    fn read(&mut self, name: &[u8], value: &[u8], poll_mark: &str) -> usize {
        let number = || decimal(value.get(..value.len().min(4))?);
        match name {
            b":method" => self.method = known_method(value),
            b":path" => {
                self.path = path_of(value).into();
                return self.path.len();
            }
            b":status" => self.status = number().filter(|n| *n < 1000).map(|n| n as u16),
            b"grpc-status" => self.grpc_status = number(),
            b"content-type" => {
                self.has_content_type = true;
                // gRPC-Web carries its status in the body, so it stays plain HTTP.
                self.grpc = has_prefix(value, b"application/grpc")
                    && !has_prefix(value, b"application/grpc-web");
                self.event_stream = is_event_stream(value);
            }
            POLL_HEADER => self.own_poll = !value.is_empty() && value == poll_mark.as_bytes(),
            UNSEEN_NAME => {
                self.incomplete = true;
                let Some(code) = number().filter(|_| value.len() <= 2) else {
                    return 0;
                };
                self.nameless_code.get_or_insert(code);
            }
            _ => {
                self.retry_after |= name == b"retry-after";
                self.has_length |= name == b"content-length";
                return 0;
            }
        }
        value.len()
    }
}

/// The state that one direction's header blocks share.
#[derive(Default)]
pub struct Decoder {
    table: Table<'static>,
    partial: bool,
}

impl Decoder {
    /// For blocks that follow unseen ones. Indexes count from the newest entry, so those that
    /// are added from here on are found, and only older ones are missing.
    pub fn partial() -> Self {
        Self {
            partial: true,
            ..Self::default()
        }
    }

    fn entry(&self, index: u32) -> Option<(&[u8], &[u8])> {
        let unseen = (self.partial && index > 0).then_some((UNSEEN_NAME, &[][..]));
        self.table.get(index).or(unseen)
    }

    pub fn decode(&mut self, mut block: &[u8], poll_mark: &str) -> Option<Fields> {
        let mut fields = Fields::default();
        while let Some(&first) = block.first() {
            if first & 0x80 != 0 {
                let (name, value) = self.entry(integer(&mut block, 7)?)?;
                fields.read(name, value, poll_mark);
            } else if first & 0xe0 == 0x20 {
                let size = integer(&mut block, 5).filter(|size| *size <= MAX_TABLE)?;
                self.table.update_max_dynamic_size(size);
            } else {
                let indexed = first & 0x40 != 0;
                let name = match integer(&mut block, if indexed { 6 } else { 4 })? {
                    0 => string(&mut block)?,
                    index => Cow::Borrowed(self.entry(index)?.0),
                };
                let value = string(&mut block)?;
                let used = fields.read(&name, &value, poll_mark);
                if indexed {
                    // Eviction goes by length, so what is not needed is blanked, not dropped.
                    let mut blanked = value.into_owned();
                    blanked[used..].fill(b'?');
                    self.table.insert(name.into_owned(), blanked);
                }
            }
        }
        Some(fields)
    }
}

fn integer(block: &mut &[u8], prefix_bits: u32) -> Option<u32> {
    let all_ones = (1 << prefix_bits) - 1;
    let mut value = u32::from(*block.split_off_first()?) & all_ones;
    if value < all_ones {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = *block.split_off_first()?;
        value += u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

fn string<'a>(block: &mut &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let is_huffman = block.first()? & 0x80 != 0;
    let len = integer(block, 7)? as usize;
    let raw = block.split_off(..len)?;
    if !is_huffman {
        return Some(Cow::Borrowed(raw));
    }
    let mut text = Vec::with_capacity(len * 8 / 5);
    httlib_huffman::decode(raw, &mut text, DecoderSpeed::FiveBits).ok()?;
    Some(Cow::Owned(text))
}
