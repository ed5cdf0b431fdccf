use std::fs;

use der::asn1::AnyRef;
use der::{Encode, Tag};
use kemward_testkit::{peers, succeed, vectors};
use serde_json::Value;
use tempfile::TempDir;

pub fn json(name: &str) -> Option<Value> {
    Some(serde_json::from_slice(&fs::read(vectors(name)?).unwrap()).unwrap())
}

/// Each case of an ACVP file, after its group.
pub fn cases(file: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let groups = file["testGroups"].as_array().unwrap().iter();
    groups.flat_map(|group| group["tests"].as_array().unwrap().iter().map(move |case| (group, case)))
}

pub fn bytes(field: &Value) -> Vec<u8> {
    hex::decode(field.as_str().unwrap()).unwrap()
}

pub fn encode(tag: Tag, contents: &[u8]) -> Vec<u8> {
    AnyRef::new(tag, contents).unwrap().to_der().unwrap()
}

/// `id` is the contents of an AlgorithmIdentifier.
pub fn spki(id: &[u8], key: &[u8]) -> Vec<u8> {
    encode(
        Tag::Sequence,
        &[encode(Tag::Sequence, id), encode(Tag::BitString, &[&[0], key].concat())].concat(),
    )
}

pub fn pkcs8(id: &[u8], key: &[u8]) -> Vec<u8> {
    encode(Tag::Sequence, &[vec![2, 1, 0], encode(Tag::Sequence, id), encode(Tag::OctetString, key)].concat())
}

pub fn flip(bytes: &[u8], at: usize) -> Vec<u8> {
    [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat()
}

/// Checks a certificate's signature as path validation would.
#[track_caller]
pub fn verify_certificate(issuer: &kemward_crypto::PublicKey, certificate: &[u8]) {
    let fields: Vec<AnyRef<'_>> = der::Decode::from_der(certificate).unwrap();
    let verifier = kemward_crypto::certificate_verifiers().iter().find(|row| {
        *row.public_key_alg_id() == *issuer.algorithm().id() && *row.signature_alg_id() == *fields[1].value()
    });
    let (signed, signature) = (fields[0].to_der().unwrap(), &fields[2].value()[1..]);
    verifier.unwrap().verify_signature(issuer.as_bytes(), &signed, signature).unwrap();
}

/// OpenSSL 3.6 in a folder of its own.
pub struct OpenSsl(TempDir);

impl OpenSsl {
    pub fn new() -> Option<Self> {
        peers::openssl().map(|_| Self(TempDir::new().unwrap()))
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) {
        succeed(peers::openssl().unwrap().current_dir(&self.0).args(arguments.split_whitespace()));
    }

    /// Runs a command and returns what it writes to `-out`.
    #[track_caller]
    pub fn output(&self, arguments: &str) -> Vec<u8> {
        self.run(&format!("{arguments} -out output"));
        self.read("output")
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, contents: &[u8]) {
        fs::write(self.0.path().join(file), contents).unwrap();
    }
}
