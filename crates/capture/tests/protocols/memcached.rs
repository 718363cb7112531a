use super::*;

#[test]
fn memcached_from_libmemcached_in_text_and_binary_and_by_meta_commands() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let server = format!(
        "memcached -u root -l {} -p {}",
        address.ip(),
        address.port()
    );
    let _server = cgroup.spawn(&mut command(&server));
    assert!(eventually(|| TcpStream::connect(address).is_ok()));
    for (name, len) in [("small", 10), ("large", 500_000), ("huge", 2_000_000)] {
        std::fs::write(folder.path().join(name), vec![b'x'; len]).unwrap();
    }
    let mut watch = watch(&cgroup, "cache", address, Protocol::Auto);
    for dialect in ["", "--binary"] {
        let run = |tool: &str, keys: &str| {
            let mut tool = command(&format!("{tool} --servers={address} {dialect} {keys}"));
            finish(tool.current_dir(&folder))
        };
        assert!(run("memccp", "small large"));
        assert!(!run("memccp", "huge"));
        assert!(run("memccat", "--file=/dev/null large"));
        assert!(!run("memccat", "missing"));
        assert!(run("memcrm", "small"));
    }
    let mut client = TcpStream::connect(address).unwrap();
    let commands = "ms a 1\r\nx\r\nmg a v\r\nmg a v q\r\nmg b v q\r\nmn\r\nma a\r\nquit\r\n";
    client.write_all(commands.as_bytes()).unwrap();
    client.read_to_end(&mut Vec::new()).unwrap();
    let seen = watch.expect(&[
        ("cache SET Ok", 4),
        ("cache SET Rejected TOO_LARGE", 2),
        ("cache GET Ok", 4),
        ("cache DELETE Ok", 2),
        ("cache MS Ok", 1),
        ("cache MG Ok", 3),
        ("cache MN Ok", 1),
        ("cache MA Rejected CLIENT_ERROR", 1),
    ]);
    assert!(all_spoke(seen, Protocol::Memcached));
}
