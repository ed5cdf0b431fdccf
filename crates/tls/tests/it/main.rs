//! The engine through its public face, in memory.

mod cache;
mod company;
mod config;
mod data;
mod early_data;
mod flights;
mod guards;
mod hqrt;
mod kemtls;
mod limits;
mod negotiation;
mod profile;
mod properties;
mod qkd;
mod report;
mod resumption;
mod rustls_peer;
mod selection;
mod staples;
mod support;
mod tightening;
mod unproved;
