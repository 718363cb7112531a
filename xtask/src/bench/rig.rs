//! The servers under load, in a cgroup that the benchmark makes.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::shell::{Run, command};

/// The first of [`MAX_SERVICES`] ports.
pub const HTTP: u16 = 8000;
pub const MAX_SERVICES: u16 = 100;
/// Closes each connection after ten requests.
pub const CHURNING: u16 = 8200;
pub const HTTP2: u16 = 8201;
pub const HTTPS: u16 = 8202;
pub const REDIS: u16 = 8203;
pub const POSTGRES: u16 = 8204;
/// Closes each connection after one request.
pub const CLOSING: u16 = 8205;
/// Serves a megabyte.
pub const FILES: u16 = 8206;
pub const MYSQL: u16 = 8207;
pub const FASTCGI: u16 = 8208;
/// Passes each request on to [`FASTCGI`].
pub const PHP_FRONT: u16 = 8209;
pub const GO_TLS: u16 = 8210;
/// `/proc` counts CPU time in hundredths of a second on every architecture.
const TICK_US: f64 = 10_000.0;

pub struct Rig {
    pub daemon: PathBuf,
    pub cgroup: PathBuf,
    pub folder: TempDir,
}

impl Rig {
    pub fn new(daemon: &Path) -> Result<Self> {
        command("ip").args(["link", "set", "lo", "up"]).run()?;
        let mount = command("findmnt")
            .args(["-nfo", "TARGET", "-t", "cgroup2"])
            .read()?;
        let rig = Self {
            daemon: daemon.to_owned(),
            cgroup: Path::new(&mount).join(format!("sre-bench-{}", std::process::id())),
            folder: TempDir::new()?,
        };
        fs::create_dir(&rig.cgroup)?;
        fs::set_permissions(&rig.folder, fs::Permissions::from_mode(0o755))?;
        Ok(rig)
    }

    /// A command line that runs in the rig's folder. No word has a space.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(&self.folder);
        command
    }

    pub fn write(&self, name: &str, content: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), content)?)
    }

    pub fn serve(&self, line: &str, port: u16) -> Result<Running> {
        let mut shell = self.command("sh -c");
        shell.arg(format!("echo $$ > \"$0\"/cgroup.procs && exec {line}"));
        let server = Running(shell.arg(&self.cgroup).stdout(Stdio::null()).spawn()?);
        wait_for(line, || TcpStream::connect(("127.0.0.1", port)).is_ok())?;
        Ok(server)
    }

    /// One worker, which answers every path with 600 bytes.
    pub fn nginx(&self) -> Result<Running> {
        let certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -subj /CN=bench -keyout key -out certificate";
        ensure!(self.command(certify).succeeds(), "`{certify}` failed");
        let ports: String = (HTTP..HTTP + MAX_SERVICES)
            .map(|port| format!("listen {port};"))
            .collect();
        let folder = self.folder.path().display();
        let reply = format!("return 200 {};", "x".repeat(600));
        let configuration = format!(
            "daemon off; pid pid; worker_rlimit_nofile 16000; events {{ worker_connections 15000; }}
             http {{
                 access_log off; keepalive_requests 100000000;
                 ssl_certificate certificate; ssl_certificate_key key;
                 server {{ {ports} listen {HTTP2} http2; listen {HTTPS} ssl; {reply} }}
                 server {{ listen {CLOSING}; keepalive_timeout 0; {reply} }}
                 server {{ listen {FILES}; root .; try_files /film =404; location ~ chunked {{ try_files /film =404; ssi on; ssi_types *; }} }}
                 server {{ listen {PHP_FRONT}; location / {{ fastcgi_pass 127.0.0.1:{FASTCGI}; include /etc/nginx/fastcgi_params; fastcgi_param SCRIPT_FILENAME {folder}/index.php; }} }}
                 server {{ listen {CHURNING}; keepalive_requests 10; {reply} }}
             }}"
        );
        self.write("film", &"x".repeat(1_000_000))?;
        self.write("nginx.conf", &configuration)?;
        self.serve("nginx -e stderr -p \"$PWD\" -c nginx.conf", CHURNING)
    }

    pub fn redis(&self) -> Result<Running> {
        self.serve(&format!("redis-server --port {REDIS} --save ''"), REDIS)
    }

    pub fn postgres(&self) -> Result<Running> {
        let programs = self.command("pg_config --bindir").read()?;
        let as_postgres =
            format!("setpriv --reuid postgres --regid postgres --clear-groups {programs}");
        self.command("install -d -o postgres pg").run()?;
        self.command(&format!("{as_postgres}/initdb --no-sync -A trust pg"))
            .read()?;
        let options = format!("-D pg -p {POSTGRES} -k '' -c log_min_messages=fatal");
        let server = self.serve(&format!("{as_postgres}/postgres {options}"), POSTGRES)?;
        let ready = format!("pg_isready -h 127.0.0.1 -p {POSTGRES} -U postgres");
        wait_for("PostgreSQL", || self.command(&ready).succeeds())?;
        Ok(server)
    }

    pub fn mariadb(&self) -> Result<Running> {
        let folder = self.folder.path().display();
        let options = format!(
            "--no-defaults --user=root --datadir={folder}/mariadb --innodb-log-file-size=4M"
        );
        self.command(&format!(
            "mariadb-install-db {options} --auth-root-authentication-method=normal"
        ))
        .read()?;
        self.serve(&format!("mariadbd {options} --socket=socket --skip-name-resolve --port={MYSQL} 2>mariadb.log"), MYSQL)
    }

    /// Two workers, which nginx calls on a new connection each time, as it does by default.
    pub fn php(&self) -> Result<Running> {
        self.write("index.php", &"x".repeat(600))?;
        let pool = format!(
            "[global]\nerror_log = php.log\n[www]\nlisten = 127.0.0.1:{FASTCGI}\npm = static\npm.max_children = 2\n"
        );
        self.write("fpm.conf", &pool)?;
        let options = "--nodaemonize --allow-to-run-as-root -p \"$PWD\" -y fpm.conf";
        self.serve(
            &format!("$(ls /usr/sbin/php-fpm* | tail -1) {options}"),
            FASTCGI,
        )
    }

    /// With the certificate of [`Self::nginx`].
    pub fn caddy(&self) -> Result<Running> {
        let site = format!(
            ":{GO_TLS} {{\ntls certificate key\nrespond {}\n}}",
            "x".repeat(600)
        );
        self.write(
            "Caddyfile",
            &format!("{{\nadmin off\nauto_https off\n}}\n{site}\n"),
        )?;
        self.serve(
            "env HOME=. XDG_CONFIG_HOME=. XDG_DATA_HOME=. caddy run 2>caddy.log",
            GO_TLS,
        )
    }

    /// CPU time of all servers, those that have ended too.
    pub fn server_cpu_us(&self) -> Result<f64> {
        number_after(
            &fs::read_to_string(self.cgroup.join("cpu.stat"))?,
            "usage_usec",
        )
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let emptied = wait_for("the cgroup to empty", || {
            fs::remove_dir(&self.cgroup).is_ok()
        });
        if let Err(error) = emptied {
            eprintln!("{error}: remove {}", self.cgroup.display());
        }
    }
}

/// Stopped by SIGTERM when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn cpu_us(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let fields = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        let ticks: Result<f64, _> = fields.skip(11).take(2).map(str::parse::<f64>).sum();
        Ok(ticks? * TICK_US)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            command("sh")
                .args(["-c", &format!("kill {}", self.0.id())])
                .succeeds();
            let _ = self.0.wait();
        }
    }
}

pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        ensure!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(100));
    }
    Ok(())
}

pub fn number_after(text: &str, label: &str) -> Result<f64> {
    let word = text
        .split_once(label)
        .and_then(|(_, rest)| rest.split_whitespace().next());
    let number = word.and_then(|word| word.parse().ok());
    number.with_context(|| format!("no number after {label:?} in:\n{text}"))
}
