//! What the two commands find, and what they say of bad input.

use serde_json::{Value, json};

use crate::{HEADER, at, json, minutely, replayed, rows, run, spelled, table};

#[test]
fn a_slow_callee_is_one_incident_at_any_interval() {
    for interval in [1, 15, 300, 86_400] {
        let incidents = replayed(&table(&rows(|sample, _| at(interval * sample))));
        let [incident] = &incidents.as_array().unwrap()[..] else {
            panic!("{incidents}");
        };
        assert_eq!(incident["root_cause"], "db");
        assert_eq!(incident["state"], "resolved");
        assert_eq!(incident["opened_at"], at(interval * 41));
        assert_eq!(incident["closed_at"], at(interval * 46));
        assert_eq!(incident["triggers"][0]["baseline"], 31.5);
        assert_eq!(incident["suspects"][1]["service"], "web");
    }
}

#[test]
fn services_that_are_sampled_at_different_instants_share_a_tick() {
    let incidents = replayed(&table(&rows(|sample, place| {
        at(60 * sample + 35 * (1 - place))
    })));
    assert_eq!(incidents.as_array().unwrap().len(), 1);
    assert_eq!(incidents[0]["root_cause"], "db");
}

#[test]
fn an_incident_that_outlasts_the_history_is_open() {
    let incidents = replayed(&table(&minutely()[..88]));
    assert_eq!(incidents[0]["state"], "open");
    assert_eq!(incidents[0]["closed_at"], Value::Null);
}

#[test]
fn a_level_that_is_accepted_is_not_called_resolved() {
    let ms = |sample: i64| if sample < 30 { 10 } else { 400 };
    let rows: Vec<String> = (0..90)
        .map(|sample| format!("{},db,100,0,,{}", at(60 * sample), ms(sample)))
        .collect();
    let incidents = replayed(&table(&rows));
    assert_eq!(incidents.as_array().unwrap().len(), 1);
    assert_eq!(incidents[0]["state"], "unresolved");
}

#[test]
fn settings_change_what_would_have_opened() {
    assert_eq!(
        json("replay --k 1000", &[table(&minutely()).as_bytes()]),
        json!([])
    );
}

#[test]
fn files_as_spreadsheets_save_them_give_the_same_result() {
    let clean = table(&minutely());
    let expected = replayed(&clean);
    let mut shuffled = [minutely(), minutely()].concat();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean
            .replace(',', ";")
            .replace('.', ",")
            .replace("1200", "1.200"),
        clean.replace(',', "\t").replace("0.001", "0.1%"),
        clean.replace("1200", "\"1,200\""),
        clean.replace(
            HEADER,
            "Time, Service ,Requests,Error Rate,MEAN_MS,P95 (ms)",
        ),
        format!("Export of March\n\n{}", clean.replace('\n', "\n,,,,,\n\n")),
        format!("{clean}{clean}"),
        format!("PAR1{clean}"),
        table(&shuffled),
        spelled("%m/%d/%Y %I:%M %p"),
        spelled("%d.%m.%Y %H:%M"),
        spelled("%s"),
    ];
    for variant in variants {
        assert_eq!(replayed(&variant), expected, "{}", &variant[..200]);
    }
    let utf16 = format!("\u{feff}{clean}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(json("replay", &[&utf16]), expected);
    let (early, late) = (table(&minutely()[..70]), table(&minutely()[60..]));
    assert_eq!(
        json("replay", &[late.as_bytes(), early.as_bytes()]),
        expected
    );
}

#[test]
fn what_is_ambiguous_is_asked_and_the_option_settles_it() {
    let dates = spelled("03/04/%Y %H:%M");
    let error = run("replay", &[dates.as_bytes()]).unwrap_err();
    assert!(
        error.contains("row 2") && error.contains("--date-order"),
        "{error}"
    );
    let incidents = json("replay --date-order dmy", &[dates.as_bytes()]);
    assert_eq!(incidents[0]["opened_at"], "2024-04-03T12:41:00Z");

    let numbers = b"time;service;p95_ms\n1;db;1.600\n2;db;1.600\n";
    let error = run("replay", &[numbers]).unwrap_err();
    assert!(
        error.contains("row 2") && error.contains("--decimal"),
        "{error}"
    );
    assert_eq!(json("replay --decimal point", &[numbers]), json!([]));
    assert_eq!(
        json("replay --decimal comma", &[numbers])[0]["triggers"][0]["value"],
        1600.0
    );
}

#[test]
fn a_bad_row_is_named_with_its_cause() {
    let time = at(0);
    for (row, cause) in [
        ("yesterday,db,1,0,1,1".to_owned(), "the time \"yesterday\""),
        (format!("{time},,1,0,1,1"), "service is empty"),
        (format!("{time},api,many,0,1,1"), "requests is \"many\""),
        (format!("{time},api,1,50,1,1"), "error_rate is 50"),
        (format!("{time},api,1,0,-1,1"), "mean_ms is -1"),
        (format!("{time},api,1,0,1,inf"), "p95_ms is \"inf\""),
        (format!("{time},api,1,0"), "4 cells"),
        (format!("{time},api,1,0,1,5,2"), "7 cells"),
        (format!("{time},db,1,0,1,1"), "different figures for \"db\""),
    ] {
        for end in ["\n", "\r\n", "\r"] {
            let text = table(&[minutely()[0].clone(), row.clone()]).replace('\n', end);
            let error = run("replay", &[text.as_bytes()]).unwrap_err();
            assert!(
                error.contains("0.csv") && error.contains("row 3"),
                "{end:?}: {error}"
            );
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[test]
fn a_file_that_is_no_history_or_too_large_says_so() {
    let crowd: Vec<String> = (0..1001)
        .map(|at| format!("1,service-{at},1,0,1,1"))
        .collect();
    for (bytes, cause) in [
        (&b""[..], "is empty"),
        (b"a,b\n1,2\n", "columns time and service"),
        (b"time,service\n1,db\n", "none of requests"),
        (b"time,service,p95_ms,P95 ms\n", "p95_ms twice"),
        (HEADER.as_bytes(), "no rows"),
        (b"PK\x03\x04", "workbook"),
        (
            b"time,service,p95_ms\n1,caf\xe9,1\n",
            "row 2: the text is not UTF-8",
        ),
        (table(&crowd).as_bytes(), "limit of 1000"),
    ] {
        let error = run("replay", &[bytes]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn diagnose_ranks_with_evidence_and_sees_nothing_after_its_end() {
    let words = format!("diagnose --from {} --to {}", at(40 * 60), at(43 * 60));
    let answer = json(&words, &[table(&minutely()).as_bytes()]);
    assert_eq!(answer["suspects"][0]["service"], "db");
    assert_eq!(
        answer["suspects"][1]["evidence"][0],
        "web is 400 ms slower than usual (mean 16 ms to 416 ms), of which up to 400 ms waiting on db"
    );
    assert_eq!(json(&words, &[table(&minutely()[..88]).as_bytes()]), answer);
}

#[test]
fn diagnose_tells_a_quiet_stretch_from_an_empty_one() {
    let history = table(&minutely());
    let ask = |from: i64, to: i64| {
        run(
            &format!("diagnose --from {} --to {}", at(from), at(to)),
            &[history.as_bytes()],
        )
    };
    assert!(ask(1200, 1500).unwrap().starts_with("No service"));
    assert!(
        ask(9000, 9600)
            .unwrap_err()
            .contains("the history runs from")
    );
    assert!(ask(1500, 1200).unwrap_err().contains("is after --to"));
}

#[test]
fn people_get_sentences_and_no_control_characters() {
    let history = table(&minutely()).replace("web", "w\x1b[2Jeb");
    let text = run("replay", &[history.as_bytes()]).unwrap();
    assert!(
        text.contains("2024-03-21T12:41:00Z  root cause db, resolved after 5m"),
        "{text}"
    );
    assert!(text.contains("[2Jeb") && !text.contains('\x1b'), "{text}");
}
