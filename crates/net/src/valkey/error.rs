//! What can go wrong with a call, sorted by what to do next.

use std::time::Duration;

use redis::RedisError;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The connection has ended, so a new one may work.
    #[error("the connection ended: {0}")]
    Disconnected(String),
    /// Nothing listens, which takes no time to find out.
    #[error("{0}")]
    NotListening(String),
    /// Logging in or TLS failed, or there is no route.
    #[error("{0}")]
    ConnectFailed(String),
    #[error("no answer within {} ms", .0.as_millis())]
    TimedOut(Duration),
    /// Another node of the cluster has the key's slot.
    #[error("a slot has moved")]
    Moved,
    /// The key's slot is on its way to another node.
    #[error("a slot is migrating")]
    Migrating,
    /// The command ran under a name from before a change of history.
    #[error("its replication ID keeps changing")]
    NewHistory,
    #[error("the server is version {0}, and the store needs Valkey 7.2 or Redis 7.0, or later")]
    TooOld(String),
    /// The server answers, but not with success.
    #[error("{0}")]
    Refused(String),
}

impl CallError {
    pub fn from_connect(error: &RedisError) -> Self {
        if error.is_connection_refusal() {
            Self::NotListening(error.to_string())
        } else if error.is_connection_dropped() {
            Self::Disconnected(error.to_string())
        } else {
            Self::ConnectFailed(error.to_string())
        }
    }

    /// Whether an attempt that follows at once can do better.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Disconnected(_) | Self::Moved | Self::NewHistory)
    }
}

impl From<RedisError> for CallError {
    fn from(error: RedisError) -> Self {
        // Of a transaction's errors, the first has the cause.
        let from_server = error.clone().into_server_errors();
        match from_server.as_deref().and_then(<[_]>::first) {
            Some((_, cause)) => match cause.code() {
                "MOVED" => Self::Moved,
                "ASK" | "TRYAGAIN" => Self::Migrating,
                code => Self::Refused(format!("{code} {}", cause.details().unwrap_or_default())),
            },
            None if error.is_io_error() || error.is_unrecoverable_error() => {
                Self::Disconnected(error.to_string())
            }
            None => Self::Refused(error.to_string()),
        }
    }
}
