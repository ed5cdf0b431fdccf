//! `serve --tls12`.

mod clients;
mod negotiation;
