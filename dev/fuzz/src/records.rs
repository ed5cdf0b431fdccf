//! Raw bytes from a peer who has no keys. An input is a mode, a read size, and the bytes.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::SystemTime;

use kemward_tls::{ClientConfig, ServerConfig};

use crate::Seeds;
use crate::input::Input;
use crate::support::modes::MODES;
use crate::support::wiretap::Wiretap;
use crate::support::{Built, Side};

/// Where a hello's record holds the session id, which a server must echo.
const SESSION_ID: Range<usize> = 44..76;

static CLIENTS: LazyLock<Vec<ClientConfig>> =
    LazyLock::new(|| MODES.iter().map(|mode| (mode.client)().built()).collect());
static SERVERS: LazyLock<Vec<ServerConfig>> =
    LazyLock::new(|| MODES.iter().map(|mode| (mode.server)().built()).collect());

pub fn client(input: &[u8]) -> bool {
    let mut input = Input(input);
    let mut client = Side::client(input.choose(&CLIENTS), None, SystemTime::now());
    let (read_len, mut bytes, hello) = (input.byte(), input.0.to_vec(), client.take());
    if let Some(echo) = bytes.get_mut(SESSION_ID) {
        echo.copy_from_slice(&hello[SESSION_ID]);
    }
    feed(client, &bytes, read_len)
}

pub fn server(input: &[u8]) -> bool {
    let mut input = Input(input);
    let server = Side::server(input.choose(&SERVERS), SystemTime::now());
    let read_len = input.byte();
    feed(server, input.0, read_len)
}

fn feed(mut side: Side, bytes: &[u8], read_len: u8) -> bool {
    bytes.chunks(if read_len == 0 { usize::MAX } else { read_len.into() }).for_each(|piece| side.feed(piece));
    assert!(!side.was_established && side.data.is_empty() && side.early_data.is_empty());
    side.error.map(|error| error.to_string()).is_none() && !side.out.is_empty()
}

pub fn client_seeds() -> Seeds {
    seeds(1)
}

pub fn server_seeds() -> Seeds {
    seeds(0)
}

/// What one side sent in each mode, up to the end of each of its turns.
fn seeds(first_turn: usize) -> Seeds {
    let mut seeds = Vec::new();
    for (row, mode) in (0..).zip(MODES) {
        let mut seed = vec![row, 0];
        for flight in Wiretap::start(mode).pair.settled().flights.iter().skip(first_turn).step_by(2) {
            seed.extend(flight);
            seeds.push(seed.clone());
        }
    }
    seeds
}
