//! Notices a change to a service's `watch_files`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::inventory::Inventory;

/// Which file a path leads to, and when that was last written. None if there is none.
type Stamp = Option<(u64, i64, i64)>;

#[derive(Default)]
pub struct WatchedFiles(HashMap<PathBuf, Stamp>);

impl WatchedFiles {
    /// Each service with a file that has changed since the last look, and that in words.
    pub fn changed(&mut self, inventory: &Inventory) -> Vec<(String, String)> {
        let before = std::mem::take(&mut self.0);
        let changes = inventory.services().iter().filter_map(|service| {
            let changed = service.watch_files.iter().filter(|&path| {
                let found = inventory.config.folder().join(path).metadata().ok();
                let stamp = found.map(|it| (it.ino(), it.mtime(), it.mtime_nsec()));
                self.0.insert(path.clone(), stamp);
                before.get(path).is_some_and(|&old| old != stamp)
            });
            let paths = Vec::from_iter(changed.map(|it| it.display().to_string()));
            (!paths.is_empty()).then(|| {
                (
                    service.name.clone(),
                    format!("{} changed", paths.join(" and ")),
                )
            })
        });
        changes.collect()
    }
}
