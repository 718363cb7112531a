//! What a service runs. A restart of the same thing is no change.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::Process;

use crate::inventory::Owner;
use crate::inventory::programs::Program;

/// A file's size, and when it was written. Its inode differs from one container of an image to the next.
type FileStamp = Option<(u64, i64, i64)>;

#[derive(Clone)]
pub struct Version {
    /// Its executable and its script.
    files: BTreeMap<PathBuf, FileStamp>,
    /// None where the program writes its state over them.
    arguments: Option<Vec<String>>,
    /// The files are this host's, and can be looked at without the process.
    is_on_host: bool,
}

fn stamp(path: &Path) -> FileStamp {
    path.metadata()
        .ok()
        .filter(|it| it.is_file())
        .map(|it| (it.size(), it.mtime(), it.mtime_nsec()))
}

impl Version {
    pub fn of(process: &Process) -> Option<Self> {
        let (root, line) = (
            PathBuf::from(format!("/proc/{}/root", process.pid)),
            process.cmdline().ok()?,
        );
        let inside = |path: PathBuf| {
            (
                stamp(&root.join(path.strip_prefix("/").unwrap_or(&path))),
                path,
            )
        };
        let executable = PathBuf::from(
            process
                .exe()
                .ok()?
                .to_string_lossy()
                .trim_end_matches(" (deleted)"),
        );
        let is_interpreter =
            Program::named(&executable.file_name()?.to_string_lossy()).is_interpreter();
        let folder = process.cwd().ok()?;
        let script = line
            .iter()
            .skip(1)
            .filter(|_| is_interpreter)
            .map(|it| inside(folder.join(it)))
            .find(|it| it.0.is_some());
        let owner = Owner::of(process);
        let executable = inside(executable);
        let is_on_host =
            stamp(&executable.1) == executable.0 && matches!(owner, None | Some(Owner::Unit(_)));
        // Numbers are often process ids and descriptors that are handed on.
        let lasting = line.iter().skip(1).filter(|it| it.parse::<u64>().is_err());
        Some(Self {
            arguments: (!line.first()?.contains(' ')).then(|| lasting.cloned().collect()),
            files: [executable]
                .into_iter()
                .chain(script)
                .map(|(stamp, path)| (path, stamp))
                .collect(),
            is_on_host,
        })
    }

    /// Arguments may hold secrets, so they are not shown.
    pub fn difference(&self, new: &Self) -> Option<String> {
        let file = new
            .files
            .iter()
            .find(|&(path, stamp)| self.files.get(path) != Some(stamp));
        let has_other_arguments = self
            .arguments
            .as_ref()
            .zip(new.arguments.as_ref())
            .is_some_and(|(old, new)| old != new);
        (file.map(|(path, _)| format!("{} changed", path.display())))
            .or_else(|| has_other_arguments.then(|| "its command line changed".into()))
    }

    /// A release that can't start never shows a process to compare.
    pub fn replaced_files(&mut self) -> Option<String> {
        let before = Some(self.clone()).filter(|it| it.is_on_host)?;
        self.files
            .iter_mut()
            .for_each(|(path, known)| *known = stamp(path));
        before.difference(self)
    }
}
