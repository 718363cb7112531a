//! Where the running kernel keeps what the Unix hooks read.

use btfparse::{Integer32Value, Offset, Readable, TypeInformation, TypeVariant};
use sre_ebpf::KernelLayout;

const BTF_FILE: &str = "/sys/kernel/btf/vmlinux";

struct Bytes(Vec<u8>);

impl Readable for Bytes {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> btfparse::Result<()> {
        let rest = self.0.get(offset as usize..).unwrap_or_default();
        Ok(std::io::Read::read_exact(&mut { rest }, buffer)?)
    }
}

/// None if the kernel has no BTF, or structures of another shape.
pub fn read() -> Option<KernelLayout> {
    let types = TypeInformation::new(&Bytes(std::fs::read(BTF_FILE).ok()?)).ok()?;
    let all = || types.get().iter();
    // A function may bear a structure's name.
    let offset = |structure: &str, field: &str| {
        let (&id, _) = all().find(|(_, it)| {
            matches!(it, TypeVariant::Struct(it) if it.name().as_deref() == Some(structure))
        })?;
        match types.offset_of(id, field).ok()?.1 {
            Offset::ByteOffset(offset) => Some(offset),
            Offset::BitOffsetAndSize(..) => None,
        }
    };
    let value = |name: &str| {
        all().find_map(|(_, it)| match it {
            TypeVariant::Enum(it) => Some(
                match it
                    .named_value_list()
                    .iter()
                    .find(|it| it.name == name)?
                    .value
                {
                    Integer32Value::Signed(value) => value.cast_unsigned(),
                    Integer32Value::Unsigned(value) => value,
                },
            ),
            _ => None,
        })
    };
    let in_message = |field| Some(offset("msghdr", "msg_iter")? + offset("iov_iter", field)?);
    Some(KernelLayout {
        socket_sk: offset("socket", "sk")?,
        iter_type: in_message("iter_type")?,
        iter_offset: in_message("iov_offset")?,
        // Members of one union. Single buffers came with Linux 6.0.
        iter_base: in_message("kvec")?,
        iter_parts: in_message("nr_segs")?,
        kind_buffer: value("ITER_UBUF").unwrap_or(u32::MAX),
        kind_vector: value("ITER_IOVEC")?,
    })
}
