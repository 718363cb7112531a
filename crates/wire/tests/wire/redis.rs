use sre_wire::Protocol::Redis;

use crate::script::*;

fn array(mark: char, words: &str) -> String {
    let bulks = words
        .split(' ')
        .map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!(
        "{mark}{}\r\n{}",
        words.split(' ').count(),
        bulks.collect::<String>()
    )
}

fn command(words: &str) -> String {
    array('*', words)
}

pub fn dialogue() -> Dialogue {
    let commands = [
        "set k *1\r\n$4\r\nPING\r\n",
        "GET k",
        "Get none",
        "EXEC",
        "HGETALL h",
        "secret",
    ];
    vec![
        client(commands.map(command).concat()),
        server("+OK\r\n$8\r\n-ERR x\r\n\r\n$-1\r\n*3\r\n*0\r\n-ERR inner\r\n*2\r\n:1\r\n*-1\r\n"),
        server("|1\r\n+a\r\n#t\r\n%1\r\n,1.5\r\n~2\r\n_\r\n=5\r\ntxt:a\r\n-ERR unknown\r\n"),
        client("\r\nping\r\nINCR k\n".to_owned() + &command("SET k v")),
        server("+PONG\r\n-WRONGTYPE no\r\n!6\r\nOOM no\r\n"),
    ]
}

#[test]
fn pipelines_nesting_and_errors() {
    let expected = [
        "SET Ok",
        "GET Ok",
        "GET Ok",
        "EXEC Ok",
        "HGETALL Ok",
        "_OTHER Rejected ERR",
        "PING Ok",
        "INCR Rejected WRONGTYPE",
        "SET Error OOM",
    ];
    check(Redis, &dialogue(), &expected);
}

#[test]
fn published_messages_are_no_replies() {
    for mark in ['*', '>'] {
        let pushed = |words: &str| array(mark, words);
        let dialogue = vec![
            client(command("SUBSCRIBE a b") + &command("PING")),
            server(pushed("subscribe a 1") + &pushed("subscribe b 2") + &pushed("message a x")),
            server(command("pong x") + &pushed("message a y")),
            client(command("UNSUBSCRIBE") + &command("INCR k") + &command("LRANGE l 0 9")),
            server(pushed("unsubscribe a 1") + &pushed("unsubscribe b 0") + ":1\r\n"),
            server(array('>', "invalidate k") + &command("message a z")),
        ];
        let expected = [
            "SUBSCRIBE Ok lasting",
            "PING Ok",
            "UNSUBSCRIBE Ok",
            "INCR Ok",
            "LRANGE Ok",
        ];
        check(Redis, &dialogue, &expected);
    }
}

#[test]
fn blocking_commands_and_those_behind_them_are_not_waiting() {
    for (words, blocks) in [
        ("BLPOP q 0", true),
        ("XREADGROUP GROUP g c COUNT 1 block 0 STREAMS s >", true),
        ("XREAD STREAMS s 0", false),
        ("GET BLOCK", false),
    ] {
        let mut wire = Wire::open(Redis);
        wire.client(command(words)).client(command("PING"));
        assert_eq!(wire.waiting().len(), if blocks { 0 } else { 2 }, "{words}");
        assert_eq!(wire.server("*-1\r\n").seen[0].lasting, blocks, "{words}");
    }
}

#[test]
fn a_huge_value_needs_no_copying() {
    let mut wire = Wire::open(Redis);
    wire.client(command("GET k"))
        .after(1)
        .server("$500000000\r\n");
    assert!(wire.waiting().is_empty());
    assert_eq!(wire.skipped(ToClient), 500_000_002);
    let seen = wire.after(1).gap(ToClient, 500_000_002).seen[0];
    assert_eq!((seen.first_byte_ns, seen.ended_ns), (Some(MS), 2 * MS));
}

#[test]
fn feeds_and_silenced_replies_end_the_pairing() {
    let monitor = vec![client(command("MONITOR")), server("+OK\r\n+1 GET\r\n")];
    check(Redis, &monitor, &["MONITOR Ok lasting"]);
    let silenced = vec![client(command("CLIENT REPLY OFF") + &command("SET k v"))];
    check(Redis, &silenced, &["CLIENT Unknown"]);
}

#[test]
fn a_midway_join_or_a_gap_recovers_at_the_next_command() {
    let mut wire = Wire::midway(Redis);
    wire.client("value\r\n")
        .server("-OOM\r\n")
        .client(command("GET k"))
        .server(":1\r\n");
    wire.client(command("DEL k"))
        .gap(ToClient, 4)
        .client(command("INCR k"))
        .server(":1\r\n");
    assert_eq!(
        wire.after(1000).lines(),
        ["GET Ok", "DEL Unknown", "INCR Ok"]
    );
    assert_eq!(wire.connection.take_losses(), 1);
}
