//! Which OCSP response a server staples, and until when.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kemward_crypto::{Hash, KeyAlgorithm, PrivateKey};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::read_private_key;
use kemward_tls::OcspResponse;

use crate::rustls_peer::{provider, their_client};
use crate::support::{NAME, Pki, Side};

const SEQUENCE: u8 = 0x30;
const OCTET_STRING: u8 = 4;
const EXPLICIT_0: u8 = 0xa0;
const GOOD: &[u8] = &[0x80, 0];
const UNKNOWN: &[u8] = &[0x82, 0];
const PAST: &str = "20200101000000Z";
/// The start of a year, as DER writes it and in seconds since 1970.
const EARLIER: (&str, u64) = ("20900101000000Z", 3_786_912_000);
const LATER: (&str, u64) = ("20910101000000Z", 3_818_448_000);

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let len = match contents.len() {
        len @ ..0x80 => vec![len as u8],
        len @ ..0x100 => vec![0x81, len as u8],
        len => [&[0x82][..], &(len as u16).to_be_bytes()].concat(),
    };
    [&[tag][..], &len, &contents].concat()
}

/// The lengths of the first value's header and contents.
fn lengths(value: &[u8]) -> (usize, usize) {
    match usize::from(value[1]) {
        len @ ..0x80 => (2, len),
        form => (
            2 + form - 0x80,
            value[2..][..form - 0x80].iter().fold(0, |len, &byte| len << 8 | usize::from(byte)),
        ),
    }
}

/// The field of a SEQUENCE at `index`, with its header.
fn field(sequence: &[u8], index: usize) -> &[u8] {
    let whole = |value| lengths(value).0 + lengths(value).1;
    let rest = (0..index).fold(&sequence[lengths(sequence).0..], |rest, _| &rest[whole(rest)..]);
    &rest[..whole(rest)]
}

/// Ed25519's signatures have one length, so a flight's length shows what was stapled.
struct Responder {
    pki: Pki,
    key: PrivateKey,
}

impl Responder {
    fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("ca");
        let authority = Authority::init(&folder, &Options::new(KeyAlgorithm::ED25519)).unwrap();
        let [server, client] =
            [Leaf::server([NAME]), Leaf::client([NAME])].map(|leaf| authority.issue(&leaf).unwrap());
        Self {
            pki: Pki { authority, server, client },
            key: read_private_key(folder.join("intermediate.key")).unwrap(),
        }
    }

    /// As much of RFC 6960, section 4.2.1, as a server reads. The responder's ID tells responses apart by its length.
    fn respond(&self, status: &[u8], dates: [&str; 2], id_len: usize) -> OcspResponse {
        let [leaf, issuer] = [0, 1].map(|at| field(&self.pki.server.chain()[at], 0));
        let hash = |bytes| der(OCTET_STRING, &[&Hash::Sha256.digest(bytes)]);
        let (algorithm, key) = (field(field(issuer, 6), 0), &field(field(issuer, 6), 1)[3..]);
        let id = der(SEQUENCE, &[&der(SEQUENCE, &[]), &hash(field(leaf, 3)), &hash(key), field(leaf, 1)]);
        let [this_update, next_update] = dates.map(|date| der(0x18, &[date.as_bytes()]));
        let single = der(SEQUENCE, &[&id, status, &this_update, &der(EXPLICIT_0, &[&next_update])]);
        let data = der(SEQUENCE, &[&der(0xa2, &[&vec![0; id_len]]), &der(SEQUENCE, &[&single])]);
        let signature = self.key.sign(KeyAlgorithm::ED25519.schemes().next().unwrap(), &data).unwrap();
        let basic = der(SEQUENCE, &[&data, algorithm, &der(3, &[&[0], &signature])]);
        let typed =
            der(SEQUENCE, &[&der(6, &[&[0x2b, 6, 1, 5, 5, 7, 48, 1, 1]]), &der(OCTET_STRING, &[&basic])]);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, der(SEQUENCE, &[&[0x0a, 1, 0], &der(EXPLICIT_0, &[&typed])])).unwrap();
        OcspResponse::load(&file).unwrap()
    }

    fn flight_len(&self, responses: &[&OcspResponse], now: SystemTime) -> usize {
        let config =
            responses.iter().fold(self.pki.server(), |config, &next| config.ocsp_response(next.clone()));
        let client =
            rustls::ClientConnection::new(their_client(&self.pki, provider()), NAME.try_into().unwrap());
        let (mut server, mut hello) = (Side::server(config, now), Vec::new());
        client.unwrap().write_tls(&mut hello).unwrap();
        server.feed(&hello);
        assert_eq!(server.error, None);
        server.take().len()
    }

    #[track_caller]
    fn assert_staples(&self, responses: &[&OcspResponse], seconds: u64, expected: Option<&OcspResponse>) {
        let now = UNIX_EPOCH + Duration::from_secs(seconds);
        // An extension's header, and a CertificateStatus's.
        let added = expected.map_or(0, |response| 8 + response.der().len());
        assert_eq!(self.flight_len(responses, now), self.flight_len(&[], now) + added);
    }
}

#[test]
fn the_latest_response_is_stapled_while_it_is_in_date() {
    let responder = Responder::new();
    let (earlier, later) =
        (responder.respond(GOOD, [PAST, EARLIER.0], 10), responder.respond(GOOD, [PAST, LATER.0], 20));
    let future = responder.respond(GOOD, [EARLIER.0, LATER.0], 30);
    responder.assert_staples(&[&earlier], EARLIER.1 - 1, Some(&earlier));
    responder.assert_staples(&[&earlier], EARLIER.1, None);
    responder.assert_staples(&[&earlier], LATER.1, None);
    responder.assert_staples(&[&earlier, &later], EARLIER.1 - 1, Some(&later));
    responder.assert_staples(&[&later, &earlier], EARLIER.1, Some(&later));
    responder.assert_staples(&[&future, &earlier], EARLIER.1 - 3600, Some(&earlier));
    responder.assert_staples(&[&later, &future], EARLIER.1, Some(&future));
}

#[test]
fn an_unknown_or_forged_response_is_never_stapled() {
    let mut responder = Responder::new();
    let good = responder.respond(GOOD, [PAST, EARLIER.0], 10);
    let unknown = responder.respond(UNKNOWN, [PAST, LATER.0], 20);
    responder.key = responder.pki.server.private_key().unwrap().clone();
    for bad in [unknown, responder.respond(GOOD, [PAST, LATER.0], 30)] {
        responder.assert_staples(&[&bad], EARLIER.1 - 1, None);
        responder.assert_staples(&[&good, &bad], EARLIER.1 - 1, Some(&good));
    }
}
