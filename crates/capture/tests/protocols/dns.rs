use super::*;

/// Looks up each line of its input: through glibc, or for `raw` on a socket that is not connected.
/// One with a port is fetched.
const SCRIPT: &str = r#"
$listener = stream_socket_server("tcp://$argv[1]");
$raw = stream_socket_server('udp://127.0.0.1:0', flags: STREAM_SERVER_BIND);
echo "ready\n";
while ($name = trim(fgets(STDIN))) {
    if ($name == 'raw') {
        stream_socket_sendto($raw, "id\1\0\0\1\0\0\0\0\0\0\4good\4test\0\0\1\0\1", 0, $argv[2]);
        $name = substr(stream_socket_recvfrom($raw, 999), 0, 2);
    } elseif (str_contains($name, ':')) {
        $name = get_headers("http://$name/") === false ? 'failed' : 'fetched';
    } else {
        $name = gethostbyname($name);
    }
    echo "$name\n";
}
"#;

#[test]
fn a_services_lookups_are_calls_with_failures_and_silence() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let resolver = SocketAddr::new(address.ip(), 53);
    let dnsmasq = Process::spawn(&mut command(&format!(
        "/usr/sbin/dnsmasq -d -C /dev/null --no-resolv --no-hosts --bind-interfaces -a {} \
         --address=/good.test/192.0.2.1 --address=/gone.test/ --address=/api.test/127.0.0.1",
        resolver.ip()
    )));
    assert!(eventually(|| TcpStream::connect(resolver).is_ok()));
    let settings = format!(
        "nameserver {}\noptions timeout:2 attempts:1\n",
        resolver.ip()
    );
    std::fs::write(folder.path().join("conf"), settings).unwrap();
    let mut php = command("unshare --mount --propagation private sh -c");
    php.arg(r#"mount --bind conf /etc/resolv.conf && exec php -r "$0" "$@""#);
    php.args([SCRIPT, &address.to_string(), &resolver.to_string()]);
    let mut service = cgroup.spawn(php.current_dir(&folder));
    assert_eq!(service.read_line(), "ready");
    let mut watch = watch(&cgroup, "web", address, Protocol::Http);
    let mut look_up = |name: &str| {
        writeln!(service.child.stdin.as_ref().unwrap(), "{name}").unwrap();
        service.read_line()
    };

    (0..10).for_each(|_| assert_eq!(look_up("good.test."), "192.0.2.1"));
    assert_eq!(look_up("raw"), "id");
    look_up("gone.test.");
    look_up("refused.test.");
    let edge = format!("web>{resolver}");
    let seen = watch.take();
    assert_eq!(seen.calls(), [(edge.clone(), (13, 1))].into());
    assert_eq!(
        (seen.edges[0].spoken, seen.edges[0].latency.count()),
        (Some(Protocol::Dns), 13)
    );

    let (_outside, outside) = cgroup.relay("127.0.0.1:0");
    let named = format!("api.test:{}", outside.port());
    assert_eq!(look_up(&named), "fetched");
    let seen = watch.until(|seen| seen.calls().len() == 2);
    assert_eq!(seen.calls()[&format!("web>{named}")], (1, 0));
    let (calls, errors) = seen.calls()[&edge];

    dnsmasq.freeze();
    look_up("good.test.");
    assert_eq!(watch.take().latest.edges[0].waiting, 1);
    watch.until(|seen| seen.calls()[&edge] == (calls + 1, errors + 1));
}

/// Docker's resolver listens on some port, and NAT leads port 53 there. musl connects no socket.
#[test]
fn a_lookup_from_a_socket_that_is_not_connected_is_seen_through_nat() {
    let (cgroup, netns) = (Cgroup::new(), Netns::new());
    let address = SocketAddr::from(([127, 0, 0, 1], 80));
    netns.nft(
        "add table ip t; add chain ip t out { type nat hook output priority -100; }; \
         add rule ip t out ip daddr 127.0.0.11 udp dport 53 dnat to 127.0.0.11:40053",
    );
    let (_dnsmasq, mut service) = netns.inside(|| {
        let dnsmasq = Process::spawn(&mut command(
            "/usr/sbin/dnsmasq -d -C /dev/null --no-resolv --no-hosts --bind-interfaces \
             -a 127.0.0.11 -p 40053 --address=/good.test/192.0.2.1",
        ));
        assert!(eventually(|| TcpStream::connect("127.0.0.11:40053").is_ok()));
        let mut php = command("php -r");
        php.args([SCRIPT, &address.to_string(), "127.0.0.11:53"]);
        (dnsmasq, cgroup.spawn(&mut php))
    });
    assert_eq!(service.read_line(), "ready");
    let web = sre_capture::Target {
        netns: Some(netns.path()),
        ..target("web", address)
    };
    let mut watch = Watch::start(&cgroup, vec![web]);
    writeln!(service.child.stdin.as_ref().unwrap(), "raw").unwrap();
    assert_eq!(service.read_line(), "id");
    let expected = [("web>127.0.0.11:53".to_owned(), (1, 0))];
    assert_eq!(watch.take().calls(), expected.into());
}
