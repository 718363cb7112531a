//! `sre-daemon init`: a first configuration, from what listens on this host.

mod text;

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, bail};

use crate::config::{Config, Handle, Protocol, SYSTEM_DATA_DIR};
use crate::inventory::{self, Discovered, Socket, SocketFinder};
use crate::runtimes::Runtimes;
use sre_store::output::table;

#[derive(clap::Args)]
pub struct InitArgs {
    /// Print the configuration, and write nothing
    #[arg(long)]
    print: bool,
    /// Replace a configuration that is there
    #[arg(long, conflicts_with = "print")]
    force: bool,
}

const TLS_PORTS: [u16; 2] = [443, 8443];

struct Found {
    name: String,
    protocol: Protocol,
    /// Its first, with its master as the holder.
    socket: Socket,
    runtime: Option<Handle>,
}

pub fn run(args: &InitArgs, path: &Path, out: &mut dyn Write) -> anyhow::Result<()> {
    let path = std::path::absolute(path)?;
    let settings = kept_settings(&path)?;
    let config = Config::parse(&settings.to_string(), &path)?;
    let (runtimes, sockets) = (Runtimes::default(), sockets(&config)?);
    let hidden: Vec<_> = match config.probe.cgroup {
        Some(_) => Vec::new(),
        None => (sre_capture::listeners()?.into_iter())
            .map(|listener| listener.address)
            .filter(|address| !sockets.iter().any(|s| s.port() == Some(address.port())))
            .collect(),
    };
    let found: Vec<Found> = (inventory::named_servers(&sockets, &runtimes, &config).into_iter())
        .filter_map(|(name, server)| Found::of(name, server, &sockets))
        .collect();
    let is_infrastructure =
        |it: &&Socket| it.port().is_some() && it.holder.program.is_infrastructure();
    let left_out = Vec::from_iter(sockets.iter().filter(is_infrastructure));
    let text = text::render(&settings, &found, (&left_out, &hidden));
    if args.print {
        return Ok(out.write_all(text.as_bytes())?);
    }
    save(&text, &path, args.force)?;

    let rows: Vec<_> = (found.iter())
        .map(|found| {
            vec![
                found.name.clone(),
                found.socket.address.to_string(),
                found.protocol.to_string(),
                text::origin(&found.socket, found.runtime.as_ref()),
            ]
        })
        .collect();
    if rows.is_empty() {
        writeln!(out, "Found no service to watch. Add yours to the file.")?;
    } else {
        let header = ["service", "address", "protocol", "found in"];
        writeln!(out, "{}", table(header, rows))?;
    }
    if !hidden.is_empty() {
        let why = "their process is not started yet, or only root may see it";
        writeln!(out, "Left out {hidden:?}: {why}.")?;
    }
    let path = path.display().to_string();
    writeln!(out, "Wrote {path}, in observe mode. Look it over, then:")?;
    let packaged = Path::new("/lib/systemd/system/sre-daemon.service").exists();
    let (option, start) = if packaged && path == super::DEFAULT_CONFIG {
        (String::new(), "systemctl enable --now sre-daemon".into())
    } else {
        (format!(" -c {path}"), format!("sre-daemon run -c {path}"))
    };
    Ok(writeln!(
        out,
        "  sudo sre-daemon check{option}\n  sudo {start}\n  sudo sre-daemon top{option}"
    )?)
}

/// What the new file takes over from the one that is there: where the history is, with the names
/// that were given, where the daemon listens and where it may look. The rest of that file need not be valid.
fn kept_settings(path: &Path) -> anyhow::Result<toml::Table> {
    let mut settings = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let is_system_wide = path.starts_with("/etc")
                || crate::config::default_data_dir(path) == Path::new(SYSTEM_DATA_DIR);
            let data_dir = if is_system_wide {
                SYSTEM_DATA_DIR
            } else {
                "data"
            };
            toml::Table::from_iter([("data_dir".into(), data_dir.into())])
        }
        text => (text.ok().and_then(|it| it.parse().ok())).with_context(|| {
            format!(
                "cannot read {} as TOML, so its probe.cgroup is unknown; correct or remove it",
                path.display()
            )
        })?,
    };
    if let Some(toml::Value::Table(probe)) = settings.get_mut("probe") {
        probe.retain(|key, _| key == "cgroup");
    }
    settings.retain(|key, value| {
        matches!(key, "data_dir" | "listen") || key == "probe" && value.get("cgroup").is_some()
    });
    settings
        .entry("listen")
        .or_insert(Config::default().listen.to_string().into());
    Ok(settings)
}

fn sockets(config: &Config) -> anyhow::Result<Vec<Socket>> {
    let pids: Vec<i32> = match &config.probe.cgroup {
        Some(cgroup) => Vec::from_iter(
            sre_capture::processes_within(cgroup)
                .into_iter()
                .map(|it| it as i32),
        ),
        None => Vec::from_iter(
            inventory::processes_of(|_| true)?
                .into_iter()
                .map(|it| it.pid),
        ),
    };
    Ok(SocketFinder::default().find(pids).to_vec())
}

impl Found {
    /// None for what is left to discovery. That also adds a service's further addresses.
    fn of(name: String, server: Discovered, sockets: &[Socket]) -> Option<Self> {
        let is_first = |it: &&Socket| {
            server.addresses.first() == Some(&it.address) && it.netns == server.netns
        };
        let mut socket = sockets.iter().find(is_first)?.clone();
        socket.holder = server.master;
        // The unit or container that this command runs in says nothing about a service.
        socket.holder.owner.take_if(|owner| owner.is_ours());
        let known = socket.holder.program.protocol();
        let is_server = socket.port().is_some() || known.is_some();
        // Another namespace is known only by a process id, which no file should hold.
        let has_place = socket.netns.is_none() || socket.holder.owner.is_some();
        let protocol = match known.unwrap_or(Protocol::Http) {
            Protocol::Http if socket.port().is_some_and(|it| TLS_PORTS.contains(&it)) => {
                Protocol::Tcp
            }
            protocol => protocol,
        };
        (is_server && has_place).then_some(Self {
            name,
            protocol,
            socket,
            runtime: server.runtime,
        })
    }
}

fn save(text: &str, path: &Path, replace: bool) -> anyhow::Result<()> {
    let written = (path.parent().map_or(Ok(()), fs::create_dir_all)).and_then(|()| {
        let mut options = fs::File::options();
        options.write(true).create(true).truncate(true);
        let mut file = options.create_new(!replace).open(path)?;
        file.write_all(text.as_bytes())
    });
    let shown = path.display();
    match written {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{shown} exists; see what is found with --print, or replace it with --force")
        }
        other => other.with_context(|| {
            format!("cannot write {shown}; run as root, or name another file with --config")
        }),
    }
}
