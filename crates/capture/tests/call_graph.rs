//! Calls between processes that share one cgroup and one loopback address.

mod common;

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use common::*;

fn order(steps: &str) -> String {
    format!("GET / HTTP/1.1\r\nx-do: {steps}\r\n\r\n")
}

/// A relay named `order`, and a client of it.
struct Caller {
    _process: Process,
    address: SocketAddr,
    client: TcpStream,
}

impl Caller {
    fn new(cgroup: &Cgroup) -> Self {
        let (process, address) = cgroup.relay("127.0.0.1:0");
        Self {
            _process: process,
            address,
            client: TcpStream::connect(address).unwrap(),
        }
    }

    fn begin(&self, steps: &str) {
        (&self.client).write_all(order(steps).as_bytes()).unwrap();
    }
}

#[test]
fn each_call_goes_to_the_service_that_made_it() {
    let cgroup = Cgroup::new();
    let [first, second, stranger] = [(); 3].map(|()| Caller::new(&cgroup));
    let (_stock, stock) = cgroup.relay("127.0.0.1:0");
    let request = order(&format!("call={stock}"));
    // This one's connection to stock is older than the capture.
    assert_eq!(call(&first.client, &request), 200);
    let named = [
        ("first", first.address),
        ("second", second.address),
        ("stock", stock),
    ];
    let mut watch = Watch::start(&cgroup, named.map(|(name, at)| target(name, at)).into());

    for (caller, times) in [(&first, 2), (&second, 3), (&stranger, 4)] {
        (0..times).for_each(|_| assert_eq!(call(&caller.client, &request), 200));
    }
    let requests = [
        ("first GET / 200", 2),
        ("second GET / 200", 3),
        ("stock GET /called 200", 9),
    ];
    let calls = [
        ("first>stock".to_owned(), (2, 0)),
        ("second>stock".to_owned(), (3, 0)),
    ];
    let seen = watch.expect(&requests);
    assert_eq!(seen.calls(), calls.into());
    assert!(seen.edges.iter().all(|edge| !edge.external));
}

#[test]
fn own_time_leaves_out_overlapping_calls() {
    let cgroup = Cgroup::new();
    let mut caller = Caller::new(&cgroup);
    let callees = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [a, b] = callees
        .each_ref()
        .map(|callee| callee.local_addr().unwrap());
    let mut watch = Watch::start(&cgroup, vec![target("order", caller.address)]);

    caller.client = TcpStream::connect(caller.address).unwrap();
    let started = Instant::now();
    caller.begin(&format!("work=100 call={a}+{b}"));
    let called = callees.each_ref().map(|callee| callee.accept().unwrap().0);
    called
        .iter()
        .for_each(|stream| assert_eq!(read_reply(stream), 0));
    let holding = Instant::now();
    sleep(Duration::from_millis(300));
    assert_eq!(
        watch
            .take()
            .latest
            .edges
            .iter()
            .map(|edge| edge.waiting)
            .sum::<u32>(),
        2
    );
    sleep(Duration::from_millis(300));
    let held = holding.elapsed();
    called
        .iter()
        .for_each(|mut stream| stream.write_all(OK.as_bytes()).unwrap());
    assert_eq!(read_reply(&caller.client), 200);
    let at_most_ms = (started.elapsed() - held).as_secs_f64() * 1e3;

    let seen = watch.expect(&[("order GET / 200", 1)]);
    let own_ms = seen.load("order").own_ms.unwrap();
    assert!(
        (99.0..=at_most_ms + 1.0).contains(&own_ms),
        "{own_ms} of {at_most_ms}"
    );
    assert!(
        seen.latest
            .edges
            .iter()
            .all(|edge| edge.latency.total_ms() >= 600.0)
    );
}

#[test]
fn an_unconfigured_address_is_an_external_node_with_its_waits_and_failures() {
    let cgroup = Cgroup::new();
    let caller = Caller::new(&cgroup);
    let provider = TcpListener::bind(free_address()).unwrap();
    let address = provider.local_addr().unwrap();
    let mut watch = Watch::start(&cgroup, vec![target("order", caller.address)]);
    let step = format!("call={address}");

    caller.begin(&step);
    let (mut called, _) = provider.accept().unwrap();
    read_reply(&called);
    let edge = &watch.take().latest.edges[0];
    assert!(edge.external && edge.oldest_wait_ms.is_some(), "{edge:?}");
    assert_eq!((edge.waiting, edge.calls), (1, 0));
    called.write_all(OK.as_bytes()).unwrap();
    assert_eq!(read_reply(&caller.client), 200);

    // An error reply, a hang-up, and then a refusal.
    for ending in ["HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n", ""] {
        caller.begin(&step);
        read_reply(&called);
        called.write_all(ending.as_bytes()).unwrap();
        if ending.is_empty() {
            called.shutdown(std::net::Shutdown::Both).unwrap();
        }
        read_reply(&caller.client);
    }
    drop(provider);
    assert!(eventually(|| TcpStream::connect(address).is_err()));
    assert_eq!(call(&caller.client, &order(&step)), 502);

    let seen = watch.expect(&[("order GET / 200", 2), ("order GET / 502", 2)]);
    assert_eq!(seen.calls(), [(format!("order>{address}"), (4, 3))].into());
}

#[test]
fn a_refusal_blames_a_stopped_service_but_not_the_other_side_of_localhost() {
    let (cgroup, netns) = (Cgroup::new(), Netns::new());
    let caller = netns.inside(|| Caller::new(&cgroup));
    let mut targets = [
        target("order", caller.address),
        target("stock", "127.0.0.1:8003".parse::<SocketAddr>().unwrap()),
    ];
    targets
        .iter_mut()
        .for_each(|target| target.netns = Some(netns.path()));
    let mut watch = Watch::start(&cgroup, targets.into());
    for address in ["[::1]:8003", "127.0.0.1:8003"] {
        assert_eq!(
            call(&caller.client, &order(&format!("call={address}"))),
            502
        );
    }
    let seen = watch.expect(&[("order GET / 502", 2)]);
    assert_eq!(seen.calls(), [("order>stock".to_owned(), (1, 1))].into());
}

#[test]
fn external_nodes_are_bounded() {
    let (cgroup, netns) = (Cgroup::new(), Netns::new());
    let caller = netns.inside(|| Caller::new(&cgroup));
    let mut web = target("order", caller.address);
    web.netns = Some(netns.path());
    let mut watch = Watch::start(&cgroup, vec![web]);
    for port in 1..=50 {
        assert_eq!(
            call(&caller.client, &order(&format!("call=127.0.0.1:{port}"))),
            502
        );
    }
    let calls = watch.expect(&[("order GET / 502", 50)]).calls();
    assert_eq!((calls.len(), calls["order>other"]), (33, (18, 18)));
}
