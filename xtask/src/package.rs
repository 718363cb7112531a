//! `cargo xtask package`: a Debian package and a tarball that need no Rust, Node or checkout.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use tempfile::TempDir;

use crate::build::{self, Profile};
use crate::shell::{Run, command, root, say, target_dir};
use crate::{licences, setup};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Files of the checkout, and their folders under `/usr/share`.
const SHARED: [(&str, &str); 8] = [
    ("LICENSE", "doc/sre-daemon"),
    ("packaging/config.example.toml", "doc/sre-daemon"),
    ("packaging/sys-admin.conf", "sre-daemon"),
    ("packaging/monitoring/alerts.yml", "sre-daemon"),
    ("packaging/monitoring/grafana.json", "sre-daemon"),
    ("packaging/runbooks/free-disk", "sre-daemon/runbooks"),
    (
        "packaging/runbooks/end-postgres-blocker",
        "sre-daemon/runbooks",
    ),
    (
        "packaging/runbooks/end-mariadb-blocker",
        "sre-daemon/runbooks",
    ),
];
/// The daemon's arguments, and where under `/usr/share` its output goes.
const GENERATED: [(&str, &str); 4] = [
    ("man", "man/man1/sre-daemon.1"),
    ("completions bash", "bash-completion/completions/sre-daemon"),
    ("completions zsh", "zsh/vendor-completions/_sre-daemon"),
    (
        "completions fish",
        "fish/vendor_completions.d/sre-daemon.fish",
    ),
];

#[derive(Args)]
pub struct Source {
    /// Take the programs in this folder, such as target/debug, instead of building a release
    #[arg(long, value_name = "FOLDER")]
    built: Option<PathBuf>,
}

impl Source {
    pub fn programs(&self) -> Result<PathBuf> {
        match &self.built {
            Some(folder) => Ok(std::path::absolute(folder)?),
            None => build::programs(Profile::Release),
        }
    }
}

pub fn run(source: &Source) -> Result<()> {
    let tree = Tree::fill(&source.programs()?)?;
    let dist = target_dir().join("dist");
    // A wildcard must find only this version.
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fs::create_dir_all(&dist)?;
    for file in [tree.deb(VERSION, &dist)?, tree.tarball(&dist)?] {
        say(format!("Made {}", file.display()));
    }
    Ok(())
}

/// The files as they lie once installed.
pub struct Tree(TempDir);

impl Tree {
    pub fn fill(programs: &Path) -> Result<Self> {
        setup::debian_packages(&[("dpkg-dev", "dpkg-shlibdeps")])?;
        let tree = Self(TempDir::new()?);
        let (daemon, duckdb) = (tree.path("usr/bin/sre-daemon"), setup::duckdb_library());
        copy(&programs.join("sre-daemon"), &daemon)?;
        copy(&duckdb, &tree.path("usr/lib/sre-daemon/libduckdb.so"))?;
        let unit = tree.path("lib/systemd/system/sre-daemon.service");
        copy(&root().join("packaging/sre-daemon.service"), &unit)?;
        fs::create_dir_all(tree.path("etc/sre-daemon"))?;

        let share = tree.path("usr/share");
        for (file, folder) in SHARED {
            let name = file.rsplit('/').next().unwrap_or(file);
            copy(&root().join(file), &share.join(folder).join(name))?;
        }
        for (arguments, file) in GENERATED {
            let file = share.join(file);
            fs::create_dir_all(file.parent().context("a file has a folder")?)?;
            let mut generate = command(&daemon);
            generate
                .args(arguments.split(' '))
                .stdout(File::create(file)?)
                .run()?;
        }
        command("gzip")
            .arg("-9n")
            .arg(share.join("man/man1/sre-daemon.1"))
            .run()?;
        let doc = share.join("doc/sre-daemon");
        command("cp").args(["-R", "docs/."]).arg(&doc).run()?;
        fs::write(doc.join("copyright"), licences::of_all_parts()?)?;
        Ok(tree)
    }

    fn path(&self, inside: &str) -> PathBuf {
        self.0.path().join("tree").join(inside)
    }

    pub fn deb(&self, version: &str, folder: &Path) -> Result<PathBuf> {
        let architecture = command("dpkg").arg("--print-architecture").read()?;
        for script in ["postinst", "prerm"] {
            let from = root().join("packaging/debian").join(script);
            copy(&from, &self.path("DEBIAN").join(script))?;
        }
        let control = format!(
            "Package: sre-daemon
Version: {version}
Architecture: {architecture}
Maintainer: The sre-daemon project
Section: admin
Priority: optional
Depends: {}
Recommends: ca-certificates
Description: Watches services through eBPF, finds the root cause of trouble and heals it
 Measures rate, errors and latency of unmodified services, keeps them in DuckDB,
 and serves a dashboard and Prometheus metrics.
",
            self.libraries()?
        );
        fs::write(self.path("DEBIAN/control"), control)?;
        // Whatever the builder's umask.
        command("chmod")
            .args(["-R", "u=rwX,go=rX"])
            .arg(self.path(""))
            .run()?;
        let file = folder.join(format!("sre-daemon_{version}_{architecture}.deb"));
        command("dpkg-deb")
            .args(["--root-owner-group", "-Zzstd", "--build"])
            .args([&self.path(""), &file])
            .read()?;
        Ok(file)
    }

    /// The system's libraries, at the versions that the two binaries were linked against.
    fn libraries(&self) -> Result<String> {
        let debian = self.0.path().join("debian");
        fs::create_dir_all(&debian)?;
        fs::write(debian.join("control"), "")?;
        let line = command("dpkg-shlibdeps")
            .args(["-O", "--warnings=0", "--ignore-missing-info"])
            .args([
                self.path("usr/bin/sre-daemon"),
                self.path("usr/lib/sre-daemon/libduckdb.so"),
            ])
            .current_dir(&self.0)
            .read()?;
        Ok(line.trim_start_matches("shlibs:Depends=").to_owned())
    }

    /// The layout of a prefix, so that it runs where it is unpacked, or under `/usr/local`.
    fn tarball(&self, folder: &Path) -> Result<PathBuf> {
        let name = format!("sre-daemon-{VERSION}-{}", std::env::consts::ARCH);
        let prefix = self.0.path().join(&name);
        let unit = fs::read_to_string(self.path("lib/systemd/system/sre-daemon.service"))?;
        fs::rename(self.path("usr"), &prefix)?;
        fs::create_dir_all(prefix.join("lib/systemd/system"))?;
        fs::write(
            prefix.join("lib/systemd/system/sre-daemon.service"),
            unit.replace("/usr/", "/usr/local/"),
        )?;
        let file = folder.join(format!("{name}.tar.gz"));
        command("tar")
            .args(["--owner=0", "--group=0", "--mode=u=rwX,go=rX", "-czf"])
            .arg(&file)
            .arg(name)
            .current_dir(&self.0)
            .run()?;
        Ok(file)
    }
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("a file has a folder")?)?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}
