//! Addresses, namespaces, NAT and a lossy network.

mod common;

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};

use common::*;
use sre_capture::Target;

fn at(ip: &str, listener: &TcpListener) -> SocketAddr {
    SocketAddr::new(ip.parse().unwrap(), listener.local_addr().unwrap().port())
}

fn target_in(netns: &Netns, name: &str, address: SocketAddr) -> Target {
    Target {
        netns: Some(netns.path()),
        ..target(name, address)
    }
}

#[test]
fn ipv6_mapped_and_wildcard_listeners_are_seen() {
    let cgroup = Cgroup::new();
    let [six, dual, any] = ["[::1]:0", "[::]:0", "0.0.0.0:0"].map(|address| cgroup.listen(address));
    let targets = vec![
        target("six", at("::1", &six)),
        target("dual", at("127.0.0.1", &dual)),
        target("any", at("::ffff:127.0.0.1", &any)),
    ];
    let mut watch = Watch::start(&cgroup, targets);
    for (listener, ip) in [
        (&six, "::1"),
        (&dual, "127.0.0.1"),
        (&dual, "::1"),
        (&any, "127.0.0.1"),
        (&any, "127.0.0.9"),
        (&any, "::ffff:127.0.0.1"),
    ] {
        Pair::open(listener, at(ip, listener)).exchange(GET, OK);
    }
    watch.expect(&[
        ("six GET / 200", 1),
        ("dual GET / 200", 2),
        ("any GET / 200", 3),
    ]);
}

#[test]
fn other_servers_are_not_counted_and_other_ports_not_even_copied() {
    let cgroup = Cgroup::new();
    let (_web, address) = cgroup.relay("127.0.0.1:0");
    let (_same_port, same_port) = cgroup.relay(&format!("127.0.0.2:{}", address.port()));
    let (_other_port, other_port) = cgroup.relay("127.0.0.1:0");
    let mut watch = Watch::start(&cgroup, vec![target("web", address)]);
    let ask = |address, path| call(&TcpStream::connect(address).unwrap(), &get(path));

    assert_eq!(ask(other_port, "/other"), 200);
    assert_eq!(watch.take().copied_bytes, 0);
    assert_eq!((ask(same_port, "/other"), ask(address, "/")), (200, 200));
    watch.expect(&[("web GET / 200", 1)]);
}

#[test]
fn deferred_accept_and_a_proxy_count_once_at_each_hop() {
    let (cgroup, front, back) = (Cgroup::new(), free_address(), free_address());
    let _back = cgroup.nginx(&format!(
        "server {{ listen {back} deferred; return 200 ok; }}"
    ));
    let _front = cgroup.nginx(&format!(
        "server {{ listen {front} deferred; location / {{ proxy_pass http://{back}; }} }}"
    ));
    let mut watch = Watch::start(&cgroup, vec![target("front", front), target("back", back)]);
    let _preconnected = TcpStream::connect(front).unwrap();
    for _ in 0..100 {
        assert_eq!(call(&TcpStream::connect(front).unwrap(), GET), 200);
    }
    let seen = watch.expect(&[("front GET / 200", 100), ("back GET / 200", 100)]);
    assert_eq!(seen.calls(), [("front>back".to_owned(), (100, 0))].into());
    assert_eq!(seen.load("front").oldest_wait_ms, None);
}

#[test]
fn namespaces_that_share_an_address_stay_apart() {
    let cgroup = Cgroup::new();
    let address: SocketAddr = "127.0.0.1:8000".parse().unwrap();
    let spaces = [(); 3].map(|()| Netns::new());
    let targets = vec![
        target_in(&spaces[0], "red", address),
        target_in(&spaces[1], "blue", address),
    ];
    let listen = |netns: &Netns| netns.inside(|| cgroup.listen("127.0.0.1:8000"));
    let older = listen(&spaces[0]);
    let mut watch = Watch::start(&cgroup, targets);
    let listeners = [older, listen(&spaces[1]), listen(&spaces[2])];
    for (index, (netns, listener)) in spaces.iter().zip(&listeners).enumerate() {
        let pair = netns.inside(|| Pair::open(listener, address));
        (0..=index).for_each(|_| pair.exchange(GET, OK));
    }
    watch.expect(&[("red GET / 200", 1), ("blue GET / 200", 2)]);
}

#[test]
fn a_port_published_by_dnat_reaches_its_service_and_its_edge() {
    let (cgroup, host, container) = (Cgroup::new(), Netns::new(), Netns::new());
    host.join("10.9.0.1", &container, "10.9.0.2");
    // Translated twice: on the way out of the host, and again inside the container.
    for (netns, hook, rule) in [
        (&host, "output", "tcp dport 8080 dnat to 10.9.0.2:8081"),
        (&container, "prerouting", "tcp dport 8081 redirect to 80"),
    ] {
        netns.nft(&format!(
            "table ip nat {{ chain publish {{ type nat hook {hook} priority -100; {rule}; }}; }}"
        ));
    }
    let (_back, _) = container.inside(|| cgroup.relay("0.0.0.0:80"));
    let (_front, front) = host.inside(|| cgroup.relay("127.0.0.1:0"));
    let back = target_in(&container, "back", "10.9.0.2:80".parse().unwrap());
    let mut watch = Watch::start(&cgroup, vec![target_in(&host, "front", front), back]);

    let client = host.inside(|| TcpStream::connect(front).unwrap());
    for _ in 0..3 {
        assert_eq!(
            call(
                &client,
                "GET / HTTP/1.1\r\nx-do: call=10.9.0.1:8080\r\n\r\n"
            ),
            200
        );
    }
    let seen = watch.expect(&[("front GET / 200", 3), ("back GET /called 200", 3)]);
    assert_eq!(seen.calls(), [("front>back".to_owned(), (3, 0))].into());
}

#[test]
fn retransmitted_and_reordered_segments_count_once() {
    let (cgroup, netns) = (Cgroup::new(), Netns::new());
    let listener = netns.inside(|| cgroup.listen("127.0.0.1:8000"));
    let address = listener.local_addr().unwrap();
    let mut watch = Watch::start(&cgroup, vec![target_in(&netns, "web", address)]);
    let pair = netns.inside(|| Pair::open(&listener, address));
    // A dropped request segment lets the next overtake it. A dropped reply passes the probe twice.
    netns.nft(
        "table ip lossy { chain input { type filter hook input priority 0; \
         tcp dport 8000 tcp flags & psh == psh numgen inc mod 5 == 0 drop; \
         tcp sport 8000 tcp flags & psh == psh numgen inc mod 4 == 0 drop; }; }",
    );
    for _ in 0..12 {
        let (front, back) = GET.split_at(10);
        (&pair.client).write_all(front.as_bytes()).unwrap();
        (&pair.client).write_all(back.as_bytes()).unwrap();
        read_reply(&pair.server);
        pair.reply(OK);
    }
    let transport = watch.take().load("web").transport;
    assert!(
        transport.retransmits >= 3 && transport.handshakes == 1 && transport.handshakes_ns > 0,
        "{transport:?}"
    );
    let seen = watch.expect(&[("web GET / 200", 12)]);
    assert!(
        seen.copied_bytes > 12 * (GET.len() + OK.len()) as u64,
        "nothing was repeated"
    );
}

#[test]
fn a_connection_older_than_the_capture_is_joined() {
    let cgroup = Cgroup::new();
    let listener = cgroup.listen("127.0.0.1:0");
    let address = listener.local_addr().unwrap();
    let [idle, busy] = [(); 2].map(|()| Pair::open(&listener, address));
    idle.exchange(GET, OK);
    busy.request(get("/before"));
    let mut watch = Watch::start(&cgroup, vec![target("web", address)]);
    busy.reply("HTTP/1.1 500 Oops\r\ncontent-length: 0\r\n\r\n");
    for pair in [&idle, &busy] {
        pair.exchange(get("/after"), OK);
    }
    let seen = watch.until(|seen| seen.requests().get("web GET /after 200") == Some(&2));
    assert_eq!(
        seen.count(|row| row.status != 0),
        2,
        "{:?}",
        seen.requests()
    );
}

#[test]
fn a_service_is_followed_through_a_restart() {
    let (cgroup, address) = (Cgroup::new(), free_address());
    let (_back, back) = cgroup.relay("127.0.0.1:0");
    let mut watch = Watch::start(&cgroup, vec![target("web", address), target("back", back)]);
    for round in 1..=2 {
        let down = watch.until(|seen| seen.load("web").listening == Some(false));
        assert_eq!(down.load("web").listener_pid, None);
        let (web, _) = cgroup.relay(&address.to_string());
        let client = TcpStream::connect(address).unwrap();
        assert_eq!(call(&client, GET), 200);
        watch.until(|seen| seen.load("web").listener_pid == Some(web.child.id()));
        let request = format!("GET / HTTP/1.1\r\nx-do: call={back}\r\n\r\n");
        assert_eq!(call(&client, &request), 200);
        let seen = watch.expect(&[
            ("web GET / 200", 2 * round),
            ("back GET /called 200", round),
        ]);
        assert_eq!(seen.calls(), [("web>back".to_owned(), (round, 0))].into());
    }
}
