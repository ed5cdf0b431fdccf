//! In every mode, each message is dropped, repeated, swapped, injected and changed. No such run may connect.
//!
//! Each attack runs twice: as an outsider's, and as that of a peer who makes its Finished fit. The second
//! leaves the state machine and the signature to stand alone.

use std::thread;

use crate::support::modes::{MESSAGE_NAMES, MODES, Mode, mode};
use crate::support::reference::{DATA, HANDSHAKE, message};
use crate::support::wiretap::{Item, Wiretap, spell};

#[derive(Clone, Debug)]
enum Attack {
    Drop(usize),
    Repeat(usize),
    /// With the next message, each taking the other's key.
    Swap(usize),
    /// Before this item and under its key, or after it.
    Inject {
        at: usize,
        is_after: bool,
        content_type: u8,
        bytes: Vec<u8>,
    },
    Flip {
        at: usize,
        byte: usize,
    },
    /// Sends a protected message in the clear.
    Expose(usize),
}

impl Attack {
    fn apply(&self, flight: &mut Vec<Item>) {
        match self.clone() {
            Self::Drop(at) => drop(flight.remove(at)),
            Self::Repeat(at) => flight.insert(at, flight[at].clone()),
            Self::Swap(at) => {
                let [first, second] = flight.get_disjoint_mut([at, at + 1]).unwrap();
                std::mem::swap(&mut first.bytes, &mut second.bytes);
            }
            Self::Inject { at, is_after, content_type, bytes } => {
                flight.insert(at + usize::from(is_after), Item { content_type, bytes, ..flight[at].clone() });
            }
            Self::Flip { at, byte } => {
                // An ECDSA signature's length varies.
                let byte = byte.min(flight[at].bytes.len() - 1);
                flight[at].bytes[byte] ^= 1;
            }
            Self::Expose(at) => flight[at].secret = None,
        }
    }
}

/// A well-formed message of each kind.
fn samples() -> Vec<Vec<u8>> {
    let mut tap = Wiretap::start(mode("mutual"));
    let mut found = vec![
        message(5, &[]),
        message(24, &[0]),
        message(241, &[3, 0, 0, 0, 0]),
        message(30, &[&[0, 3, 0][..], &[0; 768]].concat()),
    ];
    for _ in 0..4 {
        let flight = tap.intercept();
        tap.deliver(&flight);
        found.extend(flight.into_iter().map(|item| item.bytes));
    }
    MESSAGE_NAMES
        .iter()
        .map(|(code, _)| found.iter().find(|bytes| bytes[0] == *code).unwrap().clone())
        .collect()
}

fn attacks(flight: &[Item], samples: &[Vec<u8>]) -> Vec<Attack> {
    let mut attacks = Vec::new();
    for (at, item) in flight.iter().enumerate().filter(|(_, item)| item.is_message()) {
        let inject = |is_after, content_type, bytes: &[u8]| Attack::Inject {
            at,
            is_after,
            content_type,
            bytes: bytes.into(),
        };
        let next = flight.get(at + 1).filter(|next| next.is_message());
        attacks.extend([Attack::Drop(at), Attack::Repeat(at)]);
        attacks.extend(next.map(|_| Attack::Swap(at)));
        attacks.extend(samples.iter().map(|sample| inject(false, HANDSHAKE, sample)));
        if next.is_none_or(|next| next.secret != item.secret) {
            attacks.extend(samples.iter().map(|sample| inject(true, HANDSHAKE, sample)));
        }
        if item.secret.is_some() {
            attacks.push(Attack::Expose(at));
            // Data before EndOfEarlyData is early data.
            attacks.extend((item.bytes[0] != 5).then(|| inject(false, DATA, b"too soon")));
        }
        // The middle of a long message is key shares, tickets and certificates: a few long fields.
        let len = item.bytes.len();
        let bytes = (0..len).filter(|byte| *byte < 260 || len - byte < 60 || byte % 41 == 0);
        attacks.extend(bytes.map(|byte| Attack::Flip { at, byte }));
    }
    attacks
}

/// Whether the receiver of the flight connected or gave out data.
fn gets_through(mode: &Mode, turn: usize, attack: Option<&Attack>, mends: bool) -> bool {
    let mut tap = Wiretap::at(mode, turn);
    let mut flight = tap.intercept();
    attack.iter().for_each(|attack| attack.apply(&mut flight));
    if mends && mode.has_standard_finished() {
        tap.mend_finished(&mut flight);
    }
    tap.deliver(&flight);
    for side in tap.sides().into_iter().filter(|side| side.tls.may_send()) {
        side.send(b"data");
    }
    tap.settle();
    let [receiver, sender] = match turn % 2 {
        0 => [&tap.pair.server, &tap.pair.client],
        _ => [&tap.pair.client, &tap.pair.server],
    };
    // A changed offer is one for a key that the server lacks. It is burnt, and the next one is honest.
    let has_retried = tap.retries > 0;
    let is_last = turn + 1 == mode.flights.len();
    !has_retried
        && (receiver.was_established
            || !receiver.data.is_empty()
            || (turn == 0 && !receiver.early_data.is_empty())
            || (!is_last && sender.was_established))
}

fn attack_mode(mode: &Mode, samples: &[Vec<u8>]) {
    for (turn, spelling) in mode.flights.iter().enumerate() {
        let flight = Wiretap::at(mode, turn).intercept();
        assert_eq!(spell(&flight), *spelling, "{}", mode.name);
        assert!(gets_through(mode, turn, None, true), "{}: the tap itself must do no harm", mode.name);
        for attack in attacks(&flight, samples) {
            let worth_mending = mode.has_standard_finished()
                && match attack {
                    Attack::Flip { at, .. } => flight[at].secret.is_some() && !flight[at].is_finished(),
                    _ => flight.iter().any(Item::is_finished),
                };
            for mends in [false, true].into_iter().filter(|mends| !mends || worth_mending) {
                let through = gets_through(mode, turn, Some(&attack), mends);
                assert!(!through, "{}, flight {turn}, mended: {mends}, {attack:?}", mode.name);
            }
        }
    }
}

#[test]
fn no_tampered_handshake_connects_or_releases_data() {
    let samples = samples();
    thread::scope(|scope| {
        for mode in MODES {
            scope.spawn(|| attack_mode(mode, &samples));
        }
    });
}

#[test]
fn a_peer_cannot_leave_out_its_whole_proof() {
    for (name, turn) in [("full", 1), ("mutual", 2)] {
        let mut tap = Wiretap::at(mode(name), turn);
        let mut flight = tap.intercept();
        flight.retain(|item| ![11, 15].contains(&item.bytes[0]));
        tap.mend_finished(&mut flight);
        tap.deliver(&flight);
        assert_eq!(tap.sides()[0].error, Some(kemward_tls::Error::Unexpected("Finished")));
    }
}
