//! Each request is counted once, with its own reply, route and times.

mod common;

use std::io::{IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use common::*;

const PAUSE: Duration = Duration::from_millis(200);
const PAUSE_MS: f64 = 200.0;

fn head(status: u16, length: usize) -> String {
    format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n")
}

#[test]
fn kept_alive_and_pipelined_requests_pair_with_their_own_replies() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    (0..50).for_each(|_| pair.exchange(GET, OK));
    let requests = [get("/a"), get("/b"), get("/c")].concat();
    let replies = [head(201, 0), head(503, 0), head(202, 0)].concat();
    pair.exchange(requests.repeat(400), replies.repeat(400));
    stage.watch.expect(&[
        ("web GET / 200", 50),
        ("web GET /a 201", 400),
        ("web GET /b 503", 400),
        ("web GET /c 202", 400),
    ]);
}

#[test]
fn messages_may_be_split_at_any_byte() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    for at in 0..OK.len() {
        let (request, reply) = (GET.split_at(at % GET.len()), OK.split_at(at));
        pair.request(request.0);
        pair.exchange(request.1, reply.0);
        pair.reply(reply.1);
    }
    stage.watch.expect(&[("web GET / 200", OK.len() as u64)]);
}

#[test]
fn a_length_is_found_behind_16_kb_of_headers() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    let padding = format!("cookie: {}\r\n", "c".repeat(16 << 10));
    pair.exchange(
        format!("POST /big HTTP/1.1\r\n{padding}content-length: 3\r\n\r\nabc"),
        format!("HTTP/1.1 201 X\r\n{padding}content-length: 2\r\n\r\nok"),
    );
    pair.exchange(GET, OK);
    stage
        .watch
        .expect(&[("web POST /big 201", 1), ("web GET / 200", 1)]);
}

#[test]
fn interim_bodiless_chunked_and_closing_replies_give_their_final_status() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    pair.exchange(
        "PUT /upload HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n",
        "HTTP/1.1 100 Continue\r\n\r\n",
    );
    pair.exchange(
        "data",
        format!("HTTP/1.1 103 Early Hints\r\n\r\n{}", head(201, 0)),
    );
    pair.exchange("HEAD /head HTTP/1.1\r\n\r\n", head(200, 500));
    pair.exchange(get("/empty"), "HTTP/1.1 204 No Content\r\n\r\n");
    pair.exchange(get("/cached"), head(304, 500));
    pair.exchange(
        get("/chunks"),
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nsum: 1\r\n\r\n",
    );
    pair.exchange(
        "GET /old HTTP/1.0\r\n\r\n",
        "HTTP/1.0 500 Oops\r\n\r\nuntil the end",
    );
    pair.server.shutdown(Shutdown::Write).unwrap();
    stage.watch.expect(&[
        ("web PUT /upload 201", 1),
        ("web HEAD /head 200", 1),
        ("web GET /empty 204", 1),
        ("web GET /cached 304", 1),
        ("web GET /chunks 200", 1),
        ("web GET /old 500", 1),
    ]);
}

#[test]
fn a_slow_client_and_a_slow_body_stretch_the_duration_but_not_the_first_byte() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    let started = Instant::now();
    pair.request("POST /slow HTTP/1.1\r\ncontent-length: 2\r\n\r\na");
    sleep(PAUSE);
    assert_eq!(stage.watch.take().load("web").waiting, 0);
    let sent = Instant::now();
    pair.request("b");
    sleep(PAUSE);
    pair.reply(head(200, 2));
    let answered_ms = sent.elapsed().as_secs_f64() * 1e3;
    sleep(PAUSE);
    assert_eq!(stage.watch.take().load("web").waiting, 0);
    pair.reply("ok");
    let whole_ms = started.elapsed().as_secs_f64() * 1e3;

    let (duration, first_byte) = stage
        .watch
        .expect(&[("web POST /slow 200", 1)])
        .times("/slow");
    assert!(
        (3.0 * PAUSE_MS..=whole_ms).contains(&duration.total_ms()),
        "{duration:?}"
    );
    assert!(
        (PAUSE_MS..=answered_ms).contains(&first_byte.total_ms()),
        "{first_byte:?}"
    );
}

#[test]
fn a_body_of_declared_length_is_not_copied() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    let body = vec![b'x'; 8 << 20];
    pair.request(format!(
        "POST /both HTTP/1.1\r\ncontent-length: {}\r\n\r\n",
        body.len()
    ));
    stage.watch.take();
    // The next message shares a segment with the end of the skipped body.
    pair.exchange([&body, GET.as_bytes()].concat(), head(200, body.len()));
    stage.watch.take();
    pair.reply([&body, OK.as_bytes()].concat());
    let seen = stage
        .watch
        .expect(&[("web POST /both 200", 1), ("web GET / 200", 1)]);
    assert!(seen.copied_bytes < 64 << 10, "{}", seen.copied_bytes);
}

#[test]
fn sendfile_from_nginx_is_counted() {
    let (cgroup, address) = (Cgroup::new(), free_address());
    let nginx = cgroup.nginx(&format!("sendfile on; server {{ listen {address}; }}"));
    std::fs::write(nginx.folder.path().join("film"), vec![7; 20 << 20]).unwrap();
    std::fs::write(nginx.folder.path().join("note"), OK).unwrap();
    let mut watch = Watch::start(&cgroup, vec![target("web", address)]);
    let client = TcpStream::connect(address).unwrap();
    for _ in 0..3 {
        assert_eq!(call(&client, &get("/film")), 200);
        assert_eq!(call(&client, &get("/note")), 200);
        watch.take();
    }
    let seen = watch.expect(&[("web GET /film 200", 3), ("web GET /note 200", 3)]);
    assert_eq!(seen.load("web").listener_pid, Some(nginx.master.child.id()));
}

#[test]
fn writev_with_hundreds_of_parts_is_read_whole() {
    let mut stage = Stage::new();
    let mut pair = stage.connect();
    let chunks = "5\r\nhello\r\n".repeat(300);
    let reply = format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{chunks}0\r\n\r\n");
    let parts: Vec<IoSlice> = reply.as_bytes().chunks(4).map(IoSlice::new).collect();
    pair.request(get("/parts"));
    assert_eq!(pair.server.write_vectored(&parts).unwrap(), reply.len());
    pair.client.read_exact(&mut vec![0; reply.len()]).unwrap();
    pair.exchange(GET, OK);
    stage
        .watch
        .expect(&[("web GET /parts 200", 1), ("web GET / 200", 1)]);
}

#[test]
fn a_body_that_looks_like_a_message_is_not_counted() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    let (request, reply) = (get("/inner"), head(500, 0));
    pair.request(format!(
        "POST /outer HTTP/1.1\r\ncontent-length: {}\r\n\r\n",
        request.len()
    ));
    pair.exchange(request, head(200, reply.len()));
    pair.reply(reply);
    pair.exchange(GET, OK);
    stage
        .watch
        .expect(&[("web POST /outer 200", 1), ("web GET / 200", 1)]);
}

#[test]
fn routes_are_templated_bounded_and_configurable() {
    let mut stage = Stage::with(|web| web.routes = vec!["/teams/{team}/wiki".to_owned()]);
    let pair = stage.connect();
    for path in [
        "/orders/17",
        "/orders/0b9f6c1e-52a4-4f0d-9d57-3c1a2b7e8f90",
        "/api/v1.2/items",
        "/teams/red/wiki",
        "http://example.test/orders/18?page=2",
    ] {
        pair.exchange(get(path), OK);
    }
    stage.watch.expect(&[
        ("web GET /orders/{id} 200", 3),
        ("web GET /api/v1.2/items 200", 1),
        ("web GET /teams/{team}/wiki 200", 1),
    ]);

    let word = |n: u32| -> String {
        let digits = n.to_string().into_bytes().into_iter();
        digits
            .map(|digit| char::from(digit - b'0' + b'm'))
            .collect()
    };
    for hundred in 0..100 {
        let paths = (0..100).map(|n| get(&format!("/users/{}", word(hundred * 100 + n))));
        pair.exchange(paths.collect::<String>(), OK.repeat(100));
    }
    pair.exchange(get("/checkout"), OK);
    let requests = stage.watch.until(|seen| seen.total() == 10_006).requests();
    assert!(requests.len() <= 100, "{requests:?}");
    assert_eq!(requests["web GET /checkout 200"], 1);
}

#[test]
fn secrets_never_leave_the_capture() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    pair.exchange(
        "POST /login;session=hunter2?key=hunter2 HTTP/1.1\r\nauthorization: hunter2\r\n\
         content-length: 7\r\n\r\nhunter2",
        "HTTP/1.1 200 hunter2\r\nset-cookie: hunter2\r\ncontent-length: 7\r\n\r\nhunter2",
    );
    pair.exchange(get("http://me:hunter2@example.test/login#hunter2"), OK);
    let seen = stage
        .watch
        .expect(&[("web POST /login 200", 1), ("web GET /login 200", 1)]);
    assert!(!format!("{seen:?}").contains("hunter2"));
}

#[test]
fn the_daemons_polls_are_left_out() {
    let mut stage = Stage::new();
    let pair = stage.connect();
    let poll = |mark: &str| format!("GET /health HTTP/1.1\r\nx-sre-poll: {mark}\r\n\r\n");
    pair.request(poll(POLL_MARK));
    assert_eq!(stage.watch.take().load("web").waiting, 0);
    pair.reply(head(500, 0));
    pair.exchange(poll("a guess"), OK);
    stage.watch.expect(&[("web GET /health 200", 1)]);
}

#[test]
fn clients_are_told_apart_and_a_proxy_header_names_the_real_one() {
    let mut stage = Stage::new();
    let (direct, proxied) = (stage.connect(), stage.connect());
    let busy = "HTTP/1.1 503 Busy\r\nRetry-After: 5\r\ncontent-length: 0\r\n\r\n";
    direct.exchange(GET, OK);
    direct.exchange(
        format!("GET / HTTP/1.1\r\nx-sre-poll: {POLL_MARK}\r\n\r\n"),
        busy,
    );
    proxied.exchange(
        format!("PROXY TCP4 192.0.2.7 127.0.0.1 9 80\r\n{GET}"),
        busy,
    );
    proxied.request(GET);

    let seen = stage.watch.take();
    assert_eq!(seen.count(|row| row.intended), 1);
    let load = seen.load("web");
    let clients: Vec<String> = (load.clients.iter())
        .map(|c| {
            format!(
                "{} {} {} {}",
                c.address.unwrap(),
                c.requests,
                c.errors,
                c.waiting
            )
        })
        .collect();
    assert_eq!(clients, ["192.0.2.7 1 1 1", "127.0.0.1 1 0 0"]);
    assert!(load.pids.contains(&std::process::id()));
}
