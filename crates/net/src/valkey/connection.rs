//! One connection to one server, and the transactions that make a claim succeed at most once.
//!
//! A deleted key comes back when a server loads a snapshot, copies a replica that missed the deletion, or
//! imports a slot. Each of those changes the server's *history*: its `run_id`, `master_replid` or cluster
//! epoch. A key's name holds the history, and a transaction counts only if the history that it reads beside
//! its commands is the one in its names. So a key that comes back has a name that no longer counts.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kemward_crypto::random;
use kemward_tls::ticket::TicketId;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, Value, cmd, from_redis_value};

use super::endpoint::Endpoint;
use super::error::CallError;
use super::topology::HashTag;

/// The first version whose `INFO` takes several sections. Every Valkey reports a `redis_version` of at least 7.2.
const OLDEST_MAJOR_VERSION: u32 = 7;

pub struct Connection {
    /// This kind of connection never reconnects or resends.
    connection: MultiplexedConnection,
    pub is_cluster: bool,
    /// The history that was last seen. The next transaction assumes it, and checks it.
    history: Mutex<String>,
    is_retired: AtomicBool,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> Result<Self, CallError> {
        // Callers put one limit on a whole call.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connecting = endpoint.client().get_multiplexed_async_connection_with_config(&config);
        let mut connection = connecting.await.map_err(|error| CallError::from_connect(&error))?;
        let mut questions = redis::pipe();
        questions.cmd("INFO").arg("server").cmd("INFO").arg("cluster");
        let (server, cluster): (String, String) =
            questions.query_async(&mut connection).await.map_err(|error| CallError::from_connect(&error))?;
        check_version(&server)?;
        let is_cluster = field(&cluster, "cluster_enabled")? == "1";
        let connection = Self { connection, is_cluster, history: Mutex::default(), is_retired: false.into() };
        // A replica has no history that counts, but it can still describe its cluster.
        match connection.transact(|_| Vec::new()).await {
            Ok(_) | Err(CallError::NewHistory | CallError::Refused(_)) => Ok(connection),
            Err(error) => Err(error),
        }
    }

    /// Sends later calls to a new connection. Those under way finish on this one.
    pub fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    /// Each attempt draws its own IDs: an earlier one that was only delayed could revive a claimed ticket.
    pub async fn register(
        &self,
        tag: HashTag,
        count: usize,
        lifetime: Duration,
    ) -> Result<Vec<TicketId>, CallError> {
        let mut tickets = vec![TicketId::default(); count];
        random::fill(tickets.as_flattened_mut()).map_err(|error| CallError::Refused(error.to_string()))?;
        tickets.iter_mut().for_each(|ticket| tag.mark(ticket));
        let seconds = lifetime.as_secs().saturating_add(1);
        let set = |name| cmd("SET").arg(name).arg(1).arg("EX").arg(seconds).clone();
        self.transact(|history| tickets.iter().map(|ticket| set(name(history, ticket))).collect()).await?;
        Ok(tickets)
    }

    pub async fn claim(&self, ticket: &TicketId) -> Result<bool, CallError> {
        let replies = self.transact(|history| vec![cmd("DEL").arg(name(history, ticket)).clone()]).await?;
        Ok(replies == [Value::Int(1)])
    }

    pub async fn cluster_slots(&self) -> Result<Vec<Vec<Value>>, CallError> {
        Ok(cmd("CLUSTER").arg("SLOTS").query_async(&mut self.connection.clone()).await?)
    }

    /// Gives the replies to `commands` only if they ran on a primary with the history that they were made for.
    async fn transact(&self, commands: impl FnOnce(&str) -> Vec<Cmd>) -> Result<Vec<Value>, CallError> {
        let assumed = self.history().clone();
        let mut transaction = redis::pipe();
        transaction.atomic().cmd("INFO").arg("server").arg("replication");
        if self.is_cluster {
            transaction.cmd("CLUSTER").arg("INFO");
        }
        let questions = transaction.len();
        for command in commands(&assumed) {
            transaction.add_command(command);
        }
        let replies: Vec<Value> = transaction.query_async(&mut self.connection.clone()).await?;
        let mut replies = replies.into_iter();
        let texts = replies.by_ref().take(questions).filter_map(|reply| from_redis_value(reply).ok());
        let actual = history(&texts.collect::<Vec<String>>().join("\n"), self.is_cluster)?;
        if actual != assumed {
            *self.history() = actual;
            return Err(CallError::NewHistory);
        }
        Ok(replies.collect())
    }

    fn history(&self) -> MutexGuard<'_, String> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn check_version(info: &str) -> Result<(), CallError> {
    let version = field(info, "redis_version").unwrap_or_default();
    match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
        Some(major) if major < OLDEST_MAJOR_VERSION => Err(CallError::TooOld(version.into())),
        _ => Ok(()),
    }
}

fn name(history: &str, ticket: &TicketId) -> String {
    format!("kemward:{{{}}}:{history}:{}", HashTag::of(ticket), hex::encode(ticket))
}

fn history(info: &str, is_cluster: bool) -> Result<String, CallError> {
    // A writable replica can copy its primary again with no change of either ID.
    if field(info, "role")? != "master" {
        return Err(CallError::Refused("it is a replica".into()));
    }
    let epoch = if is_cluster { field(info, "cluster_my_epoch")? } else { "0" };
    Ok(format!("{}:{}:{epoch}", field(info, "run_id")?, field(info, "master_replid")?))
}

fn field<'a>(info: &'a str, name: &str) -> Result<&'a str, CallError> {
    let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.filter(|value| !value.is_empty()).ok_or_else(|| CallError::Refused(format!("it reports no {name}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const INFO: &str =
        "run_id:a\r\nrole:master\r\nmaster_replid2:0\r\nmaster_replid:b\r\ncluster_my_epoch:7\r\n";

    #[test]
    fn every_part_of_the_history_is_needed_and_changes_the_name() {
        let name_under = |info: &str| history(info, true).map(|history| name(&history, &[0; 24]));
        for part in ["run_id:", "master_replid:", "cluster_my_epoch:"] {
            let changed = INFO.replace(part, &format!("{part}1"));
            assert_ne!(name_under(&changed).unwrap(), name_under(INFO).unwrap(), "{part}");
            assert!(name_under(&INFO.replace(part, "other:")).is_err(), "{part}");
        }
    }
}
