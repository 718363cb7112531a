//! Requests without a reply: which wait, which are meant to, and whose fault an ending is.

mod common;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use common::*;
use nix::sys::signal::Signal;
use nix::sys::socket::{Backlog, listen};

#[test]
fn an_upgrade_and_an_event_stream_are_one_request_each_and_never_wait() {
    let mut stage = Stage::new();
    let (socket, events) = (stage.connect(), stage.connect());
    socket.exchange(
        "GET /socket HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n",
        "HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\n\r\n",
    );
    events.exchange(
        get("/events"),
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n",
    );
    socket.exchange(GET, OK);
    socket.request(GET);
    events.reply("data: tick\n\n");
    let expected = [("web GET /socket 101", 1), ("web GET /events 200", 1)];
    assert_eq!(stage.watch.expect(&expected).load("web").waiting, 0);
    reset(socket.client);
    drop(events);
    stage.watch.expect(&expected);
}

#[test]
fn a_configured_long_poll_neither_waits_nor_counts_as_latency() {
    let mut stage = Stage::with(|web| web.long_poll_routes = vec!["/inbox/{user}".to_owned()]);
    let (poll, ordinary) = (stage.connect(), stage.connect());
    poll.request(get("/inbox/ann"));
    ordinary.request(GET);
    assert_eq!(stage.watch.take().load("web").waiting, 1);
    poll.reply(OK);
    let seen = stage.watch.expect(&[("web GET /inbox/{user} 200", 1)]);
    assert_eq!(seen.times("/inbox/{user}").1.count(), 0);
}

#[test]
fn a_long_poll_is_learned_and_a_route_that_turns_slow_is_not() {
    const HOLD: Duration = Duration::from_millis(2000);
    let mut stage = Stage::new();
    let (poll, slowed, quick) = (stage.connect(), stage.connect(), stage.connect());
    (0..30).for_each(|_| slowed.exchange(get("/slowed"), OK));
    // Three rounds are enough, unless a busy machine makes the holds unsteady.
    let learned = eventually(|| {
        let started = Instant::now();
        poll.request(get("/poll"));
        slowed.request(get("/slowed"));
        let waiting = stage.watch.take().load("web").waiting;
        quick.exchange(GET, OK);
        assert_eq!(
            stage.watch.take().load("web").waiting,
            1,
            "only /slowed, once / was answered"
        );
        sleep(HOLD.saturating_sub(started.elapsed()));
        poll.reply(OK);
        slowed.reply(OK);
        waiting == 1
    });
    assert!(learned);
    let seen = stage.watch.take();
    assert_eq!(seen.times("/poll").1.count(), 0);
    assert!(seen.times("/slowed").1.count() >= 34);
}

#[test]
fn an_ending_without_a_reply_gets_no_status() {
    let mut stage = Stage::new();
    let asked = |path: &str| {
        let pair = stage.connect();
        pair.request(get(path));
        (pair.client, pair.server)
    };
    let (client, _resets) = asked("/resets");
    reset(client);
    let (client, _leaves) = asked("/leaves");
    drop(client);
    let (_client, server) = asked("/closed");
    drop(server);
    let (_client, server) = asked("/aborted");
    reset(server);
    let (mut client, mut server) = asked("/patient");
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(server.read(&mut [0]).unwrap(), 0);
    server.write_all(OK.as_bytes()).unwrap();
    drop(server);
    client.read_to_end(&mut Vec::new()).unwrap();

    let seen = stage.watch.expect(&[
        ("web GET /resets Unanswered", 1),
        ("web GET /leaves Unanswered", 1),
        ("web GET /closed Dropped", 1),
        ("web GET /aborted Dropped", 1),
        ("web GET /patient 200", 1),
    ]);
    assert_eq!(seen.count(|row| row.status != 0), 1);
    assert_eq!(seen.load("web").waiting, 0);
}

#[test]
fn a_frozen_servers_requests_wait_until_it_thaws() {
    let cgroup = Cgroup::new();
    let (server, address) = cgroup.relay("127.0.0.1:0");
    let mut watch = Watch::start(&cgroup, vec![target("web", address)]);
    let mut clients = vec![TcpStream::connect(address).unwrap()];
    assert_eq!(call(&clients[0], GET), 200);

    server.freeze();
    let frozen = Instant::now();
    clients.extend((0..4).map(|_| TcpStream::connect(address).unwrap()));
    let _idle = TcpStream::connect(address).unwrap();
    for mut client in &clients {
        client.write_all(GET.as_bytes()).unwrap();
    }
    watch.until(|seen| seen.load("web").waiting == 5);
    sleep(Duration::from_millis(100));
    let load = watch.take().load("web");
    let at_most_ms = frozen.elapsed().as_secs_f64() * 1e3;
    assert!(
        (100.0..=at_most_ms).contains(&load.oldest_wait_ms.unwrap()),
        "{load:?}"
    );
    assert_eq!((load.waiting, load.unanswered_syns), (5, 0));

    server.signal(Signal::SIGCONT);
    let load = watch.expect(&[("web GET / 200", 6)]).load("web");
    assert_eq!((load.waiting, load.oldest_wait_ms), (0, None));
}

#[test]
fn a_full_accept_queue_shows_as_unanswered_syns() {
    let mut stage = Stage::new();
    let address = stage.listener.local_addr().unwrap();
    listen(&stage.listener, Backlog::new(1).unwrap()).unwrap();
    let _queued = [(); 2].map(|()| TcpStream::connect(address).unwrap());
    let knock = || TcpStream::connect_timeout(&address, Duration::from_millis(20)).unwrap_err();
    stage.cgroup.inside(knock);
    (0..3).for_each(|_| drop(knock()));

    // The first knock was the daemon's own.
    let load = stage
        .watch
        .until(|seen| seen.load("web").unanswered_syns > 0)
        .load("web");
    assert_eq!((load.unanswered_syns, load.waiting), (3, 0));
    assert!(load.oldest_wait_ms.unwrap() >= 50.0);

    stage.listener.accept().unwrap();
    let seen = stage
        .watch
        .until(|seen| seen.load("web").unanswered_syns == 0);
    assert_eq!(seen.total(), 0);
}

#[test]
fn the_daemons_own_requests_never_wait_and_make_no_edge() {
    let mut stage = Stage::new();
    let pair = stage.cgroup.inside(|| stage.connect());
    pair.request(get("/webhook"));
    assert_eq!(stage.watch.take().load("web").waiting, 0);
    pair.reply(OK);
    assert!(
        stage
            .watch
            .expect(&[("web GET /webhook 200", 1)])
            .edges
            .is_empty()
    );
}

const HEAD_ALONE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n";
const CHUNKED_HEAD: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

#[test]
fn a_body_that_is_owed_waits_and_a_feed_or_a_slow_client_does_not() {
    let mut stage = Stage::new();
    let [declared, chunked, feed, slow] = [(); 4].map(|()| stage.connect());
    for path in ["/declared", "/chunked", "/slow"] {
        (0..20).for_each(|_| declared.exchange(get(path), OK));
    }
    feed.exchange(get("/feed"), CHUNKED_HEAD);
    slow.exchange(
        get("/slow"),
        "HTTP/1.1 200 OK\r\ncontent-length: 999999999\r\n\r\n",
    );
    slow.server.set_nonblocking(true).unwrap();
    while (&slow.server).write(&[0; 1 << 16]).is_ok() {}
    sleep(Duration::from_millis(1500));
    assert_eq!(stage.watch.take().load("web").waiting, 0);

    declared.exchange(get("/declared"), HEAD_ALONE);
    chunked.exchange(get("/chunked"), CHUNKED_HEAD);
    let load = (stage.watch.until(|seen| seen.load("web").waiting >= 2)).load("web");
    assert_eq!((load.waiting, load.clients[0].waiting), (2, 2));
    assert!(load.oldest_wait_ms.unwrap() >= 1000.0);

    reset(chunked.client);
    drop((declared.client, feed.client, slow.client));
    let seen = stage.watch.expect(&[
        ("web GET /declared 200", 20),
        ("web GET /declared Unanswered", 1),
        ("web GET /chunked 200", 20),
        ("web GET /chunked Unanswered", 1),
        ("web GET /slow 200", 21),
        ("web GET /feed 200", 1),
    ]);
    assert_eq!(seen.load("web").waiting, 0);
}

#[test]
fn a_request_that_is_given_up_on_a_new_route_is_abandoned_though_it_might_be_a_long_poll() {
    let mut stage = Stage::with(|web| web.long_poll_routes = vec!["/inbox".to_owned()]);
    let (hung, poll, quick) = (stage.connect(), stage.connect(), stage.connect());
    hung.request(get("/hung"));
    poll.request(get("/inbox"));
    let is_held = |seen: &Seen| seen.load("web").oldest_wait_ms > Some(1000.0);
    stage.watch.until(is_held);
    quick.exchange(GET, OK);
    assert_eq!(stage.watch.take().load("web").waiting, 0);
    reset(hung.client);
    reset(poll.client);
    let mut abandoned = 0;
    assert!(eventually(|| {
        let seen = stage.watch.take();
        abandoned += seen.load("web").abandoned;
        seen.total() == 3
    }));
    assert_eq!(abandoned, 1);
}
