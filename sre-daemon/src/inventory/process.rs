//! A process of this host, and what its owner would call it.

use std::path::Path;
use std::time::Duration;

use procfs::process::Process;
use sre_model::clipped;

use super::Owner;
use super::programs::Program;
use crate::support::clock::ticks_since_boot;

/// Scripts whose name says less than their folder's.
const PLAIN_SCRIPTS: [&str; 4] = ["main", "index", "__main__", "run"];
/// An interpreter's options whose value is the next argument.
const WITH_VALUE: [&str; 7] = ["-cp", "-classpath", "-d", "-W", "-X", "-r", "--require"];
/// Those after which there is no script.
const WITHOUT_SCRIPT: [&str; 4] = ["-c", "-e", "-S", "-"];

#[derive(Clone, Debug)]
pub struct HostProcess {
    pub pid: i32,
    pub parent: i32,
    /// In clock ticks since the boot.
    pub started: u64,
    pub program: Program,
    pub has_terminal: bool,
    pub owner: Option<Owner>,
}

impl HostProcess {
    /// None once it has ended. A zombie whose other threads still run is alive.
    pub fn of(pid: i32) -> Option<Self> {
        let process = Process::new(pid).ok()?;
        let stat = process.stat().ok()?;
        (stat.state != 'Z' || stat.num_threads > 1).then(|| Self {
            pid,
            parent: stat.ppid,
            started: stat.starttime,
            has_terminal: stat.tty_nr != 0,
            owner: Owner::of(&process),
            program: Program::of(&process, &stat.comm),
        })
    }

    /// Oldest first.
    pub fn all_of(pids: impl IntoIterator<Item = i32>) -> Vec<Self> {
        let mut all: Vec<Self> = pids.into_iter().filter_map(Self::of).collect();
        all.sort_by_key(|it| (it.started, it.pid));
        all
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }

    pub fn age(&self) -> Duration {
        let ticks = ticks_since_boot().saturating_sub(self.started);
        Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64)
    }

    /// The oldest ancestor that is the same program, such as a worker's master. Of an interpreter
    /// that takes the same arguments, since one script may start several servers.
    pub fn master(self) -> Self {
        let arguments = |it: &Self| Process::new(it.pid).and_then(|it| it.cmdline()).ok();
        match Self::of(self.parent) {
            Some(parent)
                if parent.pid > 1
                    && parent.owner == self.owner
                    && parent.program.name() == self.program.name()
                    && (self.program.protocol().is_some()
                        || arguments(&parent) == arguments(&self)) =>
            {
                parent.master()
            }
            _ => self,
        }
    }

    /// Its container or its unit. A unit that runs a supervisor, or that this daemon
    /// is in as well, says nothing of it.
    pub fn owner_label(&self) -> Option<String> {
        let is_supervised = || {
            let parent = Self::of(self.parent).filter(|it| it.owner == self.owner);
            parent.is_some_and(|it| it.pid > 1 && it.program.is_infrastructure())
        };
        Some(usable_name(
            match self.owner.as_ref().filter(|it| !it.is_ours())? {
                Owner::Container(id) => sre_model::short_id(id),
                _ if is_supervised() => return None,
                Owner::Unit(unit) | Owner::ContainerInUnit { unit, .. } => {
                    unit.trim_end_matches(".service")
                }
            },
        ))
    }

    /// For people: its unit or container, or else its program or script.
    pub fn label(&self) -> String {
        (self.owner_label()).unwrap_or_else(|| usable_name(&self.program_label()))
    }

    /// For an interpreter, that of its script.
    pub fn program_label(&self) -> String {
        let script = || {
            let process = Process::new(self.pid).ok()?;
            script_name(&process.cmdline().ok()?, &process.cwd().ok()?)
        };
        let script = self.program.is_interpreter().then(script).flatten();
        script.unwrap_or_else(|| self.program.name().into())
    }
}

fn script_name(arguments: &[String], folder: &Path) -> Option<String> {
    let mut arguments = arguments.iter().skip(1).map(String::as_str);
    let script = loop {
        match arguments.next()? {
            "-m" => return arguments.next().map(String::from),
            option if WITHOUT_SCRIPT.contains(&option) => return None,
            option if WITH_VALUE.contains(&option) => drop(arguments.next()),
            option if option.starts_with('-') => {}
            script => break folder.join(script),
        }
    };
    let name = script.file_stem()?.to_str()?;
    let of_folder = || script.parent()?.file_name()?.to_str();
    let better = PLAIN_SCRIPTS.contains(&name).then(of_folder).flatten();
    Some(better.unwrap_or(name).into())
}

/// A process chooses its own name, and a service's becomes part of file names and URLs.
pub fn usable_name(label: &str) -> String {
    let plain = label.replace(
        |it: char| !it.is_alphanumeric() && !"-_.@".contains(it),
        "-",
    );
    match clipped(plain.trim_matches(|it: char| !it.is_alphanumeric()), 80) {
        "" => "service".into(),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_goes_by_its_script() {
        for (line, name) in [
            ("python3 -u /srv/billing.py --port 80", Some("billing")),
            ("python3 -X dev -m http.server", Some("http.server")),
            ("node index.js", Some("shop")),
            ("java -Xmx1g -jar lib/search.jar", Some("search")),
            ("python3 -c print()", None),
            ("node", None),
        ] {
            let arguments: Vec<String> = line.split(' ').map(String::from).collect();
            let found = script_name(&arguments, Path::new("/srv/shop"));
            assert_eq!(found.as_deref(), name, "{line}");
        }
        assert_eq!(usable_name("../a b\n"), "a-b");
    }
}
