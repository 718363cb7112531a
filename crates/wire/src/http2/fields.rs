//! Reads the few header fields that matter from an HPACK block (RFC 7541).
//!
//! The table keeps only the values that are of use, so it holds no cookie, and most entries allocate nothing.

use std::collections::VecDeque;
use std::sync::LazyLock;

use httlib_hpack::table::Table;

use super::huffman;
use crate::framer::decimal;
use crate::http::{POLL_HEADER, has_prefix, is_event_stream, known_method, path_of};

const MAX_TABLE: u32 = 64 << 10;
const FIRST_TABLE: usize = 4096;
/// What an entry counts for beside its name and value.
const ENTRY_BYTES: usize = 32;

#[derive(Clone, Copy)]
enum Name {
    Method,
    Path,
    Status,
    GrpcStatus,
    ContentType,
    ContentLength,
    RetryAfter,
    Poll,
    Other,
    /// It was added to the table before the connection was watched.
    Unseen,
}

impl Name {
    fn of(name: &[u8]) -> Self {
        match name {
            b":method" => Self::Method,
            b":path" => Self::Path,
            b":status" => Self::Status,
            b"grpc-status" => Self::GrpcStatus,
            b"content-type" => Self::ContentType,
            b"content-length" => Self::ContentLength,
            b"retry-after" => Self::RetryAfter,
            POLL_HEADER => Self::Poll,
            _ => Self::Other,
        }
    }
}

struct Entry {
    name: Name,
    name_len: usize,
    kept: Box<[u8]>,
    /// Eviction goes by the whole value's length.
    size: usize,
}

static FIXED_ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let table = Table::default();
    let entry = |(name, value): (&[u8], &[u8])| Entry {
        name: Name::of(name),
        name_len: name.len(),
        kept: value.into(),
        size: 0,
    };
    (1..)
        .map_while(|index| table.get(index))
        .map(entry)
        .collect()
});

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
    /// Returns the part of the value that was of use.
    fn read<'a>(&'a mut self, name: Name, value: &'a [u8], poll_mark: &str) -> &'a [u8] {
        let number = || decimal(value.get(..value.len().min(4))?);
        match name {
            Name::Method => self.method = known_method(value),
            Name::Path => {
                self.path = path_of(value).into();
                return self.path.as_bytes();
            }
            Name::Status => self.status = number().filter(|n| *n < 1000).map(|n| n as u16),
            Name::GrpcStatus => self.grpc_status = number(),
            Name::ContentType => {
                self.has_content_type = true;
                // gRPC-Web carries its status in the body, so it stays plain HTTP.
                self.grpc = has_prefix(value, b"application/grpc")
                    && !has_prefix(value, b"application/grpc-web");
                self.event_stream = is_event_stream(value);
            }
            Name::Poll => self.own_poll = !value.is_empty() && value == poll_mark.as_bytes(),
            Name::Unseen => {
                self.incomplete = true;
                let Some(code) = number().filter(|_| value.len() <= 2) else {
                    return &[];
                };
                self.nameless_code.get_or_insert(code);
            }
            Name::RetryAfter | Name::ContentLength | Name::Other => {
                self.retry_after |= matches!(name, Name::RetryAfter);
                self.has_length |= matches!(name, Name::ContentLength);
                return &[];
            }
        }
        value
    }
}

/// The state that one direction's header blocks share.
pub struct Decoder {
    /// The newest first.
    table: VecDeque<Entry>,
    size: usize,
    most: usize,
    partial: bool,
}

impl Default for Decoder {
    fn default() -> Self {
        Self {
            table: VecDeque::new(),
            size: 0,
            most: FIRST_TABLE,
            partial: false,
        }
    }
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

    /// Its name, the name's length, and what is kept of its value.
    fn entry(&self, index: u32) -> Option<(Name, usize, &[u8])> {
        let (fixed, at) = (&*FIXED_ENTRIES, (index as usize).checked_sub(1)?);
        match fixed.get(at).or_else(|| self.table.get(at - fixed.len())) {
            Some(it) => Some((it.name, it.name_len, &it.kept)),
            None => self.partial.then_some((Name::Unseen, 0, &[])),
        }
    }

    fn evict(&mut self) {
        while let Some(oldest) = self.table.pop_back_if(|_| self.size > self.most) {
            self.size -= oldest.size;
        }
    }

    pub fn decode(&mut self, mut block: &[u8], poll_mark: &str) -> Option<Fields> {
        let (mut fields, mut text) = (Fields::default(), Vec::new());
        while let Some(&first) = block.first() {
            if first & 0x80 != 0 {
                let (name, _, value) = self.entry(integer(&mut block, 7)?)?;
                fields.read(name, value, poll_mark);
            } else if first & 0xe0 == 0x20 {
                self.most = integer(&mut block, 5).filter(|size| *size <= MAX_TABLE)? as usize;
                self.evict();
            } else {
                let indexed = first & 0x40 != 0;
                let (name, name_len) = match integer(&mut block, if indexed { 6 } else { 4 })? {
                    0 => string(&mut block, &mut text).map(|it| (Name::of(it), it.len()))?,
                    index => self.entry(index).map(|it| (it.0, it.1))?,
                };
                let value = string(&mut block, &mut text)?;
                let kept = fields.read(name, value, poll_mark);
                if indexed {
                    let size = name_len + value.len() + ENTRY_BYTES;
                    self.table.push_front(Entry {
                        name,
                        name_len,
                        kept: kept.into(),
                        size,
                    });
                    self.size += size;
                    self.evict();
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

/// `text` is room for one that has to be decoded.
fn string<'a, 'b: 'a>(block: &mut &'b [u8], text: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let is_huffman = block.first()? & 0x80 != 0;
    let len = integer(block, 7)? as usize;
    let raw = block.split_off(..len)?;
    if !is_huffman {
        return Some(raw);
    }
    text.clear();
    text.reserve(len * 8 / 5);
    huffman::decode(raw, text).map(|()| &text[..])
}
