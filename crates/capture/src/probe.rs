//! Loads the kernel programs and attaches them to a cgroup.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};

use aya::maps::{Map, MapError};
use aya::programs::{
    CgroupAttachMode, CgroupSkb, CgroupSkbAttachType, CgroupSockAddr, Program, ProgramError,
    SockOps, UProbe,
};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;

use crate::{Error, Settings, host};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/sre-probe"));

/// The programs are attached by links, which the kernel removes when this process ends.
pub struct Probe {
    ebpf: Ebpf,
}

impl Probe {
    pub fn attach(settings: &Settings) -> Result<Self, Error> {
        host::require_rights()?;
        let (_, cgroup) = host::open_cgroup(settings.cgroup.as_deref())?;
        let mut probe = Self::load()?;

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
    pub fn load() -> Result<Self, Error> {
        Self::verify().map_err(|error| match (error, host::kernel_version()) {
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
        })
    }

    fn verify() -> Result<Self, Error> {
        let mut ebpf = EbpfLoader::new()
            .btf(None)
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
        Ok(Self { ebpf })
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
