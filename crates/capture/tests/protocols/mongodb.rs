use std::path::Path;

use super::*;

/// Stays connected after its work, with a `hello` that waits and a cursor that tails.
const CLIENT: &str = r#"
import sys, pymongo
shop = pymongo.MongoClient(sys.argv[1], appname="shop").shop
for number in range(50):
    shop.items.insert_one({"_id": number, "text": "x" * 5000})
assert len(list(shop.items.find(batch_size=20))) == 50
try:
    shop.command("find", 7)
except pymongo.errors.OperationFailure:
    pass
shop.create_collection("feed", capped=True, size=4096).insert_one({})
print("tailing", flush=True)
for _ in shop.feed.find(cursor_type=pymongo.CursorType.TAILABLE_AWAIT).max_await_time_ms(600_000):
    pass
"#;

#[test]
fn mongod_from_pymongo_with_waits_that_are_meant() {
    let (cgroup, address, folder) = (Cgroup::new(), free_address(), TempDir::new().unwrap());
    let tools = Path::new(env!("DUCKDB_LIB_DIR")).parent().unwrap();
    let mut server = Command::new(tools.join("mongodb/bin/mongod"));
    server.args(["--nounixsocket", "--dbpath=.", "--logpath=log"]);
    server.args([
        format!("--bind_ip={}", address.ip()),
        format!("--port={}", address.port()),
    ]);
    let _server = cgroup.spawn(server.current_dir(&folder));
    assert!(eventually(|| TcpStream::connect(address).is_ok()));
    let mut watch = watch(&cgroup, "db", address, Protocol::Auto);
    let mut python = Command::new(tools.join("python/bin/python"));
    let mut client = Process::spawn(python.args(["-c", CLIENT, &address.to_string()]));
    assert_eq!(client.read_line(), "tailing");

    // The server answers a waiting `hello` after 10 s.
    let seen = watch.until(|seen| {
        assert!(seen.load("db").oldest_wait_ms < Some(5000.0));
        seen.routes.iter().any(|it| it.duration.total_ms() > 5000.0)
    });
    assert!(
        seen.routes
            .iter()
            .all(|it| it.first_byte.total_ms() < 5000.0)
    );
    let count = |method, outcome| seen.count(|it| (it.method, it.outcome) == (method, outcome));
    let counts = ["insert", "find", "getMore", "create"].map(|method| count(method, Outcome::Ok));
    assert_eq!(
        (counts, count("find", Outcome::Rejected)),
        ([51, 2, 2, 1], 1)
    );
    assert!(all_spoke(seen, Protocol::Mongodb) && seen.lost.is_empty());
}
