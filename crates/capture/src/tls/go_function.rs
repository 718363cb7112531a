//! Finds the places to probe in the machine code of one of Go's functions.
//!
//! A probe in the wrong place would crash the program. So a function is refused unless it starts
//! with Go's check of its stack.

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, Register};

pub struct Function {
    /// The jump that ends its check of the stack, before which its arguments are untouched.
    pub entry: u64,
    /// Each with what it calls.
    calls: Vec<(u64, u64)>,
    returns: Vec<u64>,
}

impl Function {
    pub fn of_x86_64(code: &[u8], address: u64) -> Option<Self> {
        let instructions =
            Vec::from_iter(Decoder::with_ip(64, code, address, DecoderOptions::NONE));
        // Past a wrong guess at a length, an address could lie inside an instruction.
        (!instructions.iter().any(Instruction::is_invalid)).then_some(())?;
        let mut real = (instructions.iter()).filter(|it| it.mnemonic() != Mnemonic::Nop);
        (real.by_ref().take(2))
            .find(|it| it.code() == Code::Cmp_r64_rm64 && it.memory_base() == Register::R14)?;
        let all = |code| instructions.iter().filter(move |it| it.code() == code);
        Some(Self {
            entry: real
                .next()
                .filter(|it| it.mnemonic() == Mnemonic::Jbe)?
                .ip(),
            calls: Vec::from_iter(
                all(Code::Call_rel32_64).map(|it| (it.ip(), it.near_branch_target())),
            ),
            returns: all(Code::Retnq).map(Instruction::ip).collect(),
        })
    }

    pub fn of_arm64(code: &[u8], address: u64) -> Option<Self> {
        /// `ldr x16, [x28, 16]`
        const LOAD_STACK_LIMIT: u32 = 0xf940_0b90;
        const RET: u32 = 0xd65f_03c0;
        let is_bls = |word: u32| word & 0xff00_001f == 0x5400_0009;
        let is_bl = |word: u32| word >> 26 == 0b10_0101;
        // Its other 26 bits count instructions, with a sign.
        let callee = |at: u64, word: u32| at.wrapping_add_signed(((word << 6) as i32 >> 4).into());

        let words = code.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
        let words = Vec::from_iter((address..u64::MAX).step_by(4).zip(words));
        (words.first()?.1 == LOAD_STACK_LIMIT).then_some(())?;
        let calls = words.iter().filter(|it| is_bl(it.1));
        Some(Self {
            entry: words.iter().take(4).find(|it| is_bls(it.1))?.0,
            calls: calls.map(|&(at, word)| (at, callee(at, word))).collect(),
            returns: Vec::from_iter(words.iter().filter(|it| it.1 == RET).map(|it| it.0)),
        })
    }

    /// `Read` hands over its bytes in one copy, unless the compiler has inlined nothing.
    pub fn ends_of_read(&self, copies: &[u64]) -> Vec<(&'static str, u64)> {
        match Vec::from_iter(self.calls.iter().filter(|it| copies.contains(&it.1)))[..] {
            [&(only, _)] => vec![("sre_go_copies", only)],
            _ => Vec::from_iter(self.returns.iter().map(|&it| ("sre_go_has_read", it))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_return_is_an_instruction_in_code_that_is_known_to_be_gos() {
        // cmp rsp, [r14 + 16]; jbe; mov eax, 0xc3; call 116; ret
        let code = [
            0x49, 0x3b, 0x66, 0x10, 0x76, 0, 0xb8, 0xc3, 0, 0, 0, 0xe8, 0, 0, 0, 0, 0xc3,
        ];
        let function = Function::of_x86_64(&code, 100).unwrap();
        assert_eq!(function.entry, 104);
        assert_eq!(function.ends_of_read(&[]), [("sre_go_has_read", 116)]);
        assert_eq!(function.ends_of_read(&[116]), [("sre_go_copies", 111)]);
        assert!(Function::of_x86_64(&code[4..], 100).is_none());
        assert!(Function::of_x86_64(&code[..9], 100).is_none());
    }

    #[test]
    fn on_arm64_a_call_may_lead_backwards() {
        // ldr x16, [x28, 16]; cmp sp, x16; b.ls; bl 40; ret
        let words = [
            0xf940_0b90_u32,
            0xeb30_63ff,
            0x5400_0069,
            0x97ff_ffee,
            0xd65f_03c0,
        ];
        let code = words.map(u32::to_le_bytes).concat();
        let function = Function::of_arm64(&code, 100).unwrap();
        assert_eq!(function.entry, 108);
        assert_eq!(function.ends_of_read(&[]), [("sre_go_has_read", 116)]);
        assert_eq!(function.ends_of_read(&[40]), [("sre_go_copies", 112)]);
        assert!(Function::of_arm64(&code[4..], 100).is_none());
    }
}
