use std::fs;

use serde_json::json;

use super::Host;
use crate::fixture::{actions, free_address, until};
use crate::site::Load;

#[tokio::test]
async fn its_programs_are_healed_by_pattern_and_left_alone_when_stopped() {
    let mut host = Host::new("['shop-*', 'typo']");
    let [web, cart, jobs, other, cache] = [(); 5].map(|()| free_address());
    let mut settings = "[supervisord]\nnodaemon=true\nsilent=true\n[unix_http_server]\nfile=%(here)s/control.sock\n\
        [supervisorctl]\nserverurl=unix://%(here)s/control.sock\n[rpcinterface:supervisor]\n\
        supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
        .to_owned();
    let app = |address: std::net::SocketAddr| format!("/usr/bin/python3 app.py {}", address.port());
    for (name, command) in [
        ("shop-web", app(web)),
        ("shop-cart", app(cart)),
        ("shop-jobs", app(jobs) + "\nautorestart=false"),
        ("other", app(other)),
        (
            "shop-cache",
            format!(
                "redis-server --bind 127.0.0.1 --port {} --save ''",
                cache.port()
            ),
        ),
    ] {
        settings += &format!(
            "[program:{name}]\nstdout_logfile={name}.log\nstderr_logfile=NONE\ncommand={command}\n"
        );
    }
    fs::write(host.daemon.path("supervisord.conf"), settings).unwrap();
    host.start("supervisord -c supervisord.conf");
    host.daemon.launch().await;
    let _load = [web, cart].map(|it| Load::on(it, 10));
    host.settle("shop-web").await;

    let checked = String::from_utf8(host.daemon.cli(&["check"]).await.stdout).unwrap();
    for line in [
        "shop-web: restart (auto), by supervisord",
        "shop-cache: nothing, since a store or a name server needs its exact name",
        "FAIL  heal typo: it matches no",
    ] {
        assert!(checked.contains(line), "{checked}");
    }
    assert_eq!(host.service("other", |_| true).await["remedies"], json!([]));

    host.touch("hang", web);
    host.run("supervisorctl -c supervisord.conf stop shop-cart")
        .await;
    host.run("supervisorctl -c supervisord.conf signal KILL shop-jobs")
        .await;
    for (name, cause) in [("shop-web", "hung"), ("shop-jobs", "crash")] {
        let incident = host.incident(name, |it| it["state"] == "resolved").await;
        assert_eq!(actions(&incident), [format!("restart {name} succeeded")]);
        assert_eq!(incident["cause"]["kind"], cause);
    }
    host.state("shop-cart", "stopped").await;
    host.run("supervisorctl -c supervisord.conf start shop-cart")
        .await;
    host.state("shop-cart", "healthy").await;
    assert_eq!(
        host.incidents_of("shop-cart").await,
        Vec::<serde_json::Value>::new()
    );

    let sql = "SELECT service, kind, is_deploy FROM lifecycle ORDER BY service, time";
    let expected = json!([
        {"service": "shop-cart", "kind": "stop", "is_deploy": false},
        {"service": "shop-cart", "kind": "start", "is_deploy": true},
        {"service": "shop-jobs", "kind": "start", "is_deploy": false},
        {"service": "shop-web", "kind": "start", "is_deploy": false},
    ]);
    let recorded = until("the record", async || {
        Some(host.daemon.sql(sql).await).filter(|it| it[3].is_object())
    });
    assert_eq!(recorded.await, expected);
}
