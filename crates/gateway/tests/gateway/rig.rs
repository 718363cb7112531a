//! A gateway in front of real servers that answer with their own name.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use sre_gateway::{Config, Routing, Upstream};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub const PATIENCE: Duration = Duration::from_secs(30);

pub async fn listener(name: &str) -> (Upstream, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (
        Upstream {
            name: name.into(),
            address,
        },
        listener,
    )
}

pub async fn server(name: &'static str) -> Upstream {
    let (upstream, listener) = listener(name).await;
    let app = Router::new()
        .route("/", get(async move || name))
        .route(
            "/headers",
            get(async |headers: HeaderMap| format!("{headers:?}")),
        )
        .route("/echo", post(async |body: Body| body));
    tokio::spawn(async { axum::serve(listener, app).await });
    upstream
}

/// A port that refuses connections, and that no other test is given while the socket lives.
pub fn reserved_port() -> (SocketAddr, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (socket.local_addr().unwrap(), socket)
}

pub fn drained(names: &[&str]) -> Routing {
    Routing {
        drained: names.iter().map(|&name| name.into()).collect(),
        ..Routing::default()
    }
}

pub async fn read_until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut seen = String::new();
    while !seen.ends_with(end) {
        let byte = timeout(PATIENCE, stream.read_u8()).await;
        let Ok(Ok(byte)) = byte else {
            panic!("expected {end:?} after {seen:?}")
        };
        seen.push(byte.into());
    }
    seen
}

pub struct Gateway {
    pub config: Config,
    pub client: reqwest::Client,
    running: Option<(oneshot::Sender<()>, JoinHandle<anyhow::Result<()>>)>,
    _port: TcpSocket,
    _folder: TempDir,
}

impl Gateway {
    pub async fn over(upstreams: Vec<Upstream>) -> Self {
        let folder = TempDir::new().unwrap();
        let (listen, port) = reserved_port();
        // Longer than a Unix socket's path may be.
        let state_dir: PathBuf = folder.path().join("state-".repeat(20));
        let mut gateway = Self {
            config: Config {
                listen,
                upstreams,
                state_dir,
            },
            client: reqwest::Client::builder()
                .no_proxy()
                .timeout(PATIENCE)
                .build()
                .unwrap(),
            running: None,
            _port: port,
            _folder: folder,
        };
        gateway.start().await;
        gateway
    }

    pub async fn start(&mut self) {
        let (stop, stopped) = oneshot::channel();
        let serve = sre_gateway::serve_until(self.config.clone(), async { drop(stopped.await) });
        let task = tokio::spawn(serve);
        while sre_gateway::routing(self.state()).await.is_err() {
            assert!(!task.is_finished(), "{:?}", task.await);
            sleep(Duration::from_millis(5)).await;
        }
        self.running = Some((stop, task));
    }

    /// The task ends once the requests in flight are answered.
    pub fn stop(&mut self) -> JoinHandle<anyhow::Result<()>> {
        let (stop, task) = self.running.take().unwrap();
        stop.send(()).unwrap();
        task
    }

    pub fn state(&self) -> &Path {
        &self.config.state_dir
    }

    pub async fn apply(&self, routing: &Routing) -> anyhow::Result<()> {
        sre_gateway::apply(self.state(), routing).await
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.config.listen)
    }

    pub async fn get(&self, path: &str) -> reqwest::Response {
        self.client.get(self.url(path)).send().await.unwrap()
    }

    /// The names of the upstreams that answer the next `count` requests, sorted and joined.
    pub async fn answerers(&self, count: usize) -> String {
        let mut names = Vec::new();
        for _ in 0..count {
            names.push(self.get("/").await.text().await.unwrap());
        }
        names.sort();
        names.concat()
    }

    pub async fn send_raw(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.config.listen).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }
}
