//! The uprobes on Go's `crypto/tls`, for x86-64.
//!
//! Go moves its stacks, and a return probe would crash it. So each `ret` has a probe of its own.
//! A goroutine changes threads within a call, so reads and writes are kept by goroutine.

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

const APPLICATION_DATA: u8 = 0x17;

#[inline(always)]
fn register(context: &ProbeContext, place: usize) -> u64 {
    field!(*context.regs.cast::<u64>().add(place))
}

#[inline(always)]
fn this_goroutine(context: &ProbeContext) -> [u64; 2] {
    in_this_process(register(context, R14))
}

/// A key of its own, since a read may write records.
#[inline(always)]
fn this_writer(context: &ProbeContext) -> [u64; 2] {
    in_this_process(register(context, R14) + 1)
}

#[inline(always)]
fn call(context: &ProbeContext, kind: Kind, buffer: usize) -> Call {
    Call {
        session: in_this_process(register(context, RAX)),
        buffer: register(context, buffer),
        count_at: 0,
        kind,
    }
}

#[uprobe]
pub fn sre_go_read(context: ProbeContext) -> u32 {
    tls::enter(this_goroutine(&context), call(&context, Kind::Read, RBX), 0);
    0
}

#[uprobe]
pub fn sre_go_has_read(context: ProbeContext) -> u32 {
    tls::leave(this_goroutine(&context), register(&context, RAX) as i64);
    0
}

/// `writeRecordLocked(kind, bytes)`, which all that is sent passes before it is encrypted.
#[uprobe]
pub fn sre_go_write(context: ProbeContext) -> u32 {
    let call = call(&context, Kind::Write, RCX);
    match register(&context, RBX) as u8 {
        APPLICATION_DATA => tls::enter(this_writer(&context), call, register(&context, RDI)),
        tls::HANDSHAKE => tls::note_hello(call.session, call.buffer),
        _ => None,
    };
    0
}

#[uprobe]
pub fn sre_go_has_written(context: ProbeContext) -> u32 {
    tls::leave(this_writer(&context), register(&context, RAX) as i64);
    0
}

#[uprobe]
pub fn sre_go_close(context: ProbeContext) -> u32 {
    tls::forget(in_this_process(register(&context, RAX)));
    0
}
