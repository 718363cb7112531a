//! The paths of HAProxy's servers on Unix sockets, which only its configuration has.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::Process;

/// By backend and server.
pub type SocketPaths = BTreeMap<(String, String), PathBuf>;

/// From the files that this process was started with.
pub fn socket_paths(pid: i32) -> anyhow::Result<SocketPaths> {
    let process = Process::new(pid)?;
    let (words, folder) = (process.cmdline()?, process.cwd()?);
    // It connects from within its `chroot`.
    let root = process.root()?;
    let options = words.windows(2).filter(|pair| pair[0] == "-f");
    let trailing = words.iter().skip_while(|word| *word != "--").skip(1);
    let given = options.map(|pair| &pair[1]).chain(trailing);
    let texts = (given.flat_map(|path| files(folder.join(path))))
        .filter(|file| file.is_file())
        .filter_map(|file| fs::read_to_string(file).ok());
    Ok(paths_in(&Vec::from_iter(texts).join("\n"), &root))
}

/// A folder stands for its `.cfg` files.
fn files(path: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(&path) else {
        return vec![path];
    };
    let mut files = Vec::from_iter(entries.flatten().map(|it| it.path()));
    files.retain(|it| it.extension().is_some_and(|ending| ending == "cfg"));
    files.sort();
    files
}

fn paths_in(text: &str, root: &Path) -> SocketPaths {
    let (mut paths, mut backend) = (SocketPaths::new(), "");
    for line in text.lines() {
        let words = line
            .split_whitespace()
            .map(|it| it.trim_matches(['"', '\'']));
        match Vec::from_iter(words)[..] {
            ["backend" | "listen", name, ..] => backend = name,
            ["server", name, address, ..] => {
                let path = address.trim_start_matches("unix@").strip_prefix('/');
                paths.extend(path.map(|it| ((backend.into(), name.into()), root.join(it))));
            }
            _ => {}
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_lies_within_the_chroot_and_belongs_to_its_backend() {
        let text = "backend a\n server s /a.sock check\n server t 10.0.0.1:80\n# server u /u.sock\nlisten b\n\tserver s \"unix@/b.sock\"";
        let path = |pool: &str| {
            (
                (pool.into(), "s".into()),
                format!("/jail/{pool}.sock").into(),
            )
        };
        assert_eq!(
            paths_in(text, "/jail".as_ref()),
            SocketPaths::from([path("a"), path("b")])
        );
    }
}
