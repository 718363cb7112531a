//! What a program or a library says of its own code: how to unwind it, and what it is called.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use addr2line::{Loader, demangle_auto};
use anyhow::{Result, ensure};
use framehop::{ExplicitModuleSectionInfo, Module};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache};
use procfs::process::MemoryMap;
use sre_model::{Frame, Origin};

use crate::{file_name, path_of};

/// More would take longer to read than a remedy may wait. Functions are then named without lines.
const MAX_DEBUG_INFO_BYTES: u64 = 32 << 20;

/// How the names of system libraries, and of functions that are linked in from them, begin.
const SYSTEM_LIBRARIES: [&str; 8] = [
    "ld-",
    "libc.",
    "libc-",
    "libc++",
    "libgcc",
    "libm.",
    "libpthread",
    "libstdc++",
];
const RUNTIME_FUNCTIONS: [&str; 13] = [
    "_",
    "alloc::",
    "clone",
    "core::",
    "futex",
    "internal/",
    "pthread_",
    "runtime.",
    "runtime/",
    "start_thread",
    "std::",
    "sync.",
    "syscall",
];
/// Parts of the paths of sources.
const RUNTIME_SOURCES: [&str; 2] = ["/usr/include/", "/rustc/"];
const LIBRARY_SOURCES: [&str; 3] = ["/.cargo/registry/", "/pkg/mod/", "/vendor/"];

/// By device and inode.
#[derive(Default)]
pub struct Binaries(HashMap<((i32, i32), u64), Binary>);

impl Binaries {
    /// The very file that is mapped, even in a container or after an upgrade.
    pub fn mapped_at(&mut self, pid: i32, map: &MemoryMap) -> Result<&Binary> {
        ensure!(map.inode != 0, "no file is mapped there");
        let (start, end) = map.address;
        Ok(match self.0.entry((map.dev, map.inode)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Binary::read(&format!(
                "/proc/{pid}/map_files/{start:x}-{end:x}"
            ))?),
        })
    }
}

pub struct Binary {
    /// Each one's bytes in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    /// By rising address.
    symbols: Vec<(Range<u64>, String)>,
    unwinding: ExplicitModuleSectionInfo<Arc<[u8]>>,
    lines: Option<Loader>,
}

impl Binary {
    fn read(path: &str) -> Result<Self> {
        let bytes = ReadCache::new(File::open(path)?);
        let elf = object::File::parse(&bytes)?;
        let extent = |start: u64, size| start..start.saturating_add(size);
        let segments = Vec::from_iter(elf.segments().map(|it| {
            let (start, size) = it.file_range();
            (extent(start, size), it.address())
        }));
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let mut symbols = Vec::from_iter(
            (symbols.filter(|it| it.is_definition() && it.size() > 0)).filter_map(|it| {
                Some((extent(it.address(), it.size()), it.name().ok()?.to_owned()))
            }),
        );
        symbols.sort_by_key(|it| it.0.start);
        let addresses =
            |name| (elf.section_by_name(name)).map(|it| extent(it.address(), it.size()));
        let data = |name| Some(elf.section_by_name(name)?.data().ok()?.into());
        let debug_info = elf.section_by_name(".debug_info");
        Ok(Self {
            unwinding: ExplicitModuleSectionInfo {
                base_svma: segments.iter().map(|it| it.1).min().unwrap_or(0),
                text_svma: addresses(".text"),
                got_svma: addresses(".got"),
                eh_frame_svma: addresses(".eh_frame"),
                eh_frame: data(".eh_frame"),
                eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
                eh_frame_hdr: data(".eh_frame_hdr"),
                ..ExplicitModuleSectionInfo::default()
            },
            lines: (debug_info.filter(|it| it.size() <= MAX_DEBUG_INFO_BYTES))
                .and_then(|_| Loader::new(path).ok()),
            segments,
            symbols,
        })
    }

    /// How far it lies in this process from the addresses in its file. `address` is within `map`.
    fn slide(&self, address: u64, map: &MemoryMap) -> Option<u64> {
        let offset = offset_of(address, map);
        let (bytes, start) = self.segments.iter().find(|it| it.0.contains(&offset))?;
        Some(address.wrapping_sub(start.wrapping_add(offset - bytes.start)))
    }

    pub fn variable(&self, name: &str, first_map: &MemoryMap) -> Option<u64> {
        let (addresses, _) = self.symbols.iter().find(|it| it.1 == name)?;
        Some(
            addresses
                .start
                .wrapping_add(self.slide(first_map.address.0, first_map)?),
        )
    }

    pub fn module(&self, address: u64, map: &MemoryMap) -> Option<Module<Arc<[u8]>>> {
        let base = self
            .unwinding
            .base_svma
            .wrapping_add(self.slide(address, map)?);
        let addresses = map.address.0..map.address.1;
        Some(Module::new(
            String::new(),
            addresses,
            base,
            self.unwinding.clone(),
        ))
    }

    /// Several where functions were inlined, the innermost first.
    pub fn frames(&self, address: u64, map: &MemoryMap) -> Vec<Frame> {
        let own = address.wrapping_sub(self.slide(address, map).unwrap_or(0));
        let frame = |function: &str, file: Option<&str>, line| {
            let file = file.unwrap_or(path_of(map));
            Frame::new(function, Some(file), line, origin_of(function, file, map))
        };
        let mut frames = Vec::new();
        let mut inlined = self.lines.as_ref().and_then(|it| it.find_frames(own).ok());
        while let Some(Ok(Some(found))) = inlined.as_mut().map(|it| it.next()) {
            if let Some(Ok(function)) = found.function.as_ref().map(|it| it.demangle()) {
                let (file, line) = found
                    .location
                    .as_ref()
                    .map_or((None, None), |it| (it.file, it.line));
                frames.push(frame(&function, file, line));
            }
        }
        if frames.is_empty() {
            let nearest =
                self.symbols[..self.symbols.partition_point(|it| it.0.start <= own)].last();
            let function = match nearest.filter(|it| it.0.contains(&own)) {
                Some((_, name)) => demangle_auto(name.into(), None),
                None => format!("{}+{:#x}", file_name(map), offset_of(address, map)).into(),
            };
            frames.push(frame(&function, None, None));
        }
        frames
    }
}

fn offset_of(address: u64, map: &MemoryMap) -> u64 {
    map.offset.wrapping_add(address - map.address.0)
}

fn origin_of(function: &str, file: &str, map: &MemoryMap) -> Origin {
    let (binary, function) = (file_name(map), function.trim_start_matches('<'));
    if SYSTEM_LIBRARIES.iter().any(|it| binary.starts_with(it))
        || RUNTIME_FUNCTIONS.iter().any(|it| function.starts_with(it))
        || RUNTIME_SOURCES.iter().any(|it| file.contains(it))
    {
        Origin::Runtime
    } else if binary.contains(".so") || LIBRARY_SOURCES.iter().any(|it| file.contains(it)) {
        Origin::Library
    } else {
        Origin::Application
    }
}
