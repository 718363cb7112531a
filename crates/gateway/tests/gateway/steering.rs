use std::fs;
use std::future::pending;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use sre_gateway::{Config, Routing};
use tokio::task::JoinSet;

use crate::rig::{Gateway, drained, reserved_port, server};

async fn two_replicas() -> Gateway {
    Gateway::over(vec![server("a").await, server("b").await]).await
}

fn limited(rate: u32) -> Routing {
    Routing {
        limit_per_second: Some(rate),
        ..Routing::default()
    }
}

#[tokio::test]
async fn requests_alternate_between_the_undrained_upstreams() {
    let gateway = two_replicas().await;
    assert_eq!(gateway.answerers(4).await, "aabb");
    gateway.apply(&drained(&["a"])).await.unwrap();
    assert_eq!(gateway.answerers(4).await, "bbbb");
    gateway.apply(&Routing::default()).await.unwrap();
    assert_eq!(gateway.answerers(4).await, "aabb");
}

#[tokio::test]
async fn no_request_is_lost_while_the_routing_keeps_changing() {
    let gateway = two_replicas().await;
    let mut clients = JoinSet::new();
    for _ in 0..8 {
        let (client, url) = (gateway.client.clone(), gateway.url("/echo"));
        clients.spawn(async move {
            for order in 0..50 {
                let reply = client
                    .post(&url)
                    .body(order.to_string())
                    .send()
                    .await
                    .unwrap();
                assert_eq!(reply.text().await.unwrap(), order.to_string());
            }
        });
    }
    while !clients.is_empty() {
        for name in ["a", "b"] {
            gateway.apply(&drained(&[name])).await.unwrap();
        }
        clients.try_join_next().transpose().unwrap();
    }
}

#[tokio::test]
async fn requests_over_the_limit_are_shed_until_it_is_lifted() {
    let gateway = two_replicas().await;
    let began = Instant::now();
    gateway.apply(&limited(1)).await.unwrap();
    let mut served = 0;
    for _ in 0..40 {
        let reply = gateway.get("/").await;
        if reply.status() == 200 {
            served += 1;
        } else {
            assert_eq!(reply.status(), 429);
            assert_eq!(reply.headers()["retry-after"], "1");
        }
    }
    assert!(
        (1..=1 + began.elapsed().as_secs()).contains(&served),
        "{served} were served"
    );

    gateway.apply(&Routing::default()).await.unwrap();
    assert_eq!(gateway.answerers(4).await, "aabb");
}

#[tokio::test]
async fn a_routing_that_would_serve_nobody_is_refused() {
    let gateway = two_replicas().await;
    gateway.apply(&drained(&["a"])).await.unwrap();
    for (routing, reason) in [
        (drained(&["a", "b"]), "every upstream"),
        (drained(&["c"]), "no upstream \"c\""),
        (limited(0), "limit of 0"),
    ] {
        let error = gateway.apply(&routing).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    assert_eq!(gateway.answerers(2).await, "bb");
}

#[tokio::test]
async fn the_routing_survives_a_restart() {
    let mut gateway = two_replicas().await;
    let routing = Routing {
        limit_per_second: Some(500),
        ..drained(&["a"])
    };
    gateway.apply(&routing).await.unwrap();
    gateway.stop().await.unwrap().unwrap();
    assert!(gateway.apply(&Routing::default()).await.is_err());

    gateway.start().await;
    assert_eq!(
        sre_gateway::routing(gateway.state()).await.unwrap(),
        routing
    );
    assert_eq!(gateway.answerers(2).await, "bb");
}

#[tokio::test]
async fn a_saved_routing_that_no_longer_fits_does_not_stop_traffic() {
    let mut gateway = two_replicas().await;
    for saved in [r#"{"drained":["a","b"]}"#, r#"{"drained":["gone"]}"#, "{"] {
        gateway.stop().await.unwrap().unwrap();
        fs::write(gateway.state().join("routing.json"), saved).unwrap();
        gateway.start().await;
        assert_eq!(gateway.answerers(2).await, "ab");
    }
}

#[tokio::test]
async fn the_control_socket_belongs_to_one_gateway_and_its_user() {
    let gateway = two_replicas().await;
    let (listen, _port) = reserved_port();
    let second = sre_gateway::serve_until(
        Config {
            listen,
            ..gateway.config.clone()
        },
        pending(),
    );
    let error = format!("{:#}", second.await.unwrap_err());
    assert!(error.contains("another gateway"), "{error}");

    gateway.apply(&drained(&["a"])).await.unwrap();
    let socket = fs::metadata(gateway.state().join("control.sock")).unwrap();
    assert_eq!(socket.permissions().mode() & 0o777, 0o600);
}
