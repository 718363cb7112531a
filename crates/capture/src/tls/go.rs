//! Finds `crypto/tls` in a program of Go 1.18 or later, by the table that even a stripped one has.

use std::ffi::CStr;

use object::{Architecture, Object, ObjectSection};

use super::go_function::Function;

const TABLES: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// The offset of `text` in the runtime's `moduledata`.
const TEXT_IN_MODULE: u64 = 22 * 8;

const CLOSE: &CStr = c"crypto/tls.(*Conn).Close";
const READ: &CStr = c"crypto/tls.(*Conn).Read";
const WRITE: &CStr = c"crypto/tls.(*Conn).writeRecordLocked";
const COPY: &CStr = c"runtime.memmove";

/// Programs, and the addresses for them.
pub fn places<'a>(elf: &impl Object<'a>) -> Option<Vec<(&'static str, u64)>> {
    let decode = match elf.architecture() {
        Architecture::X86_64 => Function::of_x86_64,
        Architecture::Aarch64 => Function::of_arm64,
        _ => return None,
    };
    let table = TABLES.iter().find_map(|name| elf.section_by_name(name))?;
    let table = Table(table.data().ok()?);
    MAGICS.contains(&table.word(0)?).then_some(())?;
    let text = elf.section_by_name(".text")?;
    let in_header = table.header(2).filter(|&it| it != 0).map(|it| it as u64);
    let base = (in_header.or_else(|| start_in_module(elf))).unwrap_or(text.address());

    let address = |offset: u32| base.checked_add(offset.into());
    let function = |name| {
        let (start, end) = table.extents(name)?.next()?;
        let code = text.data_range(address(start)?, end.checked_sub(start)?.into());
        decode(code.ok()??, address(start)?)
    };
    let (close, read, write) = (function(CLOSE)?, function(READ)?, function(WRITE)?);
    let copies = Vec::from_iter(table.extents(COPY)?.filter_map(|it| address(it.0)));
    let mut places = read.ends_of_read(&copies);
    // Connections are opened in the last.
    places.extend([
        ("sre_go_close", close.entry),
        ("sre_go_read", read.entry),
        ("sre_go_write", write.entry),
    ]);
    Some(places)
}

/// From Go 1.26 only the runtime's record of the module says where Go's code starts. An external
/// linker puts C's code before it.
fn start_in_module<'a>(elf: &impl Object<'a>) -> Option<u64> {
    let module = elf.section_by_name(".go.module")?;
    let field = module.address().checked_add(TEXT_IN_MODULE)?;
    let bytes = module.data_range(field, 8).ok()??;
    // In a position-independent program, a linker may leave the field to the loader.
    let relocated = || {
        let (_, relocation) = elf.dynamic_relocations()?.find(|it| it.0 == field)?;
        u64::try_from(relocation.addend()).ok()
    };
    (Some(u64::from_le_bytes(*bytes.first_chunk()?)).filter(|&it| it != 0)).or_else(relocated)
}

struct Table<'a>(&'a [u8]);

impl Table<'_> {
    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.get(at..)?.first_chunk()?))
    }

    fn header(&self, field: usize) -> Option<usize> {
        let bytes = self.0.get(8 + 8 * field..)?.first_chunk()?;
        usize::try_from(u64::from_le_bytes(*bytes)).ok()
    }

    /// From the start of the code. The functions are listed in order, each with its record's place.
    fn extents(&self, wanted: &CStr) -> Option<impl Iterator<Item = (u32, u32)>> {
        let names = self.0.get(self.header(3)?..)?;
        let list = Table(self.0.get(self.header(7)?..)?);
        Some(
            (0..self.header(0)?.min(list.0.len() / 8)).filter_map(move |index| {
                let name = list.word(list.word(8 * index + 4)? as usize + 4)?;
                let is_it = names
                    .get(name as usize..)?
                    .starts_with(wanted.to_bytes_with_nul());
                is_it.then(|| list.word(8 * index).zip(list.word(8 * index + 8)))?
            }),
        )
    }
}

#[cfg(test)]
mod tests {
    use object::ObjectSymbol;

    use super::*;

    #[test]
    fn the_code_of_an_externally_linked_program_starts_where_its_module_says() {
        let folder = tempfile::tempdir().unwrap();
        let source = "int main(void) { return 0; }\n\
            __attribute__((section(\".go.module\"))) void *module[30] = { [22] = main };";
        std::fs::write(folder.path().join("a.c"), source).unwrap();
        for options in [["-fno-pie", "-no-pie"], ["-fpie", "-pie"]] {
            let mut cc = std::process::Command::new("cc");
            cc.args(options).arg("a.c").current_dir(&folder);
            assert!(cc.status().unwrap().success());
            let mut bytes = std::fs::read(folder.path().join("a.out")).unwrap();
            let elf = object::File::parse(&*bytes).unwrap();
            let main = elf.symbol_by_name("main").unwrap().address();
            assert_eq!(start_in_module(&elf), Some(main));
            if options[1] == "-pie" {
                // As LLVM's linker leaves it.
                let module = elf.section_by_name(".go.module").unwrap();
                let field = (module.file_range().unwrap().0 + TEXT_IN_MODULE) as usize;
                bytes[field..field + 8].fill(0);
                let elf = object::File::parse(&*bytes).unwrap();
                assert_eq!(start_in_module(&elf), Some(main));
            }
        }
    }
}
