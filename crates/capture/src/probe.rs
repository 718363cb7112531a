//! Loads the kernel programs and attaches them to a cgroup.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};

use aya::maps::{Map, MapError};
use aya::programs::{
    CgroupAttachMode, CgroupSkb, CgroupSkbAttachType, CgroupSockAddr, Program, ProgramError,
    SockOps, UProbe,
};
use aya::{Btf, Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use sre_ebpf::{KernelLayout, LEAST_RING_BYTES};

use crate::{Error, Settings, host, kernel_layout};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/sre-probe"));

/// Programs and their functions. The last one opens connections.
const UNIX_HOOKS: [(&str, &str); 5] = [
    ("sre_unix_release", "unix_release_sock"),
    ("sre_unix_sent_page", "unix_stream_sendpage"),
    ("sre_unix_sent", "unix_stream_sendmsg"),
    ("sre_unix_send", "unix_stream_sendmsg"),
    ("sre_unix_connect", "security_unix_stream_connect"),
];

const RING_BYTES_A_CORE: u32 = 2 << 20;
const MOST_RING_BYTES: u32 = 64 << 20;

/// The ring fills as fast as the machine's cores can serve, and all of it is always resident.
fn ring_bytes() -> u32 {
    let cores = aya::util::online_cpus().map_or(1, |it| it.len().min(64) as u32);
    (cores.next_power_of_two() * RING_BYTES_A_CORE).clamp(LEAST_RING_BYTES, MOST_RING_BYTES)
}

/// The programs are attached by links, which the kernel removes when this process ends.
pub struct Probe {
    ebpf: Ebpf,
    pub reads_unix: bool,
}

impl Probe {
    pub fn attach(settings: &Settings) -> Result<Self, Error> {
        host::require_rights()?;
        let (path, cgroup) = host::open_cgroup(settings.cgroup.as_deref())?;
        // These hooks can't be confined to a cgroup.
        let is_whole_host = host::sees_host_processes() && host::is_root_cgroup(&path);
        let layout = is_whole_host.then(kernel_layout::read).flatten();
        let mut probe = Self::load(layout)?;
        if layout.is_some() {
            let hooked = probe.hook_unix().inspect_err(|error| {
                tracing::warn!("requests on Unix sockets are not read: {error}");
            });
            probe.reads_unix = hooked.is_ok();
        }

        probe.attach_program("sre_sockops", &cgroup)?;
        probe.attach_program("sre_ingress", &cgroup)?;
        probe.attach_program("sre_egress", &cgroup)?;
        if host::sees_host_processes() {
            for name in [
                "sre_connect4",
                "sre_connect6",
                "sre_sendmsg4",
                "sre_sendmsg6",
            ] {
                probe.attach_program(name, &cgroup)?;
            }
        } else {
            tracing::warn!(
                "calls between services are not followed outside the host's PID namespace"
            );
        }
        Ok(probe)
    }

    /// Has the verifier pass every socket program, and attaches none. That is the one test of
    /// whether the kernel will do.
    pub fn load(layout: Option<KernelLayout>) -> Result<Self, Error> {
        Self::verify(layout.unwrap_or(KernelLayout::UNKNOWN)).map_err(|error| {
            match (error, host::kernel_version()) {
                (Error::Refused { step, cause }, Ok((major, minor, _)))
                    if (major, minor) < host::MINIMUM_KERNEL =>
                {
                    let version = (major, minor);
                    Error::Kernel {
                        version,
                        step,
                        cause,
                    }
                }
                (error, _) => error,
            }
        })
    }

    fn verify(layout: KernelLayout) -> Result<Self, Error> {
        let ring_bytes = ring_bytes();
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .map_max_entries("EVENTS", ring_bytes)
            .override_global("RING_BYTES", &ring_bytes, true)
            .override_global("LAYOUT", bytemuck::bytes_of(&layout), true)
            .load(OBJECT)
            .map_err(Error::refused("create the probe's maps"))?;
        for (name, program) in ebpf.programs_mut() {
            match program {
                Program::CgroupSkb(program) => program.load(),
                Program::CgroupSockAddr(program) => program.load(),
                Program::SockOps(program) => program.load(),
                _ => Ok(()),
            }
            .map_err(Error::refused(&format!("load {name}")))?;
        }
        Ok(Self {
            ebpf,
            reads_unix: false,
        })
    }

    fn hook_unix(&mut self) -> Result<(), Error> {
        let btf = Btf::from_sys_fs().map_err(Error::refused("read its BTF"))?;
        for (name, function) in UNIX_HOOKS {
            let hooked = match self.ebpf.program_mut(name).expect("it is embedded") {
                Program::FEntry(it) => it.load(function, &btf).and_then(|()| it.attach().map(drop)),
                Program::FExit(it) => it.load(function, &btf).and_then(|()| it.attach().map(drop)),
                _ => Err(ProgramError::UnexpectedProgramType),
            };
            // Linux 6.5 does that function's work in the next one.
            let is_gone =
                name == "sre_unix_sent_page" && matches!(hooked, Err(ProgramError::Btf(_)));
            if !is_gone {
                hooked.map_err(Error::refused(&format!("hook {function}")))?;
            }
        }
        Ok(())
    }

    fn attach_program(&mut self, name: &str, cgroup: &File) -> Result<(), Error> {
        // Links coexist with other programs in this mode too, and 6.1 refuses the others.
        let mode = CgroupAttachMode::Single;
        let program = self.ebpf.program_mut(name).expect("it is embedded");
        let attach = || -> Result<(), ProgramError> {
            let hook = match name {
                "sre_ingress" => CgroupSkbAttachType::Ingress,
                "sre_egress" => CgroupSkbAttachType::Egress,
                "sre_sockops" => {
                    return <&mut SockOps>::try_from(program)?
                        .attach(cgroup, mode)
                        .map(drop);
                }
                _ => {
                    let program = <&mut CgroupSockAddr>::try_from(program)?;
                    return program.attach(cgroup, mode).map(drop);
                }
            };
            <&mut CgroupSkb>::try_from(program)?
                .attach(cgroup, hook, mode)
                .map(drop)
        };
        attach().map_err(Error::refused(&format!("attach {name}")))
    }

    /// Loads a uprobe program on its first use, so that only `https` needs its rights.
    pub fn uprobe(&mut self, name: &str) -> Result<&mut UProbe, ProgramError> {
        let program = self.ebpf.program_mut(name).expect("it is embedded");
        let program: &mut UProbe = program.try_into()?;
        if program.fd().is_err() {
            program.load()?;
        }
        Ok(program)
    }

    pub fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<M, Error> {
        let map = self.ebpf.take_map(name).expect("it is embedded");
        M::try_from(map).map_err(Error::refused(&format!("open {name}")))
    }

    pub fn take_log(&mut self) -> Result<ProbeLog, Error> {
        let logger = EbpfLogger::init_with_logger(&mut self.ebpf, FirstRecord::default());
        Ok(ProbeLog(
            logger.map_err(Error::refused("open the probe's log"))?,
        ))
    }
}

/// The kernel programs' own diagnostics.
pub struct ProbeLog(EbpfLogger<FirstRecord>);

impl ProbeLog {
    pub fn forward(&mut self) {
        self.0.flush();
    }
}

/// Passes on one record. The loss counters tell how often the same happens again.
#[derive(Default)]
struct FirstRecord {
    logged: AtomicBool,
}

impl log::Log for FirstRecord {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if !self.logged.swap(true, Ordering::Relaxed) {
            tracing::warn!(target: "sre_ebpf", "{}", record.args());
        }
    }

    fn flush(&self) {}
}
