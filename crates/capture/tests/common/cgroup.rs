use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::eventually;

pub const FIXTURE: &str = env!("CARGO_BIN_EXE_capture-fixture");

/// Held while the whole test process visits a cgroup, and while it must not be visiting one.
static WHEREABOUTS: Mutex<()> = Mutex::new(());

pub fn unique_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!("sre-test-{}-{count}", std::process::id())
}

/// For a server that cannot pick its own port. No client takes a port on this loopback address.
pub fn free_address() -> SocketAddr {
    let [_, _, high, low] = std::process::id().to_be_bytes();
    let listener = TcpListener::bind((std::net::Ipv4Addr::new(127, 77, high, low), 0));
    listener.unwrap().local_addr().unwrap()
}

/// Runs a program to its successful end, outside every test's cgroup.
pub fn run(program: &str, arguments: &[&str]) {
    let status = Process::spawn(Command::new(program).args(arguments))
        .child
        .wait();
    assert!(status.unwrap().success(), "{program} {arguments:?} failed");
}

/// Dropping it ends every process in it.
pub struct Cgroup {
    pub path: PathBuf,
}

impl Cgroup {
    pub fn new() -> Self {
        let path = sre_capture::cgroup_root().unwrap().join(unique_name());
        fs::create_dir(&path).expect("the capture tests need root");
        Self { path }
    }

    /// Sockets and processes made by `work` belong to this cgroup for good.
    pub fn inside<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Return(PathBuf);
        impl Drop for Return {
            fn drop(&mut self) {
                fs::write(self.0.join("cgroup.procs"), "0").unwrap();
            }
        }
        let _alone = WHEREABOUTS.lock().unwrap_or_else(PoisonError::into_inner);
        let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap();
        let home = cgroups.lines().find_map(|line| line.strip_prefix("0::/"));
        let _return = Return(sre_capture::cgroup_root().unwrap().join(home.unwrap()));
        fs::write(self.path.join("cgroup.procs"), "0").unwrap();
        work()
    }

    pub fn listen(&self, address: &str) -> TcpListener {
        self.inside(|| TcpListener::bind(address).unwrap())
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        self.inside(|| Process::start(command))
    }

    /// Starts the fixture's HTTP server, and returns once it listens.
    pub fn relay(&self, address: &str) -> (Process, SocketAddr) {
        let mut relay = self.spawn(Command::new(FIXTURE).args(["relay", address]));
        let line = relay.read_line();
        (relay, line.parse().expect(&line))
    }

    /// Starts nginx with a worker, and returns once it listens. `http` is that block's content.
    pub fn nginx(&self, http: &str) -> Nginx {
        let folder = TempDir::new().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary
            .map(|kind| format!("{kind}_temp_path .;"))
            .concat();
        let configuration = format!(
            "daemon off; user root; pid pid; events {{}} \
             http {{ access_log off; root .; keepalive_requests 100000; {temporary} {http} }}"
        );
        fs::write(folder.path().join("conf"), configuration).unwrap();
        let mut command = Command::new("nginx");
        command
            .args(["-e", "stderr", "-c", "conf", "-p"])
            .arg(folder.path());
        let master = self.spawn(&mut command);
        assert!(
            eventually(|| folder.path().join("pid").exists()),
            "nginx did not start"
        );
        Nginx { master, folder }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::write(self.path.join("cgroup.kill"), "1").unwrap();
        assert!(eventually(|| fs::remove_dir(&self.path).is_ok()));
    }
}

pub struct Nginx {
    pub master: Process,
    /// Its document root.
    pub folder: TempDir,
}

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    /// Outside every test's cgroup.
    pub fn spawn(command: &mut Command) -> Self {
        let _at_home = WHEREABOUTS.lock().unwrap_or_else(PoisonError::into_inner);
        Self::start(command)
    }

    fn start(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let output = BufReader::new(child.stdout.take().unwrap());
        Self { child, output }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Returns once every thread has stopped.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
        let process = procfs::process::Process::new(self.child.id() as i32).unwrap();
        let stopped = |task: procfs::process::Task| task.stat().is_ok_and(|stat| stat.state == 'T');
        assert!(eventually(|| process
            .tasks()
            .unwrap()
            .flatten()
            .all(stopped)));
    }

    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub fn ask(&mut self) -> String {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        self.read_line()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
