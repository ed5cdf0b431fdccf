//! Which OCSP response a server staples, and until when.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kemward_crypto::{Hash, KeyAlgorithm};
use kemward_tls::{Credential, OcspResponse};

use crate::rustls_peer::{provider, their_client};
use crate::support::{NAME, Pki, Side};

const SEQUENCE: u8 = 0x30;
const OCTET_STRING: u8 = 4;
const EXPLICIT_0: u8 = 0xa0;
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

/// As much of RFC 6960, section 4.2.1, as a server reads. The signature's length tells responses apart.
fn response(credential: &Credential, next_update: &str, signature_len: usize) -> OcspResponse {
    let signed = field(&credential.chain()[0], 0);
    let issuer = der(OCTET_STRING, &[&Hash::Sha256.digest(field(signed, 3))]);
    let id = der(SEQUENCE, &[&der(SEQUENCE, &[]), &issuer, &der(OCTET_STRING, &[]), field(signed, 1)]);
    let time = der(0x18, &[next_update.as_bytes()]);
    let single = der(SEQUENCE, &[&id, &[0x80, 0], &time, &der(EXPLICIT_0, &[&time])]);
    let data = der(SEQUENCE, &[&der(SEQUENCE, &[&single])]);
    let basic = der(SEQUENCE, &[&data, &der(3, &[&vec![0; signature_len]])]);
    let typed = der(SEQUENCE, &[&der(6, &[&[0x2b, 6, 1, 5, 5, 7, 48, 1, 1]]), &der(OCTET_STRING, &[&basic])]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, der(SEQUENCE, &[&[0x0a, 1, 0], &der(EXPLICIT_0, &[&typed])])).unwrap();
    OcspResponse::load(&file).unwrap()
}

#[test]
fn the_latest_response_is_stapled_until_it_expires() {
    // Ed25519's signatures have one length, so a flight's length shows what was stapled.
    let pki = Pki::new(KeyAlgorithm::ED25519, KeyAlgorithm::ED25519);
    let (earlier, later) = (response(&pki.server, EARLIER.0, 10), response(&pki.server, LATER.0, 20));
    let flight_len = |responses: &[&OcspResponse], now: SystemTime| {
        let config = responses.iter().fold(pki.server(), |config, &next| config.ocsp_response(next.clone()));
        let client = rustls::ClientConnection::new(their_client(&pki, provider()), NAME.try_into().unwrap());
        let (mut server, mut hello) = (Side::server(config, now), Vec::new());
        client.unwrap().write_tls(&mut hello).unwrap();
        server.feed(&hello);
        assert_eq!(server.error, None);
        server.take().len()
    };
    let [first_end, last_end] =
        [EARLIER, LATER].map(|(_, seconds)| UNIX_EPOCH + Duration::from_secs(seconds));
    let (before, bare) = (first_end - Duration::from_secs(1), flight_len(&[], first_end));
    // An extension's header, and a CertificateStatus's.
    let with = |response: &OcspResponse| bare + 8 + response.der().len();

    assert_eq!(flight_len(&[&earlier], before), with(&earlier));
    assert_eq!(flight_len(&[&earlier], first_end), bare);
    assert_eq!(flight_len(&[&earlier], last_end), bare);
    assert_eq!(flight_len(&[&earlier, &later], before), with(&later));
    assert_eq!(flight_len(&[&later, &earlier], first_end), with(&later));
}
