use super::MAX_LINE_BYTES;
use crate::sources::logs::record::LogRecord;

fn pattern(line: &str) -> String {
    LogRecord::read(line).text.words().join(" ")
}

#[test]
fn an_error_stays_readable() {
    for line in [
        "PHP Parse error: syntax error in /srv/shop/a.php on line 12",
        "ERROR the ledger is locked",
        "open /etc/app.conf: no such file or directory",
        "cannot load config: permission denied",
        "java.lang.NullPointerException: the basket has no owner",
        "at com.shop.OrderService.place(OrderService.java:42)",
        "File \"/srv/shop/views.py\", line 7, in checkout",
        "psycopg2.OperationalError: could not connect to server: Connection refused",
        "FATAL: sorry, too many clients already",
        "Error: can't reach Redis, ECONNREFUSED",
        "password authentication failed for user",
        "level=error msg=\"could not store the invoice\"",
    ] {
        assert_eq!(pattern(line), line);
    }
}

#[test]
fn values_go_and_the_sentence_stays() {
    for (line, expected) in [
        (
            "2026/01/02 03:04:05 [error] 12#12: *5 connect() failed (111: Connection refused) while connecting to upstream, client: 10.0.0.1",
            "<*> [error] <*>: <*> connect() failed (<*>: Connection refused) while connecting to upstream, client: <*>",
        ),
        (
            "dial tcp 10.0.0.1:5432: connect: connection refused",
            "dial tcp <*>: connect: connection refused",
        ),
        (
            "ERROR cannot connect to postgres://app:hush@db/shop?sslmode=require",
            "ERROR cannot connect to postgres://<*>",
        ),
        (
            "DETAIL:  Key (email)=(Ann Lee) already exists.",
            "DETAIL: Key (email)=<*> already exists.",
        ),
        (
            "Duplicate entry 'ann o'lee' for key 'PRIMARY'",
            "Duplicate entry '<*>' for key '<*>'",
        ),
        (
            "bad setting DB_PASSWORD: default",
            "bad setting DB_PASSWORD: <*>",
        ),
        ("could not mail Ann Lee today", "could not mail <*> today"),
        (
            "GET /api/hush/run.php?a=b failed",
            "GET /api/<*>/<*> failed",
        ),
        ("shop[12]: ledger is locked", "shop[<*>]: ledger is locked"),
        ("\u{1b}[31mERROR\u{1b}[0m it broke\u{7}", "ERROR it broke"),
        (
            r#"{"level":50,"user":"ann","msg":"login failed","err":{"message":"the ledger is locked"}}"#,
            "login failed the ledger is locked",
        ),
    ] {
        assert_eq!(pattern(line), expected);
    }
}

/// `S` is the secret, and `W` a secret of several words.
const PLACES: [&str; 34] = [
    "amqp://app:S@broker/jobs",
    "https://example.org/hooks/S?to=S",
    "app:S@tcp(db)/shop",
    "S@example.org",
    "Authorization: Bearer S",
    "Authorization: Basic S==",
    "Cookie: a=S; S=S",
    "X-Api-Key:S",
    "DB_PASSWORD: W",
    "the password is W",
    "the token was set to S",
    "--password S",
    "--tenant S",
    "-pS",
    "city: W",
    "city=W",
    "city = S",
    "city => 'W'",
    "city=\"W\"",
    "Server=db;Pwd=S;",
    "for user S",
    "GET /reset/S",
    "'W'",
    "b'W'",
    "\"W \\\" W\"",
    "\"W\" is not W\"",
    "»W«",
    "$$W$$",
    "[W]",
    "Key (name)=(W) already exists",
    "Failing row contains (7, W :) W, null)",
    "{\"a\": {\"b\": \"W} W\"}}",
    "<phone>S</phone>",
    "near 'W",
];
const OPENINGS: [&str; 6] = [
    "",
    "ERROR the ledger refused ",
    "2026-01-31T12:00:00Z [warn] shop[12]: could not charge ",
    "ValueError: cannot use ",
    "request 7 failed: unexpected end in ",
    "\u{1b}[31mFATAL\u{1b}[0m:\tgave up on ",
];

/// As hard as a secret can be: it looks like any other word. Each has `zq`, which no sentence has.
fn secret(random: &mut fastrand::Rng) -> String {
    let syllables = ["ko", "mi", "ru", "sa", "te", "no"];
    let mut syllable = || syllables[random.usize(..syllables.len())];
    let word = format!("{}zqa{}", syllable(), syllable());
    match random.u8(..6) {
        0 => word.to_uppercase(),
        1 => format!("K{word}"),
        2 => format!("{word}-{word}"),
        3 => format!("{word}7!{word}"),
        _ => word,
    }
}

#[test]
fn no_planted_secret_survives() {
    for seed in 0..5000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut line = String::from(OPENINGS[random.usize(..OPENINGS.len())]);
        for _ in 0..random.usize(1..4) {
            let place = PLACES[random.usize(..PLACES.len())];
            for (at, letter) in place.char_indices() {
                let is_slot = !place[at + letter.len_utf8()..].starts_with(['e', 'O', 'S'])
                    && !place[..at].ends_with('S');
                match letter {
                    'S' if is_slot => line += &secret(random),
                    'W' if is_slot => line += &[secret(random), secret(random)].join(" "),
                    _ => line.push(letter),
                }
            }
            line += [" ", ", ", " and then "][random.usize(..3)];
        }
        line = match random.u8(..4) {
            0 => serde_json::json!({"level": 50, "msg": line, "who": secret(random)}).to_string(),
            1 => " ".repeat(MAX_LINE_BYTES.saturating_sub(random.usize(..line.len()))) + &line,
            _ => line,
        };
        let pattern = pattern(&line);
        assert!(
            !pattern.to_lowercase().contains("zq"),
            "seed {seed}: {line}\nbecame {pattern}"
        );
    }
}

#[test]
fn any_text_is_cleaned_without_a_panic() {
    let pieces = Vec::from_iter(
        "a É 7 msg : = / . , - ' \" ` ( ) [ ] { } < > $$ » « \\ \u{1b}[ :// .py"
            .split(' ')
            .chain([" "]),
    );
    for seed in 0..5000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let line = String::from_iter(
            (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]),
        );
        assert!(!pattern(&line).contains(char::is_control), "seed {seed}");
    }
}
