//! Names and extensions that a CA has signed, which a changed certificate never gets far enough to reach.

use std::time::{Duration, UNIX_EPOCH};

use kemward_pki::{CertificateDer, Trust};

use crate::Seeds;
use crate::input::{Input, field, shown};
use crate::support::P256;

fn value(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let length = contents.len().to_be_bytes();
    let length = &length[length.iter().take_while(|byte| **byte == 0).count()..];
    match contents.len() {
        short @ 0..128 => [&[tag, short as u8][..], &contents].concat(),
        _ => [&[tag, 0x80 | length.len() as u8], length, &contents].concat(),
    }
}

fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    value(0x30, parts)
}

fn certificate(issuer: &[u8], subject: &[u8], extensions: &[u8]) -> CertificateDer<'static> {
    let key = P256.server.private_key().unwrap();
    let scheme = key.try_default_scheme().unwrap();
    let algorithm = sequence(&[scheme.certificate_id()]);
    let contents = sequence(&[
        b"\xa0\x03\x02\x01\x02\x02\x01\x01",
        &algorithm,
        &sequence(&[issuer]),
        &sequence(&[b"\x17\x0d500101000000Z\x17\x0d490101000000Z"]),
        &sequence(&[subject]),
        &key.public_key().to_spki(),
        &value(0xa3, &[&sequence(&[extensions])]),
    ]);
    let signature = value(3, &[&[0], &key.sign(scheme, &contents).unwrap()]);
    sequence(&[&contents, &algorithm, &signature]).into()
}

/// The issuer, subject and extensions of a root, and then of each certificate under it.
pub fn path(input: &[u8]) -> bool {
    let mut input = Input(input);
    let next = || (!input.0.is_empty()).then(|| certificate(input.field(), input.field(), input.field()));
    let mut certificates = std::iter::from_fn(next).take(6);
    let Some(trust) = shown(Trust::new(certificates.next().into_iter().collect())) else { return false };
    let mut chain: Vec<_> = certificates.collect();
    chain.reverse();
    let verified = shown(trust.verify_client(chain, UNIX_EPOCH + Duration::from_secs(1)));
    verified.map(|verified| trust.still_trusts(verified.path()).unwrap()).is_some()
}

pub fn path_seeds() -> Seeds {
    let name = |tag, text: &[u8]| value(0x31, &[&sequence(&[b"\x06\x03\x55\x04\x0a", &value(tag, &[text])])]);
    let extension =
        |id, parts: &[&[u8]]| sequence(&[&[6, 3, 0x55, 0x1d, id], &value(4, &[&sequence(parts)])]);
    let (root, middle) = (name(0x13, b"root"), name(0x0c, "B\u{fc}ro  1".as_bytes()));
    let principal = |text: &[u8]| {
        value(
            0xa0,
            &[b"\x06\x0a\x2b\x06\x01\x04\x01\x82\x37\x14\x02\x03", &value(0xa0, &[&value(0x0c, &[text])])],
        )
    };
    let (ca, policy, mapped) =
        (extension(19, &[b"\x01\x01\xff"]), b"\x06\x03\x2a\x03\x04", b"\x06\x03\x2a\x03\x05");
    let policies = [
        extension(32, &[&sequence(&[policy])]),
        extension(33, &[&sequence(&[policy, mapped])]),
        extension(36, &[b"\x80\x01\x00"]),
    ];
    let forms = [
        (value(0x81, &[b".example"]), value(0x81, &[b"a@b.example"])),
        (value(0x82, &[b"example"]), value(0x82, &[b"*.b.example"])),
        (value(0x86, &[b".example"]), value(0x86, &[b"spiffe://b.example:1/c"])),
        (value(0x87, &[&[10, 0, 0, 0, 255, 0, 0, 0]]), value(0x87, &[&[10, 0, 0, 1]])),
        (value(0xa4, &[&sequence(&[&middle])]), value(0xa4, &[&sequence(&[&middle, &root])])),
        (principal(b"@b.example"), principal(b"a@b.example")),
    ];
    let mut seeds = Vec::new();
    for ((base, held), list) in forms.iter().flat_map(|form| [(form, 0xa0), (form, 0xa1)]) {
        let limits =
            [ca.clone(), extension(30, &[&value(list, &[&sequence(&[base])])]), policies.concat()].concat();
        let leaf = [extension(17, &[held]), extension(32, &[&sequence(&[mapped])])].concat();
        let fields =
            [&root, &root, &ca, &root, &middle, &limits, &name(0x14, b"B\xdcRO 1"), &Vec::new(), &leaf];
        seeds.push(fields.iter().flat_map(|bytes| field(bytes)).collect());
    }
    seeds
}
