//! The uprobes on OpenSSL, and on libraries with the same functions.

use aya_ebpf::macros::{uprobe, uretprobe};
use aya_ebpf::programs::{ProbeContext, RetProbeContext};

use crate::tls::{self, Call, Kind, in_this_process, this_task};

#[inline(always)]
fn enter(context: &ProbeContext, kind: Kind, count_argument: Option<usize>) -> Option<()> {
    let call = Call {
        session: in_this_process(context.arg(0)?),
        buffer: context.arg(1)?,
        count_at: count_argument.map_or(Some(0), |it| context.arg(it))?,
        kind,
    };
    let len = match count_argument {
        Some(_) => context.arg(2)?,
        None => context.arg::<i32>(2)?.max(0) as u64,
    };
    tls::enter(this_task(), call, len)
}

macro_rules! entries {
    ($($name:ident: $kind:ident, $count_argument:expr;)*) => {$(
        #[uprobe]
        pub fn $name(context: ProbeContext) -> u32 {
            enter(&context, Kind::$kind, $count_argument);
            0
        }
    )*};
}

// Each with the argument that says where it leaves its count, unless it returns that.
entries! {
    sre_handshake: Handshake, None;
    sre_read: Read, None;
    sre_read_ex: Read, Some(3);
    sre_write: Write, None;
    sre_write_ex: Write, Some(3);
    sre_write_ex2: Write, Some(4);
}

#[uretprobe]
pub fn sre_return(context: RetProbeContext) -> u32 {
    tls::leave(this_task(), context.ret::<i32>().into(), None);
    0
}

#[uprobe]
pub fn sre_accept(context: ProbeContext) -> u32 {
    if let Some(session) = context.arg(0).map(in_this_process) {
        tls::expect_hello(session);
    }
    0
}

#[uprobe]
pub fn sre_free(context: ProbeContext) -> u32 {
    if let Some(session) = context.arg(0).map(in_this_process) {
        tls::forget(session);
    }
    0
}
