//! Private keys, public keys with their signatures, and key shares, in every algorithm of the tables.

use std::sync::LazyLock;

use kemward_crypto::{EphemeralKey, Group, KeyAlgorithm, KeyForm, PrivateKey, PublicKey, SignatureScheme};

use crate::Seeds;
use crate::input::{Input, field, openssl_der, shown};
use crate::support::reference::vector;

const SIGNED: &[u8] = b"signed";

/// Slow algorithms and long RSA keys take seconds to make, and add no form.
static KEYS: LazyLock<Vec<PrivateKey>> = LazyLock::new(|| {
    let is_long_rsa = |name: &str| name.contains("RSA") && !name.contains("2048");
    let is_quick = |algorithm: &&KeyAlgorithm| !algorithm.is_slow() && !is_long_rsa(algorithm.name());
    let algorithms = KeyAlgorithm::all().iter().filter(is_quick).filter(|algorithm| algorithm.can_generate());
    algorithms.map(|algorithm| PrivateKey::generate(*algorithm).unwrap()).collect()
});

static SHARES: LazyLock<Vec<EphemeralKey>> =
    LazyLock::new(|| Group::all().iter().map(|group| group.generate().unwrap()).collect());

pub fn private_key(input: &[u8]) -> bool {
    let Some(key) = shown(PrivateKey::from_der(input)) else { return false };
    assert_eq!(PrivateKey::from_der(key.to_pkcs8().expose()).unwrap().public_key(), key.public_key());
    true
}

pub fn private_key_seeds() -> Seeds {
    let forms = |key: &PrivateKey| {
        [Ok(key.to_pkcs8()), key.to_pkcs8_as(KeyForm::Expanded), key.to_pkcs8_as(KeyForm::Both)]
    };
    let from_elsewhere = [
        "ecparam -name P-256 -genkey -noout -param_enc explicit -conv_form compressed",
        "genpkey -algorithm RSA-PSS -pkeyopt rsa_pss_keygen_md:sha384 -pkeyopt rsa_pss_keygen_mgf1_md:sha384",
    ];
    let own = KEYS.iter().flat_map(forms).flatten().map(|der| der.expose().into());
    own.chain(from_elsewhere.into_iter().filter_map(openssl_der)).collect()
}

/// An algorithm, then bytes that are tried as each kind of key with no ASN.1 around it.
pub fn raw_key(input: &[u8]) -> bool {
    let mut input = Input(input);
    let algorithm = *input.choose(KeyAlgorithm::all());
    let public = [PublicKey::from_raw(algorithm, input.0), PublicKey::from_glassless(input.0)];
    let private = [PrivateKey::from_raw(algorithm, input.0), PrivateKey::from_glassless(input.0)];
    let encapsulated = public.into_iter().filter_map(shown).filter_map(|key| shown(key.encapsulate()));
    encapsulated.count() + private.into_iter().filter_map(shown).count() > 0
}

pub fn raw_key_seeds() -> Seeds {
    let mut seeds = Vec::new();
    for key in KEYS.iter() {
        let Ok(private) = key.to_raw() else { continue };
        let row = KeyAlgorithm::all().iter().position(|row| *row == key.algorithm()).unwrap() as u8;
        let name = field(key.algorithm().name().as_bytes());
        for raw in [private.expose(), key.public_key().as_bytes()] {
            seeds.push([&[row], raw].concat());
            seeds.push([&[row][..], b"HKEM\0\x01", &name, &name, &vector(4, raw)].concat());
        }
    }
    seeds
}

/// An HSS public key and a signature. A fuzzer that watches comparisons can copy the computed root into
/// the key, which makes a valid pair. But no pair may hold for two messages.
pub fn lms(input: &[u8]) -> bool {
    let mut input = Input(input);
    let Some(key) = shown(PublicKey::from_raw(KeyAlgorithm::LMS, input.field())) else { return false };
    let holds_for = |message| key.verify(SignatureScheme::LMS, message, input.0).is_ok();
    assert!(!(holds_for(SIGNED) && holds_for(b"another message")));
    true
}

/// Keys and signatures of the right shape (RFC 8554), with trees of height 5 and each Winternitz width.
pub fn lms_seeds() -> Seeds {
    let word = |value: u32| value.to_be_bytes().to_vec();
    let mut seeds = Vec::new();
    for (one_time, chains) in [(1, 265), (2, 133), (3, 67), (4, 34)] {
        let key = [word(5), word(one_time), vec![1; 16 + 32]].concat();
        let signature =
            [word(0), word(one_time), vec![2; 32 * (1 + chains)], word(5), vec![3; 32 * 5]].concat();
        for levels in [1, 2] {
            let signed_keys = [&signature[..], &key].concat().repeat(levels as usize - 1);
            let public = field(&[word(levels), key.clone()].concat());
            seeds.push([public, word(levels - 1), signed_keys, signature.clone()].concat());
        }
    }
    seeds
}

/// A scheme, a public key and a signature.
pub fn signature(input: &[u8]) -> bool {
    let mut input = Input(input);
    let scheme = *input.choose(SignatureScheme::all());
    let Some(key) = shown(PublicKey::from_spki(input.field())) else { return false };
    assert_eq!(PublicKey::from_spki(&key.to_spki()).unwrap(), key);
    shown(key.verify(scheme, SIGNED, input.0)).is_some()
}

pub fn signature_seeds() -> Seeds {
    let seed = |(row, scheme): (u8, &SignatureScheme)| {
        let key = KEYS.iter().find(|key| key.algorithm() == scheme.key_algorithm())?;
        Some([vec![row], field(&key.public_key().to_spki()), key.sign(*scheme, SIGNED).unwrap()].concat())
    };
    (0..).zip(SignatureScheme::all()).filter_map(seed).collect()
}

/// A group, then bytes that are tried as a client's share and as a server's.
pub fn key_share(input: &[u8]) -> bool {
    let mut input = Input(input);
    let key = input.choose(&SHARES);
    shown(key.group().encapsulate(input.0)).is_some() | shown(key.decapsulate(input.0)).is_some()
}

pub fn key_share_seeds() -> Seeds {
    let shares =
        |key: &EphemeralKey| [key.public_key().into(), key.group().encapsulate(key.public_key()).unwrap().0];
    (0..).zip(&*SHARES).flat_map(|(row, key)| shares(key).map(|share| [vec![row], share].concat())).collect()
}
