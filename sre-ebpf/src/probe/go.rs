//! The uprobes on Go's `crypto/tls`, for x86-64.
//!
//! Go moves its stacks, and a return probe would crash it. So a function's entry is probed at the
//! jump that ends its check of the stack, and a read's end at its call of `memmove`, or else at each `ret`.
//! A goroutine changes threads within a call, so reads are kept by goroutine.

use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;

use crate::socket::field;
use crate::tls::{self, Call, Kind, in_this_process};

/// Places in `pt_regs`. The first four hold the arguments, and the first the result.
const RAX: usize = 10;
const RBX: usize = 5;
const RCX: usize = 11;
const RDI: usize = 14;
/// The running goroutine.
const R14: usize = 1;
const FLAGS: usize = 18;
/// Carry and zero.
const BELOW_OR_EQUAL: u64 = 0x41;

const APPLICATION_DATA: u8 = 0x17;

#[inline(always)]
fn register(context: &ProbeContext, place: usize) -> u64 {
    field!(*context.regs.cast::<u64>().add(place))
}

#[inline(always)]
fn this_goroutine(context: &ProbeContext) -> [u64; 2] {
    in_this_process(register(context, R14))
}

#[uprobe]
pub fn sre_go_read(context: ProbeContext) -> u32 {
    let call = Call {
        session: in_this_process(register(&context, RAX)),
        buffer: register(&context, RBX),
        count_at: 0,
        kind: Kind::Read,
    };
    tls::enter(this_goroutine(&context), call, 0);
    0
}

/// `memmove(to, from, count)`.
#[uprobe]
pub fn sre_go_copies(context: ProbeContext) -> u32 {
    let (from, count) = (register(&context, RBX), register(&context, RCX));
    tls::leave(this_goroutine(&context), count as i64, Some(from));
    0
}

#[uprobe]
pub fn sre_go_has_read(context: ProbeContext) -> u32 {
    tls::leave(
        this_goroutine(&context),
        register(&context, RAX) as i64,
        None,
    );
    0
}

/// `writeRecordLocked(kind, bytes)`, which all that is sent passes before it is encrypted.
#[uprobe]
pub fn sre_go_write(context: ProbeContext) -> u32 {
    // Its stack is too small, so it will begin again on a larger one.
    if register(&context, FLAGS) & BELOW_OR_EQUAL != 0 {
        return 0;
    }
    let (session, bytes) = (
        in_this_process(register(&context, RAX)),
        register(&context, RCX),
    );
    match register(&context, RBX) as u8 {
        APPLICATION_DATA => tls::write_whole(session, bytes, register(&context, RDI)),
        tls::HANDSHAKE => tls::note_hello(session, bytes),
        _ => None,
    };
    0
}

#[uprobe]
pub fn sre_go_close(context: ProbeContext) -> u32 {
    tls::forget(in_this_process(register(&context, RAX)));
    0
}
