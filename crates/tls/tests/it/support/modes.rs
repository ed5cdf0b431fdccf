//! Every handshake mode with its legal flights. A new protocol joins the tests by adding rows.

use kemward_tls::{Builder, ClientSide, Group, Preference, ServerKey, ServerSide};

use super::key_link::KeyLink;
use super::{P256, QUICK_KEM};

/// What happened before the connection under test.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    None,
    /// The client has a ticket from this server.
    Ticket,
    /// It has the server's chain from an earlier connection, and no ticket.
    Chain,
    /// It sends early data with a ticket from this server.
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

fn kem_client() -> Builder<ClientSide> {
    QUICK_KEM.classical_client().kemtls(Preference::Require).write_before_confirmation(true)
}

fn mutual_kem_client() -> Builder<ClientSide> {
    kem_client().credential(QUICK_KEM.client.clone())
}

fn kem_server() -> Builder<ServerSide> {
    QUICK_KEM.server().tickets(0)
}

fn mutual_kem_server() -> Builder<ServerSide> {
    kem_server().client_trust(QUICK_KEM.trust())
}

fn stale_key() -> ServerKey {
    ServerKey::Pinned(QUICK_KEM.client.key().public_key().clone())
}

thread_local!(static LINK: KeyLink = KeyLink::default());

fn qkd_client() -> Builder<ClientSide> {
    let client = P256.mutual_client().groups([Group::MLKEM512]).sessions(None);
    LINK.with(|link| client.qkd(Preference::Prefer, link.client()))
}

fn qkd_server() -> Builder<ServerSide> {
    LINK.with(|link| P256.mutual_server().qkd(Preference::Prefer, link.server()))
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
    Mode {
        name: "cached",
        flights: &["CH", FULL, "Fin"],
        history: History::Chain,
        client,
        server: || server().tickets(0),
    },
    Mode {
        name: "KEMTLS",
        flights: &["CH", "SH | EE Cert", "KE | Fin", "Fin"],
        history: History::None,
        client: kem_client,
        server: kem_server,
    },
    Mode {
        name: "mutual KEMTLS",
        flights: &["CH", "SH | EE CR Cert", "KE | Cert", "KE", "Fin", "Fin"],
        history: History::None,
        client: mutual_kem_client,
        server: mutual_kem_server,
    },
    Mode {
        name: "PDK",
        flights: &["CH", "SH | EE Fin", "Fin"],
        history: History::Chain,
        client: kem_client,
        server: kem_server,
    },
    Mode {
        name: "mutual PDK",
        flights: &["CH | Cert", "SH | EE KE Fin", "Fin"],
        history: History::Chain,
        client: mutual_kem_client,
        server: mutual_kem_server,
    },
    Mode {
        name: "PDK after a retry",
        flights: &["CH", "SH", "CH", "SH | EE Fin", "Fin"],
        history: History::Chain,
        client: || kem_client().groups([Group::P256, Group::X25519]),
        server: || kem_server().groups([Group::X25519]),
    },
    Mode {
        name: "a stale stored key",
        flights: &["CH", "SH | EE Cert", "KE | Fin", "Fin"],
        history: History::None,
        client: || kem_client().server_key(stale_key()),
        server: kem_server,
    },
    Mode {
        name: "QKD",
        flights: &["CH", "SH | EE CR Cert CV Fin", "Cert CV Fin | QKD", "QKD", "QKD"],
        history: History::None,
        client: qkd_client,
        server: qkd_server,
    },
];

impl Mode {
    /// Whether the key log gives its Finished keys. Under KEMTLS they come from the main secret.
    pub fn has_standard_finished(&self) -> bool {
        !["KEMTLS", "PDK", "stored key"].iter().any(|word| self.name.contains(word))
    }
}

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
    (30, "KE"),
    (241, "QKD"),
];
