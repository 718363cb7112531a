use sre_gateway::Upstream;
use tokio::io::AsyncWriteExt;

use crate::rig::{Gateway, drained, listener, read_until, reserved_port, server};

const UPLOAD: &str = "POST /echo HTTP/1.1\r\nHost: shop\r\nTransfer-Encoding: chunked\r\n\r\n";

#[tokio::test]
async fn a_stream_flows_both_ways_and_outlives_a_drain_and_a_stop() {
    let mut gateway = Gateway::over(vec![server("a").await, server("b").await]).await;
    gateway.apply(&drained(&["b"])).await.unwrap();
    let mut client = gateway.send_raw(&format!("{UPLOAD}5\r\nfirst\r\n")).await;
    read_until(&mut client, "first").await;

    gateway.apply(&drained(&["a"])).await.unwrap();
    client.write_all(b"6\r\nsecond\r\n").await.unwrap();
    read_until(&mut client, "second").await;

    let stopped = gateway.stop();
    while sre_gateway::routing(gateway.state()).await.is_ok() {}
    assert!(!stopped.is_finished());
    client.write_all(b"5\r\nthird\r\n0\r\n\r\n").await.unwrap();
    read_until(&mut client, "third\r\n0\r\n\r\n").await;
    stopped.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_refused_upload_reaches_the_next_upstream_whole() {
    let (address, _port) = reserved_port();
    let down = Upstream {
        name: "down".into(),
        address,
    };
    let gateway = Gateway::over(vec![down, server("up").await]).await;
    let upload = "0123456789".repeat(2_000);
    for _ in 0..4 {
        let request = gateway
            .client
            .post(gateway.url("/echo"))
            .body(upload.clone());
        assert_eq!(request.send().await.unwrap().text().await.unwrap(), upload);
    }

    gateway.apply(&drained(&["up"])).await.unwrap();
    assert_eq!(
        gateway.get("/").await.status(),
        502,
        "a drained upstream is no last resort"
    );
}

#[tokio::test]
async fn only_a_safe_request_is_repeated_after_an_upstream_dies_on_it() {
    let (dying, accepts) = listener("dying").await;
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = accepts.accept().await {
            read_until(&mut stream, "\r\n\r\n").await;
        }
    });
    let gateway = Gateway::over(vec![dying, server("a").await]).await;
    assert_eq!(gateway.answerers(2).await, "aa");
    let reply = gateway
        .client
        .post(gateway.url("/echo"))
        .send()
        .await
        .unwrap();
    assert_eq!(reply.status(), 502);
}

#[tokio::test]
async fn the_upstream_sees_the_host_and_the_client_but_no_hop_headers() {
    let gateway = Gateway::over(vec![server("a").await]).await;
    let request = "GET /headers HTTP/1.1\r\nHost: shop.example\r\nConnection: x-hop, host\r\n\
                   X-Hop: 1\r\nX-Kept: 2\r\nUpgrade: h2c\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n";
    let mut client = gateway.send_raw(request).await;
    read_until(&mut client, "\r\n\r\n{").await;
    let seen = read_until(&mut client, "}").await;
    let mut seen: Vec<&str> = seen.trim_end_matches("\"}").split("\", ").collect();
    seen.sort_unstable();
    let expected = [
        r#""host": "shop.example"#,
        r#""x-forwarded-for": "192.0.2.1, 127.0.0.1"#,
        r#""x-kept": "2"#,
    ];
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_request_cannot_choose_its_own_destination() {
    let other = server("other").await.address;
    let gateway = Gateway::over(vec![server("fixed").await]).await;
    let absolute = format!("GET http://{other}/ HTTP/1.1\r\nHost: {other}\r\n\r\n");
    read_until(&mut gateway.send_raw(&absolute).await, "\r\n\r\nfixed").await;
    let connect = format!("CONNECT {other} HTTP/1.1\r\nHost: {other}\r\n\r\n");
    read_until(&mut gateway.send_raw(&connect).await, "400 Bad Request").await;
}

#[tokio::test]
async fn a_websocket_is_tunnelled() {
    let (upstream, accepts) = listener("a").await;
    let gateway = Gateway::over(vec![upstream]).await;
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let mut client = gateway
        .send_raw(&format!("GET / HTTP/1.1\r\nHost: a\r\n{upgrade}"))
        .await;

    let (mut server, _) = accepts.accept().await.unwrap();
    assert!(
        read_until(&mut server, "\r\n\r\n")
            .await
            .contains("upgrade: websocket")
    );
    let reply = format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}ping");
    server.write_all(reply.as_bytes()).await.unwrap();
    assert!(
        read_until(&mut client, "ping")
            .await
            .starts_with("HTTP/1.1 101")
    );
    client.write_all(b"pong").await.unwrap();
    assert_eq!(read_until(&mut server, "pong").await, "pong");
}
