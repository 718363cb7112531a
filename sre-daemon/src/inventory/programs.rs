//! Tells what a process is from its program's name, since it is sent nothing.

use sre_model::Role::{self, Application, Database, NameServer, Proxy, Store};

use crate::config::Protocol::{
    self, Dns, Fastcgi, Http, Memcached, Mongodb, Mysql, Postgres, Redis, Tcp,
};

/// The kernel cuts these names at 15 bytes.
const INFRASTRUCTURE: &str = "sre-daemon sshd sshd-session dropbear systemd rpcbind rpc.statd \
    rpc.mountd cupsd exim master smbd chronyd tailscaled dockerd docker-proxy containerd conmon \
    containerd-shim rootlessport podman kubelet kube-proxy dbus-daemon dbus-broker polkitd acpid \
    nscd sssd snapd supervisord fail2ban-server avahi-daemon irqbalance multipathd iscsid uuidd \
    ssh-agent gpg-agent tmux screen cron monit";
const INTERPRETERS: &str =
    "python pypy node nodejs bun deno ruby perl php java dotnet sh bash dash";

/// Programs, what people call them, what they speak, and what they are.
type Known = (&'static str, Option<&'static str>, Protocol, Role);

#[rustfmt::skip]
const KNOWN: [Known; 15] = [
    ("redis-server", Some("redis"), Redis, Store),
    ("valkey-server", Some("valkey"), Redis, Store),
    ("redis-sentinel keydb-server dragonfly", None, Redis, Store),
    ("postgres postmaster", Some("postgres"), Postgres, Database),
    ("pgbouncer", None, Postgres, Store),
    ("mariadbd", Some("mariadb"), Mysql, Database),
    ("mysqld", Some("mysql"), Mysql, Database),
    ("mongod mongos", Some("mongodb"), Mongodb, Database),
    ("memcached", None, Memcached, Store),
    ("etcd beam.smp nats-server mosquitto clickhouse-serv", None, Tcp, Store),
    ("php-fpm", Some("php-fpm"), Fastcgi, Application),
    ("php-cgi fcgiwrap", None, Fastcgi, Application),
    ("dnsmasq named unbound coredns", None, Dns, NameServer),
    ("nginx haproxy caddy traefik envoy varnishd cache-main squid", None, Http, Proxy),
    ("gunicorn uvicorn puma apache httpd", None, Http, Application),
];

/// A process's name, as the kernel has it.
#[derive(Clone, Copy)]
pub struct Program<'a>(pub &'a str);

impl<'a> Program<'a> {
    /// Some programs retitle themselves, as in `gunicorn: maste`.
    pub fn name(self) -> &'a str {
        self.0.split([' ', ':']).next().unwrap_or(self.0)
    }

    /// Whatever its version, as in `php-fpm8.2`.
    fn is_among(self, names: &str) -> bool {
        let bare = self
            .name()
            .trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        names.split(' ').any(|name| name == bare)
    }

    fn row(self) -> Option<Known> {
        KNOWN.into_iter().find(|row| self.is_among(row.0))
    }

    pub fn is_infrastructure(self) -> bool {
        self.is_among(INFRASTRUCTURE) || self.0.starts_with("systemd-")
    }

    pub fn is_interpreter(self) -> bool {
        self.is_among(INTERPRETERS)
    }

    pub fn common_name(self) -> Option<&'static str> {
        self.row()?.1
    }

    pub fn protocol(self) -> Option<Protocol> {
        Some(self.row()?.2)
    }

    pub fn role(self) -> Option<Role> {
        Some(self.row()?.3)
    }
}
