//! Revocation lists and signing requests.

use std::fs;
use std::time::{Duration, SystemTime};

use kemward_crypto::{KeyAlgorithm, Secret};
use kemward_pki::ca::{Authority, Leaf, Options, Reason, Registry, SigningRequest};
use kemward_pki::files::IfExists;
use kemward_pki::{Crl, Trust, files};

use crate::Seeds;
use crate::input::{Input, field, openssl_der, shown, temporary_file};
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
        .chain(requests_from_elsewhere())
        .collect()
}

/// Requests with SHA-1, PSS parameters, explicit curves and Microsoft's attribute, as far as OpenSSL can make them.
fn requests_from_elsewhere() -> Seeds {
    let made = [
        "-newkey ec -pkeyopt ec_paramgen_curve:P-384 -pkeyopt ec_param_enc:explicit -sha1",
        "-newkey rsa:2048 -sha1",
        "-newkey rsa-pss -pkeyopt rsa_pss_keygen_md:sha256 -pkeyopt rsa_pss_keygen_mgf1_md:sha256 -sigopt rsa_pss_saltlen:max",
    ];
    let request =
        "req -config /dev/null -new -noenc -keyout /dev/null -subj /CN=a -addext subjectAltName=DNS:a";
    let mut seeds: Seeds =
        made.iter().filter_map(|flags| openssl_der(&format!("{request} {flags}"))).collect();
    if let Some(folder) = kemward_testkit::cases("windows-request") {
        let read = |name| files::read_labelled(folder.join(name), "CERTIFICATE REQUEST").unwrap()[0].to_vec();
        seeds.extend(["web.csr", "two-lists.csr"].map(read));
    }
    seeds
}
