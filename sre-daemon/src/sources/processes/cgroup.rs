//! A service's cgroup, as far as it has the controllers.

use std::path::PathBuf;

use procfs::process::Process;

pub struct Cgroup {
    pub path: PathBuf,
    /// It is neither the root nor the daemon's, so its figures may be one service's.
    pub is_apart: bool,
}

fn name_of(process: &Process) -> Option<String> {
    Some(
        process
            .cgroups()
            .ok()?
            .into_iter()
            .find(|it| it.hierarchy == 0)?
            .pathname,
    )
}

impl Cgroup {
    pub fn of(process: &Process) -> Option<Self> {
        let name = name_of(process)?;
        Some(Self {
            path: sre_capture::cgroup_root()
                .ok()?
                .join(name.trim_start_matches('/')),
            is_apart: name != "/" && Some(&name) != name_of(&Process::myself().ok()?).as_ref(),
        })
    }

    pub fn read(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.path.join(file)).ok()
    }

    /// None for `max` too.
    pub fn number(&self, file: &str) -> Option<f64> {
        self.read(file)?.trim().parse().ok()
    }

    pub fn field(&self, file: &str, key: &str) -> Option<f64> {
        self.read(file)?
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn is_frozen(&self) -> bool {
        self.field("cgroup.events", "frozen") == Some(1.0)
    }
}
