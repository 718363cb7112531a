use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use nix::libc::linger;
use nix::sys::socket::{setsockopt, sockopt};

use super::PATIENCE;

pub const GET: &str = "GET / HTTP/1.1\r\nhost: test\r\n\r\n";
pub const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n")
}

/// Both ends of a connection. Each send returns once the other end has read it all, so it is a
/// segment of its own.
pub struct Pair {
    pub client: TcpStream,
    pub server: TcpStream,
}

impl Pair {
    pub fn open(listener: &TcpListener, address: SocketAddr) -> Self {
        let client = TcpStream::connect(address).unwrap();
        let (server, _) = listener.accept().unwrap();
        for end in [&client, &server] {
            end.set_nodelay(true).unwrap();
            end.set_read_timeout(Some(PATIENCE)).unwrap();
        }
        Self { client, server }
    }

    pub fn request(&self, bytes: impl AsRef<[u8]>) {
        transfer(&self.client, &self.server, bytes.as_ref());
    }

    pub fn reply(&self, bytes: impl AsRef<[u8]>) {
        transfer(&self.server, &self.client, bytes.as_ref());
    }

    pub fn exchange(&self, request: impl AsRef<[u8]>, reply: impl AsRef<[u8]>) {
        self.request(request);
        self.reply(reply);
    }
}

fn transfer(mut from: &TcpStream, to: &TcpStream, bytes: &[u8]) {
    let receive = || {
        let read = io::copy(&mut to.take(bytes.len() as u64), &mut io::sink());
        assert_eq!(read.unwrap(), bytes.len() as u64);
    };
    if bytes.len() <= 8192 {
        from.write_all(bytes).unwrap();
        return receive();
    }
    std::thread::scope(|scope| {
        scope.spawn(receive);
        from.write_all(bytes).unwrap();
    });
}

/// Closes with a RST.
pub fn reset(stream: TcpStream) {
    let at_once = linger {
        l_onoff: 1,
        l_linger: 0,
    };
    setsockopt(&stream, sockopt::Linger, &at_once).unwrap();
}

/// Reads a head and its declared body, and returns the status. A request gives 0.
pub fn read_reply(mut stream: &TcpStream) -> u16 {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        stream.read_exact(&mut byte).unwrap();
        head.push(char::from(byte[0].to_ascii_lowercase()));
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let length: u64 = length.map_or(0, |length| length.parse().unwrap());
    assert_eq!(
        io::copy(&mut stream.take(length), &mut io::sink()).unwrap(),
        length
    );
    head[9..12].parse().unwrap_or(0)
}

/// Sends a request to a real server, and returns the reply's status.
pub fn call(mut stream: &TcpStream, request: &str) -> u16 {
    stream.write_all(request.as_bytes()).unwrap();
    read_reply(stream)
}
