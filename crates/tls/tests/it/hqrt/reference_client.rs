//! A second HQRT client, written from docs/experimental/hqrt.md. It knows its own ephemeral secrets, so it can also
//! play the attacker who has recorded a connection and later breaks X25519.

use std::time::SystemTime;

use aws_lc_rs::{agreement, kem};
use kemward_tls::ServerConfig;

use super::HQRT;
use crate::support::reference::{
    DATA, HANDSHAKE, RecordKey, derive, expand, extension, extract, find_extension, message, messages,
    next_stage, record, records, sha256, take, vector, verify_data,
};
use crate::support::{Built, P256, Side};

const REQUEST: &[u8] = b"a secret worth keeping for years";

fn client_hello(x25519: &agreement::PrivateKey, more: &[Vec<u8>]) -> Vec<u8> {
    let share = [&[0, 29][..], &vector(2, x25519.compute_public_key().unwrap().as_ref())].concat();
    let extensions = [
        extension(43, &[2, 3, 4]),
        extension(10, &[0, 2, 0, 29]),
        extension(13, &[0, 2, 4, 3]),
        extension(45, &[1, 1]),
        extension(51, &vector(2, &share)),
        more.concat(),
    ];
    message(1, &[&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0], &vector(2, &extensions.concat())].concat())
}

/// What passed on the wire in a first connection.
#[derive(Default)]
struct Recording {
    hellos: Vec<u8>,
    server_flight: Vec<u8>,
    tickets: Vec<u8>,
}

impl Recording {
    /// The client's Finished, and the main secret with the transcript so far. `None` if the input is wrong.
    fn read_handshake(&self, handshake_input: &[u8]) -> Option<(Vec<u8>, Vec<u8>, Vec<u8>)> {
        let secret = next_stage(&extract(&[0; 32], &[0; 32]), handshake_input);
        let (_, flight) =
            RecordKey::new(&derive(&secret, "s hs traffic", &self.hellos)).open(&self.server_flight)?;
        let (client, transcript) =
            (derive(&secret, "c hs traffic", &self.hellos), [&self.hellos, &flight[..]].concat());
        Some((client, next_stage(&secret, &[0; 32]), transcript))
    }

    /// The resumption secret and the NewSessionTicket messages.
    fn read_tickets(&self, handshake_input: &[u8]) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
        let (client, main, mut transcript) = self.read_handshake(handshake_input)?;
        let (_, tickets) = RecordKey::new(&derive(&main, "s ap traffic", &transcript)).open(&self.tickets)?;
        transcript.extend(message(20, &verify_data(&client, &transcript)));
        Some((derive(&main, "res master", &transcript), messages(&tickets)))
    }
}

struct FirstConnection {
    recording: Recording,
    x25519_secret: Vec<u8>,
    handshake_input: Vec<u8>,
    kem_key: Option<kem::DecapsulationKey>,
}

fn connect(server: &ServerConfig, with_hqrt: bool) -> FirstConnection {
    let x25519 = agreement::PrivateKey::generate(&agreement::X25519).unwrap();
    let kem_key = with_hqrt.then(|| kem::DecapsulationKey::generate(&kem::ML_KEM_768).unwrap());
    let offer = kem_key.as_ref().map(|key| {
        let public_key = key.encapsulation_key().unwrap().key_bytes().unwrap();
        let share = [&[2, 1][..], &vector(2, public_key.as_ref())].concat();
        extension(HQRT, &[vector(1, &[2, 1]), vector(2, &share)].concat())
    });
    let (hello, mut side) =
        (client_hello(&x25519, offer.as_slice()), Side::server(server, SystemTime::now()));
    side.feed(&record(HANDSHAKE, &hello));
    let [server_hello, server_flight] = records(&side.take()).try_into().unwrap();
    let server_hello = &server_hello[5..];
    let mut recording =
        Recording { hellos: [&hello, server_hello].concat(), server_flight, ..Recording::default() };

    let share = agreement::UnparsedPublicKey::new(
        &agreement::X25519,
        find_extension(server_hello, 51).unwrap().split_off(4),
    );
    let x25519_secret = agreement::agree(&x25519, share, (), |secret| Ok(secret.to_vec())).unwrap();
    let handshake_input = kem_key.as_ref().map_or(x25519_secret.clone(), |key| {
        let answer = find_extension(server_hello, HQRT).unwrap();
        assert_eq!(answer[..3], [2, 1, 2], "the KEM and the count of tickets");
        let salt = [b"HQRT-v1", &sha256(&recording.hellos)[..]].concat();
        extract(&salt, &[&x25519_secret[..], &decapsulate(key, &answer[3..])].concat())
    });

    let (client, _, transcript) = recording.read_handshake(&handshake_input).expect("HIKM is as specified");
    side.feed(&RecordKey::new(&client).seal(HANDSHAKE, &message(20, &verify_data(&client, &transcript))));
    assert_eq!(side.report().hqrt, with_hqrt);
    recording.tickets = side.take();
    FirstConnection { recording, x25519_secret, handshake_input, kem_key }
}

fn decapsulate(key: &kem::DecapsulationKey, mut ciphertext: &[u8]) -> Vec<u8> {
    key.decapsulate(take(2, &mut ciphertext).into()).unwrap().as_ref().to_vec()
}

/// Without a KEM key, this is the standard derivation.
fn ticket_key(resumption: &[u8], ticket: &[u8], kem_key: Option<&kem::DecapsulationKey>) -> Vec<u8> {
    let nonce = take(1, &mut &ticket[12..]);
    let secret = kem_key.map_or(resumption.to_vec(), |key| {
        let kem_secret = decapsulate(key, &find_extension(ticket, HQRT).unwrap());
        extract(&[nonce, b"HRMS"].concat(), &[resumption, &kem_secret].concat())
    });
    expand(&secret, "resumption", nonce, 32)
}

fn early_key(psk: &[u8], hello: &[u8]) -> RecordKey {
    RecordKey::new(&derive(&extract(&[0; 32], psk), "c e traffic", hello))
}

/// Offers the ticket after `decoys` others, with the request as early data. Gives the hello and that record too.
fn offer(server: &ServerConfig, ticket: &[u8], psk: &[u8], decoys: usize) -> (Side, Vec<u8>, Vec<u8>) {
    let mut rest = &ticket[12..];
    take(1, &mut rest);
    let identities =
        [&[0, 1, 7, 0, 0, 0, 0].repeat(decoys), &vector(2, take(2, &mut rest)), &ticket[8..12]].concat();
    let binders = vector(2, &vector(1, &[0; 32]).repeat(1 + decoys));
    let offer = extension(41, &[&vector(2, &identities), &binders[..]].concat());
    let x25519 = agreement::PrivateKey::generate(&agreement::X25519).unwrap();
    let mut hello = client_hello(&x25519, &[extension(42, &[]), offer]);
    let (bound, len) = (&hello[..hello.len() - binders.len()], hello.len());
    let binder = verify_data(&derive(&extract(&[0; 32], psk), "res binder", b""), bound);
    hello[len - 32..].copy_from_slice(&binder);

    let (early, mut side) =
        (early_key(psk, &hello).seal(DATA, REQUEST), Side::server(server, SystemTime::now()));
    side.feed(&[record(HANDSHAKE, &hello), early.clone()].concat());
    (side, hello, early)
}

fn resume(server: &ServerConfig, ticket: &[u8], psk: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (side, hello, early) = offer(server, ticket, psk, 0);
    assert_eq!((side.error, &side.early_data[..]), (None, REQUEST), "the ticket's key is as specified");
    (hello, early)
}

#[test]
fn only_the_first_four_tickets_are_tried_and_only_the_first_brings_early_data() {
    let server = P256.server().early_data(100).built();
    let first = connect(&server, false);
    let (resumption, tickets) = first.recording.read_tickets(&first.handshake_input).unwrap();
    for (decoys, selected) in [(1, Some(vec![0, 1])), (3, Some(vec![0, 3])), (4, None)] {
        let (side, ..) = offer(&server, &tickets[0], &ticket_key(&resumption, &tickets[0], None), decoys);
        assert_eq!(find_extension(&super::first_message(&side.out), 41), selected);
        assert!(side.error.is_none() && side.early_data.is_empty());
    }
}

#[test]
fn the_x25519_secret_opens_classical_early_data_and_not_that_of_hqrt() {
    let server = P256.server().early_data(100).built();
    for with_hqrt in [false, true] {
        let first = connect(&server, with_hqrt);
        let (resumption, tickets) = first.recording.read_tickets(&first.handshake_input).unwrap();
        assert_eq!(tickets.len(), 2);
        for (index, ticket) in tickets.iter().enumerate() {
            let (hello, early) =
                resume(&server, ticket, &ticket_key(&resumption, ticket, first.kem_key.as_ref()));
            let attack = |handshake_input| {
                let (resumption, tickets) = first.recording.read_tickets(handshake_input)?;
                early_key(&ticket_key(&resumption, &tickets[index], None), &hello).open(&early)
            };
            let expected = (!with_hqrt).then(|| (DATA, REQUEST.to_vec()));
            assert_eq!(attack(&first.x25519_secret), expected);
            // Each ticket's own KEM secret holds even if all of the first connection's secrets leak.
            assert_eq!(attack(&first.handshake_input), expected);
        }
    }
}

#[test]
fn each_ticket_has_its_own_nonce_and_encapsulation() {
    let first = connect(&P256.server().built(), true);
    let (_, tickets) = first.recording.read_tickets(&first.handshake_input).unwrap();
    assert_ne!(find_extension(&tickets[0], HQRT), find_extension(&tickets[1], HQRT));
    assert_ne!(take(1, &mut &tickets[0][12..]), take(1, &mut &tickets[1][12..]));
}
