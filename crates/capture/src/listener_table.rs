//! Every listener of one network namespace, for discovery.

use std::io;
use std::path::Path;

use crate::namespace::Namespace;
use crate::{Address, unix};

/// It keeps its namespace alive.
pub struct ListenerTable(Namespace);

impl ListenerTable {
    /// None is our own namespace. Any other takes CAP_SYS_ADMIN.
    pub fn open(netns: Option<&Path>) -> io::Result<Self> {
        Namespace::open(netns).map(Self)
    }

    /// By inode.
    pub fn read(&self) -> io::Result<Vec<(u64, Address)>> {
        let tcp = self
            .0
            .listeners()?
            .into_iter()
            .map(|it| (it.inode, Address::Tcp(it.local)));
        let unix = unix::listeners(&[&self.0])?
            .into_iter()
            .map(|it| (it.inode, Address::Unix(it.name)));
        Ok(tcp.chain(unix).collect())
    }
}
