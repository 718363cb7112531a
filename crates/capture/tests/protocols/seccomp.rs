use nix::sched::{CloneFlags, unshare};
use sre_capture::Settings;

use super::*;

/// An HTTPS server under a filter that allows everything.
const SERVER: &str = r#"
import ctypes, socket, ssl, struct, sys
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 1, ctypes.addressof(allow))) == 0
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1])
listener = socket.create_server((sys.argv[2], int(sys.argv[3])))
print("ready", flush=True)
while True:
    with context.wrap_socket(listener.accept()[0], server_side=True) as client:
        client.recv(999)
        client.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
"#;

#[test]
fn a_vendors_old_kernel_is_accepted_and_return_probes_spare_a_sandboxed_process() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", SERVER, &identity(&folder)]);
    let mut server =
        cgroup.spawn(python.args([address.ip().to_string(), address.port().to_string()]));
    assert_eq!(server.read_line(), "ready");

    // This thread, and those that it starts, are told another version than the machine's.
    let release = folder.path().join("release");
    std::fs::write(&release, "").unwrap();
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    succeed("mount --make-rprivate /");
    succeed(&format!(
        "mount --bind {} /proc/sys/kernel/osrelease",
        release.display()
    ));

    for (version, is_spared) in [("5.14.0-570.el9.x86_64", true), ("6.12.14", false)] {
        std::fs::write(&release, version).unwrap();
        let mut watch = watch(&cgroup, "web", address, Protocol::Https);
        succeed(&format!("curl -sk --noproxy * https://{address}/"));
        watch.expect(&[(
            if is_spared {
                "web TLS Ok"
            } else {
                "web GET / 200"
            },
            1,
        )]);
        let checks = sre_capture::checks(&Settings {
            cgroup: Some(cgroup.path.clone()),
            poll_mark: POLL_MARK.to_owned(),
            targets: vec![Target {
                protocol: Protocol::Https,
                ..target("web", address)
            }],
        });
        let found: Vec<String> = checks
            .into_iter()
            .map(|check| check.result.unwrap())
            .collect();
        assert_eq!(found.concat().contains("seccomp"), is_spared, "{found:?}");
    }
}
