//! Where the running kernel keeps what the Unix hooks read, by its BTF.
//!
//! aya hides a structure's members, and other parsers build every type at once. This reads in place.

use sre_ebpf::KernelLayout;

const MAGIC: u32 = 0xeb9f;
const STRUCT: u32 = 4;
const ENUM: u32 = 6;
const MAX_NESTING: u8 = 8;

/// None if the kernel has no BTF, or structures of another shape.
pub fn read() -> Option<KernelLayout> {
    let bytes = std::fs::read("/sys/kernel/btf/vmlinux").ok()?;
    let types = Types::index(&bytes)?;
    let in_message =
        |field| Some(types.offset("msghdr", "msg_iter")? + types.offset("iov_iter", field)?);
    Some(KernelLayout {
        socket_sk: types.offset("socket", "sk")?,
        iter_type: in_message("iter_type")?,
        iter_offset: in_message("iov_offset")?,
        // It shares a union with the others, and has kept its name.
        iter_base: in_message("kvec")?,
        // Single buffers came with Linux 6.0.
        kind_buffer: types.value("ITER_UBUF").unwrap_or(u32::MAX),
        kind_vector: types.value("ITER_IOVEC")?,
    })
}

struct Type<'a> {
    name: u32,
    kind: u32,
    /// Members, values and the like.
    rest: &'a [u8],
}

struct Types<'a> {
    /// The first has the id 1.
    all: Vec<Type<'a>>,
    names: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * index..)?.first_chunk()?))
}

impl<'a> Types<'a> {
    fn index(bytes: &'a [u8]) -> Option<Self> {
        (word(bytes, 0)? & 0xffff == MAGIC).then_some(())?;
        let field = |index| Some(word(bytes, index)? as usize);
        let section = |index| {
            bytes
                .get(field(1)? + field(index)?..)?
                .get(..field(index + 1)?)
        };
        let (mut unread, mut all) = (section(2)?, Vec::new());
        while let Some(head) = unread.split_off(..12) {
            let (name, info) = (word(head, 0)?, word(head, 1)?);
            let (kind, count) = (info >> 24 & 31, info as usize & 0xffff);
            let words = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 1,
                3 => 3,
                ENUM | 13 => 2 * count,
                STRUCT | 5 | 15 | 19 => 3 * count,
                _ => return None,
            };
            let rest = unread.split_off(..4 * words)?;
            all.push(Type { name, kind, rest });
        }
        Some(Self {
            all,
            names: section(4)?,
        })
    }

    fn is_called(&self, place: u32, name: &str) -> bool {
        let rest = self.names.get(place as usize..).unwrap_or_default();
        rest.strip_prefix(name.as_bytes())
            .is_some_and(|after| after.starts_with(&[0]))
    }

    /// In bytes.
    fn offset(&self, structure: &str, field: &str) -> Option<u32> {
        let found =
            (self.all.iter()).find(|it| it.kind == STRUCT && self.is_called(it.name, structure));
        Some(self.bits_before(found?, field, MAX_NESTING)? / 8)
    }

    /// It looks into members that have no name.
    fn bits_before(&self, within: &Type<'_>, field: &str, depth: u8) -> Option<u32> {
        within.rest.chunks(12).find_map(|member| {
            let (name, id, bits) = (
                word(member, 0)?,
                word(member, 1)?,
                word(member, 2)? & 0xff_ffff,
            );
            if name != 0 {
                return self.is_called(name, field).then_some(bits);
            }
            let inner = self.all.get(id.checked_sub(1)? as usize)?;
            Some(bits + self.bits_before(inner, field, depth.checked_sub(1)?)?)
        })
    }

    fn value(&self, name: &str) -> Option<u32> {
        let enums = self.all.iter().filter(|it| it.kind == ENUM);
        let mut values = enums.flat_map(|it| it.rest.chunks(8));
        word(
            values.find(|it| word(it, 0).is_some_and(|place| self.is_called(place, name)))?,
            1,
        )
    }
}
