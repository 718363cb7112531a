//! The uprobes on Go's `crypto/tls`.
//!
//! Go moves its stacks, and a return probe would crash it. So a function's entry is probed at the
//! jump that ends its check of the stack, and a read's end at its call of `memmove`, or else at each `ret`.
//! A goroutine changes threads within a call, so reads are kept by goroutine.

use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;

use crate::socket::field;
use crate::tls::{self, Call, Kind, in_this_process};

/// Where Go's calling convention keeps things, as places in `pt_regs`.
struct Registers {
    /// The first also holds the result.
    arguments: [usize; 4],
    goroutine: usize,
    flags: usize,
    /// The flags of a comparison that found the stack large enough, and the flags that matter.
    is_above: (u64, u64),
}

#[allow(
    unexpected_cfgs,
    reason = "the loader's build script names the machine"
)]
const GO: Registers = if cfg!(bpf_target_arch = "aarch64") {
    // x0 to x3, and x28. The carry is set, and zero is not.
    Registers {
        arguments: [0, 1, 2, 3],
        goroutine: 28,
        flags: 33,
        is_above: (1 << 29, 3 << 29),
    }
} else {
    // rax, rbx, rcx and rdi, and r14. Neither the carry nor zero is set.
    Registers {
        arguments: [10, 5, 11, 14],
        goroutine: 1,
        flags: 18,
        is_above: (0, 0x41),
    }
};

const APPLICATION_DATA: u8 = 0x17;

#[inline(always)]
fn register(context: &ProbeContext, place: usize) -> u64 {
    field!(*context.regs.cast::<u64>().add(place))
}

#[inline(always)]
fn argument(context: &ProbeContext, index: usize) -> u64 {
    register(context, GO.arguments[index])
}

#[inline(always)]
fn this_goroutine(context: &ProbeContext) -> [u64; 2] {
    in_this_process(register(context, GO.goroutine))
}

#[uprobe]
pub fn sre_go_read(context: ProbeContext) -> u32 {
    let call = Call {
        session: in_this_process(argument(&context, 0)),
        buffer: argument(&context, 1),
        count_at: 0,
        kind: Kind::Read,
    };
    tls::enter(this_goroutine(&context), call, 0);
    0
}

/// `memmove(to, from, count)`.
#[uprobe]
pub fn sre_go_copies(context: ProbeContext) -> u32 {
    let (from, count) = (argument(&context, 1), argument(&context, 2));
    tls::leave(this_goroutine(&context), count as i64, Some(from));
    0
}

#[uprobe]
pub fn sre_go_has_read(context: ProbeContext) -> u32 {
    tls::leave(this_goroutine(&context), argument(&context, 0) as i64, None);
    0
}

/// `writeRecordLocked(kind, bytes)`, which all that is sent passes before it is encrypted.
#[uprobe]
pub fn sre_go_write(context: ProbeContext) -> u32 {
    // Its stack is too small, so it will begin again on a larger one.
    if register(&context, GO.flags) & GO.is_above.1 != GO.is_above.0 {
        return 0;
    }
    let (session, bytes) = (
        in_this_process(argument(&context, 0)),
        argument(&context, 2),
    );
    match argument(&context, 1) as u8 {
        APPLICATION_DATA => tls::write_whole(session, bytes, argument(&context, 3)),
        tls::HANDSHAKE => tls::note_hello(session, bytes),
        _ => None,
    };
    0
}

#[uprobe]
pub fn sre_go_close(context: ProbeContext) -> u32 {
    tls::forget(in_this_process(argument(&context, 0)));
    0
}
