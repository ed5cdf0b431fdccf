//! Whole connections in every mode, with one flight rewritten.
//!
//! An input is a mode, a turn, whether to mend Finished, a record size, a read size, and then edits.

use std::iter::repeat;

use crate::input::Input;
use crate::support::modes::{MODES, Mode};
use crate::support::wiretap::{Item, Wiretap};
use crate::{Seeds, edit};

type Turns = fn(&Mode) -> Vec<usize>;

const TO_CLIENT: Turns = |mode| (1..mode.flights.len()).step_by(2).collect();
const TO_SERVER: Turns = |mode| (0..mode.flights.len()).step_by(2).collect();
const LATER: Turns = |mode| vec![mode.flights.len(), mode.flights.len() + 1];

pub fn client(input: &[u8]) -> bool {
    run(input, TO_CLIENT)
}

pub fn server(input: &[u8]) -> bool {
    run(input, TO_SERVER)
}

pub fn established(input: &[u8]) -> bool {
    run(input, LATER)
}

pub fn client_seeds() -> Seeds {
    seeds(TO_CLIENT, edit::seeds)
}

pub fn server_seeds() -> Seeds {
    seeds(TO_SERVER, edit::seeds)
}

pub fn later_seeds() -> Seeds {
    seeds(LATER, |flight| [edit::seeds(flight), vec![edit::key_update_seed()]].concat())
}

fn seeds(turns: Turns, edits: fn(&[Item]) -> Seeds) -> Seeds {
    let mut seeds = Vec::new();
    for (row, mode) in (0..).zip(MODES) {
        for (choice, turn) in (0..).zip(turns(mode)) {
            let edits = edits(&intercept(mode, turn).1);
            seeds.extend(edits.iter().map(|edits| [&[row, choice, 1, 0, 0][..], edits].concat()));
        }
    }
    seeds
}

fn intercept(mode: &Mode, turn: usize) -> (Wiretap, Vec<Item>) {
    let mut tap = Wiretap::at(mode, turn);
    if turn >= mode.flights.len() {
        tap.sides()[0].send(b"data");
    }
    let flight = tap.intercept();
    (tap, flight)
}

fn run(input: &[u8], turns: Turns) -> bool {
    let mut input = Input(input);
    let mode = input.choose(MODES);
    let turn = *input.choose(&turns(mode));
    let mends = input.byte() % 2 == 1 && mode.has_standard_finished();
    let [fragment_len, read_len] =
        [(); 2].map(|()| usize::from(input.byte())).map(|len| if len == 0 { 1 << 14 } else { len });

    let (mut tap, original) = intercept(mode, turn);
    let mut flight = original.clone();
    edit::apply(input, &mut flight);
    let mends = mends && flight.iter().all(|item| !item.bytes.is_empty());
    if mends {
        tap.mend_finished(&mut flight);
    }
    tap.fragment_len = fragment_len;
    tap.deliver_cut(&flight, repeat(read_len));
    tap.fragment_len = 1 << 14;
    for side in tap.sides().into_iter().filter(|side| side.tls.may_send()) {
        side.send(b"data");
    }
    tap.settle();

    let (client, server) = (&tap.pair.client, &tap.pair.server);
    let errors: Vec<_> =
        [client, server].iter().flat_map(|side| &side.error).map(ToString::to_string).collect();
    if let Some(spelling) = mode.flights.get(turn)
        && is_changed(&original, &flight, turn)
    {
        let (is_to_client, is_last) = (turn % 2 == 1, turn + 1 == mode.flights.len());
        // Whoever sends the last flight is done before it.
        let has_connected = server.was_established || !server.data.is_empty();
        assert!(!has_connected || (is_to_client && is_last), "{}: the server connected", mode.name);
        assert!(turn > 0 || server.early_data.is_empty(), "{}: the server took early data", mode.name);
        // Where nothing is signed, whoever can mend Finished is the server.
        let is_excused = (is_last && !is_to_client)
            || (is_to_client && mends && spelling.contains("Fin") && !spelling.contains("CV"));
        assert!(
            is_excused || (!client.was_established && client.data.is_empty()),
            "{}: the client connected",
            mode.name
        );
    }
    errors.is_empty() && client.was_established && server.was_established
}

/// Whether the messages differ, in a byte or in its key. What follows the last one is not part of the flight.
fn is_changed(original: &[Item], flight: &[Item], turn: usize) -> bool {
    fn stream(flight: &[Item], turn: usize) -> impl Iterator<Item = (&Option<Vec<u8>>, &u8)> {
        // A server that rejects early data skips whatever is under its key.
        let messages =
            flight.iter().filter(move |item| item.is_message() && (turn > 0 || item.secret.is_none()));
        messages.flat_map(|item| repeat(&item.secret).zip(&item.bytes))
    }
    // QKD messages follow the handshake. Their authenticated sender may offer another key, or decline.
    let handshake = original.split(|item| item.is_message() && item.bytes[0] == 241).next().unwrap();
    let mut sent = stream(flight, turn);
    stream(handshake, turn).any(|byte| sent.next() != Some(byte))
}
