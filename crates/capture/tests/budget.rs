//! Past its budget, the probe reads a share of the connections and still counts all requests.

mod common;

use std::net::TcpStream;

use common::*;
use sre_capture::Target;
use sre_wire::Outcome;

#[test]
fn skimmed_connections_are_counted_uncopied_and_are_read_again_once_there_is_room() {
    let (cgroup, address) = (Cgroup::new(), free_address());
    let _nginx = cgroup.nginx(&format!("server {{ listen {address}; return 503; }}"));
    let capped = |cores| {
        vec![Target {
            max_overhead: cores,
            ..target("web", address)
        }]
    };
    let mut watch = Watch::start(&cgroup, capped(Some(1e-9)));
    let clients = Vec::from_iter((0..256).map(|_| TcpStream::connect(address).unwrap()));
    let round = || clients.iter().for_each(|it| assert_eq!(call(it, GET), 503));
    let mut rounds = 0;
    let mut until_share = |watch: &mut Watch, share| {
        assert!(eventually(|| {
            round();
            rounds += 1;
            watch.take().load("web").read_share == share
        }));
    };
    until_share(&mut watch, 1.0 / 16.0);
    round();
    assert!(watch.take().latest.copied_bytes < 256 * GET.len() as u64 * 3);
    watch.capture.set_targets(capped(None)).unwrap();
    until_share(&mut watch, 1.0);

    let seen = watch.until(|seen| seen.total() >= (rounds + 1) * 256);
    assert_eq!((seen.total(), seen.lost.len()), ((rounds + 1) * 256, 0));
    assert!(seen.count(|it| it.is_skimmed) >= 128);
    assert_eq!(
        seen.count(|it| it.is_skimmed == (it.outcome == Outcome::Error)),
        seen.count(|it| it.outcome == Outcome::Unknown && !it.is_skimmed)
    );
    watch.seen = Seen::default();
    round();
    watch.expect(&[("web GET / 503", 256)]);
}
