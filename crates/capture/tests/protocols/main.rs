//! Real clients and servers of each protocol, whose own counts the probe must match.

#[path = "../common/mod.rs"]
mod common;
mod dns;
mod fastcgi;
mod memcached;
mod mongodb;
mod mysql;
mod postgres;
#[cfg(target_arch = "x86_64")]
mod seccomp;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use common::*;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use sre_capture::Target;
use sre_wire::{Outcome, Protocol};
use tempfile::TempDir;

fn watch(cgroup: &Cgroup, name: &str, address: SocketAddr, protocol: Protocol) -> Watch {
    Watch::start(
        cgroup,
        vec![Target {
            protocol,
            ..target(name, address)
        }],
    )
}

/// A command whose arguments hold no spaces.
fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// Runs a client to its end, and returns whether it succeeded.
fn finish(command: &mut Command) -> bool {
    Process::spawn(command).child.wait().unwrap().success()
}

#[track_caller]
fn succeed(line: &str) {
    assert!(finish(&mut command(line)), "{line}");
}

fn all_spoke(seen: &Seen, spoken: Protocol) -> bool {
    seen.routes.iter().all(|row| row.spoken == spoken)
}

#[test]
fn http2_from_h2load_to_nginx() {
    let (cgroup, address) = (Cgroup::new(), free_address());
    let nginx = cgroup.nginx(&format!(
        "server {{ listen {address} http2; location /ok {{ return 200 ok; }} \
         location /bad {{ return 503; }} }}"
    ));
    std::fs::write(nginx.folder.path().join("big"), vec![0; 300_000]).unwrap();
    let mut watch = watch(&cgroup, "web", address, Protocol::Http);
    succeed(&format!(
        "h2load -n 4000 -c 4 -m 20 http://{address}/ok/7?secret /bad"
    ));
    succeed(&format!("h2load -n 6 -m 3 http://{address}/big"));
    watch.expect(&[
        ("web GET /ok/{id} 200", 2000),
        ("web GET /bad 503", 2000),
        ("web GET /big 200", 6),
    ]);
}

fn grpc_peer(role: &str, address: SocketAddr) -> Command {
    // Debian's own interpreter, for which python3-grpcio is installed.
    let mut python = Command::new("/usr/bin/python3");
    let script = include_str!("../bin/grpc_peer.py");
    python.args(["-c", script, role, &address.to_string()]);
    python
}

#[test]
fn grpc_between_grpcio_peers() {
    let (cgroup, address) = (Cgroup::new(), free_address());
    let mut server = cgroup.spawn(&mut grpc_peer("serve", address));
    assert_eq!(server.read_line(), "ready");
    let mut watch = watch(&cgroup, "cart", address, Protocol::Http);
    assert!(finish(&mut grpc_peer("call", address)));
    let seen = watch.expect(&[
        ("cart POST /shop.Cart/Echo 200", 153),
        ("cart POST /shop.Cart/Fail Rejected NOT_FOUND", 3),
        ("cart POST /shop.Cart/Fail 200 INTERNAL", 2),
        ("cart POST /shop.Cart/Watch 200", 1),
    ]);
    assert!(all_spoke(seen, Protocol::Grpc));
}

#[test]
fn an_http2_connection_older_than_the_probe_shows_its_statuses() {
    let (cgroup, address) = (Cgroup::new(), free_address());
    let nginx = cgroup.nginx(&format!(
        "server {{ listen {address} http2; access_log log; \
         if (-f $document_root/broken) {{ return 503; }} return 200 ok; }}"
    ));
    let load = format!("h2load -c 1 --rps 50 --duration 120 http://{address}/a");
    let _client = Process::spawn(&mut command(&load));
    let log = nginx.folder.path().join("log");
    assert!(eventually(
        || std::fs::metadata(&log).is_ok_and(|log| log.len() > 0)
    ));
    let mut watch = watch(&cgroup, "web", address, Protocol::Http);
    watch.until(|seen| seen.count(|row| row.status == 200) >= 10);
    std::fs::write(nginx.folder.path().join("broken"), "").unwrap();
    let seen = watch.until(|seen| seen.count(|row| row.status == 503) >= 10);
    assert_eq!(seen.count(|row| row.status == 0), 0);
}

#[test]
fn a_grpc_connection_older_than_the_probe_shows_its_failures() {
    let (cgroup, address) = (Cgroup::new(), free_address());
    let mut server = cgroup.spawn(&mut grpc_peer("serve", address));
    assert_eq!(server.read_line(), "ready");
    let mut client = Process::spawn(&mut grpc_peer("linger", address));
    assert_eq!(client.read_line(), "connected");
    let mut watch = watch(&cgroup, "cart", address, Protocol::Http);
    assert_eq!(client.ask(), "done");
    let seen = watch.until(|seen| seen.total() >= 25);
    assert_eq!(seen.count(|row| row.outcome == Outcome::Ok), 20);
    assert_eq!(seen.count(|row| row.error == "INTERNAL"), 5);
    assert!(all_spoke(seen, Protocol::Grpc));
}

/// Returns the server, and the options by which its clients reach it.
fn start_redis(cgroup: &Cgroup, address: SocketAddr, folder: &TempDir) -> (Process, String) {
    let (ip, port) = (address.ip(), address.port());
    let mut server = command(&format!(
        "redis-server --bind {ip} --port {port} --protected-mode no"
    ));
    let server = cgroup.spawn(server.args(["--save", "", "--dir"]).arg(folder.path()));
    assert!(eventually(|| TcpStream::connect(address).is_ok()));
    (server, format!("-h {ip} -p {port}"))
}

#[test]
fn redis_from_redis_benchmark_and_redis_cli() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let (_server, at) = start_redis(&cgroup, address, &folder);
    let mut watch = watch(&cgroup, "cache", address, Protocol::Redis);
    succeed(&format!(
        "redis-benchmark {at} -q -n 1600 -c 4 -P 16 -t ping_inline,set,get,lpush"
    ));
    for words in [
        "SETRANGE big 3000000 x",
        "-3 HGETALL none",
        "INCR mylist",
        "CONFIG SET maxmemory 1",
        "APPEND key value",
    ] {
        succeed(&format!("redis-cli {at} {words}"));
    }
    let mut client = TcpStream::connect(address).unwrap();
    client.write_all(b"GET big\r\nQUIT\r\n").unwrap();
    assert!(client.read_to_end(&mut Vec::new()).unwrap() > 3_000_000);
    let seen = watch.expect(&[
        ("cache PING Ok", 1600),
        ("cache SET Ok", 1600),
        ("cache GET Ok", 1601),
        ("cache LPUSH Ok", 1600),
        // redis-benchmark asks for two settings first.
        ("cache CONFIG Ok", 3),
        ("cache SETRANGE Ok", 1),
        ("cache HELLO Ok", 1),
        ("cache HGETALL Ok", 1),
        ("cache QUIT Ok", 1),
        ("cache INCR Rejected WRONGTYPE", 1),
        ("cache APPEND Error OOM", 1),
    ]);
    assert!(all_spoke(seen, Protocol::Redis));
}

#[test]
fn a_frozen_redis_shows_waiting_commands_but_not_blocked_or_subscribed_ones() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let (server, at) = start_redis(&cgroup, address, &folder);
    let mut watch = watch(&cgroup, "cache", address, Protocol::Redis);
    let send = |line: &str| {
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(line.as_bytes()).unwrap();
        client
    };
    let _lasting = [send("BLPOP queue 0\r\n"), send("SUBSCRIBE a b\r\n")];
    watch.expect(&[("cache SUBSCRIBE Ok", 1)]);
    succeed(&format!("redis-cli {at} PUBLISH a news"));
    watch.expect(&[("cache SUBSCRIBE Ok", 1), ("cache PUBLISH Ok", 1)]);
    assert_eq!(watch.take().load("cache").waiting, 0);
    server.freeze();
    let _stuck = send("GET a\r\nGET b\r\n");
    watch.until(|seen| seen.load("cache").waiting == 2);
}

/// A key and its certificate in one file.
fn identity(folder: &TempDir) -> String {
    let pem = folder.path().join("pem").display().to_string();
    succeed(&format!(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout {pem} -out {pem}"
    ));
    pem
}

#[test]
fn unopened_tls_is_counted_by_turns() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let pem = identity(&folder);
    let _nginx = cgroup.nginx(&format!(
        "server {{ listen {address} ssl; ssl_certificate {pem}; ssl_certificate_key {pem}; \
         ssl_protocols TLSv1.3; return 200 ok; }}"
    ));
    let mut watch = watch(&cgroup, "edge", address, Protocol::Tcp);
    succeed(&format!("h2load --h1 -n 400 -c 4 https://{address}/"));
    assert!(all_spoke(
        watch.expect(&[("edge TLS Ok", 400)]),
        Protocol::Tcp
    ));
}

#[test]
fn a_rustls_server_is_timed_by_turns_even_where_https_was_asked_for() {
    const WORK: Duration = Duration::from_millis(20);
    let (cgroup, folder) = (Cgroup::new(), TempDir::new().unwrap());
    let pem = identity(&folder);
    let (chain, key) = (
        vec![CertificateDer::from_pem_file(&pem).unwrap()],
        PrivateKeyDer::from_pem_file(&pem).unwrap(),
    );
    #[allow(deprecated, reason = "ring is the one provider that is built")]
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let config = Arc::new(config.unwrap());

    for protocol in [Protocol::Tcp, Protocol::Https] {
        let listener = cgroup.listen("127.0.0.1:0");
        let address = listener.local_addr().unwrap();
        let mut watch = watch(&cgroup, "edge", address, protocol);
        let session = ServerConnection::new(config.clone()).unwrap();
        let server = std::thread::spawn(move || {
            let mut client =
                BufReader::new(StreamOwned::new(session, listener.accept().unwrap().0));
            let mut line = String::new();
            while client.read_line(&mut line).is_ok_and(|length| length > 0) {
                if std::mem::take(&mut line) == "\r\n" {
                    std::thread::sleep(WORK);
                    client.get_mut().write_all(OK.as_bytes()).unwrap();
                }
            }
        });
        succeed(&format!("h2load --h1 -n 20 -c 1 https://{address}/"));
        server.join().unwrap();
        let seen = watch.expect(&[("edge TLS Ok", 20)]);
        assert!(all_spoke(seen, Protocol::Tcp));
        let waited: f64 = seen
            .routes
            .iter()
            .map(|row| row.first_byte.total_ms())
            .sum();
        assert!(waited >= 19.0 * WORK.as_millis() as f64, "{waited} ms");
    }
}

#[test]
fn an_outside_callee_is_read_in_its_own_protocol() {
    let (cgroup, folder) = (Cgroup::new(), TempDir::new().unwrap());
    let (front, cache) = (free_address(), free_address());
    let (_server, _) = start_redis(&cgroup, cache, &folder);
    let script = format!(
        "$l = stream_socket_server('tcp://{front}'); echo \"ready\\n\"; fgets(STDIN); \
         passthru('redis-cli -h {0} -p {1} BRPOP queue 1.5 >/dev/null'); echo \"done\\n\"; fgets(STDIN);",
        cache.ip(),
        cache.port()
    );
    let mut worker = cgroup.spawn(Command::new("php").args(["-r", &script]));
    assert_eq!(worker.read_line(), "ready");
    let mut watch = watch(&cgroup, "jobs", front, Protocol::Http);
    worker
        .child
        .stdin
        .as_ref()
        .unwrap()
        .write_all(b"\n")
        .unwrap();
    let seen = watch.until(|seen| !seen.calls().is_empty());
    let edge = seen.edges.last().unwrap();
    assert_eq!(
        (edge.spoken, edge.calls, edge.latency.count()),
        (Some(Protocol::Redis), 1, 0)
    );
}
