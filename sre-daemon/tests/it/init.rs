//! The first run: `init`, following a unit or container, and `top`.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use sre_daemon::config::{Config, Protocol};
use sre_model::Mode;

use crate::fixture::{Daemon, Process, checkout, free_address, until};

/// A cgroup that is named like a unit's or a container's, inside one of the test's own.
struct Host {
    root: PathBuf,
    cgroup: PathBuf,
}

impl Host {
    fn new(name: &str) -> Self {
        let root = format!("sre-test-init-{:x}", fastrand::u64(..));
        let root = sre_capture::cgroup_root().unwrap().join(root);
        let cgroup = root.join(name);
        fs::create_dir_all(&cgroup).unwrap();
        Self { root, cgroup }
    }

    /// A further cgroup inside it.
    fn part(&self, name: &str) -> Self {
        let cgroup = self.cgroup.join(name);
        fs::create_dir(&cgroup).unwrap();
        Self {
            root: cgroup.clone(),
            cgroup,
        }
    }

    fn start(&self, script: &str) -> Process {
        self.start_with(script, Stdio::inherit())
    }

    fn start_with(&self, script: &str, input: Stdio) -> Process {
        let inside = format!("echo $$ > \"$0/cgroup.procs\" && {script}");
        Process(
            Command::new("sh")
                .args(["-c", &inside])
                .arg(&self.cgroup)
                .stdin(input)
                .spawn()
                .unwrap(),
        )
    }

    fn watching(&self, service: &str) -> String {
        let cgroup = &self.root;
        format!(
            "[probe]\nrequired = true\ncgroup = {cgroup:?}\n[[service]]\nname = 'web'\n{service}"
        )
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        fs::remove_dir(&self.cgroup)
            .and_then(|()| fs::remove_dir(&self.root))
            .ok();
    }
}

/// A shell command that becomes nginx.
fn nginx(folder: &Path, listen: &[&str]) -> String {
    let listen: String = listen.iter().map(|at| format!("listen {at};")).collect();
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; server {{ {listen} return 200 ok; }} }}"
    );
    let file = folder.join(format!("{:x}.conf", fastrand::u64(..)));
    fs::write(&file, settings).unwrap();
    format!(
        "exec /usr/sbin/nginx -p {} -c {} -e stderr",
        folder.display(),
        file.display()
    )
}

fn in_new_namespace(script: &str) -> String {
    format!("exec unshare --net sh -c 'ip link set lo up && {script}'")
}

fn random_id() -> String {
    format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..))
}

async fn web_shows(daemon: &Daemon, field: &str, text: &str) {
    until(text, async || {
        let services = daemon.get("/services").await;
        services[0][field].as_str()?.contains(text).then_some(())
    })
    .await;
}

/// The namespace is this test's thread's, and so its children's.
#[tokio::test]
async fn init_finds_the_services_and_contacts_none() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    assert!(
        Command::new("ip")
            .args(["link", "set", "lo", "up"])
            .status()
            .unwrap()
            .success()
    );
    let (daemon, id) = (Daemon::prepare(""), random_id());
    let folder = daemon.folder.path();
    let whole = Host::new("");
    let hosts = [
        "shop.service",
        "plain",
        "tls.service",
        &format!("docker-{id}.scope"),
    ]
    .map(|name| whole.part(name));
    daemon.configure(&format!(
        "data_dir = 'kept'\n[probe]\ncgroup = {:?}",
        whole.root
    ));
    let redis = format!(
        "exec redis-server --port 7001 --save '' --logfile log --dir {}",
        folder.display()
    );
    let _servers = [
        hosts[0].start(&nginx(folder, &["8080", "[::]:8080", "8081"])),
        hosts[1].start(&redis),
        hosts[2].start(&nginx(folder, &["127.0.0.1:8443"])),
        hosts[3].start(&in_new_namespace(&nginx(folder, &["80"]))),
    ];
    let witness = TcpListener::bind("127.0.0.1:9999").unwrap();
    let handed = Stdio::from(OwnedFd::from(witness.try_clone().unwrap()));
    let _holder = hosts[1].start_with("exec sleep 600", handed);
    let _outside = TcpListener::bind("127.0.0.1:9998").unwrap();
    witness.set_nonblocking(true).unwrap();
    let names = ["shop", "tls", "redis", &id[..12]];
    until("the servers", async || {
        let text = daemon.says(&["init", "--print"]).await;
        (names.iter().chain(&["sleep"]))
            .all(|name| text.contains(&format!("name = \"{name}\"")))
            .then_some(())
    })
    .await;

    let before = fs::read(daemon.path("sre.toml")).unwrap();
    assert!(daemon.complains(&["init"]).await.contains("--force"));
    assert_eq!(fs::read(daemon.path("sre.toml")).unwrap(), before);
    assert!(
        daemon
            .says(&["init", "--force"])
            .await
            .contains("shop.service")
    );

    let config = Config::load(&daemon.path("sre.toml")).unwrap();
    assert_eq!(config.mode, Mode::Observe);
    assert_eq!(
        (&config.probe.cgroup, &config.data_dir),
        (&Some(whole.root.clone()), &daemon.path("kept"))
    );
    let [web, tls, cache, container] =
        names.map(|name| config.services.iter().find(|it| it.name == name).unwrap());
    assert_eq!(
        (web.place.tcp_address(), web.protocol()),
        ("0.0.0.0:8080".parse().ok(), Protocol::Http)
    );
    assert!(
        web.remedies.restart.is_none(),
        "nginx is not the unit's main process"
    );
    assert_eq!(
        (tls.protocol(), cache.protocol()),
        (Protocol::Tcp, Protocol::Redis)
    );
    assert_eq!(
        (container.place.container.as_deref(), container.place.port),
        (Some(&id[..12]), Some(80))
    );
    let ports = config
        .services
        .iter()
        .filter_map(|service| Some(service.place.tcp_address()?.port()));
    assert_eq!(ports.collect::<Vec<_>>(), [7001, 8080, 8443, 9999]);
    assert_eq!(witness.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_unit_is_followed_to_its_new_port() {
    let unit = format!("web-{:x}", fastrand::u64(..));
    let host = Host::new(&format!("{unit}.service"));
    let daemon =
        Daemon::start(&host.watching(&format!("unit = '{unit}'\nhealth = '/health'"))).await;
    web_shows(&daemon, "warning", &format!("nothing in {unit} listens")).await;
    let [first, second] = [free_address(), free_address()].map(|address| address.to_string());

    let server = host.start(&nginx(daemon.folder.path(), &[&first, &second]));
    web_shows(&daemon, "warning", "set `port`").await;
    assert!(daemon.get("/services").await[0]["address"].is_null());
    drop(server);

    let server = host.start(&nginx(daemon.folder.path(), &[&first]));
    web_shows(&daemon, "state", "healthy").await;
    drop(server);
    web_shows(&daemon, "state", "failing").await;
    daemon.signal(Signal::SIGHUP);
    until("the reload", async || {
        daemon.log().contains("is reloaded").then_some(())
    })
    .await;
    assert_eq!(daemon.get("/services").await[0]["address"], first);

    let _server = host.start(&nginx(daemon.folder.path(), &[&second]));
    web_shows(&daemon, "address", &second).await;
    daemon.incident_in("resolved").await;
}

#[tokio::test]
async fn a_container_is_followed_to_its_new_namespace_and_shown_by_top() {
    let id = random_id();
    let host = Host::new(&format!("docker-{id}.scope"));
    // The same address, here, belongs to a stranger.
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    stranger.set_nonblocking(true).unwrap();
    let address = stranger.local_addr().unwrap().to_string();
    let service = format!("container = '{}'\nhealth = '/health'", &id[..12]);
    let daemon = Daemon::start(&host.watching(&service)).await;

    for route in ["/cart", "/order"] {
        let server = host.start(&in_new_namespace(&nginx(daemon.folder.path(), &[&address])));
        web_shows(&daemon, "warning", "is not polled").await;
        until(route, async || {
            let mut curl = Command::new("nsenter");
            curl.arg(format!("--net=/proc/{}/ns/net", server.0.id()));
            curl.args([
                "curl",
                "-s",
                "--noproxy",
                "*",
                &format!("http://{address}{route}"),
            ]);
            assert_eq!(curl.output().unwrap().stdout, b"ok");
            let top = daemon.says(&["top"]).await;
            top.contains(&format!("  GET {route}")).then_some(())
        })
        .await;
        drop(server);
        web_shows(&daemon, "warning", "nothing in").await;
    }
    assert_eq!(stranger.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert!(
        daemon
            .complains(&["top", "db"])
            .await
            .contains("no service is called db")
    );
}

#[test]
fn the_packaged_configurations_are_valid() {
    for file in ["config.example.toml", "vagrant/config.toml"] {
        Config::load(&checkout().join("packaging").join(file)).unwrap();
    }
}
