//! A harmless question in a server's own protocol, with no credentials. Any answer shows that it works.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::net::UnixDatagram;

use sre_capture::Address;
use sre_model::Poll;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UnixStream};

use crate::config::{Protocol, Service, reachable};

#[derive(Clone, PartialEq)]
pub struct Ping {
    protocol: Protocol,
    address: Address,
}

impl Ping {
    pub fn of(service: &Service) -> Option<Self> {
        let protocol = service.protocol();
        let is_wanted = service.polls.ping
            && !service.polls.is_checked()
            && (protocol.ping().is_some()
                || matches!(protocol, Protocol::Mysql | Protocol::Postgres));
        // From here, an address in another namespace would reach a stranger.
        let is_near = |it: &&Address| {
            it.tcp().map_or(service.place.socket_file().is_some(), |_| {
                service.place.netns.is_none()
            })
        };
        let address = service
            .place
            .address
            .as_ref()
            .filter(is_near)
            .filter(|_| is_wanted)?;
        Some(Self {
            protocol,
            address: address.clone(),
        })
    }

    /// MySQL takes any connection that doesn't log in for a failed login. It logs those, and may
    /// delay them until they fill `max_connections`, or block the host. So it is sent nothing.
    pub fn is_answered(&self) -> bool {
        self.protocol != Protocol::Mysql
    }

    /// An error is trouble on the daemon's side.
    pub async fn send(&self) -> io::Result<Poll> {
        let answered = async {
            match &self.address {
                address if !self.is_answered() => look_for_listener(address),
                Address::Tcp(address) => self.converse(dial(reachable(*address)).await?).await,
                Address::Unix(path) => self.converse(UnixStream::connect(path).await?).await,
            }
        };
        match answered.await.map_err(|error| (error.kind(), error)) {
            Ok(()) if self.is_answered() => Ok(Poll::Healthy),
            Ok(()) => Ok(Poll::Redirected),
            Err((ErrorKind::ConnectionRefused | ErrorKind::NotFound, _)) => Ok(Poll::Unreachable),
            // Its backlog is full.
            Err((ErrorKind::WouldBlock, _)) => Ok(Poll::TimedOut),
            // It may want TLS, or know its clients.
            Err((
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe,
                _,
            )) => Ok(Poll::Redirected),
            Err((_, error)) => Err(error),
        }
    }

    async fn converse(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let Some(question) = self.protocol.ping() else {
            // Postgres logs every kind of login that fails. It closes an empty connection in
            // silence, and only once it has started a backend for it.
            stream.shutdown().await?;
            return stream.read(&mut [0; 512]).await.map(drop);
        };
        stream.write_all(question).await?;
        match stream.read(&mut [0; 4096]).await? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.bind((address.ip(), 0).into())?;
    sre_capture::note_own_dial(socket.local_addr()?);
    socket.connect(address).await
}

/// Whether something listens there, found without a connection.
fn look_for_listener(address: &Address) -> io::Result<()> {
    match address {
        Address::Tcp(address) if sre_capture::listens(*address)? => Ok(()),
        // Binding fails for another host's address, of which our table says nothing.
        Address::Tcp(address) => match UdpSocket::bind((address.ip(), 0)) {
            Ok(_) => Err(ErrorKind::ConnectionRefused.into()),
            Err(_) => Err(io::Error::other(
                "it is on another host; give it a health_command",
            )),
        },
        // The kernel refuses a socket of the wrong type only if the file is in use, in any namespace.
        Address::Unix(path) => match UnixDatagram::unbound()?.connect(path) {
            Err(error) if error.raw_os_error() == Some(nix::libc::EPROTOTYPE) => Ok(()),
            other => other,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn mysql_is_found_listening_or_not_and_gets_no_connection() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        // No other test's socket can take its place on this address.
        let tcp = std::net::TcpListener::bind("127.33.0.6:0").unwrap();
        let unix = std::os::unix::net::UnixListener::bind(&path).unwrap();
        let pings = [tcp.local_addr().unwrap().into(), Address::Unix(path)].map(|address| Ping {
            protocol: Protocol::Mysql,
            address,
        });
        for ping in &pings {
            assert_eq!(ping.send().await.unwrap(), Poll::Redirected);
        }
        tcp.set_nonblocking(true)
            .and(unix.set_nonblocking(true))
            .unwrap();
        assert!(tcp.accept().is_err() && unix.accept().is_err());
        drop((tcp, unix));
        for ping in &pings {
            // Another test's child holds our sockets between its fork and its exec.
            let is_gone = async || Ok((ping.send().await? == Poll::Unreachable).then_some(()));
            shop::wait_until("its end", std::time::Duration::from_secs(60), is_gone)
                .await
                .unwrap();
        }
    }

    #[test]
    fn each_question_has_the_length_that_it_declares() {
        let [mongodb, fastcgi] =
            [Protocol::Mongodb, Protocol::Fastcgi].map(|it| it.ping().unwrap());
        assert_eq!(usize::from(mongodb[0]), mongodb.len());
        assert_eq!(usize::from(mongodb[21]), mongodb.len() - 21);
        assert_eq!(usize::from(fastcgi[5]), fastcgi.len() - 8);
    }
}
