use kemward_crypto::{KeyAlgorithm, PrivateKey, Secret};
use kemward_envelope::{Error, Identity, unwrap, wrap};
use serde_json::Value;

use crate::{ALICE, BOB, decrypt, identities, key_file};

fn without_lengths(envelope: &[u8]) -> Vec<u8> {
    [&envelope[..5], &envelope[7..39], &envelope[43..1143], &envelope[1145..]].concat()
}

#[test]
fn the_authors_envelope_opens_in_both_forms() {
    let Some(path) = kemward_testkit::vectors("hkem-v1/vector.json") else { return };
    let vector: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let bytes = |name: &str| hex::decode(vector[name].as_str().unwrap()).unwrap();
    let mut keys =
        key_file(vector["mlkem_pkcs8_pem"].as_str().unwrap().as_bytes()).private_keys(None).unwrap();
    keys.push(PrivateKey::from_raw(KeyAlgorithm::X25519, &bytes("x25519_sk")).unwrap());
    let identity = Identity::from_keys(keys).unwrap();
    for envelope in [bytes("envelope"), without_lengths(&bytes("envelope"))] {
        assert_eq!(unwrap(&identity, &envelope).unwrap().expose(), bytes("dek"));
    }
}

#[test]
fn any_change_of_a_byte_or_of_the_length_is_refused() {
    let key = Secret::random(32).unwrap();
    let long = wrap(&ALICE.recipient(), &key).unwrap();
    assert_eq!(long.len(), 1193);
    for envelope in [without_lengths(&long), long] {
        assert_eq!(unwrap(&ALICE, &envelope).unwrap(), key);
        assert!(matches!(unwrap(&BOB, &envelope), Err(Error::WrongKeyOrDamaged)));
        for at in 0..envelope.len() {
            let mut changed = envelope.clone();
            changed[at] ^= 0x80;
            assert!(unwrap(&ALICE, &changed).is_err() && unwrap(&ALICE, &envelope[..at]).is_err(), "{at}");
        }
        for extra in [1, 8] {
            assert!(matches!(
                unwrap(&ALICE, &[&envelope[..], &vec![0; extra]].concat()),
                Err(Error::Damaged(_))
            ));
        }
    }
}

#[test]
fn only_a_32_byte_key_is_wrapped() {
    for len in [0, 31, 33] {
        assert!(
            matches!(wrap(&ALICE.recipient(), &Secret::zeroed(len)), Err(Error::KeyLength(found)) if found == len)
        );
    }
}

#[test]
fn what_version_1_wrote_still_opens() {
    let identity = identities(include_bytes!("../samples/hkem-1.key")).unwrap().remove(0);
    assert_eq!(decrypt(&identity, include_bytes!("../samples/file-1.kw")), b"Version 1 of the format.\n");
    let key = unwrap(&identity, include_bytes!("../samples/envelope-1.hkem")).unwrap();
    assert_eq!(key.expose(), b"0123456789abcdef".repeat(2));
    let age = include_str!("../samples/age-1.key");
    assert!(age.contains(&identities(age).unwrap()[0].recipient().to_string()));
}
