//! Every handshake mode with its legal flights. A new protocol joins the tests by adding rows.

use kemward_tls::{Builder, ClientSide, Group, Preference, ServerSide};

use super::P256;

/// What happened before the connection under test.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    None,
    /// The client has a ticket from this server.
    Ticket,
    /// It sends early data with that ticket too.
    EarlyData,
    /// It sends early data with a ticket from another server.
    ForeignEarlyData,
}

pub struct Mode {
    pub name: &'static str,
    /// The flights in turn. `|` stands where the key changes.
    pub flights: &'static [&'static str],
    pub history: History,
    pub client: fn() -> Builder<ClientSide>,
    pub server: fn() -> Builder<ServerSide>,
}

const FULL: &str = "SH | EE Cert CV Fin";

fn client() -> Builder<ClientSide> {
    P256.classical_client().alpn(["h2"])
}

fn hqrt_client() -> Builder<ClientSide> {
    client().hqrt(Preference::Prefer)
}

fn server() -> Builder<ServerSide> {
    P256.server().alpn(["h2"]).early_data(100)
}

pub const MODES: &[Mode] = &[
    Mode {
        name: "full",
        flights: &["CH", FULL, "Fin"],
        history: History::None,
        client: || client().groups([Group::X25519_MLKEM768]),
        server,
    },
    Mode {
        name: "mutual",
        flights: &["CH", "SH | EE CR Cert CV Fin", "Cert CV Fin"],
        history: History::None,
        client: || client().credential(P256.client.clone()),
        server: || server().client_trust(P256.trust()),
    },
    Mode {
        name: "retry",
        flights: &["CH", "SH", "CH", FULL, "Fin"],
        history: History::None,
        client: || client().small_hello(true),
        server,
    },
    Mode {
        name: "resumed",
        flights: &["CH", "SH | EE Fin", "Fin"],
        history: History::Ticket,
        client,
        server,
    },
    Mode {
        name: "resumed after a retry",
        flights: &["CH", "SH", "CH", "SH | EE Fin", "Fin"],
        history: History::Ticket,
        client: || client().small_hello(true),
        server,
    },
    Mode {
        name: "early data",
        flights: &["CH | data", "SH | EE Fin", "EOED | Fin"],
        history: History::EarlyData,
        client,
        server,
    },
    Mode {
        name: "rejected early data",
        flights: &["CH | data", FULL, "Fin"],
        history: History::ForeignEarlyData,
        client,
        server,
    },
    Mode { name: "HQRT", flights: &["CH", FULL, "Fin"], history: History::None, client: hqrt_client, server },
    Mode {
        name: "HQRT early data",
        flights: &["CH | data", "SH | EE Fin", "EOED | Fin"],
        history: History::EarlyData,
        client: hqrt_client,
        server,
    },
    Mode {
        name: "HQRT with a rejected ticket",
        flights: &["CH | data", "SH", "CH", FULL, "Fin"],
        history: History::ForeignEarlyData,
        client: hqrt_client,
        server,
    },
];

pub fn mode(name: &str) -> &'static Mode {
    MODES.iter().find(|mode| mode.name == name).unwrap()
}

pub const MESSAGE_NAMES: &[(u8, &str)] = &[
    (1, "CH"),
    (2, "SH"),
    (4, "NST"),
    (5, "EOED"),
    (8, "EE"),
    (11, "Cert"),
    (13, "CR"),
    (15, "CV"),
    (20, "Fin"),
    (24, "KU"),
];
