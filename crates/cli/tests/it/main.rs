//! The `kemward` command, run as its users run it, against other implementations.

mod support;

mod bulk;
mod ca;
mod ca_crashes;
mod ca_records;
mod ca_upkeep;
mod cert;
mod cert_tls;
mod durability;
mod early_data;
mod fleet;
mod go_peer;
mod hellos;
mod inspect;
mod kemtls;
mod keys;
mod lab;
mod links;
mod manual;
mod migration;
mod mistakes;
mod openssl_client;
mod openssl_server;
mod passphrases;
mod production;
mod profile;
mod protection;
mod proxies;
mod qkd;
mod qkd_simulator;
mod stock_clients;
mod stored;
mod tickets;
mod trust_files;
mod unix_backend;
