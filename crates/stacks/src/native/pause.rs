//! Holds one thread for as long as it takes to copy its registers and the top of its stack.

use std::fs::File;
use std::os::unix::fs::FileExt;

use framehop::UnwindRegsNative;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use procfs::process::MemoryMap;
use sre_model::ThreadState;

use super::map_at;
use crate::activity::Activity;

const MAX_STACK_BYTES: u64 = 256 << 10;

pub struct Sample {
    pub pc: u64,
    pub registers: UnwindRegsNative,
    start: u64,
    stack: Vec<u8>,
}

impl Sample {
    /// An idle thread is left to sleep, as is one that can't be held. Its frame pointer is then
    /// unknown, so its stack may end early.
    pub fn of(activity: &Activity, memory: &File, maps: &[MemoryMap]) -> Option<Self> {
        let copy = |registers: UnwindRegsNative, pc| {
            let start = registers.sp();
            let length = (map_at(maps, start)?.address.1 - start).min(MAX_STACK_BYTES);
            let mut stack = vec![0; length as usize];
            memory.read_exact_at(&mut stack, start).ok()?;
            Some(Self {
                pc,
                registers,
                start,
                stack,
            })
        };
        let may_hold = activity.state != ThreadState::Idle && !activity.is_uninterruptible;
        let held = may_hold.then(|| {
            // The kernel lets go as the tracer ends. So it does if this process is killed, and
            // either way it delivers a signal that was on its way.
            std::thread::scope(|scope| {
                let tracer = scope.spawn(|| hold(activity.tid).and_then(|it| copy(it.0, it.1)));
                tracer.join().ok()?
            })
        });
        held.flatten().or_else(|| {
            let (sp, pc) = activity.resting_at?;
            copy(UnwindRegsNative::new(pc, sp, 0), pc)
        })
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        Some(u64::from_ne_bytes(
            *self.stack.get(offset..)?.first_chunk()?,
        ))
    }
}

/// It sends no signal, and other threads run on.
fn hold(tid: i32) -> Option<(UnwindRegsNative, u64)> {
    let tid = Pid::from_raw(tid);
    ptrace::seize(tid, ptrace::Options::empty()).ok()?;
    ptrace::interrupt(tid).ok()?;
    // Taking the report would take a signal with it. Reading the registers shows whether it stopped.
    let flags =
        WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    waitid(Id::Pid(tid), flags).ok();
    Some(for_unwinding(tid, ptrace::getregs(tid).ok()?))
}

/// A stop makes some calls fail with EINTR, such as a read with a timeout, which a program that
/// handles no signals need not expect. The kernel's own code for "try again" hides the stop.
#[cfg(target_arch = "x86_64")]
fn for_unwinding(tid: Pid, registers: user_regs_struct) -> (UnwindRegsNative, u64) {
    const ERESTARTNOHAND: i64 = 514;
    let call = registers.orig_rax as i64;
    if call >= 0 && call != libc::SYS_close && registers.rax as i64 == -i64::from(libc::EINTR) {
        let rax = -ERESTARTNOHAND as u64;
        ptrace::setregs(tid, user_regs_struct { rax, ..registers }).ok();
    }
    let user_regs_struct { rip, rsp, rbp, .. } = registers;
    (UnwindRegsNative::new(rip, rsp, rbp), rip)
}

#[cfg(target_arch = "aarch64")]
fn for_unwinding(_: Pid, registers: user_regs_struct) -> (UnwindRegsNative, u64) {
    let libc::user_regs_struct { regs, sp, pc, .. } = registers;
    (UnwindRegsNative::new(regs[30], sp, regs[29]), pc)
}
