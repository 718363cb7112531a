//! A statement without its values. No literal and no comment leaves this file.

use crate::sql::verb_of;

const MAX_BYTES: usize = 200;
/// A longer list of columns is cut after its first.
const MAX_LIST_BYTES: usize = 60;
/// Other statements have passwords, settings and generated names outside of quotes.
const NAMED: [&str; 7] = [
    "SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "CALL",
];
const REST: &str = "…";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

#[derive(Clone, Default)]
pub struct Statement {
    pub verb: &'static str,
    /// Empty for a verb that has none.
    pub template: Box<str>,
}

impl Statement {
    /// `text` may be cut short.
    pub fn read(text: &[u8], dialect: Dialect) -> Self {
        let verb = verb_of(text);
        let is_named =
            NAMED.contains(&verb) || crate::http::has_prefix(text.trim_ascii_start(), b"WITH ");
        Self {
            verb,
            template: if is_named {
                template(text, dialect).into()
            } else {
                Box::default()
            },
        }
    }

    pub fn of_verb(verb: &'static str) -> Self {
        Self {
            verb,
            template: Box::default(),
        }
    }
}

enum Token {
    Blank,
    Value,
    Kept,
    /// Where this ends depends on the server's settings, or it is a further statement.
    Last,
}

/// The next token, and its length.
fn token(text: &[u8], dialect: Dialect) -> (Token, usize) {
    let is_mysql = dialect == Dialect::Mysql;
    let run = |is_part: fn(&u8) -> bool| 1 + text[1..].iter().take_while(|it| is_part(it)).count();
    let until = |from: usize, mark: &[u8]| {
        memchr::memmem::find(&text[from..], mark).map(|at| from + at + mark.len())
    };
    let enclosed = |kind, end: Option<usize>, doubt: &[u8]| match end
        .filter(|&end| memchr::memmem::find(&text[1..end], doubt).is_none())
    {
        Some(end) => (kind, end),
        None => (Token::Last, 0),
    };
    let is_word = |it: &u8| it.is_ascii_alphanumeric() || *it == b'_';
    match text {
        [b'-', b'-', next, ..] if !is_mysql || next.is_ascii_whitespace() => {
            (Token::Blank, until(0, b"\n").unwrap_or(text.len()))
        }
        [b'#', ..] if is_mysql => (Token::Blank, until(0, b"\n").unwrap_or(text.len())),
        [b'/', b'*', ..] => enclosed(Token::Blank, until(2, b"*/"), b"/*"),
        [b'\'', ..] => enclosed(Token::Value, until(1, b"'"), b"\\"),
        [b'"', ..] if is_mysql => enclosed(Token::Value, until(1, b"\""), b"\\"),
        [quote @ (b'"' | b'`'), ..] => enclosed(Token::Kept, until(1, &[*quote]), b"\\"),
        [b'0'..=b'9', ..] | [b'$' | b'.', b'0'..=b'9', ..] => (
            Token::Value,
            run(|it| it.is_ascii_alphanumeric() || b"._".contains(it)),
        ),
        [b'?', ..] => (Token::Value, 1),
        [first, ..] if first.is_ascii_whitespace() => (Token::Blank, run(u8::is_ascii_whitespace)),
        [first, ..] if is_word(first) => (Token::Kept, run(is_word)),
        [b'!'..=b'~', ..] if !b"$;\\".contains(&text[0]) => (Token::Kept, 1),
        _ => (Token::Last, 0),
    }
}

/// The columns of a `SELECT` whose `FROM` has yet to come.
struct List {
    depth: usize,
    start: usize,
    first_comma: Option<usize>,
}

/// Follows the brackets and the lists of a template as it grows.
#[derive(Default)]
struct Lists {
    depth: usize,
    open: Vec<List>,
}

impl Lists {
    /// Before `word` is added to `out`.
    fn follow(&mut self, word: &[u8], out: &mut String) {
        let depth = self.depth;
        match word {
            b"(" => self.depth += 1,
            b")" => {
                self.open.pop_if(|it| it.depth == depth);
                self.depth = depth.saturating_sub(1);
            }
            b"," => {
                if let Some(list) = self.open.last_mut().filter(|it| it.depth == depth) {
                    list.first_comma.get_or_insert(out.len());
                }
            }
            _ if word.eq_ignore_ascii_case(b"SELECT") => self.open.push(List {
                depth,
                start: out.len() + word.len(),
                first_comma: None,
            }),
            _ if word.eq_ignore_ascii_case(b"FROM") => {
                let list = self.open.pop_if(|it| it.depth == depth);
                if let Some(list) = list.filter(|it| out.len() > it.start + MAX_LIST_BYTES) {
                    let comma = list
                        .first_comma
                        .filter(|&it| it < list.start + MAX_LIST_BYTES);
                    out.truncate(out.floor_char_boundary(comma.map_or(list.start, |it| it + 1)));
                    *out += " … ";
                }
            }
            _ => {}
        }
    }
}

fn template(mut text: &[u8], dialect: Dialect) -> String {
    let (mut out, mut lists) = (String::with_capacity(MAX_BYTES), Lists::default());
    text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
    while !text.is_empty() && (out.len() <= MAX_BYTES || !lists.open.is_empty()) {
        let (token, length) = token(text, dialect);
        let (piece, rest) = text.split_at(length);
        match token {
            Token::Last => break,
            Token::Blank if out.is_empty() || out.ends_with(' ') => {}
            Token::Blank => out.push(' '),
            Token::Value => add_value(&mut out),
            Token::Kept => {
                lists.follow(piece, &mut out);
                out += &String::from_utf8_lossy(piece);
                // Rows of values are one row.
                if let Some(before) = out
                    .strip_suffix("(?)")
                    .and_then(|it| it.trim_end().strip_suffix("(?),"))
                {
                    out.truncate(before.len() + "(?)".len());
                }
            }
        }
        text = rest;
    }
    if out.len() > MAX_BYTES || !matches!(text.trim_ascii_end(), b"" | b";") {
        out.truncate(out.floor_char_boundary(MAX_BYTES));
        return out + REST;
    }
    out.truncate(out.trim_end().len());
    out
}

/// A list of values is one value, as are the halves of a string with a doubled quote.
fn add_value(out: &mut String) {
    match out.trim_end().strip_suffix("?,").or(out.strip_suffix('?')) {
        Some(before) => out.truncate(before.len() + 1),
        None => out.push('?'),
    }
}

#[cfg(test)]
mod tests {
    use super::Dialect::{Mysql, Postgres};
    use super::*;

    #[test]
    fn no_planted_value_survives_wherever_the_statement_is_cut() {
        let shared = [
            "'Z'",
            "'Z''Z'",
            r"'Z\' Z'",
            "'Z -- Z'",
            "'Z\nZ'",
            "N'Z'",
            "7Z",
            "/* Z ' */ 1",
            "1 -- Z'\n",
        ];
        let dialects = [
            (
                Postgres,
                ["$$Z$$", "$a$Z ' Z$a$", r"E'Z\\'", "/* /* Z */ Z */ 1"],
            ),
            (Mysql, ["\"Z\"", r#""Z\" Z""#, "1 # Z\n", "/*! Z */ 1"]),
        ];
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (dialect, own) = dialects[random.usize(..2)];
            let values = [&shared[..], &own].concat();
            let mut text = String::from("UPDATE t SET a = 1");
            for _ in 0..random.usize(1..5) {
                text += [", b = ", " WHERE c IN (", ")||", "; SELECT "][random.usize(..4)];
                text += &values[random.usize(..values.len())].replace('Z', "zqa");
            }
            let cut = &text.as_bytes()[..text.len() - random.usize(..10)];
            let template = Statement::read(cut, dialect).template;
            assert!(
                !template.contains('z'),
                "seed {seed}: {text} became {template}"
            );
        }
    }

    #[test]
    fn a_long_list_of_columns_leaves_room_for_the_table_and_the_condition() {
        let columns = String::from_iter((0..200).map(|it| format!(", o.column_{it}")));
        for (text, expected) in [
            (
                format!("SELECT o.id{columns} FROM orders o WHERE o.note LIKE 'x'"),
                "SELECT o.id, … FROM orders o WHERE o.note LIKE ?",
            ),
            (
                format!("select count(*) from (select extract(day from at){columns} from t) s"),
                "select count(*) from (select extract(day from at), … from t) s",
            ),
            (
                format!("SELECT concat(a{columns}), (SELECT 1) FROM t"),
                "SELECT … FROM t",
            ),
            ("SELECT a, b FROM t".into(), "SELECT a, b FROM t"),
        ] {
            assert_eq!(
                &*Statement::read(text.as_bytes(), Postgres).template,
                expected
            );
        }
    }

    #[test]
    fn a_statement_keeps_its_shape_and_none_of_its_values() {
        for (dialect, text, expected) in [
            (
                Postgres,
                "/* ann */ SELECT a1 FROM \"T\"\n  WHERE b = 'it''s' AND c IN (1, 2.5, $3); ",
                "SELECT a1 FROM \"T\" WHERE b = ? AND c IN (?)",
            ),
            (
                Mysql,
                "insert into `t` values (0x1f, \"ann\"), (2, 'bob') # ann",
                "insert into `t` values (?)",
            ),
            (
                Mysql,
                r"UPDATE t SET a = 'x\' , b = hush'",
                "UPDATE t SET a = …",
            ),
            (Postgres, "SELECT $x$hush$x$", "SELECT …"),
            (Postgres, "SELECT /* /* */ hush */ 1", "SELECT …"),
            (
                Postgres,
                "DELETE FROM t WHERE a = 'cut sho",
                "DELETE FROM t WHERE a = …",
            ),
            (Postgres, "SELECT 1; SET token TO hush", "SELECT ?…"),
            (Mysql, "SET PASSWORD = hush", ""),
        ] {
            assert_eq!(
                &*Statement::read(text.as_bytes(), dialect).template,
                expected
            );
        }
        let long = Statement::read(
            format!("SELECT {}", "column, ".repeat(100)).as_bytes(),
            Mysql,
        )
        .template;
        assert!(long.len() <= MAX_BYTES + REST.len() && long.ends_with(REST));
    }
}
