//! The manual's commands, configurations and links are true.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sched::{CloneFlags, unshare};

use crate::fixture::{PATIENCE, blocks, checkout};
use crate::nginx::Cgroup;

fn pages() -> Vec<PathBuf> {
    let pattern = checkout().join("docs/**/*.md");
    let manual = glob::glob(pattern.to_str().unwrap()).unwrap();
    Vec::from_iter(
        manual
            .map(Result::unwrap)
            .chain([checkout().join("README.md")]),
    )
}

#[test]
fn its_configurations_are_valid() {
    let mut count = 0;
    for page in pages() {
        for text in blocks(&page, "toml") {
            sre_daemon::config::Config::parse(&text, &page).unwrap();
            count += 1;
        }
    }
    assert!(count >= 5);
}

/// Without the code, in which brackets and `#` mean other things.
fn prose(page: &Path) -> String {
    fs::read_to_string(page)
        .unwrap()
        .split("```")
        .step_by(2)
        .collect()
}

#[test]
fn its_links_lead_to_a_page_and_a_heading() {
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = words.replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "");
        kept.replace(' ', "-")
    };
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages() {
        let text = prose(&page);
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next());
        for link in links.filter(|it| !it.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_anchor = || {
                prose(&target)
                    .lines()
                    .any(|it| it.starts_with('#') && anchor_of(it) == anchor)
            };
            if !target.exists() || !anchor.is_empty() && !has_anchor() {
                broken.push(format!("{}: {link}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 100 && broken.is_empty(), "{broken:#?}");
}

/// Stand-ins for what would change the machine. The daemon is the real one, and looks into one cgroup.
const STAND_INS: [(&str, &str); 3] = [
    ("sudo", r#"exec "$@""#),
    (
        "systemctl",
        r#"sre-daemon help >/dev/null
           case $1 in
           enable) sre-daemon run >"$ROOT/log" 2>&1 & echo $! >"$ROOT/pid" ;;
           reload) kill -HUP "$(cat "$ROOT/pid")" ;;
           esac"#,
    ),
    (
        "sre-daemon",
        r#"{ echo "data_dir = '$ROOT/var/lib/sre-daemon'"
             cat "$ROOT/etc/sre-daemon/config.toml" 2>/dev/null || echo "mode = 'observe'"
             printf "[probe]\\ncgroup = '$CGROUP'\\n"
           } >"$ROOT/next" && mv "$ROOT/next" "$ROOT/config.toml"
           exec "$DAEMON" --config "$ROOT/config.toml" "$@""#,
    ),
];
/// The folders that the page writes to.
const FOLDERS: [&str; 3] = ["/etc/sre-daemon", "/run/", "/usr/local/bin/"];

struct Host {
    root: tempfile::TempDir,
    cgroup: Cgroup,
}

impl Host {
    fn new() -> Self {
        let name = format!("sre-test-manual-{}", std::process::id());
        let cgroup = Cgroup(sre_capture::cgroup_root().unwrap().join(name));
        fs::create_dir(&cgroup.0).unwrap();
        let root = tempfile::tempdir().unwrap();
        for folder in ["etc", "run", "usr/local/bin"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        for (name, script) in STAND_INS {
            let file = root.path().join("usr/local/bin").join(name);
            fs::write(&file, format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        Self { root, cgroup }
    }

    /// What it printed, with the page's own paths. None if it failed.
    fn run(&self, command: &str) -> Option<String> {
        let root = self.root.path().to_str().unwrap();
        let command = FOLDERS.iter().fold(command.to_owned(), |text, it| {
            text.replace(it, &format!("{root}{it}"))
        });
        // A file, since what is left in the background would keep a pipe open.
        let printed = tempfile::NamedTempFile::new().unwrap();
        let status = Command::new("sh")
            .args([
                "-c",
                &format!("echo $$ >\"$CGROUP/cgroup.procs\"\n{command}"),
            ])
            .env_clear()
            .env("PATH", format!("{root}/usr/local/bin:/usr/sbin:/usr/bin"))
            .envs([("ROOT", root), ("DAEMON", env!("CARGO_BIN_EXE_sre-daemon"))])
            .envs(crate::fixture::NO_RUNTIMES)
            .env("SRE_PRESSURE_DIR", root)
            .env("CGROUP", &self.cgroup.0)
            .stdin(Stdio::null())
            .stdout(printed.reopen().unwrap())
            .status();
        let text = fs::read_to_string(printed).unwrap().replace(root, "");
        status.unwrap().success().then_some(text)
    }

    fn until(&self, command: &str, is_right: impl Fn(&str) -> bool) -> String {
        let began = std::time::Instant::now();
        loop {
            match self.run(command) {
                Some(text) if is_right(&text) => return text,
                text => assert!(
                    began.elapsed() < PATIENCE,
                    "$ {command}\n{}",
                    text.unwrap_or_default()
                ),
            }
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        fs::write(self.cgroup.0.join("cgroup.kill"), "1").unwrap();
        let events = self.cgroup.0.join("cgroup.events");
        while !fs::read_to_string(&events).unwrap().contains("populated 0") {
            std::thread::yield_now();
        }
    }
}

/// Whether each line that the page shows was printed, in order and apart from its figures. `…` stands for the rest of a line.
fn shows(printed: &str, shown: &str) -> bool {
    let letters =
        |line: &str| String::from_iter(line.chars().filter(|it| it.is_alphabetic() || *it == '…'));
    let mut printed = printed.lines().map(letters);
    let mut shown = shown.lines().map(letters).filter(|it| !it.is_empty());
    shown.all(|line| match line.split_once('…') {
        Some((start, _)) => printed.any(|it| it.starts_with(start)),
        None => printed.any(|it| it == line),
    })
}

/// A command goes on to the end of its here-document.
fn commands(block: &str) -> Vec<(String, String)> {
    let block = format!("\n{block}");
    let steps = block.split("\n$ ").skip(1).map(|step| {
        let step = format!("{step}\n");
        let end = step
            .find("\nEOF\n")
            .map_or_else(|| step.find('\n').unwrap(), |it| it + 4);
        (step[..end].to_owned(), step[end..].to_owned())
    });
    steps.collect()
}

#[test]
fn the_first_hour_goes_as_it_is_shown() {
    // In a network of its own, the thread can use the page's addresses.
    let follow = || {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        let host = Host::new();
        host.run("ip link set lo up").unwrap();
        let page = blocks(&checkout().join("docs/first-hour.md"), "console");
        let steps = Vec::from_iter(page.iter().flat_map(|it| commands(it)));
        assert!(steps.len() > 10);
        for (command, shown) in steps {
            if command.contains("kill -STOP") {
                // A reader takes this long to get here.
                let busy = "sre-daemon sql --format csv 'SELECT count(*) > 10 FROM service_series WHERE requests > 0
                    AND time > (SELECT coalesce(max(closed_at), to_timestamp(0)) FROM incidents)'";
                host.until(busy, |it| it.ends_with("true\n"));
            }
            let only_reads = ["status", "incidents", "report", "sql", "url"]
                .iter()
                .any(|it| command.starts_with(&format!("sudo sre-daemon {it}")));
            let printed = match only_reads {
                true => host.until(&command, |it| shows(it, &shown)),
                false => host
                    .run(&command)
                    .unwrap_or_else(|| panic!("{command} failed")),
            };
            println!("$ {command}\n{printed}");
            assert!(shows(&printed, &shown), "$ {command}\n{printed}");
        }
    };
    std::thread::spawn(follow).join().unwrap();
}
