//! Tells a process's unit or container from its cgroup.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use procfs::process::Process;
use serde::Deserialize;

/// What runtimes put before a container's id. Podman's `libpod-conmon-` is only its monitor.
const ID_PREFIXES: [&str; 5] = ["docker-", "libpod-", "cri-containerd-", "crio-", ""];
const ID_LENGTH: usize = 64;
const SHORT_ID_LENGTH: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Unit(String),
    /// By its full id.
    Container(String),
}

impl Owner {
    pub fn of(process: &Process) -> Option<Self> {
        let cgroups = process.cgroups().ok()?;
        let unified = cgroups.into_iter().find(|cgroup| cgroup.hierarchy == 0)?;
        Self::of_cgroup(&unified.pathname)
    }

    fn of_cgroup(path: &str) -> Option<Self> {
        if let Some(id) = path.rsplit('/').find_map(container_id) {
            return Some(Self::Container(id.into()));
        }
        // The outermost is the system's. Those below a user's manager are not ours to restart.
        let unit = path.split('/').find(|step| step.ends_with(".service"))?;
        (!unit.starts_with("user@")).then(|| Self::Unit(unit.into()))
    }
}

fn container_id(step: &str) -> Option<&str> {
    let step = step.trim_end_matches(".scope");
    (ID_PREFIXES.iter())
        .filter_map(|prefix| step.strip_prefix(prefix))
        .find(|id| id.len() == ID_LENGTH && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// The names that Docker and Podman have on record, by container id.
pub struct Containers(BTreeMap<String, (String, &'static str)>);

#[derive(Deserialize)]
struct DockerRecord {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "Name")]
    name: String,
}

#[derive(Deserialize)]
struct PodmanRecord {
    id: String,
    #[serde(default)]
    names: Vec<String>,
}

impl Containers {
    pub fn read() -> Self {
        Self::under(Path::new("/var/lib"))
    }

    fn under(root: &Path) -> Self {
        let folders = fs::read_dir(root.join("docker/containers"));
        let docker = (folders.into_iter().flatten().flatten())
            .filter_map(|folder| json::<DockerRecord>(&folder.path().join("config.v2.json")))
            .map(|record| (record.id, (record.name.replace('/', ""), "docker")));
        let list = root.join("containers/storage/overlay-containers/containers.json");
        let podman = (json::<Vec<PodmanRecord>>(&list).into_iter().flatten())
            .filter_map(|record| Some((record.id, (record.names.into_iter().next()?, "podman"))));
        Self(docker.chain(podman).collect())
    }

    /// Its name, or else its short id.
    pub fn label<'a>(&'a self, id: &'a str) -> &'a str {
        (self.0.get(id)).map_or(id.get(..SHORT_ID_LENGTH).unwrap_or(id), |(name, _)| name)
    }

    /// The command that manages it.
    pub fn runtime(&self, id: &str) -> Option<&'static str> {
        Some(self.0.get(id)?.1)
    }

    pub fn is_called(&self, id: &str, given: &str) -> bool {
        self.label(id) == given || (given.len() >= SHORT_ID_LENGTH && id.starts_with(given))
    }
}

fn json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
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

    #[test]
    fn a_container_answers_to_its_name_and_to_twelve_digits_of_its_id() {
        let (root, id) = (tempfile::tempdir().unwrap(), "0a".repeat(32));
        let folder = root.path().join("containers/storage/overlay-containers");
        fs::create_dir_all(&folder).unwrap();
        let list = serde_json::json!([{ "id": id, "names": ["web"] }]);
        fs::write(folder.join("containers.json"), list.to_string()).unwrap();
        let containers = Containers::under(root.path());
        for (given, matches) in [
            ("web", true),
            (&id[..12], true),
            ("0a", false),
            ("we", false),
        ] {
            assert_eq!(containers.is_called(&id, given), matches, "{given}");
        }
    }
}
