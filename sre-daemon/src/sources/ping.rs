//! A harmless question in a server's own protocol, with no credentials. Any answer shows that it works.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use sre_capture::Address;
use sre_model::Poll;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream, UnixStream};

use crate::config::{Protocol, Service, reachable};

const REDIS: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const MEMCACHED: &[u8] = b"version\r\n";
/// A management record that asks for one value.
const FASTCGI: &[u8] = b"\x01\x09\0\0\0\x11\0\0\x0f\0FCGI_MPXS_CONNS";
/// An `OP_MSG` of `{ping: 1, $db: "admin"}`.
const MONGODB: &[u8] = b"\x33\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0\0\0\0\0\0\
    \x1e\0\0\0\x10ping\0\x01\0\0\0\x02$db\0\x06\0\0\0admin\0\0";
/// A login with no password. MySQL holds a broken handshake against the host, and a refused login not.
const MYSQL_LOGIN: &[u8] = b"\x42\0\0\x01\x01\x82\x08\0\0\0\0\x01\x21\
    \0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0sre-daemon\0\0mysql_native_password\0";
const MYSQL_QUIT: &[u8] = b"\x01\0\0\0\x01";

#[derive(Clone, PartialEq)]
pub struct Ping {
    protocol: Protocol,
    address: Address,
}

impl Ping {
    pub fn of(service: &Service) -> Option<Self> {
        use Protocol::{Fastcgi, Memcached, Mongodb, Mysql, Postgres, Redis};
        let protocol = service.protocol();
        let is_wanted = service.ping
            && !service.is_checked()
            && matches!(
                protocol,
                Redis | Memcached | Fastcgi | Mongodb | Mysql | Postgres
            );
        // From here, an address in another namespace would reach a stranger.
        let is_near = |it: &&Address| {
            it.tcp()
                .map_or(service.socket_file().is_some(), |_| service.netns.is_none())
        };
        let address = service
            .address
            .as_ref()
            .filter(is_near)
            .filter(|_| is_wanted)?;
        Some(Self {
            protocol,
            address: address.clone(),
        })
    }

    /// An error is trouble on the daemon's side.
    pub async fn send(&self) -> io::Result<Poll> {
        let answered = async {
            match &self.address {
                Address::Tcp(address) => self.converse(dial(reachable(*address)).await?).await,
                Address::Unix(path) => self.converse(UnixStream::connect(path).await?).await,
            }
        };
        match answered.await.map_err(|error| (error.kind(), error)) {
            Ok(()) => Ok(Poll::Healthy),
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
        let question = match self.protocol {
            Protocol::Redis => REDIS,
            Protocol::Memcached => MEMCACHED,
            Protocol::Fastcgi => FASTCGI,
            Protocol::Mongodb => MONGODB,
            Protocol::Mysql => return mysql(stream).await,
            // Postgres logs every kind of login that fails. It closes an empty connection in
            // silence, and only once it has started a backend for it.
            _ => {
                stream.shutdown().await?;
                return stream.read(&mut [0; 512]).await.map(drop);
            }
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

async fn mysql(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    const OK: u8 = 0x00;
    const ERROR: u8 = 0xff;
    let mut reply = Some(MYSQL_LOGIN.to_vec());
    loop {
        let header = stream.read_u32_le().await?;
        let mut body = vec![0; header as usize & 0xffff];
        stream.read_exact(&mut body).await?;
        // Any other way of logging in is answered with no password either.
        let empty = || vec![0, 0, 0, header.to_le_bytes()[3].wrapping_add(1)];
        match body.first() {
            Some(&OK) => return stream.write_all(MYSQL_QUIT).await,
            Some(&ERROR) | None => return Ok(()),
            Some(_) => {
                stream
                    .write_all(&reply.take().unwrap_or_else(empty))
                    .await?
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_question_has_the_length_that_it_declares() {
        assert_eq!(usize::from(MONGODB[0]), MONGODB.len());
        assert_eq!(usize::from(MONGODB[21]), MONGODB.len() - 21);
        assert_eq!(usize::from(MYSQL_LOGIN[0]), MYSQL_LOGIN.len() - 4);
        assert_eq!(usize::from(FASTCGI[5]), FASTCGI.len() - 8);
    }
}
