//! Bounds what clients can hold open, since a daemon with no descriptors left can't poll.

use std::pin::pin;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tower_layer::Layer;

/// For each connection, and so also the limit on a request's headers.
const MAX_BUFFER_BYTES: usize = 64 << 10;

pub struct ConnectionLimits {
    /// Clients on this host have as many again, so a flood from outside can't lock out commands.
    pub connections: usize,
    /// Also how long an idle client stays connected.
    pub header_deadline: Duration,
}

/// Once `stop` completes, open requests may finish.
pub async fn serve(
    mut listener: TcpListener,
    app: Router,
    limits: ConnectionLimits,
    stop: impl Future<Output = ()>,
) {
    let (open, mut stop) = (GracefulShutdown::new(), pin!(stop));
    loop {
        let (stream, peer) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut stop => break,
        };
        let is_local = stream.local_addr().is_ok_and(|own| own.ip() == peer.ip());
        if open.count() >= limits.connections * if is_local { 2 } else { 1 } {
            continue;
        }
        let service = Extension(ConnectInfo(peer)).layer(app.clone());
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .max_buf_size(MAX_BUFFER_BYTES)
            .header_read_timeout(limits.header_deadline)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
        tokio::spawn(open.watch(connection));
    }
    drop(listener);
    open.shutdown().await;
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpSocket, TcpStream};

    use super::*;

    async fn start(connections: usize, header_deadline: Duration) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let limits = ConnectionLimits {
            connections,
            header_deadline,
        };
        tokio::spawn(serve(
            listener,
            Router::new(),
            limits,
            std::future::pending(),
        ));
        address
    }

    async fn connect(from: &str, to: SocketAddr) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(format!("{from}:0").parse().unwrap()).unwrap();
        socket.connect(to).await.unwrap()
    }

    async fn is_answered(client: &mut TcpStream, request: &[u8]) -> bool {
        client.write_all(request).await.is_ok() && client.read_u8().await.is_ok()
    }

    #[tokio::test]
    async fn a_client_that_never_ends_its_headers_is_disconnected() {
        let address = start(1, Duration::from_millis(50)).await;
        let mut client = connect("127.0.0.1", address).await;
        let answered = is_answered(&mut client, b"GET / HTTP/1.1\r\n");
        let answered = tokio::time::timeout(Duration::from_secs(60), answered).await;
        assert_eq!(answered, Ok(false));
    }

    #[tokio::test]
    async fn clients_from_outside_leave_room_for_those_on_this_host() {
        let address = start(1, Duration::from_secs(60)).await;
        let (mut held, mut answered) = (Vec::new(), Vec::new());
        for from in ["127.0.0.2", "127.0.0.2", "127.0.0.1", "127.0.0.1"] {
            let mut client = connect(from, address).await;
            answered.push(is_answered(&mut client, b"GET / HTTP/1.1\r\n\r\n").await);
            held.push(client);
        }
        assert_eq!(answered, [true, false, true, false]);
    }
}
