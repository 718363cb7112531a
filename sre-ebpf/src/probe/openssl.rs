//! The uprobes on OpenSSL, and on libraries with the same functions.

use aya_ebpf::macros::{uprobe, uretprobe};
use aya_ebpf::programs::{ProbeContext, RetProbeContext};

use crate::tls::{self, Call, Kind, in_this_process, this_task};

#[inline(always)]
fn enter(context: &ProbeContext, kind: Kind, extended: bool) -> Option<()> {
    let call = Call {
        session: in_this_process(context.arg(0)?),
        buffer: context.arg(1)?,
        count_at: if extended { context.arg(3)? } else { 0 },
        kind,
    };
    let len = match extended {
        true => context.arg(2)?,
        false => context.arg::<i32>(2)?.max(0) as u64,
    };
    tls::enter(this_task(), call, len)
}

macro_rules! entries {
    ($($name:ident: $kind:ident, $extended:literal;)*) => {$(
        #[uprobe]
        pub fn $name(context: ProbeContext) -> u32 {
            enter(&context, Kind::$kind, $extended);
            0
        }
    )*};
}

entries! {
    sre_handshake: Handshake, false;
    sre_read: Read, false;
    sre_read_ex: Read, true;
    sre_write: Write, false;
    sre_write_ex: Write, true;
}

#[uretprobe]
pub fn sre_return(context: RetProbeContext) -> u32 {
    tls::leave(this_task(), context.ret::<i32>().into());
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
