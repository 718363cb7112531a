//! HTTPS through OpenSSL or Go gives the figures of clear text, once.

mod common;

use std::io::Write;
use std::net::SocketAddr;
use std::process::Command;

use common::*;
use nix::sys::signal::Signal;
use sre_capture::Target;
use sre_wire::{Outcome, Protocol};
use tempfile::TempDir;

/// A key and its certificate in one file.
struct Identity {
    _folder: TempDir,
    file: String,
}

impl Identity {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("identity.pem").display().to_string();
        let arguments = "req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
            -nodes -subj /CN=test -keyout";
        let arguments = arguments.split(' ').chain([&file, "-out", &file]);
        run("openssl", &arguments.collect::<Vec<_>>());
        Self {
            _folder: folder,
            file,
        }
    }

    fn nginx(&self, cgroup: &Cgroup, servers: &str) -> Nginx {
        let file = &self.file;
        cgroup.nginx(&format!(
            "ssl_certificate {file}; ssl_certificate_key {file}; {servers}"
        ))
    }
}

fn https(address: SocketAddr) -> Target {
    Target {
        protocol: Protocol::Https,
        ..target("web", address)
    }
}

/// One connection, through OpenSSL's own client.
struct Client(Process);

impl Client {
    fn connect(address: SocketAddr) -> Self {
        let mut command = Command::new("openssl");
        command.args([
            "s_client",
            "-quiet",
            "-verify_quiet",
            "-connect",
            &address.to_string(),
        ]);
        Self(Process::spawn(command.stderr(std::process::Stdio::null())))
    }

    fn send(&self, request: &str) {
        self.0
            .child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(request.as_bytes())
            .unwrap();
    }

    /// Skips what is left of the previous reply.
    fn status(&mut self) -> String {
        loop {
            if let Some((_, rest)) = self.0.read_line().split_once("HTTP/1.1 ") {
                return rest[..3].to_owned();
            }
            assert!(
                self.0.child.try_wait().unwrap().is_none(),
                "the connection ended"
            );
        }
    }

    fn get(&mut self, path: &str) -> String {
        self.send(&get(path));
        self.status()
    }
}

/// Calls until the server's present processes are probed, and then forgets all that was seen.
fn await_probes(watch: &mut Watch, address: SocketAddr) {
    assert!(eventually(|| {
        watch.seen = Seen::default();
        let mut client = Client::connect(address);
        client.get("/ready");
        watch.until(|seen| seen.total() == 1).routes[0].spoken == Protocol::Http
    }));
    watch.seen = Seen::default();
}

#[test]
fn nginx_is_read_on_its_watched_port_alone_and_found_again_after_a_restart() {
    let (cgroup, identity) = (Cgroup::new(), Identity::new());
    let (address, other) = (free_address(), free_address());
    let servers = format!(
        "server {{ listen {other} ssl; return 200 other; }} \
         server {{ listen {address} ssl; \
           location / {{ return 200 ok; }} location /bad {{ return 503; }} location /film {{ }} \
           location /proxied {{ proxy_pass https://{other}; }} }}"
    );
    let mut watch = Watch::start(&cgroup, vec![https(address)]);
    for _ in 0..2 {
        let mut nginx = identity.nginx(&cgroup, &servers);
        std::fs::write(nginx.folder.path().join("film"), vec![b'x'; 2 << 20]).unwrap();
        await_probes(&mut watch, address);
        assert_eq!(Client::connect(other).get("/"), "200");
        let mut client = Client::connect(address);
        for path in ["/orders/1?token=x", "/orders/2", "/film", "/proxied"] {
            assert_eq!(client.get(path), "200");
        }
        assert_eq!(client.get("/bad"), "503");
        drop(client);
        nginx.master.signal(Signal::SIGQUIT);
        nginx.master.child.wait().unwrap();
        watch.expect(&[
            ("web GET /orders/{id} 200", 2),
            ("web GET /film 200", 1),
            ("web GET /proxied 200", 1),
            ("web GET /bad 503", 1),
        ]);
    }
}

#[test]
fn a_connection_older_than_the_probes_is_timed_by_turns() {
    let (cgroup, identity, address) = (Cgroup::new(), Identity::new(), free_address());
    let _nginx = identity.nginx(
        &cgroup,
        &format!("server {{ listen {address} ssl; return 204; }}"),
    );
    let mut client = Client::connect(address);
    assert_eq!(client.get("/"), "204");
    let mut watch = Watch::start(&cgroup, vec![https(address)]);
    assert_eq!(client.get("/"), "204");
    watch.expect(&[("web TLS Ok", 1)]);
}

const PYTHON_SERVER: &str = r#"
import http.server, os, ssl, sys

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.path == "/crash":
            os._exit(1)
        self.send_response_only(500 if self.path == "/bad" else 200)
        self.send_header("content-length", "0")
        self.end_headers()

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1])
server.socket = context.wrap_socket(server.socket, server_side=True)
print("%s:%d" % server.server_address, flush=True)
server.serve_forever()
"#;

#[test]
fn python_is_read_through_a_freeze_and_a_crash() {
    let (cgroup, identity) = (Cgroup::new(), Identity::new());
    let mut command = Command::new("/usr/bin/python3");
    let mut server = cgroup.spawn(command.args(["-c", PYTHON_SERVER, &identity.file]));
    let address: SocketAddr = server.read_line().parse().unwrap();
    let mut watch = Watch::start(&cgroup, vec![https(address)]);
    let [mut patient, mut hasty] = [(); 2].map(|()| Client::connect(address));
    assert_eq!([patient.get("/"), hasty.get("/bad")], ["200", "500"]);

    server.freeze();
    let long_enough = format!(
        "GET /frozen HTTP/1.1\r\nuser-agent: {}\r\n\r\n",
        "x".repeat(60)
    );
    patient.send(&long_enough);
    hasty.send(&long_enough);
    watch.until(|seen| {
        seen.load("web").waiting == 2 && seen.load("web").oldest_wait_ms > Some(500.0)
    });
    drop(hasty);
    watch.until(|seen| seen.count(|row| row.outcome == Outcome::Unanswered) == 1);
    server.signal(Signal::SIGCONT);
    assert_eq!(patient.status(), "200");
    patient.send(&get("/crash"));

    let seen = watch.expect(&[
        ("web GET / 200", 1),
        ("web GET /bad 500", 1),
        ("web GET /frozen 200", 1),
        ("web TLS Unanswered", 1),
        ("web GET /crash Dropped", 1),
    ]);
    assert!(seen.times("/frozen").1.total_ms() > 500.0);
}

/// Both versions of HTTP, on many connections at once.
fn count_under_load(watch: &mut Watch, address: SocketAddr) {
    assert!(eventually(|| std::net::TcpStream::connect(address).is_ok()));
    await_probes(watch, address);
    // Go knows no X448, and asks for another key.
    for [version, groups] in [
        ["--h1", "--groups=X448:X25519"],
        ["-m10", "--groups=X25519"],
    ] {
        let url = format!("https://{address}/ok/7");
        let rounds = if is_emulated() { 10 } else { 1 };
        let [requests, clients] = [2000, 200].map(|it| (it / rounds).to_string());
        for _ in 0..rounds {
            let load = [
                "-n", &requests, "-c", &clients, version, groups, &url, "/bad",
            ];
            run("h2load", &load);
        }
    }
    watch.expect(&[("web GET /ok/{id} 200", 2000), ("web GET /bad 503", 2000)]);
}

#[test]
fn caddy_is_read_through_gos_own_tls() {
    let (cgroup, identity, address) = (Cgroup::new(), Identity::new(), free_address());
    let (folder, file) = (TempDir::new().unwrap(), &identity.file);
    let (ip, port) = (address.ip(), address.port());
    let settings = format!(
        "{{\n admin off\n auto_https off\n servers {{\n protocols h1 h2\n }}\n}}\n\
         :{port} {{\n bind {ip}\n tls {file} {file}\n respond /bad 503\n respond ok\n}}\n"
    );
    std::fs::write(folder.path().join("Caddyfile"), settings).unwrap();
    let mut caddy = Command::new("caddy");
    caddy.arg("run").current_dir(&folder);
    let _caddy = cgroup.spawn(
        caddy.envs(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|it| (it, folder.path()))),
    );
    count_under_load(&mut Watch::start(&cgroup, vec![https(address)]), address);
}

const NODE_SERVER: &str = r#"
const [file, host, port] = process.argv.slice(1), key = require("fs").readFileSync(file);
require("http2").createSecureServer({ key, cert: key, allowHTTP1: true }, (request, reply) => {
    reply.statusCode = request.url === "/bad" ? 503 : 200;
    reply.end("ok");
}).listen(port, host);
"#;

#[test]
fn node_js_is_read_though_it_gives_openssl_only_memory() {
    let (cgroup, identity, address) = (Cgroup::new(), Identity::new(), free_address());
    let mut node = Command::new("node");
    node.args(["-e", NODE_SERVER, &identity.file]);
    let _node = cgroup.spawn(node.args([address.ip().to_string(), address.port().to_string()]));
    count_under_load(&mut Watch::start(&cgroup, vec![https(address)]), address);
}

#[test]
fn a_server_past_its_budget_loses_its_uprobes_and_is_still_counted() {
    let (cgroup, identity, address) = (Cgroup::new(), Identity::new(), free_address());
    let _nginx = identity.nginx(
        &cgroup,
        &format!("server {{ listen {address} ssl; return 204; }}"),
    );
    let mut watch = Watch::start(&cgroup, vec![https(address)]);
    await_probes(&mut watch, address);
    let mut client = Client::connect(address);
    let capped = Target {
        max_overhead: Some(1e-9),
        ..https(address)
    };
    watch.capture.set_targets(vec![capped]).unwrap();
    let mut sent = 0;
    assert!(eventually(|| {
        (_, sent) = (client.get("/"), sent + 1);
        watch.take().count(|it| it.is_skimmed) >= 3
    }));
    assert_eq!(watch.until(|seen| seen.total() >= sent).total(), sent);
    drop(client);
    watch.capture.set_targets(vec![https(address)]).unwrap();
    await_probes(&mut watch, address);
}
