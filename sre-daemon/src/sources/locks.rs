//! Asks a database that is in doubt who holds the lock, through its own client.

use std::sync::Arc;
use std::time::Duration;

use sre_model::LockHolder;
use tokio::time::Interval;

use super::Inbox;
use crate::config::command::{self, CommandError};
use crate::config::{Config, Protocol, Service};
use crate::support::locked;

/// A database may lock an account out after failed logins.
const RETRY_AFTER: Duration = Duration::from_mins(1);

/// Each gives the oldest transaction that blocks others and is not itself blocked. No statement's text is read.
const POSTGRES: [&str; 5] = [
    "--no-psqlrc",
    "--no-password",
    "--no-align",
    "--tuples-only",
    "--command=WITH blocked AS (
        SELECT pid, pg_blocking_pids(pid) AS blockers FROM pg_stat_activity WHERE wait_event_type = 'Lock')
    SELECT json_build_object('session', pid, 'account', usename, 'is_idle', state LIKE 'idle%',
        'seconds', extract(epoch FROM now() - coalesce(xact_start, state_change))::int, 'waiting', (SELECT count(*) FROM blocked))
    FROM pg_stat_activity WHERE pid IN (SELECT unnest(blockers) FROM blocked EXCEPT SELECT pid FROM blocked)
    ORDER BY xact_start LIMIT 1",
];
/// MariaDB gives `trx_started` in the system's time zone, and `now()` in the session's.
const MARIADB: [&str; 4] = [
    "--batch",
    "--raw",
    "--skip-column-names",
    "--execute=SET time_zone = 'SYSTEM';
    SELECT json_object('session', id, 'account', user, 'is_idle', command = 'Sleep',
        'seconds', greatest(0, timestampdiff(SECOND, trx_started, now())),
        'waiting', (SELECT count(DISTINCT requesting_trx_id) FROM information_schema.innodb_lock_waits))
    FROM information_schema.innodb_trx JOIN information_schema.processlist ON id = trx_mysql_thread_id
    WHERE trx_state <> 'LOCK WAIT' AND trx_id IN (SELECT blocking_trx_id FROM information_schema.innodb_lock_waits)
    ORDER BY trx_started LIMIT 1",
];

pub fn question(service: &Service) -> Option<Vec<String>> {
    let options = match service.protocol() {
        Protocol::Postgres => &POSTGRES[..],
        Protocol::Mysql => &MARIADB,
        _ => return None,
    };
    let mut words = service.polls.sql_client.clone()?;
    words.extend(options.iter().map(|&it| it.into()));
    Some(words)
}

/// It asks once at the start too, so that wrong credentials show before they are needed.
pub async fn watch(
    service: String,
    question: Vec<String>,
    config: Arc<Config>,
    mut interval: Interval,
    inbox: Arc<Inbox>,
) {
    let (key, mut has_worked) = ((service.clone(), "sql_client".to_owned()), false);
    loop {
        let is_due = !has_worked || locked(&inbox.doubted).contains(&service);
        let answer = match is_due {
            true => command::run_within(config.poll.timeout, &question, &config).await,
            false => Ok(String::new()),
        };
        has_worked |= answer.is_ok();
        let holder = answer
            .iter()
            .flat_map(|it| it.lines())
            .find_map(|line| serde_json::from_str::<LockHolder>(line).ok());
        let warning = answer
            .err()
            .filter(|_| !has_worked)
            .map(|error| match error {
                // What it printed may hold secrets.
                CommandError::Failed(program, status, _) => {
                    format!("sql_client: {program} ended with {status}; run it by hand to see why")
                }
                error => format!("sql_client: {error}"),
            });
        inbox.put(|received| {
            received.locks.remove(&service);
            received
                .locks
                .extend(holder.map(|it| (service.clone(), it)));
            received.warnings.remove(&key);
            received
                .warnings
                .extend(warning.map(|it| (key.clone(), it)));
        });
        if !has_worked {
            tokio::time::sleep(RETRY_AFTER).await;
        }
        interval.tick().await;
    }
}
