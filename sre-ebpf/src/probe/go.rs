//! The uprobes on Go's `crypto/tls`, for x86-64.
//!
//! Go moves its stacks, and a return probe would crash it. So each `ret` has a probe of its own.
//! A goroutine changes threads within a call, so reads and writes are kept by goroutine.

use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;

use crate::socket::field;
use crate::tls::{self, Call, Kind, in_this_process, this_task};

/// Places in `pt_regs`. The first three hold the arguments, and the first the result.
const RAX: usize = 10;
const RBX: usize = 5;
const RCX: usize = 11;
/// The running goroutine.
const R14: usize = 1;

#[inline(always)]
fn register(context: &ProbeContext, place: usize) -> u64 {
    field!(*context.regs.cast::<u64>().add(place))
}

#[inline(always)]
fn this_goroutine(context: &ProbeContext) -> [u64; 2] {
    in_this_process(register(context, R14))
}

#[inline(always)]
fn enter(context: &ProbeContext, kind: Kind) -> u32 {
    let call = Call {
        session: in_this_process(register(context, RAX)),
        buffer: register(context, RBX),
        count_at: 0,
        kind,
    };
    tls::enter(this_goroutine(context), call, register(context, RCX));
    0
}

/// A key of its own, since a handshake may happen within a read.
#[inline(always)]
fn this_flush(context: &ProbeContext) -> [u64; 2] {
    in_this_process(register(context, R14) + 1)
}

#[uprobe]
pub fn sre_go_flush(context: ProbeContext) -> u32 {
    let call = Call {
        session: in_this_process(register(&context, RAX)),
        // The task that is to send the hello.
        buffer: this_task()[1],
        count_at: 0,
        kind: Kind::Handshake,
    };
    tls::enter(this_task(), call, 0);
    tls::enter(this_flush(&context), call, 0);
    0
}

#[uprobe]
pub fn sre_go_flushed(context: ProbeContext) -> u32 {
    if let Some(begun) = tls::latest(this_flush(&context))
        && tls::latest([0, begun.buffer]).is_some_and(|it| it.session[1] == begun.session[1])
    {
        tls::leave([0, begun.buffer], 0);
    }
    0
}

#[uprobe]
pub fn sre_go_read(context: ProbeContext) -> u32 {
    enter(&context, Kind::Read)
}

#[uprobe]
pub fn sre_go_write(context: ProbeContext) -> u32 {
    enter(&context, Kind::Write)
}

#[uprobe]
pub fn sre_go_return(context: ProbeContext) -> u32 {
    tls::leave(this_goroutine(&context), register(&context, RAX) as i64);
    0
}

#[uprobe]
pub fn sre_go_close(context: ProbeContext) -> u32 {
    tls::forget(in_this_process(register(&context, RAX)));
    0
}
