//! Finds the places to probe in a program or a library.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSegment, ObjectSymbol, ReadCache};

use super::go;

const MAX_FILE_BYTES: u64 = 1 << 30;

/// Programs and their functions. A connection is opened from inside one of the last five, so
/// those come last: nothing is opened that could not be followed to its end.
const OPENSSL: [(&str, &str); 12] = [
    ("sre_free", "SSL_free"),
    ("sre_accept", "SSL_set_accept_state"),
    ("sre_return", "SSL_do_handshake"),
    ("sre_return", "SSL_read"),
    ("sre_return", "SSL_read_ex"),
    ("sre_return", "SSL_write"),
    ("sre_return", "SSL_write_ex"),
    ("sre_write", "SSL_write"),
    ("sre_write_ex", "SSL_write_ex"),
    ("sre_read", "SSL_read"),
    ("sre_read_ex", "SSL_read_ex"),
    ("sre_handshake", "SSL_do_handshake"),
];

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
        .or_else(|| openssl_places(elf.dynamic_symbols()))
        .or_else(|| openssl_places(elf.symbols()))?;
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

/// A linker leaves out the functions that a program does not call.
fn openssl_places<'a>(
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
) -> Option<Vec<(&'static str, u64)>> {
    let defined = symbols.filter(ObjectSymbol::is_definition);
    let named = defined.filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())));
    let functions = Vec::from_iter(named.filter(|it| it.0.starts_with("SSL_")));
    let address = |name| Some(functions.iter().find(|it| it.0 == name)?.1);
    address("SSL_free")?;
    let places = OPENSSL.map(|(program, function)| Some((program, address(function)?)));
    Some(places.into_iter().flatten().collect())
}
