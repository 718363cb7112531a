use std::fs::File;
use std::path::PathBuf;

use nix::sched::{CloneFlags, setns};

use super::cgroup::{run, unique_name};

/// A network namespace with its loopback up.
pub struct Netns {
    pub name: String,
}

impl Netns {
    pub fn new() -> Self {
        let netns = Self {
            name: unique_name(),
        };
        run("ip", &["netns", "add", &netns.name]);
        netns.ip("link set lo up");
        netns
    }

    pub fn path(&self) -> PathBuf {
        PathBuf::from("/run/netns").join(&self.name)
    }

    /// Sockets and processes made by `work` belong to this namespace.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let visit = || {
            setns(File::open(self.path()).unwrap(), CloneFlags::CLONE_NEWNET).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(visit).join().unwrap())
    }

    pub fn ip(&self, arguments: &str) {
        self.inside(|| run("ip", &arguments.split(' ').collect::<Vec<_>>()));
    }

    pub fn nft(&self, rules: &str) {
        self.inside(|| run("nft", &[rules]));
    }

    /// Joins two namespaces by a veth pair, with these addresses in a /24.
    pub fn join(&self, address: &str, other: &Self, other_address: &str) {
        self.ip(&format!(
            "link add wire type veth peer name wire netns {}",
            other.name
        ));
        for (netns, address) in [(self, address), (other, other_address)] {
            netns.ip(&format!("address add {address}/24 dev wire"));
            netns.ip("link set wire up");
        }
    }
}

impl Drop for Netns {
    fn drop(&mut self) {
        run("ip", &["netns", "delete", &self.name]);
    }
}
