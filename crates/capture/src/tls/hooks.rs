//! Finds the places to probe in a program or a library.
//!
//! A uprobe's cost depends on the instruction under it. On x86-64 the kernel emulates `push`, `call`
//! and jumps, and single-steps the rest, which in a virtual machine takes over ten times as long.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSegment, ReadCache};

use super::{go, openssl};

const MAX_FILE_BYTES: u64 = 1 << 30;

pub struct Hook {
    pub program: &'static str,
    /// In the file.
    pub offset: u64,
}

impl Hook {
    pub fn is_return_probe(&self) -> bool {
        self.program == "sre_return"
    }
}

/// In the order in which to attach them. None unless the file holds a TLS library that is known.
pub fn find(path: &Path) -> Option<Vec<Hook>> {
    let file = File::open(path).ok()?;
    (file.metadata().ok()?.len() <= MAX_FILE_BYTES).then_some(())?;
    let bytes = ReadCache::new(file);
    let elf = object::File::parse(&bytes).ok()?;
    let places = go::places(&elf)
        .or_else(|| openssl::places(&elf, elf.dynamic_symbols()))
        .or_else(|| openssl::places(&elf, elf.symbols()))?;
    let hook = |(program, address): (&'static str, u64)| {
        elf.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            let within = address.checked_sub(segment.address())?;
            let offset = start.checked_add(within).filter(|_| within < size)?;
            Some(Hook { program, offset })
        })
    };
    places.into_iter().map(hook).collect()
}

#[cfg(all(test, target_arch = "x86_64"))]
mod as_root {
    use super::*;

    /// The tests' set-up installs both files.
    #[test]
    fn what_each_request_meets_in_debians_openssl_and_caddy_is_an_instruction_that_the_kernel_emulates()
     {
        for path in ["/usr/lib/x86_64-linux-gnu/libssl.so.3", "/usr/bin/caddy"] {
            let (hooks, bytes) = (find(path.as_ref()).unwrap(), std::fs::read(path).unwrap());
            let per_request = ["read", "write", "copies"];
            let hot = hooks
                .iter()
                .filter(|hook| per_request.iter().any(|it| hook.program.contains(it)));
            let is_emulated = Vec::from_iter(hot.map(|it| {
                // push, call and jbe
                matches!(
                    bytes[it.offset as usize..],
                    [0x50..=0x57 | 0xe8 | 0x76, ..] | [0x41, 0x50..=0x57, ..] | [0x0f, 0x86, ..]
                )
            }));
            assert!(
                matches!(is_emulated[..], [true, true] | [true, true, true]),
                "{path}: {is_emulated:?}"
            );
        }
    }
}
