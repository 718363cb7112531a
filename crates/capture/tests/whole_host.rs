//! Requests on Unix sockets. Their hooks see the whole machine, so these run in `cargo xtask vm-test`.

mod common;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;

use common::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sre_capture::Address;
use sre_wire::Outcome;
use tempfile::TempDir;

/// Two nginx servers, of which the first passes all requests to the second's socket.
struct Site {
    address: SocketAddr,
    folder: TempDir,
    _servers: [Nginx; 2],
    _cgroup: Cgroup,
}

impl Site {
    fn new() -> Self {
        let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
        let socket = folder.path().join("app").display().to_string();
        let app = cgroup.nginx(&format!(
            "server {{ listen unix:{socket}; listen unix:{socket}.other; location / {{ return 200 ok; }} \
             location /bad {{ return 503; }} location /film {{ }} location /sent {{ sendfile on; }} }}"
        ));
        for name in ["film", "sent"] {
            std::fs::write(app.folder.path().join(name), vec![b'x'; 2 << 20]).unwrap();
        }
        let web = cgroup.nginx(&format!(
            "upstream kept {{ server unix:{socket}; keepalive 1; }} \
             server {{ listen {address}; location / {{ proxy_pass http://unix:{socket}; }} \
             location /other {{ proxy_pass http://unix:{socket}.other; }} \
             location /kept {{ proxy_pass http://kept; proxy_http_version 1.1; proxy_set_header Connection ''; }} }}"
        ));
        Self {
            address,
            folder,
            _servers: [web, app],
            _cgroup: cgroup,
        }
    }

    fn watch(&self) -> Watch {
        let app = target("app", Address::Unix(self.folder.path().join("app")));
        Watch::within(None, vec![target("web", self.address), app])
    }

    fn ask(&self, path: &str) -> TcpStream {
        let mut client = TcpStream::connect(self.address).unwrap();
        client.write_all(get(path).as_bytes()).unwrap();
        client
    }
}

#[test]
#[ignore = "it hooks the whole machine"]
fn over_a_socket_file_requests_and_calls_are_counted_exactly() {
    let site = Site::new();
    assert_eq!(read_reply(&site.ask("/kept")), 200);
    let mut watch = site.watch();
    assert!(
        !watch.take().load("app").unread,
        "the kernel refused the hooks"
    );
    for _ in 0..20 {
        let statuses = ["/items/7", "/kept", "/bad", "/other"].map(|it| read_reply(&site.ask(it)));
        assert_eq!(statuses, [200, 200, 503, 200]);
    }
    assert_eq!(
        ["/film", "/sent"].map(|it| read_reply(&site.ask(it))),
        [200; 2]
    );
    // The test stands for the daemon, whose polls are no traffic.
    let mut poll = UnixStream::connect(site.folder.path().join("app")).unwrap();
    write!(poll, "GET / HTTP/1.0\r\nx-sre-poll: {POLL_MARK}\r\n\r\n").unwrap();
    poll.read_to_end(&mut Vec::new()).unwrap();

    let seen = watch.expect(&[
        ("app GET /items/{id} 200", 20),
        ("app GET /kept 200", 20),
        ("app GET /bad 503", 20),
        ("app GET /film 200", 1),
        ("app GET /sent 200", 1),
        ("web GET /items/{id} 200", 20),
        ("web GET /kept 200", 20),
        ("web GET /bad 503", 20),
        ("web GET /other 200", 20),
        ("web GET /film 200", 1),
        ("web GET /sent 200", 1),
    ]);
    assert_eq!(seen.calls()["web>app"], (62, 20));
    assert!(seen.edges.iter().all(|it| it.callee != "app" || !it.unread));
}

#[test]
#[ignore = "it hooks the whole machine"]
fn over_a_socket_file_a_frozen_callee_holds_requests_up_once_and_a_killed_one_drops_them() {
    let site = Site::new();
    let mut watch = site.watch();
    let load = watch
        .until(|seen| seen.load("app").pids.len() == 2)
        .load("app");
    assert!(!load.unread);
    let pids = Vec::from_iter(load.pids.iter().map(|&pid| Pid::from_raw(pid as i32)));
    pids.iter()
        .for_each(|&pid| kill(pid, Signal::SIGSTOP).unwrap());

    let [patient, hasty] = ["/patient", "/hasty"].map(|path| site.ask(path));
    let seen = watch.until(|seen| seen.load("app").oldest_wait_ms > Some(2000.0));
    assert_eq!(
        (seen.load("app").waiting, seen.latest.edges[0].waiting),
        (2, 2)
    );
    drop(hasty);
    watch.until(|seen| {
        seen.count(|it| it.service == "app" && it.outcome == Outcome::Unanswered) == 1
    });
    pids.iter()
        .for_each(|&pid| kill(pid, Signal::SIGKILL).unwrap());
    assert_eq!(read_reply(&patient), 502);
    watch.expect(&[
        ("app GET /hasty Unanswered", 1),
        ("app GET /patient Dropped", 1),
        ("web GET /hasty Unanswered", 1),
        ("web GET /patient 502", 1),
    ]);
}
