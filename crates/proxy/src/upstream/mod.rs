//! Outgoing connections: name resolution, failover between backends, and the socket.

pub(crate) mod backends;
pub(crate) mod dial;
pub(crate) mod lookup;
pub(crate) mod penalty;
pub(crate) mod socket;
