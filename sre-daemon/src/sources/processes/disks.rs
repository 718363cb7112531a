//! The file systems that a service writes to, found from its open files and its own folder.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::statvfs::statvfs;
use procfs::process::{FDPermissions, FDTarget};
use sre_model::{Limit, Resource};

use super::members::Member;

const SEARCH_EVERY: Duration = Duration::from_secs(30);
const SEARCHED_PROCESSES: usize = 8;
const SEARCHED_DESCRIPTORS: usize = 200;
/// A look at one that lies across a network can hang.
const LOCAL: [&str; 11] = [
    "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "vfat", "tmpfs", "overlay",
];

#[derive(Default)]
pub struct Disks {
    /// As the service sees them. A file may be open only now and then, so none is forgotten.
    mounts: BTreeSet<PathBuf>,
    searched: Option<Instant>,
}

impl Disks {
    pub fn limits(&mut self, members: &[Member]) -> Vec<Limit> {
        if self.searched.is_none_or(|at| at.elapsed() >= SEARCH_EVERY) {
            self.searched = Some(Instant::now());
            self.search(members);
        }
        let of_mount = |mount: &PathBuf| {
            let room = statvfs(&inside(members.first()?, mount)).ok()?;
            let mb = |blocks| blocks as f64 * room.fragment_size() as f64 / 1e6;
            let limit = |resource, used: f64, free: f64| Limit {
                resource,
                place: Some(mount.display().to_string()),
                used,
                limit: used + free,
                generation: room.filesystem_id(),
            };
            Some([
                limit(
                    Resource::Disk,
                    mb(room.blocks().saturating_sub(room.blocks_free())),
                    mb(room.blocks_available()),
                ),
                limit(
                    Resource::Inodes,
                    room.files().saturating_sub(room.files_free()) as f64,
                    room.files_available() as f64,
                ),
            ])
        };
        self.mounts
            .iter()
            .filter_map(of_mount)
            .flatten()
            .filter(|it| it.limit > 0.0)
            .collect()
    }

    fn search(&mut self, members: &[Member]) -> Option<()> {
        let master = members.first()?;
        let table = master.process.mountinfo().ok()?;
        let mount_of = |path: &Path| {
            let holding = table.iter().filter(|it| path.starts_with(&it.mount_point));
            let mount = holding.max_by_key(|it| it.mount_point.as_os_str().len())?;
            let is_disk =
                LOCAL.contains(&&*mount.fs_type) && mount.mount_options.contains_key("rw");
            (is_disk && !path.starts_with("/dev")).then(|| mount.mount_point.clone())
        };
        let searched = members
            .iter()
            .take(SEARCHED_PROCESSES)
            .filter_map(|it| it.process.fd().ok());
        for file in searched
            .flat_map(|files| files.take(SEARCHED_DESCRIPTORS))
            .flatten()
        {
            if let (FDTarget::Path(path), true) =
                (&file.target, file.mode().contains(FDPermissions::WRITE))
            {
                self.mounts.extend(mount_of(path));
            }
        }
        // Redis, for one, opens its file only to save it.
        let folder = master.process.cwd().ok()?;
        let (mount, user) = (mount_of(&folder)?, master.process.status().ok()?.euid);
        let is_its_own =
            inside(master, &folder).metadata().ok()?.uid() == user && folder != Path::new("/");
        self.mounts.extend(is_its_own.then_some(mount));
        Some(())
    }
}

fn inside(member: &Member, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{}/root", member.stat.pid))
        .join(path.strip_prefix("/").unwrap_or(path))
}
