//! Tells a process's unit or container from its cgroup.

use procfs::process::Process;

use crate::config::{Handle, Service};
use crate::runtimes::Runtimes;

/// What runtimes put before a container's id. Podman's `libpod-conmon-` is only its monitor.
const ID_PREFIXES: [&str; 6] = [
    "docker-",
    "libpod-",
    "libpod-payload-",
    "cri-containerd-",
    "crio-",
    "",
];
const ID_LENGTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Unit(String),
    /// By its full id.
    Container(String),
    /// A container within a unit's cgroup, as Podman's Quadlet runs them. It answers to both names.
    ContainerInUnit {
        id: String,
        unit: String,
    },
}

impl Owner {
    pub fn of(process: &Process) -> Option<Self> {
        let cgroups = process.cgroups().ok()?;
        let unified = cgroups.into_iter().find(|cgroup| cgroup.hierarchy == 0)?;
        Self::of_cgroup(&unified.pathname)
    }

    /// This process's own, which says nothing of a service that is in it as well.
    pub fn is_ours(&self) -> bool {
        Process::myself().is_ok_and(|it| Self::of(&it).as_ref() == Some(self))
    }

    pub fn unit(&self) -> Option<&str> {
        match self {
            Self::Unit(unit) | Self::ContainerInUnit { unit, .. } => Some(unit),
            Self::Container(_) => None,
        }
    }

    pub fn container(&self) -> Option<&str> {
        match self {
            Self::Container(id) | Self::ContainerInUnit { id, .. } => Some(id),
            Self::Unit(_) => None,
        }
    }

    pub fn is_named_by(&self, service: &Service, runtimes: &Runtimes) -> bool {
        let unit = self.unit().zip(service.place.unit.as_deref());
        let container = self.container().zip(service.place.container.as_deref());
        unit.is_some_and(|(unit, given)| {
            given == unit || unit.strip_suffix(".service") == Some(given)
        }) || container.is_some_and(|(id, given)| {
            let named = || runtimes.look_up(&Handle::Container(given.into())).workload;
            id.starts_with(given) && given.starts_with(sre_model::short_id(id))
                || named().is_some_and(|it| it.id.as_deref() == Some(id))
        })
    }

    fn of_cgroup(path: &str) -> Option<Self> {
        let id = path.rsplit('/').find_map(container_id).map(String::from);
        // The outermost is the system's. Those below a user's manager are not ours to restart.
        let unit = (path.split('/').find(|step| step.ends_with(".service")))
            .filter(|unit| !unit.starts_with("user@"));
        match (id, unit) {
            (Some(id), Some(unit)) if path.contains(&format!("/{unit}/libpod-payload-{id}")) => {
                Some(Self::ContainerInUnit {
                    id,
                    unit: unit.into(),
                })
            }
            (Some(id), _) => Some(Self::Container(id)),
            (None, unit) => Some(Self::Unit(unit?.into())),
        }
    }
}

fn container_id(step: &str) -> Option<&str> {
    let step = step.trim_end_matches(".scope");
    (ID_PREFIXES.iter())
        .filter_map(|prefix| step.strip_prefix(prefix))
        .find(|id| id.len() == ID_LENGTH && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_names_its_unit_or_container() {
        let id = "0a".repeat(32);
        let container = Some(Owner::Container(id.clone()));
        let unit = |name: &str| Some(Owner::Unit(name.into()));
        for (path, owner) in [
            ("/system.slice/web.service", unit("web.service")),
            ("/system.slice/web.service/worker", unit("web.service")),
            (
                "/system.slice/system-pg.slice/pg@15.service",
                unit("pg@15.service"),
            ),
            ("/system.slice/docker-ID.scope", container.clone()),
            (
                "/system.slice/docker-ID.scope/system.slice/web.service",
                container.clone(),
            ),
            ("/docker/ID", container.clone()),
            (
                "/system.slice/web.service/libpod-payload-ID",
                Some(Owner::ContainerInUnit {
                    id: id.clone(),
                    unit: "web.service".into(),
                }),
            ),
            (
                "/user.slice/user@1000.service/web.service/libpod-payload-ID",
                container.clone(),
            ),
            (
                "/machine.slice/libpod-ID.scope/container",
                container.clone(),
            ),
            (
                "/kubepods.slice/pod.slice/cri-containerd-ID.scope",
                container,
            ),
            ("/machine.slice/libpod-conmon-ID.scope", None),
            (
                "/user.slice/user-1000.slice/user@1000.service/app.slice/web.service",
                None,
            ),
            ("/user.slice/user-1000.slice/session-3.scope", None),
            ("/", None),
        ] {
            assert_eq!(Owner::of_cgroup(&path.replace("ID", &id)), owner, "{path}");
        }
    }
}
