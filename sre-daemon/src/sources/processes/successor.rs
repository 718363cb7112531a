//! Tells a service's next process, which has yet to listen, from others of the same program.

use sre_capture::Address;

use super::cgroup::Cgroup;
use super::members::{MAX_TASKS, Member};
use crate::inventory::{HostProcess, SocketFinder, overlap};

/// What is kept of a main process while it lives.
pub struct Predecessor {
    resident: HostProcess,
    /// Its program, or an interpreter's script.
    label: String,
    /// None where the program writes its state over it.
    line: Option<Vec<String>>,
}

impl Predecessor {
    pub fn of(master: &Member) -> Option<Self> {
        let resident = HostProcess::of(master.stat.pid)?;
        let is_retitled = |line: &Vec<String>| line.first().is_none_or(|it| it.contains(' '));
        Some(Self {
            label: resident.program_label(),
            line: master.process.cmdline().ok().filter(|it| !is_retitled(it)),
            resident,
        })
    }

    /// `since` is when it was last seen alive, in clock ticks since the boot.
    pub fn successor(&self, cgroup: &Cgroup, since: u64, addresses: &[Address]) -> Option<Member> {
        let pids = cgroup.read("cgroup.procs").unwrap_or_default();
        let pids = pids.lines().take(MAX_TASKS);
        let all = Vec::from_iter(pids.filter_map(|pid| Member::of(pid.parse().ok()?)));
        // A new release may then have other arguments.
        let is_all_new = all.iter().all(|it| it.stat.starttime >= since);
        // It may open another port first, or have moved.
        let is_owner_restarted = is_all_new && self.resident.owner.is_some();
        let is_successor = |new: &Member| {
            let is_its_parent = |it: &&Member| it.stat.pid == new.stat.ppid;
            let is_anothers_worker = (all.iter().find(is_its_parent)).is_some_and(|it| {
                it.stat.comm == new.stat.comm && it.stat.pid != self.resident.parent
            });
            let is_orphan = new.stat.pgrp == self.resident.pid;
            let has_same_line = || self.line.is_none() || new.process.cmdline().ok() == self.line;
            !is_anothers_worker
                && !is_orphan
                && self.has_program_of(new)
                && (is_all_new || has_same_line())
                && (is_owner_restarted || !listens_elsewhere(new, addresses))
        };
        let found = all
            .iter()
            .find(|it| it.stat.starttime >= since && is_successor(it));
        Member::of(found?.stat.pid)
    }

    fn has_program_of(&self, new: &Member) -> bool {
        HostProcess::of(new.stat.pid).is_some_and(|it| {
            it.program.name() == self.resident.program.name()
                && (self.line.is_none() || it.program_label() == self.label)
        })
    }
}

/// Replicas may differ in nothing but their environment.
fn listens_elsewhere(new: &Member, addresses: &[Address]) -> bool {
    let mut finder = SocketFinder::default();
    let sockets = finder.find([new.stat.pid]);
    let is_ours = |address| addresses.iter().any(|it| overlap(it, address));
    !sockets.is_empty() && !sockets.iter().any(|it| is_ours(&it.address))
}

#[cfg(test)]
mod as_root {
    use std::fs;
    use std::io::{BufRead, BufReader};
    use std::process::{Child, Command, Stdio};

    use super::*;
    use crate::support::clock::ticks_since_boot;

    const SCRIPT: &str = "import os, socket, sys\n\
        held = os.environ['LISTENS'] and socket.create_server(('127.0.0.1', 0))\n\
        print(flush=True)\nsys.stdin.read()\n";

    struct Place {
        cgroup: Cgroup,
        folder: tempfile::TempDir,
        children: Vec<Child>,
    }

    impl Place {
        fn new() -> Self {
            let name = format!("sre-test-{:x}", fastrand::u64(..));
            let path = sre_capture::cgroup_root().unwrap().join(name);
            fs::create_dir(&path).unwrap();
            let folder = tempfile::tempdir().unwrap();
            for script in ["app.py", "job.py"] {
                fs::write(folder.path().join(script), SCRIPT).unwrap();
            }
            Self {
                cgroup: Cgroup {
                    path,
                    is_apart: true,
                },
                folder,
                children: Vec::new(),
            }
        }

        fn start(&mut self, line: &str, listens: bool) -> Member {
            let mut command = Command::new("python3");
            command.args(line.split(' ')).current_dir(&self.folder);
            command.env("LISTENS", if listens { "yes" } else { "" });
            let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
            self.children.push(spawned.unwrap());
            let child = self.children.last_mut().unwrap();
            let mut output = BufReader::new(child.stdout.take().unwrap());
            output.read_line(&mut String::new()).unwrap();
            let procs = self.cgroup.path.join("cgroup.procs");
            fs::write(procs, child.id().to_string()).unwrap();
            Member::of(child.id() as i32).unwrap()
        }

        /// Starts and kills a server, and leaves it unreaped. Returns it, and a time since its start.
        fn crash(&mut self) -> (Predecessor, u64) {
            let server = self.start("app.py 80", false);
            let last = Predecessor::of(&server).unwrap();
            self.children.last_mut().unwrap().kill().unwrap();
            while Member::of(server.stat.pid).is_some()
                || ticks_since_boot() <= server.stat.starttime + 1
            {
                std::thread::yield_now();
            }
            (last, server.stat.starttime + 1)
        }
    }

    impl Drop for Place {
        fn drop(&mut self) {
            for child in &mut self.children {
                child.kill().and_then(|()| child.wait()).ok();
            }
            fs::remove_dir(&self.cgroup.path).ok();
        }
    }

    #[test]
    fn among_neighbours_only_the_same_command_that_serves_nothing_else_succeeds_it() {
        let mut place = Place::new();
        place.start("job.py", false);
        let (last, since) = place.crash();
        for (line, listens, expected) in [
            ("job.py", false, false),
            ("app.py 81", false, false),
            ("app.py 80", true, false),
            ("app.py 80", false, true),
        ] {
            place.start(line, listens);
            let found = last.successor(&place.cgroup, since, &[]).is_some();
            assert_eq!(found, expected, "{line} {listens}");
        }
    }

    #[test]
    fn in_a_cgroup_that_starts_afresh_it_may_have_other_arguments() {
        let mut place = Place::new();
        let (last, since) = place.crash();
        for (line, listens, expected) in [
            ("job.py", false, false),
            ("app.py 80", true, false),
            ("app.py --new", false, true),
        ] {
            place.start(line, listens);
            assert_eq!(
                last.successor(&place.cgroup, since, &[]).is_some(),
                expected
            );
        }
    }
}
