//! The processes that the capture tests need beside their own.
//!
//! - `relay ADDRESS` serves HTTP and prints its address. A request's `x-do` header lists steps:
//!   `work=MS`, or `call=A+B` for parallel calls on kept connections.
//! - `watch CGROUP ADDRESS` captures, and answers each line of input with its running totals.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use sre_capture::{Capture, Settings, Target};
use sre_wire::Protocol;

type Peer = BufReader<TcpStream>;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let result = match &arguments[..] {
        [mode, address] if mode == "relay" => relay(address),
        [mode, cgroup, address] if mode == "watch" => watch(cgroup, address),
        _ => Err("usage: relay ADDRESS | watch CGROUP ADDRESS".into()),
    };
    if let Err(error) = &result {
        println!("{error}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn watch(cgroup: &str, address: &str) -> Result<(), Box<dyn Error>> {
    let capture = Capture::start(Settings {
        cgroup: Some(cgroup.into()),
        poll_mark: "fixture".to_owned(),
        targets: vec![Target {
            name: "web".to_owned(),
            addresses: vec![address.parse()?],
            published: Vec::new(),
            pids: Vec::new(),
            netns: None,
            protocol: Protocol::Http,
            routes: Vec::new(),
            long_poll_routes: Vec::new(),
            route_parameters: Vec::new(),
            max_routes: 100,
            max_overhead: None,
            statements: false,
        }],
    })?;
    println!("ready");
    let mut totals: BTreeMap<String, u64> = BTreeMap::new();
    for _ in io::stdin().lines() {
        let traffic = capture.take();
        for row in traffic.routes {
            *totals.entry(format!("{:?}", row.outcome)).or_default() += row.duration.count();
        }
        for (reason, count) in traffic.lost {
            *totals.entry(reason.to_owned()).or_default() += count;
        }
        totals.insert("waiting".to_owned(), traffic.services[0].waiting.into());
        let pairs: Vec<String> = totals
            .iter()
            .map(|(name, n)| format!("{name}={n}"))
            .collect();
        println!("{}", pairs.join(" "));
    }
    Ok(())
}

fn relay(address: &str) -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind(address)?;
    println!("{}", listener.local_addr()?);
    for client in listener.incoming() {
        let client = BufReader::new(client?);
        thread::spawn(move || serve(client));
    }
    Ok(())
}

fn serve(mut client: Peer) -> io::Result<()> {
    let mut kept: HashMap<String, Peer> = HashMap::new();
    loop {
        let head = read_head(&mut client)?;
        let steps = head.lines().find_map(|line| line.strip_prefix("x-do: "));
        let mut steps = steps.unwrap_or_default().split_whitespace();
        let status = match steps.try_for_each(|step| perform(step, &mut kept)) {
            Ok(()) => 200,
            Err(_) => 502,
        };
        let reply = format!("HTTP/1.1 {status} Done\r\ncontent-length: 0\r\n\r\n");
        client.get_mut().write_all(reply.as_bytes())?;
    }
}

fn perform(step: &str, kept: &mut HashMap<String, Peer>) -> io::Result<()> {
    match step.split_once('=') {
        Some(("work", ms)) => thread::sleep(Duration::from_millis(ms.parse().expect("a number"))),
        Some(("call", addresses)) => {
            let mut called: Vec<(&str, Peer)> = Vec::new();
            for address in addresses.split('+') {
                let connect = || TcpStream::connect(address).map(BufReader::new);
                let mut peer = kept.remove(address).map_or_else(connect, Ok)?;
                peer.get_mut()
                    .write_all(b"GET /called HTTP/1.1\r\nhost: test\r\n\r\n")?;
                called.push((address, peer));
            }
            for (address, mut peer) in called {
                read_head(&mut peer)?;
                kept.insert(address.to_owned(), peer);
            }
        }
        _ => panic!("unknown step {step}"),
    }
    Ok(())
}

fn read_head(peer: &mut Peer) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if peer.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
