//! An included file of nginx's. A line that the daemon has changed keeps its original in a comment.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use anyhow::{Context, ensure};

use super::{Layout, Server, ServerState, Steering};
use crate::config::command;
use crate::config::{Config, Nginx};

const MARK: &str = " # changed by sre-daemon from: ";

/// What the user wrote.
fn original(line: &str) -> &str {
    line.split_once(MARK).map_or(line, |(_, original)| original)
}

fn words(line: &str) -> Vec<&str> {
    let code = original(line).split('#').next().unwrap_or_default();
    code.split([' ', '\t', ';', '{'])
        .filter(|it| !it.is_empty())
        .collect()
}

fn is_limit(words: &[&str]) -> bool {
    words.first() == Some(&"limit_req_zone") && words.iter().any(|it| it.starts_with("zone=sre:"))
}

/// Each line, with the server that stands alone on it.
fn lines(text: &str) -> impl Iterator<Item = (&str, Option<Server>)> {
    let mut pool = "";
    text.lines().map(move |line| {
        let server = match words(line)[..] {
            ["upstream", name, ..] => {
                pool = name;
                None
            }
            ["server", name, ref options @ ..]
                if !options
                    .iter()
                    .any(|it| ["down", "backup", "server"].contains(it)) =>
            {
                let address = name.replacen("localhost", "127.0.0.1", 1).parse().ok();
                address.map(|address| Server {
                    pool: pool.into(),
                    name: name.into(),
                    address,
                    state: match line.contains(MARK) {
                        true => ServerState::Drained,
                        false => ServerState::Ready,
                    },
                })
            }
            _ => None,
        };
        (line, server)
    })
}

fn edit(text: &str, steering: &Steering) -> String {
    let edited = lines(text).map(|(line, server)| {
        let (written, words) = (original(line), words(line));
        let new = match (steering, server) {
            (Steering::Drain(names, away), Some(it)) if it.is_among(names) => {
                away.then(|| written.replacen(';', " down;", 1))
            }
            (Steering::Limit(rate), _) if is_limit(&words) => {
                let old = words.iter().find(|it| it.starts_with("rate="));
                rate.zip(old)
                    .map(|(rate, old)| written.replacen(old, &format!("rate={rate}r/s"), 1))
            }
            _ => return format!("{line}\n"),
        };
        new.map_or(format!("{written}\n"), |new| {
            format!("{new}{MARK}{written}\n")
        })
    });
    edited.collect()
}

fn read(settings: &Nginx, config: &Config) -> anyhow::Result<String> {
    let file = config.folder().join(&settings.file);
    fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))
}

pub fn layout(settings: &Nginx, config: &Config) -> anyhow::Result<Layout> {
    let text = read(settings, config)?;
    let servers: Vec<Server> = lines(&text).filter_map(|(_, server)| server).collect();
    let can_limit = text.lines().any(|line| is_limit(&words(line)));
    ensure!(
        can_limit || !servers.is_empty(),
        "{} has no `server ADDRESS;` on a line of its own",
        settings.file.display()
    );
    let limit = text.lines().find_map(|line| {
        let (_, rate) = line.split_once(MARK)?.0.split_once("rate=")?;
        rate.split_once("r/s")?.0.parse().ok()
    });
    Ok(Layout {
        servers,
        can_limit,
        limit,
    })
}

fn given_or(given: Option<&Vec<String>>, usual: &str) -> Vec<String> {
    (given.cloned()).unwrap_or_else(|| usual.split(' ').map(String::from).collect())
}

pub fn test_command(settings: &Nginx) -> Vec<String> {
    given_or(settings.test.as_ref(), "nginx -t")
}

/// The file is put back if nginx doesn't take it.
pub async fn steer(settings: &Nginx, steering: &Steering, config: &Config) -> anyhow::Result<()> {
    let (file, before) = (
        config.folder().join(&settings.file).canonicalize()?,
        read(settings, config)?,
    );
    let write = |text: &str| {
        // On a full disk, writing in place would leave half a file.
        let new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
        fs::write(&new, text)?;
        let old = file.metadata()?;
        fs::set_permissions(&new, old.permissions())?;
        chown(&new, Some(old.uid()), Some(old.gid()))?;
        new.persist(&file)?;
        anyhow::Ok(())
    };
    write(&edit(&before, steering))?;
    let reload = given_or(settings.reload.as_ref(), "nginx -s reload");
    for words in [test_command(settings), reload] {
        if let Err(error) = command::run(&words, config).await {
            return write(&before).and(Err(error));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_and_its_undo_leave_the_file_as_it_was() {
        let text = "limit_req_zone $server_port zone=sre:1m rate=100000r/s;\nupstream app{\n\tserver localhost:1 weight=2; # one\n\tserver 127.0.0.1:2 backup;\n}\n";
        let drain = |away| Steering::Drain(vec![("app".into(), "localhost:1".into())], away);
        let changed = edit(
            &edit(&edit(text, &drain(true)), &drain(true)),
            &Steering::Limit(Some(30)),
        );
        assert!(
            changed.contains("\n\tserver localhost:1 weight=2 down; #")
                && changed.contains("zone=sre:1m rate=30r/s; #")
        );
        assert_eq!(lines(&changed).filter_map(|it| it.1).count(), 1);
        assert_eq!(
            edit(&edit(&changed, &drain(false)), &Steering::Limit(None)),
            text
        );
    }
}
