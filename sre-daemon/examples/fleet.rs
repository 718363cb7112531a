//! What a fleet costs NATS: the fleet's own code for many hosts of 10 services, with made-up calls.
//!
//! `cargo run -p sre-daemon --example fleet -- 1000` needs `nats-server` on PATH.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sre_capture::{EdgeTraffic, Traffic};
use sre_daemon::config::Config;
use sre_daemon::fleet::{Fleet, FleetMember};
use sre_daemon::inventory::Providers;
use sre_model::{Announcement, Health, Tick};

const SERVICES: usize = 10;
/// Each host calls this many others, and has a replica in a group of this size.
const NEIGHBOURS: usize = 3;
const SETTLING: u64 = 15;
const MEASURED: u64 = 15;

fn address(host: usize, service: usize) -> String {
    format!("10.0.{}.{}:{}", host / 250, host % 250 + 1, 8000 + service)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let hosts: usize = std::env::args().nth(1).map_or(Ok(1000), |it| it.parse())?;
    let free_port = || {
        anyhow::Ok(
            std::net::TcpListener::bind("127.0.0.1:0")?
                .local_addr()?
                .port(),
        )
    };
    let (port, monitor, folder) = (free_port()?, free_port()?, tempfile::tempdir()?);
    let mut server = Command::new("nats-server");
    server
        .args(format!("-js -a 127.0.0.1 -p {port} -m {monitor} -sd").split(' '))
        .arg(folder.path());
    let _server = tokio::process::Command::from(server)
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;

    let mut members = Vec::new();
    for host in 0..hosts {
        let mut text = format!("[fleet]\nnats = '127.0.0.1:{port}'\nhost = 'host-{host}'\n");
        for service in 0..SERVICES {
            text += &format!(
                "[[service]]\nname = 'service-{service}'\naddress = '{}'\n",
                address(host, service)
            );
        }
        let config = Config::parse(
            &format!("{text}replica_group = 'group-{}'", host / NEIGHBOURS),
            &folder.path().join("config"),
        )?;
        let fleet = config
            .fleet
            .as_ref()
            .map(|settings| Fleet::join(settings, &config));
        members.extend(fleet.map(|fleet| {
            (
                FleetMember::new(fleet),
                Providers::written().survey(config.into()),
            )
        }));
    }
    let (mut counts, mut named, mut seconds) =
        (Vec::new(), 0, tokio::time::interval(Duration::from_secs(1)));
    for second in 0..=SETTLING + MEASURED {
        seconds.tick().await;
        if [SETTLING, SETTLING + MEASURED].contains(&second) {
            let figures = reqwest::Client::builder()
                .no_proxy()
                .build()?
                .get(format!("http://127.0.0.1:{monitor}/varz"))
                .send()
                .await?;
            counts.push((Instant::now(), figures.json::<serde_json::Value>().await?));
        }
        named = 0;
        for (host, (member, inventory)) in members.iter_mut().enumerate() {
            let call = |step| EdgeTraffic {
                caller: "service-0".into(),
                callee: address((host + step) % hosts, 1),
                address: address((host + step) % hosts, 1).parse().ok(),
                external: true,
                ..EdgeTraffic::default()
            };
            let mut traffic = Traffic {
                edges: (1..=NEIGHBOURS).map(call).collect(),
                ..Traffic::default()
            };
            named += member.listen(&mut traffic, inventory).callees.len();
            let own = inventory.services().iter().map(|it| Announcement {
                host: inventory.config.host(),
                service: it.name.clone(),
                health: Health::Healthy,
                ..Announcement::default()
            });
            member.announce(own.collect(), [].iter(), &Tick::default(), inventory);
        }
    }
    let rate = |name: &str| {
        let count = |at: usize| counts[at].1[name].as_f64().unwrap_or_default();
        (count(1) - count(0)) / (counts[1].0 - counts[0].0).as_secs_f64()
    };
    println!(
        "{hosts} hosts named {named} of {} callees.",
        hosts * NEIGHBOURS
    );
    println!(
        "NATS took in {:.0} messages and {:.0} bytes a second.",
        rate("in_msgs"),
        rate("in_bytes")
    );
    println!(
        "Each host received {:.2} messages and {:.0} bytes a second.",
        rate("out_msgs") / hosts as f64,
        rate("out_bytes") / hosts as f64
    );
    Ok(())
}
