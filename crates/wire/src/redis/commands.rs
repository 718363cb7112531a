//! The bounded sets of command names and error prefixes.

use std::sync::LazyLock;

use super::resp::MAX_WORD;
use crate::Outcome;

/// What `COMMAND LIST` gives on Redis 7.0, and some later additions.
const NAMES: &str = "\
    ACL APPEND ASKING AUTH BGREWRITEAOF BGSAVE BITCOUNT BITFIELD BITFIELD_RO BITOP BITPOS BLMOVE \
    BLMPOP BLPOP BRPOP BRPOPLPUSH BZMPOP BZPOPMAX BZPOPMIN CLIENT CLUSTER COMMAND CONFIG COPY \
    DBSIZE DEBUG DECR DECRBY DEL DISCARD DUMP ECHO EVAL EVALSHA EVALSHA_RO EVAL_RO EXEC EXISTS \
    EXPIRE EXPIREAT EXPIRETIME FAILOVER FCALL FCALL_RO FLUSHALL FLUSHDB FUNCTION GEOADD GEODIST \
    GEOHASH GEOPOS GEORADIUS GEORADIUSBYMEMBER GEORADIUSBYMEMBER_RO GEORADIUS_RO GEOSEARCH \
    GEOSEARCHSTORE GET GETBIT GETDEL GETEX GETRANGE GETSET HDEL HELLO HEXISTS HEXPIRE HEXPIREAT \
    HGET HGETALL HGETDEL HGETEX HINCRBY HINCRBYFLOAT HKEYS HLEN HMGET HMSET HPERSIST HPEXPIRE \
    HPEXPIREAT HPTTL HRANDFIELD HSCAN HSET HSETEX HSETNX HSTRLEN HTTL HVALS INCR INCRBY \
    INCRBYFLOAT INFO KEYS LASTSAVE LATENCY LCS LINDEX LINSERT LLEN LMOVE LMPOP LOLWUT LPOP LPOS \
    LPUSH LPUSHX LRANGE LREM LSET LTRIM MEMORY MGET MIGRATE MODULE MONITOR MOVE MSET MSETNX \
    MULTI OBJECT PERSIST PEXPIRE PEXPIREAT PEXPIRETIME PFADD PFCOUNT PFDEBUG PFMERGE PFSELFTEST \
    PING PSETEX PSUBSCRIBE PSYNC PTTL PUBLISH PUBSUB PUNSUBSCRIBE QUIT RANDOMKEY READONLY \
    READWRITE RENAME RENAMENX REPLCONF REPLICAOF RESET RESTORE RESTORE-ASKING ROLE RPOP \
    RPOPLPUSH RPUSH RPUSHX SADD SAVE SCAN SCARD SCRIPT SDIFF SDIFFSTORE SELECT SET SETBIT SETEX \
    SETNX SETRANGE SHUTDOWN SINTER SINTERCARD SINTERSTORE SISMEMBER SLAVEOF SLOWLOG SMEMBERS \
    SMISMEMBER SMOVE SORT SORT_RO SPOP SPUBLISH SRANDMEMBER SREM SSCAN SSUBSCRIBE STRLEN \
    SUBSCRIBE SUBSTR SUNION SUNIONSTORE SUNSUBSCRIBE SWAPDB SYNC TIME TOUCH TTL TYPE UNLINK \
    UNSUBSCRIBE UNWATCH WAIT WAITAOF WATCH XACK XADD XAUTOCLAIM XCLAIM XDEL XGROUP XINFO XLEN \
    XPENDING XRANGE XREAD XREADGROUP XREVRANGE XSETID XTRIM ZADD ZCARD ZCOUNT ZDIFF ZDIFFSTORE \
    ZINCRBY ZINTER ZINTERCARD ZINTERSTORE ZLEXCOUNT ZMPOP ZMSCORE ZPOPMAX ZPOPMIN ZRANDMEMBER \
    ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANGESTORE ZRANK ZREM ZREMRANGEBYLEX ZREMRANGEBYRANK \
    ZREMRANGEBYSCORE ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE ZUNION \
    ZUNIONSTORE";

static SORTED: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let mut names: Vec<&str> = NAMES.split(' ').collect();
    names.sort_unstable();
    names
});

const SERVER_FAULTS: [&str; 7] = [
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "NOREPLICAS",
    "OOM",
];
const CLIENT_FAULTS: [&str; 13] = [
    "ASK",
    "BUSYGROUP",
    "CROSSSLOT",
    "ERR",
    "EXECABORT",
    "MOVED",
    "NOAUTH",
    "NOGROUP",
    "NOPERM",
    "NOSCRIPT",
    "READONLY",
    "WRONGPASS",
    "WRONGTYPE",
];

pub fn known_command(word: &[u8]) -> Option<&'static str> {
    let mut buffer = [0; MAX_WORD];
    let upper = buffer.get_mut(..word.len())?;
    upper.copy_from_slice(word);
    upper.make_ascii_uppercase();
    let found = SORTED.binary_search_by(|name| name.bytes().cmp(upper.iter().copied()));
    Some(SORTED[found.ok()?])
}

pub fn always_blocks(command: &str) -> bool {
    matches!(
        command,
        "BLMOVE"
            | "BLMPOP"
            | "BLPOP"
            | "BRPOP"
            | "BRPOPLPUSH"
            | "BZMPOP"
            | "BZPOPMAX"
            | "BZPOPMIN"
            | "WAIT"
            | "WAITAOF"
    )
}

pub fn subscribes(command: &str) -> bool {
    matches!(command, "SUBSCRIBE" | "PSUBSCRIBE" | "SSUBSCRIBE")
}

/// After its reply, the server sends a feed and no more replies.
pub fn starts_feed(command: &str) -> bool {
    matches!(command, "MONITOR" | "PSYNC" | "SYNC")
}

/// The verdict on an error reply, and its prefix.
pub fn judge_error(text: &[u8]) -> (Outcome, &'static str) {
    let prefix = text.split(|&byte| byte == b' ').next().unwrap_or(text);
    let among =
        |names: &[&'static str]| names.iter().copied().find(|name| name.as_bytes() == prefix);
    match among(&SERVER_FAULTS) {
        Some(name) => (Outcome::Error, name),
        None if text.starts_with(b"ERR max number of clients") => {
            (Outcome::Error, crate::exchange::TOO_MANY_CONNECTIONS)
        }
        None => (
            Outcome::Rejected,
            among(&CLIENT_FAULTS).unwrap_or(crate::request::OTHER),
        ),
    }
}
