//! Servers that have run out of connections or workers.

use crate::fixture::{free_address, until};
use crate::site::{Load, MARIADB_CLIENT, Site, listening, mariadb, postgres};
use crate::stacks::{start, with_billing};

/// Takes every connection that it can get, with a login that it keeps.
const HOARDER: &str = r#"<?php
$port = $argv[2];
for ($held = [];; usleep(20000)) try {
    $held[] = match ($argv[1]) {
        'mariadb' => new mysqli('127.0.0.1', 'root', '', 'shop', $port),
        'redis' => fsockopen('127.0.0.1', $port),
        'postgres' => login(fsockopen('127.0.0.1', $port)),
    };
    if (count($held) > 150) sleep(600);
} catch (Exception) { if (count($held) > 9) sleep(600); }
function login($socket) {
    $body = pack('N', 3 << 16) . "user\0postgres\0\0";
    fwrite($socket, pack('N', strlen($body) + 4) . $body);
    return $socket;
}
"#;

#[tokio::test]
async fn a_store_with_no_connections_left_names_the_job_that_holds_them() {
    let (mut site, addresses) = (Site::new(), [(); 3].map(|()| free_address()));
    let [of_postgres, of_mariadb, of_redis] = addresses.map(|it| it.port());
    let options = postgres(&site, addresses[0]).await;
    assert!(site.sh(
        "echo 'max_connections = 12' >>postgres/postgresql.conf && ./control restart postgres"
    ));
    mariadb(
        &site,
        &format!("--bind-address=127.0.0.1 --port={of_mariadb} --max-connections=12"),
    )
    .await;
    site.run(
        "redis",
        &format!("exec redis-server --bind 127.0.0.1 --port {of_redis} --save '' --maxclients 12"),
    );
    listening(addresses[2]).await;
    site.write("export.php", HOARDER);
    let stores = [
        (
            "postgres",
            of_postgres,
            format!("psql {options} -c 'SELECT 1'"),
        ),
        (
            "mariadb",
            of_mariadb,
            format!(
                "mariadb {MARIADB_CLIENT} --protocol=tcp -h 127.0.0.1 -P {of_mariadb} -e 'SELECT 1'"
            ),
        ),
        ("redis", of_redis, format!("redis-cli -p {of_redis} GET a")),
    ];
    let mut tables = String::new();
    for (name, port, client) in &stores {
        tables += &format!(
            "[[service]]\nname = '{name}'\naddress = '127.0.0.1:{port}'\nprotocol = '{}'\n",
            name.replace("mariadb", "mysql")
        );
        site.run(
            &format!("{name}-client"),
            &format!("while sleep 0.25; do {client}; done >/dev/null 2>&1"),
        );
    }
    site.watch(&tables).await;
    for (name, port, _) in &stores {
        site.settle(name).await;
        site.run(
            &format!("{name}-job"),
            &format!("exec php export.php {name} {port}"),
        );
    }
    for (name, ..) in stores {
        let holder = until("the job's id", async || {
            site.read(&format!("{name}-job.pid"))
                .trim()
                .parse::<u32>()
                .ok()
        })
        .await;
        let words =
            format!("no connections left, and turns new ones away: export (pid {holder}) holds 1");
        let incident = site
            .incident(name, |it| {
                it["cause"]["summary"].as_str().unwrap().contains(&words)
            })
            .await;
        assert_eq!(incident["cause"]["kind"], "pool_exhausted");
    }
}

#[tokio::test]
async fn an_application_whose_workers_are_all_taken_is_said_to_be_with_its_slow_requests() {
    let mut site = with_billing();
    assert!(site.sh("cc -O2 -g -pthread -o billing billing.c"));
    let (address, table) = start(&site, "app", "./billing").await;
    let _load = Load::on(address, 30);
    site.watch(&table).await;
    site.settle("app").await;
    let client = format!("while :; do curl --silent --noproxy '*' http://{address}/report; done");
    site.run(
        "reports",
        &format!("for _ in $(seq 10); do {client} & done >/dev/null; wait"),
    );
    let incident = site.incident("app", |it| {
        it["cause"]["kind"] == "pool_exhausted" && it["impact"]["app"]["slow"].as_u64() > Some(0)
    });
    let summary = incident.await["cause"]["summary"].to_string();
    assert!(
        summary.contains("all the workers of app are taken"),
        "{summary}"
    );
}
