//! The threads of a running proxy, from its start to its end.

pub(crate) mod descriptors;
pub(crate) mod proxy;
pub(crate) mod watcher;
pub(crate) mod workers;
