//! The names that Docker and Podman give their containers.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

const SHORT_ID_LENGTH: usize = 12;
/// Each runtime's command, the variable that moves its API, and where that is otherwise.
const APIS: [(&str, &str, &str); 2] = [
    ("podman", "CONTAINER_HOST", "unix:///run/podman/podman.sock"),
    ("docker", "DOCKER_HOST", "unix:///run/docker.sock"),
];
const API_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

/// The name and the runtime, by id.
type Names = BTreeMap<String, (String, &'static str)>;

/// Records on disk come first, since Podman's API is off by default and a sick Docker's hangs.
/// The APIs know the rest, such as containers in a folder that was moved.
pub struct Containers {
    root: PathBuf,
    on_record: OnceCell<Names>,
    sockets: Vec<(&'static str, PathBuf)>,
    from_apis: OnceCell<Names>,
}

#[derive(Deserialize)]
struct ContainerRecord {
    #[serde(alias = "ID", alias = "Id")]
    id: String,
    #[serde(rename = "Name")]
    name: Option<String>,
    #[serde(default, alias = "Names")]
    names: Vec<String>,
}

impl ContainerRecord {
    fn entry(self, runtime: &'static str) -> Option<(String, (String, &'static str))> {
        // Docker also lists `/caller/alias` for each link, and Podman's API an empty `Name`.
        let name = (self.name.iter().chain(&self.names))
            .map(|name| name.trim_start_matches('/'))
            .find(|name| !name.is_empty() && !name.contains('/'))?;
        Some((self.id, (name.to_owned(), runtime)))
    }
}

impl Default for Containers {
    /// Nothing is read until a name is needed.
    fn default() -> Self {
        let sockets = APIS.into_iter().filter_map(|(runtime, variable, usual)| {
            let address = std::env::var(variable).unwrap_or_else(|_| usual.into());
            Some((runtime, address.strip_prefix("unix://")?.into()))
        });
        Self::under(Path::new("/var/lib"), sockets.collect())
    }
}

impl Containers {
    fn under(root: &Path, sockets: Vec<(&'static str, PathBuf)>) -> Self {
        Self {
            root: root.into(),
            on_record: OnceCell::new(),
            sockets,
            from_apis: OnceCell::new(),
        }
    }

    fn read_records(&self) -> Names {
        let within = |folder: &str| {
            fs::read_dir(self.root.join(folder))
                .into_iter()
                .flatten()
                .flatten()
        };
        let docker = within("docker/containers")
            .filter_map(|folder| json::<ContainerRecord>(&folder.path().join("config.v2.json")))
            .filter_map(|record| record.entry("docker"));
        // A folder for each storage driver. The second list has those that were run with --rm.
        let podman = within("containers/storage")
            .flat_map(|folder| {
                ["containers.json", "volatile-containers.json"].map(|list| folder.path().join(list))
            })
            .flat_map(|list| json::<Vec<ContainerRecord>>(&list).unwrap_or_default())
            .filter_map(|record| record.entry("podman"));
        docker.chain(podman).collect()
    }

    fn find(&self, id: &str) -> Option<&(String, &'static str)> {
        let ask_all = || {
            let entries = |(runtime, socket): &(&'static str, PathBuf)| {
                let (runtime, records) = (*runtime, ask(socket).unwrap_or_default());
                records
                    .into_iter()
                    .filter_map(move |record| record.entry(runtime))
            };
            // Podman may serve Docker's socket too, and then has the last word.
            self.sockets.iter().rev().flat_map(entries).collect()
        };
        (self.on_record.get_or_init(|| self.read_records()).get(id))
            .or_else(|| self.from_apis.get_or_init(ask_all).get(id))
    }

    /// Its name, or else its short id.
    pub fn label<'a>(&'a self, id: &'a str) -> &'a str {
        (self.find(id)).map_or(id.get(..SHORT_ID_LENGTH).unwrap_or(id), |(name, _)| name)
    }

    /// The command that manages it.
    pub fn runtime(&self, id: &str) -> Option<&'static str> {
        Some(self.find(id)?.1)
    }

    pub fn is_called(&self, id: &str, given: &str) -> bool {
        (given.len() >= SHORT_ID_LENGTH && id.starts_with(given)) || self.label(id) == given
    }
}

fn json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Both runtimes answer Docker's call. In HTTP/1.0 the body simply runs to the end.
fn ask(socket: &Path) -> Option<Vec<ContainerRecord>> {
    let mut stream = UnixStream::connect(socket).ok()?;
    stream.set_read_timeout(Some(API_TIMEOUT)).ok()?;
    stream
        .write_all(b"GET /containers/json HTTP/1.0\r\n\r\n")
        .ok()?;
    let mut answer = String::new();
    stream
        .take(MAX_ANSWER_BYTES)
        .read_to_string(&mut answer)
        .ok()?;
    serde_json::from_str(answer.split_once("\r\n\r\n")?.1).ok()
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_answers_to_its_name_and_to_twelve_digits_of_its_id() {
        for list in [
            "overlay-containers/containers.json",
            "vfs-containers/volatile-containers.json",
        ] {
            let (root, id) = (tempfile::tempdir().unwrap(), "0a".repeat(32));
            let path = root.path().join("containers/storage").join(list);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, json!([{ "id": id, "names": ["web"] }]).to_string()).unwrap();
            let containers = Containers::under(root.path(), Vec::new());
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

    #[test]
    fn one_with_no_record_is_asked_for_and_an_api_that_hangs_is_given_up() {
        let (root, id) = (tempfile::tempdir().unwrap(), "0a".repeat(32));
        let sockets = ["podman", "docker"].map(|runtime| (runtime, root.path().join(runtime)));
        let [_silent, docker] = sockets
            .each_ref()
            .map(|(_, path)| UnixListener::bind(path).unwrap());
        let list = json!([{ "Id": id, "Name": "", "Names": ["/shop/alias", "/web"] }]);
        std::thread::spawn(move || {
            let (mut stream, _) = docker.accept().unwrap();
            assert!(stream.read(&mut [0; 100]).unwrap() > 0);
            stream
                .write_all(format!("HTTP/1.0 200 OK\r\n\r\n{list}").as_bytes())
                .unwrap();
        });
        let containers = Containers::under(root.path(), sockets.into());
        assert_eq!(
            (containers.label(&id), containers.runtime(&id)),
            ("web", Some("docker"))
        );
    }
}
