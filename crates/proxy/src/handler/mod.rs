//! What happens to one connection: `serve`, `tunnel`, `connect`, the report page and `--admin`.

pub(crate) mod aborted;
pub(crate) mod admin;
pub(crate) mod admission;
pub(crate) mod client;
pub(crate) mod connect;
pub(crate) mod context;
pub(crate) mod early_data;
pub(crate) mod http;
pub(crate) mod page;
pub(crate) mod relay;
pub(crate) mod route;
pub(crate) mod serve;
pub(crate) mod tunnel;
