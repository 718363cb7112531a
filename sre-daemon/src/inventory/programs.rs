//! Tells what a listener is from its program's name, since it is sent nothing.

use sre_model::Role;

use crate::config::Protocol;

/// The kernel cuts these names at 15 bytes.
const INFRASTRUCTURE: &str = "sre-daemon sshd dropbear systemd systemd-resolve systemd-network \
    dnsmasq named unbound rpcbind rpc.statd rpc.mountd cupsd exim4 master smbd chronyd tailscaled \
    dockerd docker-proxy containerd conmon rootlessport kubelet kube-proxy";
const REDIS: &str = "redis-server redis-sentinel valkey-server keydb-server dragonfly";
const POSTGRES: &str = "postgres postmaster pgbouncer";
const OTHER_STORES: &str = "mysqld mariadbd mongod mongos memcached etcd beam.smp nats-server \
    mosquitto clickhouse-serv";
const PROXIES: &str = "nginx haproxy caddy traefik envoy varnishd cache-main squid";
const TLS_PORTS: [u16; 2] = [443, 8443];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Web,
    Tls,
    Redis,
    Postgres,
    OtherStore,
    Infrastructure,
}

impl Kind {
    pub fn of(program: &str, port: u16) -> Self {
        let is_among = |names: &str| names.split(' ').any(|name| name == first_word(program));
        let known = [
            (INFRASTRUCTURE, Self::Infrastructure),
            (REDIS, Self::Redis),
            (POSTGRES, Self::Postgres),
            (OTHER_STORES, Self::OtherStore),
        ];
        match known.into_iter().find(|(names, _)| is_among(names)) {
            Some((_, kind)) => kind,
            None if TLS_PORTS.contains(&port) => Self::Tls,
            None => Self::Web,
        }
    }

    /// None where the name says nothing of it.
    pub fn role(program: &str) -> Option<Role> {
        match Self::of(program, 0) {
            Self::Redis | Self::Postgres | Self::OtherStore => Some(Role::Store),
            _ => PROXIES
                .split(' ')
                .any(|name| name == first_word(program))
                .then_some(Role::Proxy),
        }
    }

    /// None for what is not worth watching.
    pub fn protocol(self) -> Option<Protocol> {
        match self {
            Self::Web => Some(Protocol::Http),
            Self::Redis => Some(Protocol::Redis),
            Self::Postgres => Some(Protocol::Postgres),
            Self::Tls | Self::OtherStore => Some(Protocol::Tcp),
            Self::Infrastructure => None,
        }
    }
}

/// Some programs retitle themselves, as in `gunicorn: maste`.
pub fn first_word(program: &str) -> &str {
    program.split([' ', ':']).next().unwrap_or(program)
}
