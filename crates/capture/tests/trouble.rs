//! Overload, garbage, reloads and missing rights. None of it may become a service's error.

mod common;

use std::collections::HashMap;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::AsRawFd;
use std::process::Command;

use common::*;
use nix::sys::signal::Signal;
use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockType, SockaddrIn, connect, listen, socket,
};
use sre_capture::{Capture, Settings, Target, checks, listeners};
use sre_wire::Outcome;

/// A capture in a process of its own, which can be frozen or killed.
fn spawn_watcher(cgroup: &Cgroup, address: SocketAddr) -> Process {
    let mut command = Command::new(FIXTURE);
    command
        .arg("watch")
        .arg(&cgroup.path)
        .arg(address.to_string());
    let mut watcher = Process::spawn(&mut command);
    assert_eq!(watcher.read_line(), "ready");
    watcher
}

fn totals(watcher: &mut Process) -> HashMap<String, u64> {
    let line = watcher.ask();
    let pairs = line.split(' ').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, count)| (name.to_owned(), count.parse().unwrap()))
        .collect()
}

fn settings(cgroup: &Cgroup, targets: Vec<Target>) -> Settings {
    Settings {
        cgroup: Some(cgroup.path.clone()),
        poll_mark: POLL_MARK.to_owned(),
        targets,
    }
}

#[test]
fn a_full_ring_is_counted_and_leaves_no_error_and_nothing_waiting() {
    let cgroup = Cgroup::new();
    let listener = cgroup.listen("127.0.0.1:0");
    let address = listener.local_addr().unwrap();
    let mut watcher = spawn_watcher(&cgroup, address);
    let [flood, kept, closed] = [(); 3].map(|()| Pair::open(&listener, address));
    kept.request(GET);
    closed.request(GET);
    assert_eq!(totals(&mut watcher)["waiting"], 2);

    watcher.freeze();
    let body = "x".repeat(1100);
    let request = format!("POST / HTTP/1.1\r\ncontent-length: 1100\r\n\r\n{body}");
    let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: 1100\r\n\r\n{body}");
    (0..17_000).for_each(|_| flood.exchange(&request, &reply));
    kept.reply(OK);
    closed.reply(OK);
    watcher.signal(Signal::SIGCONT);
    reset(closed.client);

    let after = totals(&mut watcher);
    assert!(after["ring_full"] > 0 && after["Unknown"] >= 2, "{after:?}");
    assert_eq!(after["waiting"], 0);
    for _ in 0..5 {
        kept.exchange(GET, OK);
        flood.exchange(GET, OK);
    }
    // A connection may spend its first request on finding its place again.
    let mut last = HashMap::new();
    let recovered = eventually(|| {
        last = totals(&mut watcher);
        last["Ok"] >= after["Ok"] + 8
    });
    assert!(recovered && last["waiting"] == 0, "{after:?} {last:?}");
    assert!(
        ["Error", "Unanswered", "Dropped"]
            .iter()
            .all(|blame| !last.contains_key(*blame))
    );
}

#[test]
fn a_full_flow_table_is_counted_and_recovers() {
    let (cgroup, netns) = (Cgroup::new(), Netns::new());
    let listener = netns.inside(|| cgroup.listen("0.0.0.0:8000"));
    let address: SocketAddr = "127.0.0.1:8000".parse().unwrap();
    let mut web = target("web", address);
    web.netns = Some(netns.path());
    let mut watch = Watch::start(&cgroup, vec![web]);
    let older = netns.inside(|| Pair::open(&listener, address));

    // With the accept queue full, each of these leaves a lone SYN behind.
    listen(&listener, Backlog::new(0).unwrap()).unwrap();
    let _queued = netns.inside(|| TcpStream::connect(address).unwrap());
    netns.inside(|| {
        for host in 1..=66_000 {
            let to = SocketAddrV4::new(Ipv4Addr::from(127 << 24 | host), 8000);
            let (family, kind) = (AddressFamily::Inet, SockType::Stream);
            let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
            let client = socket(family, kind, flags, None).unwrap();
            connect(client.as_raw_fd(), &SockaddrIn::from(to)).unwrap_err();
        }
    });
    older.exchange(GET, OK);
    assert!(watch.take().lost["flow_table_full"] > 0);

    listener.accept().unwrap();
    watch.until(|seen| seen.load("web").unanswered_syns == 0);
    assert!(eventually(|| {
        netns
            .inside(|| Pair::open(&listener, address))
            .exchange(GET, OK);
        watch.take().total() > 1
    }));
    assert_eq!(watch.seen.count(|row| row.outcome != Outcome::Ok), 0);
}

#[test]
fn garbage_is_counted_as_loss_and_the_connection_recovers() {
    let mut stage = Stage::new();
    let (pair, hung_up) = (stage.connect(), stage.connect());
    let garbage: Vec<u8> = (0..100_000_u32)
        .map(|n| (n.wrapping_mul(n) >> 3) as u8)
        .collect();
    hung_up.request(&garbage);
    drop(hung_up.server);
    pair.exchange(&garbage, &garbage);
    assert_eq!(stage.watch.take().load("web").waiting, 0);
    (0..3).for_each(|_| pair.exchange(GET, OK));
    let seen = stage
        .watch
        .until(|seen| seen.count(|row| row.status == 200) >= 2);
    assert!(seen.lost["unreadable"] > 0);
    assert_eq!(
        seen.count(|row| !matches!(row.outcome, Outcome::Ok | Outcome::Unknown)),
        0
    );
}

#[test]
fn a_reload_leaves_no_gap() {
    let cgroup = Cgroup::new();
    let listeners = [(); 3].map(|()| cgroup.listen("127.0.0.1:0"));
    let at = |index: usize| listeners[index].local_addr().unwrap();
    let mut watch = Watch::start(
        &cgroup,
        vec![target("removed", at(0)), target("kept", at(1))],
    );
    let [removed, kept, added] = [0, 1, 2].map(|index| Pair::open(&listeners[index], at(index)));
    kept.exchange(get("/a/b"), OK);
    kept.request(get("/a/b"));
    watch.take();

    let mut rerouted = target("kept", at(1));
    rerouted.routes = vec!["/a/{x}".to_owned()];
    watch
        .capture
        .set_targets(vec![rerouted, target("added", at(2))])
        .unwrap();
    kept.reply(OK);
    added.exchange(GET, OK);
    let requests = [
        ("kept GET /a/b 200", 1),
        ("kept GET /a/{x} 200", 1),
        ("added GET / 200", 1),
    ];
    watch.expect(&requests);
    removed.exchange(GET, OK);
    let latest = &watch.expect(&requests).latest;
    assert_eq!((latest.services.len(), latest.copied_bytes), (2, 0));
}

#[test]
fn killing_the_capture_detaches_it_and_disturbs_nothing() {
    let cgroup = Cgroup::new();
    let listener = cgroup.listen("127.0.0.1:0");
    let address = listener.local_addr().unwrap();
    let watcher = spawn_watcher(&cgroup, address);
    let files = std::fs::read_dir(format!("/proc/{}/fdinfo", watcher.child.id())).unwrap();
    let links = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok());
    let programs: Vec<u32> = (links.filter(|info| info.contains("link_type:\tcgroup")))
        .filter_map(|info| {
            info.lines()
                .find_map(|line| line.strip_prefix("prog_id:\t")?.parse().ok())
        })
        .collect();
    assert_eq!(programs.len(), 7);

    let mut pair = Pair::open(&listener, address);
    pair.request(GET);
    drop(watcher);
    pair.server.write_all(OK.as_bytes()).unwrap();
    assert_eq!(read_reply(&pair.client), 200);
    assert!(eventually(|| {
        let mut loaded = aya::programs::loaded_programs().flatten();
        !loaded.any(|program| programs.contains(&program.id()))
    }));
    Pair::open(&listener, address).exchange(GET, OK);
}

#[test]
fn the_stated_capabilities_are_enough_and_a_missing_one_is_named() {
    let cgroup = Cgroup::new();
    let first_line = |capabilities: &str| {
        let mut command = Command::new("setpriv");
        command.args(["--bounding-set", capabilities, FIXTURE, "watch"]);
        Process::spawn(command.arg(&cgroup.path).arg("127.0.0.1:1")).read_line()
    };
    assert_eq!(first_line("-all,+bpf,+perfmon,+net_admin"), "ready");
    let refusal = first_line("-all,+perfmon,+net_admin");
    assert!(
        refusal.starts_with("the probe lacks CAP_BPF: run as root"),
        "{refusal}"
    );
}

#[test]
fn a_folder_that_is_no_cgroup_is_refused() {
    let cgroup = Cgroup::new();
    for path in [std::env::temp_dir(), cgroup.path.join("missing")] {
        let mut settings = settings(&cgroup, Vec::new());
        settings.cgroup = Some(path.clone());
        let error = Capture::start(settings).err().unwrap().to_string();
        assert!(
            error.contains(path.to_str().unwrap()) && error.contains("probe.cgroup"),
            "{error}"
        );
    }
}

#[test]
fn checks_name_each_fault_of_a_target() {
    let (cgroup, elsewhere) = (Cgroup::new(), Cgroup::new());
    let (process, good) = cgroup.relay("127.0.0.1:0");
    let (_outside, outside) = elsewhere.relay("127.0.0.1:0");
    let mut lost = target("lost", good);
    lost.netns = Some("/run/netns/sre-test-missing".into());
    let named = [
        ("good", good),
        ("outside", outside),
        ("down", free_address()),
    ];
    let targets = named
        .map(|(name, at)| target(name, at))
        .into_iter()
        .chain([lost]);

    let checks = checks(&settings(&cgroup, targets.collect()));
    let faults: Vec<String> = (checks.iter())
        .filter_map(|check| Some(format!("{}: {}", check.name, check.result.as_ref().err()?)))
        .collect();
    assert_eq!((checks.len(), faults.len()), (7, 3), "{checks:#?}");
    assert!(
        faults[0].contains("outside the probed cgroup"),
        "{faults:#?}"
    );
    assert!(
        faults[1].starts_with("listener of down: nothing listens"),
        "{faults:#?}"
    );
    assert!(
        faults[2].starts_with("listener of lost: cannot enter"),
        "{faults:#?}"
    );

    let found = listeners()
        .unwrap()
        .into_iter()
        .find(|listener| listener.address == good);
    assert_eq!(found.unwrap().pid, Some(process.child.id()));
}

#[test]
fn hanging_up_on_a_scanner_is_an_error_only_where_no_request_can_be_read() {
    let mut stage = Stage::with(|web| web.protocol = sre_wire::Protocol::Auto);
    let scan = |stage: &Stage| {
        let scanner = stage.connect();
        scanner.request("HELP\r\n\r\n");
        reset(scanner.server);
    };
    scan(&stage);
    stage.watch.expect(&[("web TCP Dropped", 1)]);
    stage.connect().exchange(get("/a"), OK);
    stage.watch.until(|seen| seen.total() == 2);
    scan(&stage);
    let seen = stage.watch.until(|seen| seen.total() == 3);
    assert_eq!(seen.count(|row| row.outcome.is_failure()), 1);
}
