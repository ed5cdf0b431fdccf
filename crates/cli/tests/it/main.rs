//! The `kemward` command, run as its users run it, against other implementations.

mod support;

mod bulk;
mod ca;
mod early_data;
mod fleet;
mod hellos;
mod mistakes;
mod openssl_client;
mod openssl_server;
mod protection;
mod proxies;
mod stock_clients;
mod tickets;
