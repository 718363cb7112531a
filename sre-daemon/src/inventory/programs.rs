//! Tells what a process is from its program's name, since it is sent nothing.

use procfs::process::Process;
use sre_model::Role::{self, Application, Database, NameServer, Proxy, Store};

use crate::config::Protocol::{
    self, Dns, Fastcgi, Http, Memcached, Mongodb, Mysql, Postgres, Redis, Tcp,
};

/// The kernel cuts these names at 15 bytes.
const INFRASTRUCTURE: &str = "sre-daemon sshd sshd-session dropbear systemd rpcbind rpc.statd \
    rpc.mountd cupsd exim master smbd chronyd tailscaled dockerd docker-proxy containerd conmon \
    containerd-shim rootlessport podman kubelet kube-proxy dbus-daemon dbus-broker polkitd acpid \
    nscd sssd snapd supervisord fail2ban-server avahi-daemon irqbalance multipathd iscsid uuidd \
    ssh-agent gpg-agent tmux screen cron monit crond atd NetworkManager dhclient dhcpcd wpa_supplicant \
    firewalld rsyslogd syslog-ng auditd agetty ntpd qemu-ga VBoxService libvirtd virtqemud crio k3s \
    k3s-server k3s-agent buildkitd aardvark-dns pasta slirp4netns";
const INTERPRETERS: &str =
    "python pypy node nodejs bun deno ruby perl php java dotnet sh bash dash";

/// Machines that run any program, each with those that keep data and show in its arguments.
const MACHINES: [(&str, Protocol, &str); 2] = [
    (
        "beam.smp",
        Tcp,
        "rabbit rabbitmq couchdb riak emqx vernemq ejabberd",
    ),
    (
        "java",
        Protocol::Auto,
        "org.elasticsearch.bootstrap.Elasticsearch org.opensearch.bootstrap.OpenSearch kafka.Kafka \
        org.apache.cassandra.service.CassandraDaemon org.apache.zookeeper.server.quorum.QuorumPeerMain",
    ),
];

/// Programs, what people call them, what they speak, and what they are.
type Known = (&'static str, Option<&'static str>, Protocol, Role);

#[rustfmt::skip]
const KNOWN: [Known; 16] = [
    ("redis-server", Some("redis"), Redis, Store),
    ("valkey-server", Some("valkey"), Redis, Store),
    ("redis-sentinel keydb-server dragonfly", None, Redis, Store),
    ("postgres postmaster", Some("postgres"), Postgres, Database),
    ("pgbouncer", None, Postgres, Store),
    ("mariadbd", Some("mariadb"), Mysql, Database),
    ("mysqld", Some("mysql"), Mysql, Database),
    ("mongod mongos", Some("mongodb"), Mongodb, Database),
    ("memcached", None, Memcached, Store),
    ("etcd nats-server mosquitto clickhouse-serv", None, Tcp, Store),
    ("minio influxd cockroach prometheus meilisearch qdrant sqlservr", None, Protocol::Auto, Store),
    ("php-fpm", Some("php-fpm"), Fastcgi, Application),
    ("php-cgi fcgiwrap", None, Fastcgi, Application),
    ("dnsmasq named unbound coredns", None, Dns, NameServer),
    ("nginx haproxy caddy traefik envoy varnishd cache-main squid", None, Http, Proxy),
    ("gunicorn uvicorn puma apache httpd", None, Http, Application),
];

/// What a process runs.
#[derive(Clone, Debug)]
pub struct Program {
    name: String,
    row: Option<Known>,
}

impl Program {
    /// Some programs retitle themselves, as in `gunicorn: maste`.
    pub fn named(title: &str) -> Self {
        let name = title.split([' ', ':']).next().unwrap_or(title);
        Self {
            name: name.into(),
            row: KNOWN.into_iter().find(|row| is_among(name, row.0)),
        }
    }

    /// `title` is the name of its main thread, which is usually its file's.
    pub fn of(process: &Process, title: &str) -> Self {
        // As Node's newer releases call it, some with `node-` before.
        let file = title.ends_with("MainThread").then(|| process.exe().ok());
        let file = file
            .flatten()
            .and_then(|it| Some(it.file_name()?.to_str()?.to_owned()));
        let mut program = Self::named(file.as_deref().unwrap_or(title));
        if let Some((name, protocol, stores)) = MACHINES.into_iter().find(|it| it.0 == program.name)
        {
            let line = process.cmdline().unwrap_or_default();
            let mut words = line.iter().flat_map(|it| it.split('/'));
            let is_store = words.any(|it| is_among(it, stores));
            program.row = is_store.then_some((name, None, protocol, Store));
        }
        program
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_infrastructure(&self) -> bool {
        is_among(&self.name, INFRASTRUCTURE) || self.name.starts_with("systemd-")
    }

    pub fn is_interpreter(&self) -> bool {
        is_among(&self.name, INTERPRETERS)
    }

    pub fn common_name(&self) -> Option<&'static str> {
        self.row?.1
    }

    pub fn protocol(&self) -> Option<Protocol> {
        Some(self.row?.2)
    }

    pub fn role(&self) -> Option<Role> {
        Some(self.row?.3)
    }
}

/// Whatever its version, as in `php-fpm8.2`.
fn is_among(name: &str, names: &str) -> bool {
    let bare = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    names.split_whitespace().any(|name| name == bare)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::inventory::HostProcess;

    /// The program and the label of a script whose main thread takes this name.
    fn titled(title: &str, arguments: &str) -> (Program, String) {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("printf {title} >/proc/$$/comm; echo; read line");
        std::fs::write(folder.path().join("billing.sh"), script).unwrap();
        let mut command = Command::new("bash");
        command.arg("billing.sh").args(arguments.split(' '));
        command.current_dir(&folder).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = child.stdout.take().unwrap();
        output.read_exact(&mut [0]).unwrap();
        let resident = HostProcess::of(child.id() as i32).unwrap();
        let label = resident.program_label();
        child.wait().unwrap();
        (resident.program, label)
    }

    #[test]
    fn an_interpreter_that_names_its_main_thread_still_goes_by_its_script() {
        for title in ["MainThread", "node-MainThread"] {
            assert_eq!(titled(title, "").1, "billing");
        }
    }

    #[test]
    fn erlangs_machine_is_a_store_only_if_it_runs_one() {
        for (arguments, role) in [
            ("-root /usr/lib/erlang -s rabbit boot", Some(Store)),
            ("-root /opt/couchdb/bin/..", Some(Store)),
            ("-root /srv/shop -s elixir start_cli", None),
        ] {
            assert_eq!(titled("beam.smp", arguments).0.role(), role, "{arguments}");
        }
    }
}
