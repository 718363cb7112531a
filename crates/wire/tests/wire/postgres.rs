use sre_wire::Protocol::Postgres;

use crate::script::*;

const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
const STARTUP: &[u8] = b"\0\0\0\x10\0\x03\0\0user\0u\0\0";

/// Each item is a message's type and then its body.
fn messages(items: &[&str]) -> Vec<u8> {
    let message = |item: &&str| {
        let (kind, body) = item.as_bytes().split_at(1);
        [kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat()
    };
    items.iter().flat_map(message).collect()
}

fn error(code: &str) -> String {
    format!("ESERROR\0VERROR\0C{code}\0Msecret\0\0")
}

fn session(turns: &[(&[&str], &[&str])]) -> Dialogue {
    let mut dialogue = vec![client(TLS_REQUEST), server("N"), client(STARTUP)];
    dialogue.push(server(messages(&["R\0\0\0\x03"])));
    dialogue.push(client(messages(&["psecret\0"])));
    dialogue.push(server(messages(&[
        "R\0\0\0\0",
        "Sa\0b\0",
        "K12345678",
        "ZI",
    ])));
    for (sent, answered) in turns {
        dialogue.extend([client(messages(sent)), server(messages(answered))]);
    }
    dialogue
}

#[test]
fn simple_queries_by_verb_and_error_class() {
    let dialogue = session(&[
        (
            &["Q/* app */ -- x\n (select 'secret')\0"],
            &["T..", "Drow", "CSELECT 1\0", "ZI"],
        ),
        (
            &["QWITH a AS (SELECT 1) DELETE FROM t\0"],
            &["Nnotice", "CDELETE 1\0", "ZI", "Anews"],
        ),
        (
            &["QINSERT\0", "Qupdate\0"],
            &[&error("23505"), "ZI", &error("53100"), "ZI"],
        ),
        (
            &["QSELECT\0", "Qsecret\0"],
            &[&error("57014"), "ZI", &error("42601"), "ZI"],
        ),
        (&["QCOPY t FROM STDIN\0"], &["G..."]),
        (&["drow", "c"], &["CCOPY 1\0", "ZI"]),
        (&["X"], &[]),
    ]);
    let expected = [
        "SELECT Ok",
        "DELETE Ok",
        "INSERT Rejected 23",
        "UPDATE Error 53",
        "SELECT Rejected 57",
        "_OTHER Rejected 42",
        "COPY Ok lasting",
    ];
    check(Postgres, &dialogue, &expected);
}

pub fn dialogue() -> Dialogue {
    let (bind, run) = ("B\0s\0..", "E\0\0\0\0\0");
    session(&[
        (&["Ps\0UPDATE t\0\0\0", "S"], &["1", "ZI"]),
        (
            &["P\0SELECT 1\0\0\0", "B\0\0", "DP\0", run, "S"],
            &["1", "2", "T", "D", "CSELECT 1\0", "ZI"],
        ),
        (
            &[bind, run, bind, run, bind, run, bind, run, "S"],
            &["2", "CUPDATE 1\0", "2", &error("23514"), "ZI"],
        ),
        (&[bind, run, "H"], &["2", "s"]),
        (&["S"], &["ZI"]),
        (&["P\0nonsense\0\0\0", "S"], &[&error("42601"), "ZI"]),
        (&["P\0nonsense\0\0\0", "H"], &[&error("42601")]),
        (&["S"], &["ZI"]),
        (&["P\0COPY t\0\0\0", "B\0\0", run, "S"], &["1", "2", "G"]),
        (&["drow", "c", "S"], &["CCOPY 1\0", "ZI"]),
        (
            &[bind, run, "S"],
            &["2", "CUPDATE 1\0", &error("40001"), "ZI"],
        ),
    ])
}

#[test]
fn each_execute_is_one_request() {
    let expected = [
        "SELECT Ok",
        "UPDATE Ok",
        "UPDATE Rejected 23",
        "UPDATE Rejected 25",
        "UPDATE Rejected 25",
        "UPDATE Ok",
        "PREPARE Rejected 42",
        "PREPARE Rejected 42",
        "COPY Ok lasting",
        "UPDATE Rejected 40",
    ];
    check(Postgres, &dialogue(), &expected);
}

#[test]
fn a_login_counts_only_if_it_fails() {
    check(Postgres, &session(&[]), &[]);
    let refused = vec![client(STARTUP), server(messages(&[&error("53300")]))];
    check(Postgres, &refused, &["CONNECT Error 53"]);
    assert_eq!(
        Wire::open(Postgres).client(TLS_REQUEST).waiting(),
        ["CONNECT"]
    );
    let cancel = vec![client([0, 0, 0, 16, 4, 210, 22, 46]), client([7; 8])];
    check(Postgres, &cancel, &[]);
}

#[test]
fn replication_is_one_lasting_request() {
    let dialogue = session(&[
        (&["QSTART_REPLICATION\0"], &["W...", "dwal"]),
        (&["dack"], &[]),
    ]);
    check(Postgres, &dialogue, &["START Ok lasting"]);
}

#[test]
fn tls_falls_back_to_turns() {
    let mut wire = Wire::open(Postgres);
    wire.client(TLS_REQUEST)
        .server("S")
        .client(b"\x16\x03\x01\0\x01.")
        .server("...");
    wire.client([&b"\x17\x03\x03\0\x40"[..], &[0; 64]].concat())
        .server("...");
    assert_eq!(wire.after(1000).lines(), ["TLS Ok"]);
}

#[test]
fn a_midway_join_learns_the_verb_from_the_reply() {
    let mut wire = Wire::midway(Postgres);
    wire.server("rest of a row").client("Part of a statement");
    wire.client(messages(&["B\0old\0", "E\0\0\0\0\0", "S"]));
    assert_eq!(wire.waiting(), ["_OTHER"]);
    wire.server(messages(&["2", "CINSERT 0 1\0", "ZI"]));
    wire.client(messages(&["QSELECT\0"])).gap(ToClient, 9);
    wire.client(messages(&["QBEGIN\0"]))
        .server(messages(&["CBEGIN\0", "ZT"]));
    assert_eq!(
        wire.after(1000).lines(),
        ["INSERT Ok", "SELECT Unknown", "BEGIN Ok"]
    );
}
