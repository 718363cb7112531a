//! Finds where the threads of a process are, and runs nothing of that process's.
//!
//! It parses a stranger's files and memory, and can block on either. Call it only in a process that
//! can be killed: the kernel then lets go of any thread that it holds.

mod activity;
mod jvm;
mod native;
mod php;
mod python;

use procfs::process::{MMapPath, MemoryMap, Process};
use sre_model::{Frame, MAX_FRAMES, Thread};

use crate::activity::Activities;
use crate::native::Binaries;

/// One thread, as its language sees it.
struct Trace {
    /// As the process itself knows it, which differs in a container.
    tid: Option<i32>,
    /// Innermost first.
    frames: Vec<Frame>,
}

/// Keeps what it has read of programs and libraries, which a service's workers share.
#[derive(Default)]
pub struct StackReader {
    binaries: Binaries,
}

impl StackReader {
    /// An interpreter that can't be read is shown as the native program that it is.
    pub fn threads(&mut self, pid: i32) -> anyhow::Result<Vec<Thread>> {
        let process = Process::new(pid)?;
        let maps = process.maps()?.0;
        let mapped = |names: &[&str]| {
            let is_named =
                |it: &&MemoryMap| names.iter().any(|name| file_name(it).starts_with(name));
            maps.iter().find(is_named)
        };
        let activities = Activities::of(&process);
        let of_language = if mapped(&["libjvm.so"]).is_some() && mapped(&["libj9vm"]).is_none() {
            jvm::traces(&process).map(|it| activities.judge(it))
        } else if let Some(engine) = mapped(&["php", "libphp"]) {
            php::frames(&process, engine, &mut self.binaries).map(|it| activities.at_work(it))
        } else if mapped(&["python", "libpython"]).is_some() {
            python::traces(pid).map(|it| activities.judge(it))
        } else {
            Ok(Vec::new())
        };
        let mut threads = match of_language {
            Ok(threads) if !threads.is_empty() => threads,
            _ => activities.judge(native::traces(
                &process,
                &maps,
                &activities,
                &mut self.binaries,
            )?),
        };
        (threads.iter_mut()).for_each(|it| it.frames.truncate(MAX_FRAMES));
        Ok(threads)
    }
}

/// Empty where no file is mapped.
fn path_of(map: &MemoryMap) -> &str {
    match &map.pathname {
        MMapPath::Path(path) => path.to_str().unwrap_or_default(),
        _ => "",
    }
}

fn file_name(map: &MemoryMap) -> &str {
    path_of(map).rsplit('/').next().unwrap_or_default()
}
