//! Unix sockets, between real nginx processes.

mod common;

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use common::*;
use nix::sys::signal::Signal;
use nix::sys::socket::{Backlog, listen};
use sre_capture::{Address, EdgeTraffic};
use tempfile::TempDir;

/// With the socket that it passes requests to.
fn front(cgroup: &Cgroup) -> ((Nginx, TempDir), SocketAddr, PathBuf) {
    let (address, folder) = (free_address(), TempDir::new().unwrap());
    let path = folder.path().join("app");
    let socket = path.display();
    let nginx = cgroup.nginx(&format!(
        "server {{ listen {address}; listen unix:{socket}.own; \
         location / {{ proxy_pass http://unix:{socket}; }} \
         location /own {{ proxy_pass http://unix:{socket}.own:/; }} }}"
    ));
    ((nginx, folder), address, path)
}

fn ask(address: SocketAddr, path: &str) -> TcpStream {
    let mut client = TcpStream::connect(address).unwrap();
    client.write_all(get(path).as_bytes()).unwrap();
    client
}

fn edge(seen: &Seen) -> EdgeTraffic {
    seen.latest.edges.first().cloned().unwrap_or_default()
}

#[test]
fn an_unwatched_callee_is_seen_to_hold_up_vanish_and_return() {
    let cgroup = Cgroup::new();
    let (_nginx, address, path) = front(&cgroup);
    let app = UnixListener::bind(&path).unwrap();
    let mut watch = Watch::start(&cgroup, vec![target("web", address)]);

    let clients = [ask(address, "/"), ask(address, "/"), ask(address, "/own")];
    let seen =
        watch.until(|seen| edge(seen).waiting == 3 && edge(seen).oldest_wait_ms > Some(100.0));
    assert_eq!(seen.latest.edges.len(), 1, "its own socket is no edge");
    let found = edge(seen);
    assert_eq!(found.callee, format!("unix:{}", path.display()));
    assert!(found.caller == "web" && found.external && found.unread);

    let accepted = [(); 3].map(|()| app.accept().unwrap().0);
    std::io::Read::read(&mut &accepted[0], &mut [0; 999]).unwrap();
    watch.until(|seen| edge(seen).waiting == 2);
    drop((accepted, app));
    assert!(clients.iter().all(|client| read_reply(client) == 502));
    assert!(eventually(|| {
        read_reply(&ask(address, "/"));
        let found = edge(watch.take());
        (found.calls, found.errors) == (1, 1)
    }));
    watch.until(|seen| seen.latest.edges.is_empty());

    std::fs::remove_file(&path).unwrap();
    let _app = UnixListener::bind(&path).unwrap();
    watch.until(|seen| (edge(seen).calls, edge(seen).errors) == (1, 0));
    assert!(watch.take().latest.edges.is_empty());
}

#[test]
fn a_backlog_full_of_clients_that_gave_up_still_waits() {
    let cgroup = Cgroup::new();
    let (_nginx, address, path) = front(&cgroup);
    let app = UnixListener::bind(&path).unwrap();
    listen(&app, Backlog::new(1).unwrap()).unwrap();
    let mut watch = Watch::start(&cgroup, vec![target("web", address)]);
    let clients = [ask(address, "/"), ask(address, "/")];
    watch.until(|seen| edge(seen).waiting == 2);
    drop(clients);
    assert_eq!(read_reply(&ask(address, "/")), 502);
    let seen = watch.until(|seen| edge(seen).oldest_wait_ms > Some(2000.0));
    assert_eq!(edge(seen).waiting, 2);
}

#[test]
fn a_target_on_a_unix_socket_has_processes_a_queue_and_calls() {
    let cgroup = Cgroup::new();
    let (_nginx, address, path) = front(&cgroup);
    let link = path.with_file_name("link");
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let (_relay, behind) = cgroup.relay("127.0.0.1:0");
    let targets = vec![
        target("web", address),
        target("app", Address::Unix(link)),
        target("db", behind),
    ];
    let mut watch = Watch::start(&cgroup, targets);
    assert_eq!(watch.take().load("app").listening, Some(false));

    let app = cgroup.nginx(&format!(
        "server {{ listen unix:{}; location / {{ proxy_pass http://{behind}; \
         proxy_set_header x-do work={}; }} }}",
        path.display(),
        if is_emulated() { 400 } else { 20 }
    ));
    let load = (watch.until(|seen| seen.load("app").pids.len() == 2)).load("app");
    assert!(load.unread && load.listening == Some(true));
    assert_eq!(load.pids[0], app.master.child.id());
    let worker = nix::unistd::Pid::from_raw(load.pids[1] as i32);
    assert!(eventually(|| {
        assert_eq!(read_reply(&ask(address, "/")), 200);
        let seen = watch.take();
        let is_inner = |edge: &EdgeTraffic| edge.callee == "app" && edge.unread && !edge.external;
        seen.edges.iter().any(is_inner) && seen.calls().contains_key("app>db")
    }));

    nix::sys::signal::kill(worker, Signal::SIGSTOP).unwrap();
    let _waiting = (ask(address, "/"), UnixStream::connect(&path).unwrap());
    watch.until(|seen| seen.load("app").waiting == 2);
    nix::sys::signal::kill(worker, Signal::SIGKILL).unwrap();
    watch.until(|seen| {
        let load = seen.load("app");
        load.waiting == 0 && load.pids.len() == 2 && load.pids[1] != worker.as_raw() as u32
    });
    app.master.signal(Signal::SIGTERM);
    let seen = watch.until(|seen| seen.load("app").listening == Some(false));
    assert!(seen.load("app").pids.is_empty());
}
