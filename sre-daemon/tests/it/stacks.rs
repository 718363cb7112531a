//! Where real programs are stuck, by function, file and line.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::{READ_TOKEN, TOKEN, actions, checkout, free_address, until};
use crate::site::{Load, Site, listening, restart};

/// With the game day's servers in its folder.
pub fn with_billing() -> Site {
    let (site, sources) = (Site::new(), checkout().join("services/real/threads"));
    assert!(site.sh(&format!("cp {}/[Bb]illing.* .", sources.display())));
    site
}

/// `command` takes a port. Returns the service's address, and the start of its table.
pub async fn start(site: &Site, name: &str, command: &str) -> (SocketAddr, String) {
    let address = free_address();
    site.run(name, &format!("exec {command} {}", address.port()));
    listening(address).await;
    (
        address,
        format!("[[service]]\nname = '{name}'\naddress = '{address}'\n"),
    )
}

async fn ask(address: SocketAddr, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let request = format!("GET {path} HTTP/1.0\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

/// What `sre-daemon stacks` prints, once its first line has these words.
async fn until_said(site: &Site, name: &str, words: &str) -> String {
    until(&format!("{words} in {name}"), async || {
        let output = site.daemon.cli(&["stacks", name]).await.stdout;
        let text = String::from_utf8(output).ok()?;
        text.lines().next()?.contains(words).then_some(text)
    })
    .await
}

fn line_of(site: &Site, file: &str, text: &str) -> usize {
    1 + site
        .read(file)
        .lines()
        .position(|it| it.contains(text))
        .unwrap()
}

#[tokio::test]
async fn native_code_is_named_with_or_without_frame_pointers_and_does_not_notice() {
    let mut site = with_billing();
    let builds = [
        ("lean", "-O2 -g -fomit-frame-pointer"),
        ("framed", "-O0 -fno-asynchronous-unwind-tables"),
        ("stripped", "-O2 -s"),
    ];
    let (mut tables, mut addresses) = (String::new(), Vec::new());
    for (name, options) in builds {
        assert!(site.sh(&format!("cc {options} -pthread -o {name} billing.c")));
        let (address, table) = start(&site, name, &format!("./{name}")).await;
        tables += &table;
        addresses.push(address);
    }
    site.watch(&tables).await;
    until_said(&site, "lean", "All its threads wait for work").await;

    let mut silent = TcpStream::connect(addresses[0]).await.unwrap();
    until_said(&site, "lean", "1 of 8 threads waits in `serve`").await;
    silent.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    silent.read_to_string(&mut reply).await.unwrap();
    assert!(reply.ends_with("paid"), "{reply}");

    let mut held = Vec::new();
    for address in addresses {
        for _ in 0..3 {
            held.push(ask(address, "/deadlock").await);
        }
    }
    let line = line_of(&site, "billing.c", "void settle") + 1;
    until_said(&site, "lean", "2 of 8 threads wait in `serve`").await;
    let lean = site.daemon.says(&["stacks", "lean"]).await;
    assert!(
        lean.contains(&format!("billing.c:{line})\n    serve (")),
        "{lean}"
    );
    let framed = until_said(&site, "framed", "2 of 8 threads wait in `serve` (framed)").await;
    assert!(
        framed.contains("settle (") && framed.contains("work ("),
        "{framed}"
    );
    until_said(&site, "stripped", "threads wait in `stripped+0x").await;
}

#[tokio::test]
async fn the_jvm_and_php_fpm_are_named_by_function_file_and_line() {
    let mut site = with_billing();
    // The JVM's socket is in /tmp, and it has its own there, as under systemd's `PrivateTmp`.
    let java = "unshare --mount --pid --fork --mount-proc sh -c 'mount -t tmpfs none /tmp && exec java -Xint Billing.java $0'";
    let (jvm, mut tables) = start(&site, "jvm", java).await;
    let (front, php) = (free_address(), free_address());
    site.write("index.php", "<?php\nclass Ledger {\n  function settle() {\n    sleep(600);\n  }\n}\n(new Ledger)->settle();\n");
    site.write("fpm.conf", &format!("[global]\nerror_log = $HERE/php.log\n[www]\nlisten = {php}\npm = static\npm.max_children = 3\n"));
    site.write("nginx.conf", &format!(
        "daemon off; user root; pid nginx.pid; events {{}} http {{ access_log off; server {{ listen {front}; location / {{
         fastcgi_pass {php}; include /etc/nginx/fastcgi_params; fastcgi_param SCRIPT_FILENAME $HERE/index.php; }} }} }}"
    ));
    site.run(
        "php",
        "exec $(ls /usr/sbin/php-fpm* | tail -1) --nodaemonize --allow-to-run-as-root -y fpm.conf",
    );
    site.run("nginx", "exec nginx -p $HERE -c nginx.conf -e stderr");
    listening(front).await;
    listening(php).await;
    tables += &format!("[[service]]\nname = 'php'\naddress = '{php}'\n");
    site.watch(&tables).await;

    let _held = (ask(front, "/").await, ask(front, "/").await);
    let text = until_said(
        &site,
        "php",
        "2 of 4 threads wait in `Ledger::settle` (index.php:4)",
    )
    .await;
    assert!(
        text.contains("    sleep\n") && text.contains("index.php:7)"),
        "{text}"
    );

    let _looping = ask(jvm, "/loop").await;
    until_said(&site, "jvm", "runs in `Billing.reconcile` (Billing.java:").await;
    let _waiting = (ask(jvm, "/pay").await, ask(jvm, "/pay").await);
    until_said(
        &site,
        "jvm",
        "threads wait in `Billing.settle` (Billing.java:",
    )
    .await;
    site.control("kill", "jvm");

    let (status, _) = site
        .daemon
        .post("/services/php/stacks", READ_TOKEN, &json!({}))
        .await;
    assert_eq!(status, 403);
    site.configure(&format!("{tables}[stacks]\nenabled = false"));
    site.daemon.signal(nix::sys::signal::Signal::SIGHUP);
    until("the refusal", async || {
        let (_, body) = site
            .daemon
            .post("/services/php/stacks", TOKEN, &json!({}))
            .await;
        body["error"]
            .as_str()?
            .contains("stacks.enabled")
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_deadlock_in_python_is_in_the_cause_the_postmortem_and_an_agents_answer() {
    let mut site = with_billing();
    // Its output goes through a pipe, as under a supervisor.
    let (address, table) = start(
        &site,
        "app",
        "bash -c 'exec python3 billing.py $0 > >(cat) 2>&1'",
    )
    .await;
    let _load = Load::on(address, 20);
    site.watch(&format!(
        "[policy]\npatience = '3s'\nverify = '3s'\n{table}{}",
        restart("app")
    ))
    .await;
    site.settle("app").await;
    let _deadlock = ask(address, "/deadlock").await;

    let incident = site.resolved("app").await;
    assert_eq!(actions(&incident), ["restart app succeeded"]);
    let line = line_of(&site, "billing.py", "def settle") + 1;
    let place = format!("8 of 10 threads wait in `settle` (billing.py:{line})");
    assert!(
        incident["cause"]["summary"]
            .as_str()
            .unwrap()
            .ends_with(&place),
        "{incident}"
    );
    let top = &incident["stacks"][0];
    assert_eq!(
        json!([
            top["share"],
            top["frames"][0]["function"],
            top["frames"][0]["line"]
        ]),
        json!([0.7, "settle", line])
    );
    let postmortem = site.daemon.says(&["incidents", "1"]).await;
    assert!(
        postmortem.contains(&place) && postmortem.contains("name them in its `logs`"),
        "{postmortem}"
    );
    let (_, answer): (_, Value) = site
        .daemon
        .post("/tools/get_incident", TOKEN, &json!({"id": 1}))
        .await;
    assert!(answer.to_string().contains("innermost_first"), "{answer}");
}
