//! Reads what is added to files, through their rotation.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

/// Those that were written last are open. Any other takes its turn when it is written again.
const MAX_FILES: usize = 32;
/// For one file and one look. What lies beyond is passed over.
const MAX_BYTES: u64 = 32 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// A file that has lost its name is read for this many more looks, since its writer may not know.
const LINGERS: u32 = 30;

type FileId = (u64, u64);

pub fn file_id(about: &Metadata) -> FileId {
    (about.dev(), about.ino())
}

struct Tail {
    file: File,
    /// The start of a line whose end is yet to come.
    partial: Vec<u8>,
    unnamed_for: u32,
}

#[derive(Default)]
pub struct Tails {
    open: HashMap<FileId, Tail>,
    /// How far each of the files that are not open has been read or passed over.
    resting: HashMap<FileId, u64>,
    /// Where earlier files stood. A new one there is read from its start.
    known: HashSet<PathBuf>,
}

impl Tails {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn follow(&mut self, paths: Vec<PathBuf>, is_first: bool) {
        self.open.values_mut().for_each(|it| it.unnamed_for += 1);
        let files = paths
            .iter()
            .filter_map(|path| Some((path, path.metadata().ok()?)));
        let mut files = Vec::from_iter(files.filter(|it| it.1.is_file()));
        files.sort_by_key(|it| Reverse(it.1.modified().ok()));
        let rested = std::mem::take(&mut self.resting);
        for (rank, (path, about)) in files.iter().enumerate() {
            let id = file_id(about);
            let is_small = about.len() < CHUNK_BYTES as u64;
            let is_new =
                !is_first && (is_small || self.known.contains(*path) && !path.starts_with("/proc"));
            let start = rested
                .get(&id)
                .copied()
                .unwrap_or(if is_new { 0 } else { about.len() });
            if rank >= MAX_FILES {
                let read = self.open.remove(&id).and_then(Tail::close);
                self.resting.insert(id, read.unwrap_or(start));
            } else if let Some(tail) = self.open.get_mut(&id) {
                tail.unnamed_for = 0;
            } else if self.open.len() < 2 * MAX_FILES {
                // The second half of the room is for those that linger.
                self.open
                    .extend(Tail::open(path, about, start).map(|it| (id, it)));
            }
        }
        self.open.retain(|_, it| it.unnamed_for < LINGERS);
        self.known = paths.into_iter().collect();
    }

    /// Hands over whole lines, many at a time.
    pub fn read(&mut self, mut take: impl FnMut(&[u8])) {
        for tail in self.open.values_mut() {
            tail.read(&mut take).ok();
        }
    }
}

impl Tail {
    /// A service could put a link to any of root's files among its logs. The kernel's own links
    /// lead only to what it has open.
    fn open(path: &Path, expected: &Metadata, start: u64) -> Option<Self> {
        let flags = if path.starts_with("/proc") {
            O_NONBLOCK
        } else {
            O_NONBLOCK | O_NOFOLLOW
        };
        let mut file = File::options()
            .read(true)
            .custom_flags(flags)
            .open(path)
            .ok()?;
        file.metadata()
            .ok()
            .filter(|it| file_id(it) == file_id(expected))?;
        file.seek(SeekFrom::Start(start)).ok()?;
        Some(Self {
            file,
            partial: Vec::new(),
            unnamed_for: 0,
        })
    }

    /// Returns where its next line begins.
    fn close(mut self) -> Option<u64> {
        self.file
            .stream_position()
            .ok()?
            .checked_sub(self.partial.len() as u64)
    }

    fn read(&mut self, take: &mut impl FnMut(&[u8])) -> std::io::Result<()> {
        let (length, position) = (self.file.metadata()?.len(), self.file.stream_position()?);
        // It has been copied and cut short.
        let start =
            if length < position { 0 } else { position }.max(length.saturating_sub(MAX_BYTES));
        if start != position {
            self.file.seek(SeekFrom::Start(start))?;
            self.partial.clear();
        }
        let mut added = (&self.file).take(length - start);
        while added.limit() > 0
            && added
                .by_ref()
                .take(CHUNK_BYTES as u64)
                .read_to_end(&mut self.partial)?
                > 0
        {
            let whole = self
                .partial
                .iter()
                .rposition(|&it| it == b'\n')
                .map(|at| at + 1);
            let whole = whole.unwrap_or(if self.partial.len() > CHUNK_BYTES {
                self.partial.len()
            } else {
                0
            });
            take(&self.partial[..whole]);
            self.partial.drain(..whole);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn of_many_files_each_is_read_from_where_it_grows() {
        let folder = tempfile::tempdir().unwrap();
        let paths =
            Vec::from_iter((0..3 * MAX_FILES).map(|day| folder.path().join(format!("{day}.log"))));
        let mut clock = std::time::SystemTime::UNIX_EPOCH;
        let mut append = |path: &Path, text: &str| {
            let mut file = File::options()
                .append(true)
                .create(true)
                .open(path)
                .unwrap();
            file.write_all(text.as_bytes()).unwrap();
            clock += std::time::Duration::from_secs(1);
            file.set_modified(clock).unwrap();
        };
        paths.iter().for_each(|path| append(path, "before\n"));
        let mut tails = Tails::default();
        tails.follow(paths.clone(), true);
        for path in paths.iter().rev().chain(&paths) {
            append(path, "added\n");
            let mut text = Vec::new();
            tails.follow(paths.clone(), false);
            tails.read(|lines| text.extend(lines.iter().copied()));
            assert_eq!((&*text, tails.open.len()), (&b"added\n"[..], MAX_FILES));
        }
    }

    #[test]
    fn each_line_is_read_once_through_both_kinds_of_rotation_and_no_link_is_followed() {
        let folder = tempfile::tempdir().unwrap();
        let [log, old, link, secret] =
            ["a.log", "a.log.1", "b.log", "secret"].map(|it| folder.path().join(it));
        let append = |path: &Path, text: &str| {
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .unwrap()
                .write_all(text.as_bytes())
                .unwrap()
        };
        let mut tails = Tails::default();
        let mut look = |is_first| {
            let mut text = String::new();
            tails.follow(vec![log.clone(), link.clone()], is_first);
            tails.read(|lines| text += str::from_utf8(lines).unwrap());
            let mut lines = Vec::from_iter(text.lines().map(String::from));
            lines.sort();
            lines.join(" ")
        };
        append(&log, "before\n");
        assert_eq!(look(true), "");
        append(&log, "one\ntw");
        assert_eq!(look(false), "one");
        fs::rename(&log, &old).unwrap();
        append(&old, "o\n");
        append(&log, "three\n");
        assert_eq!(look(false), "three two");
        fs::write(&log, "4\n").unwrap();
        append(&secret, "hush\n");
        std::os::unix::fs::symlink(&secret, &link).unwrap();
        assert_eq!(look(false), "4");
    }
}
