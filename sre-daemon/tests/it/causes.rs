//! Real faults, the causes that they are given, and the remedies that fit those.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{Daemon, TOKEN, actions, checkout, free_address, until};
use crate::site::{Load, MARIADB_CLIENT, Site, listening, mariadb, postgres, restart};

const BRIEF: &str = "[policy]\npatience = '3s'\nverify = '3s'\ngrace = '8s'\n";

fn runbook(name: &str) -> String {
    checkout()
        .join("packaging/runbooks")
        .join(name)
        .display()
        .to_string()
}

fn summary(incident: &Value) -> &str {
    incident["cause"]["summary"].as_str().unwrap()
}

#[tokio::test]
async fn a_bad_change_is_named_with_its_log_line_and_rolled_back_in_place_of_a_restart() {
    let (mut site, address) = (Site::new(), free_address());
    site.write("app.release", "good");
    let (app, _load) = (site.app("app", address, None).await, Load::on(address, 20));
    let rollback = "watch_files = ['app.release']\nrollback = { command = ['sh', '-c', 'echo -n good >app.release'] }\nmodes = { rollback = 'approve' }";
    site.watch(&format!("{BRIEF}{app}{}{rollback}", restart("app")))
        .await;
    site.settle("app").await;
    site.write("app.release", "bad");

    let waiting = site
        .incident("app", |it| {
            it["state"] == "awaiting_approval" && !it["logs"].is_null()
        })
        .await;
    assert_eq!(waiting["cause"]["kind"], "bad_change");
    assert!(
        summary(&waiting).ends_with("app.release changed"),
        "{waiting}"
    );
    assert_eq!(
        waiting["logs"][0]["pattern"],
        "ERROR request <*> failed: unexpected end in app.conf on line 12"
    );
    assert_eq!(
        waiting["actions"][0]["preview"]["command"],
        "sh -c \"echo -n good >app.release\""
    );
    site.daemon
        .says(&["approve", "1", "--action", "rollback"])
        .await;
    assert_eq!(
        actions(&site.resolved("app").await),
        ["rollback app succeeded"]
    );
    assert_eq!(site.restarts(), "");

    let changes = site.daemon.get("/services/app/changes").await;
    let first = changes.as_array().unwrap().last().unwrap();
    assert!(
        first["error_rate_before"].as_f64() < Some(0.1)
            && first["error_rate_after"].as_f64() > Some(0.3),
        "{changes}"
    );
    let report = site.daemon.says(&["report"]).await;
    assert!(
        report.contains("bad_change") && report.contains("rollback of app (succeeded)"),
        "{report}"
    );
    site.daemon.stop().await;
    // Stopping writes the last requests, which may move the availability above the incidents.
    let (_, incidents) = report.split_once("root cause").unwrap();
    let later = site.daemon.says(&["report"]).await;
    assert!(later.ends_with(incidents), "{later}");
}

#[tokio::test]
async fn a_restart_of_the_same_is_no_change_and_a_new_script_is_one() {
    let (mut site, address) = (Site::new(), free_address());
    let app = site.app("app", address, None).await;
    site.watch(&app).await;
    for (deploys, script) in [(1, "true"), (2, "echo >>app.py")] {
        site.service("app", |it| it["limits"][0].is_object()).await;
        assert!(site.sh(&format!("{script}; ./control restart app")));
        let sql = format!("SELECT count(*) >= {deploys} AS seen FROM deploys");
        until("the new process", async || {
            (site.daemon.sql(&sql).await[0]["seen"] == true).then_some(())
        })
        .await;
    }
    let what = format!("{} changed", site.path("app.py").display());
    assert_eq!(
        site.daemon.sql("SELECT what FROM changes").await,
        json!([{"what": what}])
    );
}

#[tokio::test]
async fn a_service_out_of_descriptors_is_said_to_be_and_restarted() {
    let (mut site, address) = (Site::new(), free_address());
    let (app, _load) = (site.app("app", address, None).await, Load::on(address, 20));
    assert!(site.sh("prlimit --pid $(cat app.pid) --nofile=64"));
    site.watch(&format!("{BRIEF}{app}{}", restart("app"))).await;
    site.settle("app").await;
    site.write("app.leak", "");
    let incident = site.resolved("app").await;
    assert!(
        incident["cause"]["kind"] == "descriptors"
            && summary(&incident).ends_with("of 64 descriptors open"),
        "{incident}"
    );
    assert_eq!(actions(&incident), ["restart app succeeded"]);
    let most = site
        .daemon
        .sql("SELECT max(value) AS share FROM signals WHERE signal = 'descriptors_used'")
        .await;
    assert!(most[0]["share"].as_f64() >= Some(0.95));
}

#[tokio::test]
async fn a_full_disk_gets_its_runbooks_in_turn_and_one_that_did_nothing_is_undone() {
    let (mut site, address) = (Site::new(), free_address());
    site.write("app.writes", "");
    fs::create_dir(site.path("disk")).unwrap();
    site.run("app", &format!("exec unshare --mount sh -c 'mount -t tmpfs -o size=64m none disk && exec python3 app.py app {address}'"));
    listening(address).await;
    let (disk, _load) = (
        format!("/proc/{}/cwd/disk", site.read("app.pid").trim()),
        Load::on(address, 20),
    );
    let runbooks = format!(
        "[[service.runbook]]\nname = 'idle'\nwhen = ['disk_full']\ncommand = ['sh', '-c', 'cat >given']\nundo = ['touch', 'undone']
         [[service.runbook]]\nname = 'trim'\nwhen = ['disk_full']\ncommand = ['{}', '{disk}', '*.gz']",
        runbook("free-disk")
    );
    site.watch(&format!(
        "{BRIEF}[[service]]\nname = 'app'\naddress = '{address}'\n{}{runbooks}",
        restart("app")
    ))
    .await;
    site.settle("app").await;
    assert!(site.sh(&format!("! cat /dev/zero 2>/dev/null >{disk}/old.gz")));

    let incident = site.resolved("app").await;
    assert!(
        summary(&incident).contains("/disk, where 67 of 67 MB are used"),
        "{incident}"
    );
    assert_eq!(
        actions(&incident),
        ["runbook app failed", "runbook app succeeded"]
    );
    assert_eq!(
        serde_json::from_str::<Value>(&site.read("given")).unwrap()["cause"]["kind"],
        "disk_full"
    );
    assert!(site.path("undone").exists() && site.restarts().is_empty());
}

#[tokio::test]
async fn with_no_remedy_that_fits_it_names_the_line_to_add_and_a_person_can_propose_another() {
    let (mut site, address) = (Site::new(), free_address());
    site.write("app.release", "good");
    let (app, _load) = (site.app("app", address, None).await, Load::on(address, 20));
    site.watch(&format!(
        "{BRIEF}{app}{}watch_files = ['app.release']",
        restart("app")
    ))
    .await;
    site.settle("app").await;
    site.write("app.release", "bad");
    let held = site
        .incident("app", |it| it["suggestion"].is_string())
        .await;
    assert!(
        held["suggestion"]
            .as_str()
            .unwrap()
            .contains("rollback = { command")
    );
    let (status, _) = site
        .daemon
        .post(
            "/incidents/1/propose",
            TOKEN,
            &json!({"action": "rollback"}),
        )
        .await;
    assert_eq!(status, 409);
    assert_eq!(
        site.daemon.says(&["propose", "1", "restart"]).await,
        "Incident 1. Awaiting approval to restart app.\n"
    );
    assert_eq!(site.restarts(), "");
    site.daemon.says(&["approve", "1"]).await;
    until("the restart", async || {
        (site.restarts() == "app").then_some(())
    })
    .await;
}

#[tokio::test]
async fn the_example_runbooks_end_an_idle_transaction_only_when_it_blocks_another() {
    let site = Site::new();
    mariadb(&site, "--skip-networking").await;
    let options = postgres(&site, free_address()).await;
    let databases = [
        (
            "mariadb",
            format!("mariadb {MARIADB_CLIENT} shop"),
            format!("{} {MARIADB_CLIENT}", runbook("end-mariadb-blocker")),
        ),
        (
            "postgres",
            format!("psql {options}"),
            format!("{} {options}", runbook("end-postgres-blocker")),
        ),
    ];
    for (name, client, _) in &databases {
        site.run(
            &format!("{name}-holder"),
            &format!(
                "(echo 'BEGIN; UPDATE t SET n = 2; \\! touch {name}.held'; sleep 600) | {client}"
            ),
        );
    }
    for (name, client, end) in &databases {
        site.until_sh(&format!("test -e {name}.held")).await;
        assert!(!site.sh(end));
        site.run(
            &format!("{name}-waiter"),
            &format!("echo 'UPDATE t SET n = 3' | {client} && touch {name}.done"),
        );
    }
    for (name, _, end) in &databases {
        // InnoDB's tables of locks are renewed only after a pause.
        site.until_sh(&format!("sleep 0.3; {end}")).await;
        site.until_sh(&format!("test -e {name}.done")).await;
    }
}

#[tokio::test]
async fn an_expired_certificate_is_named_and_its_runbook_renews_it() {
    let (mut site, address) = (Site::new(), free_address());
    let issue = |days: i32| {
        format!(
            "openssl req -new -key key.pem -subj /CN=shop | openssl x509 -req -key key.pem -days {days} -out cert.pem"
        )
    };
    assert!(site.sh(&format!(
        "openssl ecparam -genkey -name prime256v1 -out key.pem && {}",
        issue(0)
    )));
    let server = format!(
        "listen {address} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; return 200;"
    );
    site.write("nginx.conf", &format!("daemon off; pid nginx.pid; events {{}} http {{ access_log off; server {{ {server} }} }}"));
    site.run("nginx", "exec nginx -p $HERE -c nginx.conf -e stderr");
    listening(address).await;
    let renew = format!(
        "runbook = [{{ name = 'renew', when = ['certificate'], command = ['sh', '-c', '{}; kill -HUP $(cat nginx.pid)'] }}]",
        issue(90)
    );
    site.watch(&format!("{BRIEF}[[service]]\nname = 'web'\nprotocol = 'https'\naddress = '{address}'\nhealth = '/'\n{renew}")).await;
    let incident = site.resolved("web").await;
    assert!(
        summary(&incident).starts_with("web serves a certificate that expired"),
        "{incident}"
    );
    assert_eq!(actions(&incident), ["runbook web succeeded"]);
    let days = site
        .daemon
        .sql("SELECT round(max(value)) AS days FROM signals WHERE signal = 'certificate_days'")
        .await;
    assert_eq!(days, json!([{"days": 90.0}]));
}

#[tokio::test]
async fn a_change_that_sends_calls_astray_is_the_callers_doing() {
    let (mut site, [front, back, nowhere]) = (Site::new(), [(); 3].map(|()| free_address()));
    let app = site.app("app", back, None).await;
    let settings = |to| {
        format!(
            "daemon off; pid nginx.pid; events {{}} http {{ access_log off; server {{ listen {front}; location / {{ proxy_pass http://{to}; }} }} }}"
        )
    };
    ["nginx.conf", "previous.conf"]
        .iter()
        .for_each(|name| site.write(name, &settings(back)));
    site.run("nginx", "exec nginx -p $HERE -c nginx.conf -e stderr");
    listening(front).await;
    let (_load, reload) = (Load::on(front, 20), "kill -HUP $(cat nginx.pid)");
    let rollback = format!(
        "watch_files = ['nginx.conf']\nrollback = {{ command = ['sh', '-c', 'cp previous.conf nginx.conf; {reload}'] }}"
    );
    site.watch(&format!(
        "{BRIEF}{app}[[service]]\nname = 'nginx'\naddress = '{front}'\n{}{rollback}",
        restart("nginx")
    ))
    .await;
    site.settle("nginx").await;
    site.write("nginx.conf", &settings(nowhere));
    assert!(site.sh(reload));
    let incident = site.resolved("nginx").await;
    assert_eq!(
        (&incident["cause"]["kind"], actions(&incident)),
        (
            &json!("bad_change"),
            vec!["rollback nginx succeeded".into()]
        ),
        "{incident}"
    );
}

#[tokio::test]
async fn a_caller_whose_packets_a_firewall_drops_is_not_restarted() {
    // The rule and all traffic stay in a network that only this thread and its children have.
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
    let mut site = Site::new();
    assert!(site.sh("ip link set lo up"));
    let [web, db] = [free_address(), free_address()];
    let tables = site.app("db", db, None).await + &site.app("web", web, Some(db)).await;
    let _load = Load::on(web, 10);
    site.watch(&format!("{BRIEF}{tables}{}", restart("web")))
        .await;
    site.settle("web").await;
    let rule = format!(
        "add table inet t; add chain inet t out {{ type filter hook output priority 0; }}; add rule inet t out tcp dport {} drop",
        db.port()
    );
    assert!(site.sh(&format!("nft '{rule}'")));
    let incident = site
        .incident("web", |it| it["actions"][0].is_object())
        .await;
    assert!(
        incident["cause"]["kind"] == "network" && summary(&incident).contains(&db.to_string()),
        "{incident}"
    );
    assert_eq!(actions(&incident), ["alert web done"]);
}

#[tokio::test]
async fn a_database_with_a_client_is_asked_who_holds_the_lock() {
    let (mut site, [my, pg]) = (Site::new(), [free_address(), free_address()]);
    mariadb(
        &site,
        // Its sessions' clock is then behind the system's.
        &format!(
            "--bind-address=127.0.0.1 --port={} --default-time-zone=-12:30",
            my.port()
        ),
    )
    .await;
    let psql = format!("psql {}", postgres(&site, pg).await);
    let databases = [
        (
            "mariadb",
            format!(
                "mariadb --no-defaults --host=127.0.0.1 --port={} --database=shop",
                my.port()
            ),
            "root",
        ),
        ("postgres", psql, "postgres"),
    ];
    let table = |(name, client, _): &(&str, String, &str)| {
        format!(
            "[[service]]\nname = '{name}'\nsql_client = {:?}\n",
            Vec::from_iter(client.split(' '))
        )
    };
    site.watch(&format!(
        "{BRIEF}[discover]\n{}",
        String::from_iter(databases.iter().map(table))
    ))
    .await;
    for (name, client, _) in &databases {
        let visits = format!(
            "while true; do echo 'UPDATE t SET n = 1' | {client} >/dev/null & sleep 0.3; done"
        );
        site.run(&format!("{name}-visitors"), &visits);
    }
    for (name, client, account) in &databases {
        site.settle(name).await;
        let holder = format!("{name}-holder");
        site.run(
            &holder,
            &format!("(echo 'BEGIN; UPDATE t SET n = 2;'; sleep 600) | {client}"),
        );
        let incident = site
            .incident(name, |it| {
                it["cause"].to_string().contains("is held by session")
            })
            .await;
        assert_eq!(incident["cause"]["kind"], "lock_wait");
        assert!(
            summary(&incident).contains(&format!("of {account:?}, idle in a transaction")),
            "{incident}"
        );
        site.control("kill", &holder);
    }
}

#[tokio::test]
async fn a_store_whose_table_names_its_protocol_keeps_its_restart() {
    let table = "[[service]]\nname = 'cache'\nprotocol = 'redis'\nrestart = { command = ['true'] }";
    let daemon = Daemon::start(table).await;
    assert_eq!(
        daemon.get("/services").await[0]["remedies"],
        json!(["restart"])
    );
}
