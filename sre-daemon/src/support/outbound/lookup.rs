//! Looks names up. The C library's call can hang for a minute and can't be cancelled, so each name
//! has a thread of its own while it is asked for, and nothing else waits behind it.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Mutex;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::watch;

use crate::support::locked;

/// Long enough for a second name server, which the C library turns to after 5 s.
const PATIENCE: Duration = Duration::from_secs(8);

/// The keys are the configuration's names, so there are few.
static NAMES: Mutex<BTreeMap<String, Entry>> = Mutex::new(BTreeMap::new());

type Outcome = Result<Vec<SocketAddr>, String>;

#[derive(Default)]
struct Entry {
    under_way: Option<watch::Receiver<Option<Outcome>>>,
    latest: Vec<SocketAddr>,
}

/// Joins the lookup of `name` that is under way, or starts one.
pub async fn addresses(name: &str) -> Outcome {
    let ask = |name: &str| Ok((name, 0).to_socket_addrs()?.collect());
    addresses_by(ask, name, PATIENCE).await
}

async fn addresses_by(
    ask: fn(&str) -> std::io::Result<Vec<SocketAddr>>,
    name: &str,
    patience: Duration,
) -> Outcome {
    let (sender, fresh) = watch::channel(None);
    let mut receiver = {
        let mut names = locked(&NAMES);
        let entry = names.entry(name.to_owned()).or_default();
        if entry.under_way.is_none() {
            let name = name.to_owned();
            let work = move || {
                let outcome = ask(&name).map_err(|error| format!("cannot look up {name}: {error}"));
                let mut names = locked(&NAMES);
                let entry = names.entry(name).or_default();
                entry.under_way = None;
                if let Ok(found) = &outcome {
                    entry.latest.clone_from(found);
                }
                sender.send_replace(Some(outcome));
            };
            (std::thread::Builder::new()
                .name("lookup".into())
                .spawn(work))
            .map_err(|error| format!("cannot start a lookup: {error}"))?;
        }
        entry.under_way.get_or_insert(fresh).clone()
    };
    let answer = tokio::time::timeout(patience, receiver.wait_for(Option::is_some)).await;
    (answer.ok().and_then(|answer| answer.ok()?.clone())).unwrap_or_else(|| {
        Err(format!(
            "the lookup of {name} got no answer in {patience:?}"
        ))
    })
}

pub enum Resolver {
    Fresh,
    /// What the last lookup found, at once.
    Latest,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let known = match self {
            Self::Fresh => None,
            Self::Latest => locked(&NAMES)
                .get(name.as_str())
                .map(|entry| entry.latest.clone()),
        };
        Box::pin(async move {
            let found = match known {
                Some(found) => found,
                None => addresses(name.as_str()).await?,
            };
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn a_name_that_hangs_takes_one_thread_and_holds_up_no_other() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let hang = |_: &str| {
            CALLS.fetch_add(1, Ordering::SeqCst);
            loop {
                std::thread::park();
            }
        };
        for _ in 0..50 {
            let outcome = addresses_by(hang, "hangs.test", Duration::from_millis(2)).await;
            assert!(outcome.unwrap_err().contains("no answer"));
        }
        assert!(addresses("localhost").await.unwrap()[0].ip().is_loopback());
        assert!(CALLS.load(Ordering::SeqCst) <= 1);
    }
}
