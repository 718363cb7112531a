//! Runs a load under the daemon, under httpry or bare, and measures what that cost.

use std::fs;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use super::load::Sent;
use super::rig::{HTTP, Rig, Running, number_after, wait_for};
use crate::shell::Run;

const API: &str = "127.0.0.1:7070";
/// Long enough for the daemon to publish and store its last interval.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Observer<'a> {
    Bare,
    /// With these ports and protocols as its services, and a further line for each.
    Daemon(&'a [(u16, &'a str)], &'a str),
    Httpry,
}

/// CPU times are per request.
pub struct Cost {
    pub sent: Sent,
    pub server_us: f64,
    pub process_us: f64,
    pub bpf_us: f64,
    pub peak_mb: f64,
    pub counted: f64,
    pub lost: f64,
}

pub struct Observing<'a> {
    rig: &'a Rig,
    observer: Observer<'a>,
    process: Option<Running>,
}

impl<'a> Observer<'a> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare",
            Self::Daemon(..) => "sre-daemon",
            Self::Httpry => "httpry",
        }
    }

    pub fn start(self, rig: &'a Rig) -> Result<Observing<'a>> {
        let process = match self {
            Self::Bare => None,
            Self::Daemon(services, line) => {
                let table = |(port, protocol): &(u16, &str)| {
                    format!(
                        "[[service]]\nname = 'port{port}'\naddress = '127.0.0.1:{port}'\nprotocol = '{protocol}'\n{line}\n"
                    )
                };
                Some(start_daemon(
                    rig,
                    &String::from_iter(services.iter().map(table)),
                )?)
            }
            Self::Httpry => {
                let mut httpry = rig.command("httpry -q -i lo -o httpry.log");
                httpry.arg(format!("tcp port {HTTP}"));
                Some(Running(httpry.spawn()?))
            }
        };
        sleep(SETTLE / 2);
        Ok(Observing {
            rig,
            observer: self,
            process,
        })
    }

    pub fn measure(self, rig: &'a Rig, load: impl FnOnce() -> Result<Sent>) -> Result<Cost> {
        self.start(rig)?.measure(|_| load())
    }
}

pub fn start_daemon(rig: &Rig, tables: &str) -> Result<Running> {
    let configuration = format!(
        "data_dir = 'data'\nlisten = '{API}'\nmode = 'observe'\n[discover]\n[probe]\nrequired = true\ncgroup = '{}'\n{tables}",
        rig.cgroup.display()
    );
    rig.write("bench.toml", &configuration)?;
    rig.command("rm -rf data").run()?;
    let log = rig.folder.path().join("daemon.log");
    let daemon = std::process::Command::new(&rig.daemon)
        .args(["run", "--config", "bench.toml"])
        .current_dir(&rig.folder)
        .stdout(Stdio::null())
        .stderr(fs::File::create(&log)?)
        .spawn();
    let daemon = Running(daemon.with_context(|| format!("cannot start {}", rig.daemon.display()))?);
    wait_for("the daemon", || fetch(rig, "health").succeeds())
        .with_context(|| fs::read_to_string(log).unwrap_or_default())?;
    Ok(daemon)
}

fn fetch(rig: &Rig, route: &str) -> std::process::Command {
    rig.command(&format!(
        "curl --silent --fail --noproxy * http://{API}/{route}"
    ))
}

impl Observing<'_> {
    pub fn measure(mut self, load: impl FnOnce(&Self) -> Result<Sent>) -> Result<Cost> {
        let before = self.cpu_us()?;
        let sent = load(&self)?;
        if self.process.is_some() {
            sleep(SETTLE);
        }
        let after = self.cpu_us()?;
        let [server_us, process_us, bpf_us] =
            [0, 1, 2].map(|at| (after[at] - before[at]) / sent.requests);
        let peak_mb = self.memory_mb("VmHWM:")?;
        let (counted, lost) = self.counts()?;
        Ok(Cost {
            sent,
            server_us,
            process_us,
            bpf_us,
            peak_mb,
            counted,
            lost,
        })
    }

    /// Of the servers, of the observer's process, and of its kernel programs.
    fn cpu_us(&self) -> Result<[f64; 3]> {
        let server = self.rig.server_cpu_us()?;
        let Some(running @ Running(process)) = &self.process else {
            return Ok([server, 0.0, 0.0]);
        };
        let files = fs::read_dir(format!("/proc/{}/fdinfo", process.id()))?;
        let infos = files
            .flatten()
            .filter_map(|file| fs::read_to_string(file.path()).ok());
        let bpf_ns: f64 = infos
            .filter_map(|info| number_after(&info, "run_time_ns:").ok())
            .sum();
        Ok([server, running.cpu_us()?, bpf_ns / 1e3])
    }

    pub fn memory_mb(&self, field: &str) -> Result<f64> {
        let Some(Running(process)) = &self.process else {
            return Ok(0.0);
        };
        let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
        Ok(number_after(&status, field)? * 1024.0 / 1e6)
    }

    /// Requests counted with their reply, and events lost.
    fn counts(&mut self) -> Result<(f64, f64)> {
        match self.observer {
            Observer::Bare => Ok((0.0, 0.0)),
            Observer::Daemon(..) => {
                let metrics = fetch(self.rig, "metrics").read()?;
                let sum = |name: &str, label: &str| -> f64 {
                    let lines = metrics
                        .lines()
                        .filter(|line| line.starts_with(name) && line.contains(label));
                    lines
                        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
                        .fold(0.0, |a, b| a + b)
                };
                Ok((
                    sum("sre_requests_total", "outcome=\"ok\""),
                    sum("sre_probe_events_lost_total", ""),
                ))
            }
            Observer::Httpry => {
                // It writes out the rest of its log as it stops.
                self.process = None;
                let path = self.rig.folder.path().join("httpry.log");
                let replies = fs::read_to_string(&path)?.matches("\t200\t").count();
                fs::remove_file(path)?;
                Ok((replies as f64, 0.0))
            }
        }
    }
}

/// Has the kernel time its BPF programs for as long as the descriptor is open. That costs them a little.
#[allow(unsafe_code, reason = "a system call that the standard library lacks")]
pub fn time_bpf_programs() -> Result<OwnedFd> {
    const BPF_ENABLE_STATS: libc::c_int = 32;
    const BPF_STATS_RUN_TIME: u32 = 0;
    // SAFETY: the call reads only its four bytes, and the descriptor that it returns is new.
    unsafe {
        match libc::syscall(libc::SYS_bpf, BPF_ENABLE_STATS, &BPF_STATS_RUN_TIME, 4) {
            -1 => Err(std::io::Error::last_os_error()).context("cannot time BPF programs"),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as _)),
        }
    }
}
