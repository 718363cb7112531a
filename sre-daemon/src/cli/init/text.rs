//! The commented file that `init` writes.

use std::net::SocketAddr;

use sre_model::Role;

use super::Found;
use crate::config::{Handle, Protocol};
use crate::inventory::{Owner, Socket};

const PREAMBLE: &str = r#"# Written by `sre-daemon init`. Test a change with `sre-daemon check`.

# observe: only say what would be done. approve: ask before each action. auto: act.
mode = "observe"

# `listen` is the address of the dashboard, the API and /metrics."#;

pub fn render(
    settings: &toml::Table,
    found: &[Found],
    (infrastructure, hidden): (&[&Socket], &[SocketAddr]),
) -> String {
    let mut lines = vec![PREAMBLE.into(), settings.to_string().trim_end().into()];
    lines.push(
        "\n# Also watches what it finds later. `heal` allows remedies for those that it names.\n[discover]\n# heal = [\"shop-*\"]"
            .into(),
    );
    for found in found {
        let origin = origin(&found.socket, found.runtime.as_ref());
        lines.extend([format!("\n# Found in {origin}."), table(found)]);
    }
    let mut left_out = Vec::from_iter(
        (infrastructure.iter()).map(|it| format!("#   {}, {}", it.address, origin(it, None))),
    );
    left_out.extend(hidden.iter().map(|at| format!("#   {at}, no process seen")));
    if !left_out.is_empty() {
        lines.push("\n# These listen too, and are left out:".into());
        lines.extend(left_out);
    }
    lines.join("\n") + "\n"
}

/// Fit for a comment: a process chooses its own name, line breaks included.
pub fn origin(socket: &Socket, runtime: Option<&Handle>) -> String {
    let process = format!(
        "process {} ({})",
        socket.holder.pid,
        socket.holder.program.name()
    );
    let origin = match &socket.holder.owner {
        Some(Owner::Unit(unit) | Owner::ContainerInUnit { unit, .. }) => {
            format!("{unit}, {process}")
        }
        Some(Owner::Container(id)) => format!("container {}, {process}", container(id, runtime)),
        None => process,
    };
    origin.replace(char::is_control, "?")
}

fn table(found: &Found) -> String {
    let (Found { name, socket, .. }, spoken) = (found, found.protocol);
    let protocol = format!("protocol = {}", quoted(&spoken.to_string()));
    let port = socket.port().map(|port| format!("port = {port}"));
    let mut lines = vec!["[[service]]".into(), format!("name = {}", quoted(name))];
    match (&socket.holder.owner, &socket.netns) {
        (Some(Owner::Container(id)), _) => {
            lines.push(format!(
                "container = {}",
                quoted(container(id, found.runtime.as_ref()))
            ));
            lines.extend(port);
        }
        (Some(Owner::Unit(unit) | Owner::ContainerInUnit { unit, .. }), Some(_)) => {
            lines.push(format!("unit = {}", quoted(unit)));
            lines.extend(port);
        }
        _ => lines.push(format!("address = {}", quoted(&socket.address.to_string()))),
    }
    let is_store = socket.holder.program.role().is_some_and(Role::holds_data);
    lines.push(match spoken {
        _ if is_store => format!("{protocol}\nactions = [\"alert\"]  # it holds data; remove this line to let `restart` apply"),
        Protocol::Http => format!("{protocol}  # assumed; \"auto\" tells it from the traffic"),
        Protocol::Tcp => format!("{protocol}  # \"https\" shows routes, if it uses OpenSSL"),
        _ => protocol,
    });
    if spoken == Protocol::Http {
        lines.push(
            "# health = \"/health\"  # polled each second, so it is watched when idle".into(),
        );
        if socket.netns.is_some() {
            lines.push("# url = \"http://127.0.0.1:PORT\"  # where this host can poll it".into());
        }
    }
    lines.push(restart(found));
    lines.join("\n")
}

/// Its name, or else its short id.
fn container<'a>(id: &'a str, runtime: Option<&'a Handle>) -> &'a str {
    match runtime {
        Some(Handle::Container(name)) => name,
        _ => sre_model::short_id(id),
    }
}

fn restart(found: &Found) -> String {
    match (&found.runtime, &found.socket.holder.owner) {
        (Some(Handle::Systemd(unit)), _) => format!("restart = {{ systemd = {} }}", quoted(unit)),
        (Some(Handle::Container(name)), _) => {
            format!("restart = {{ container = {} }}", quoted(name))
        }
        (Some(Handle::Supervisord { socket, program }), _) => format!(
            "restart = {{ supervisord = {{ socket = {}, program = {} }} }}",
            quoted(&socket.to_string_lossy()),
            quoted(program)
        ),
        // Such as a program under cron.
        (_, Some(Owner::Unit(unit) | Owner::ContainerInUnit { unit, .. })) => format!(
            "# restart = {{ systemd = {} }}  # if the unit runs nothing else",
            quoted(unit)
        ),
        _ => "# restart = { command = [\"PROGRAM\", \"ARGUMENT\"] }".into(),
    }
}

/// JSON's strings are TOML's too, and stay on one line.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
