//! Revocation lists and signing requests.

use std::fs;
use std::time::{Duration, SystemTime};

use kemward_crypto::{KeyAlgorithm, Secret};
use kemward_pki::ca::{Authority, Leaf, Options, Reason, Registry, SigningRequest};
use kemward_pki::files::IfExists;
use kemward_pki::{Crl, Trust, files};

use crate::Seeds;
use crate::input::{Input, field, shown, temporary_file};
use crate::support::{ML_DSA, NAME, P256};

/// A root, a leaf, its issuer, and a list to validate them with.
pub fn crl(input: &[u8]) -> bool {
    let mut input = Input(input);
    let [root, leaf, issuer] = [(); 3].map(|()| input.field().to_vec().into());
    let Some(list) = shown(Crl::from_der(input.0)) else { return false };
    shown(list.check_dates(SystemTime::now()));
    let Some(trust) = shown(Trust::new(vec![root]).and_then(|trust| trust.with_crls([list]))) else {
        return false;
    };
    shown(trust.verify_server(vec![leaf, issuer], &NAME.try_into().unwrap(), SystemTime::now())).is_some()
}

pub fn crl_seeds() -> Seeds {
    let scratch = tempfile::tempdir().unwrap();
    let [folder, chain, key, lists] = ["ca", "chain", "key", "lists"].map(|name| scratch.path().join(name));
    let authority = Authority::init(&folder, &Options::new(KeyAlgorithm::P256)).unwrap();
    let [good, revoked] =
        [(); 2].map(|()| authority.issue_to(&Leaf::server([NAME]), &chain, &key, IfExists::Replace).unwrap());
    let registry = Registry::open(&folder).unwrap();
    registry.revoke(&chain, Reason::KEY_COMPROMISE).unwrap();
    registry.write_crls(&lists, Duration::from_hours(24), &Secret::new(b""), IfExists::Fail).unwrap();

    let mut seeds = Vec::new();
    for list in Crl::load(&lists).unwrap() {
        for chain in [good.chain(), revoked.chain()] {
            seeds.push(
                [field(authority.root()), field(&chain[0]), field(&chain[1]), list.der().to_vec()].concat(),
            );
        }
    }
    seeds
}

pub fn request(input: &[u8]) -> bool {
    shown(SigningRequest::load(temporary_file(input))).is_some()
}

pub fn request_seeds() -> Seeds {
    let seed = |key| {
        let file = temporary_file(b"");
        SigningRequest::new([NAME, "192.0.2.1", "spiffe://example/db"], key)
            .unwrap()
            .save(&file, IfExists::Replace)
            .unwrap();
        [files::read_labelled(&file, "CERTIFICATE REQUEST").unwrap()[0].to_vec(), fs::read(&file).unwrap()]
    };
    [P256.server.private_key().unwrap(), ML_DSA.server.private_key().unwrap()]
        .into_iter()
        .flat_map(seed)
        .collect()
}
