//! Finds where to probe OpenSSL, and libraries with the same functions.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, Register};
use object::{Architecture, Object, ObjectSection, ObjectSymbol};

/// Public functions that lead to the same internal one, each with its program. The last passes all its
/// arguments on as they are. Before 3.3 there is no `SSL_write_ex2`, and later `SSL_write_ex` calls it.
const READS: [(&str, &str); 2] = [("sre_read", "SSL_read"), ("sre_read_ex", "SSL_read_ex")];
const WRITES: [(&str, &str); 3] = [
    ("sre_write", "SSL_write"),
    ("sre_write_ex", "SSL_write_ex"),
    ("sre_write_ex2", "SSL_write_ex2"),
];

struct Function<'a> {
    name: &'a str,
    address: u64,
    size: u64,
}

/// Programs, and the addresses for them. A linker leaves out the functions that a program does not call.
pub fn places<'a>(
    elf: &impl Object<'a>,
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
) -> Option<Vec<(&'static str, u64)>> {
    let functions = Vec::from_iter(
        symbols
            .filter(ObjectSymbol::is_definition)
            .filter_map(|it| {
                let name = it.name().ok().filter(|it| it.starts_with("SSL_"))?;
                Some(Function {
                    name,
                    address: it.address(),
                    size: it.size(),
                })
            }),
    );
    let named = |name: &str| functions.iter().find(|it| it.name == name);
    let text =
        (elf.section_by_name(".text")).filter(|_| elf.architecture() == Architecture::X86_64);
    let decode = |address, size| {
        let code = text
            .as_ref()
            .and_then(|it| it.data_range(address, size).ok()?);
        Vec::from_iter(Decoder::with_ip(
            64,
            code.unwrap_or_default(),
            address,
            DecoderOptions::NONE,
        ))
    };
    // It leaves the stack as it is, so a return probe still finds its address.
    let past_landing_pad = |address| match decode(address, 4)[..] {
        [first] if first.code() == Code::Endbr64 => first.next_ip(),
        _ => address,
    };

    let mut entries = Vec::new();
    for family in [&WRITES[..], &READS] {
        let present = Vec::from_iter(family.iter().filter_map(|it| Some((it.0, named(it.1)?))));
        let internal = || {
            let [(_, plain), .., (program, wrapper)] = present[..] else {
                return None;
            };
            let target = only_callee(&decode(wrapper.address, wrapper.size))?;
            let is_shared = (decode(plain.address, plain.size).iter())
                .any(|it| it.near_branch_target() == target);
            // A call through the table of imports leads out of `.text`.
            (is_shared && !decode(target, 1).is_empty()).then_some((program, target))
        };
        match internal() {
            Some(entry) => entries.push(entry),
            None => entries.extend(present.iter().take(2).map(|it| (it.0, it.1.address))),
        }
    }
    entries.extend(named("SSL_do_handshake").map(|it| ("sre_handshake", it.address)));

    // A connection is opened from inside an entry, so those come last: nothing is opened that
    // could not be followed to its end.
    let mut places = vec![("sre_free", named("SSL_free")?.address)];
    places.extend(named("SSL_set_accept_state").map(|it| ("sre_accept", it.address)));
    places.extend(entries.iter().map(|it| ("sre_return", it.1)));
    places.extend(entries);
    Some(
        places
            .into_iter()
            .map(|it| (it.0, past_landing_pad(it.1)))
            .collect(),
    )
}

/// What a function calls first, if until then it only sets up its frame.
fn only_callee(wrapper: &[Instruction]) -> Option<u64> {
    let sets_up = |it: &&Instruction| match it.mnemonic() {
        Mnemonic::Endbr64 | Mnemonic::Push => true,
        Mnemonic::Sub | Mnemonic::Mov => matches!(it.op0_register(), Register::RSP | Register::RBP),
        _ => false,
    };
    let call = wrapper.iter().find(|it| !sets_up(it))?;
    (call.code() == Code::Call_rel32_64).then(|| call.near_branch_target())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_that_changes_an_argument_is_not_looked_through() {
        let callee = |code: &[u8]| {
            only_callee(&Vec::from_iter(Decoder::with_ip(
                64,
                code,
                0,
                DecoderOptions::NONE,
            )))
        };
        // endbr64; push rbp; mov rbp, rsp; call
        assert_eq!(
            callee(&[
                0xf3, 0x0f, 0x1e, 0xfa, 0x55, 0x48, 0x89, 0xe5, 0xe8, 7, 0, 0, 0
            ]),
            Some(20)
        );
        // mov r8, rcx; call
        assert_eq!(callee(&[0x49, 0x89, 0xc8, 0xe8, 7, 0, 0, 0]), None);
    }
}
