//! Listening sockets, and the limits on new connections.

pub(crate) mod listener;
pub(crate) mod pending;
pub(crate) mod proxy_protocol;
