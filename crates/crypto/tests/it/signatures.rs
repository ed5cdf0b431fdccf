//! Every signature scheme beside OpenSSL, and keys that must be refused.

use std::sync::LazyLock;

use der::Tag;
use kemward_crypto::{
    Error, KeyAlgorithm, PrivateKey, PublicKey, SignatureScheme, Standing, certificate_verifiers, is_fips,
};

use crate::support::*;

const MESSAGE: &[u8] = b"a message";

/// One key of each kind, made once, since RSA keys are slow to make.
static KEYS: LazyLock<Vec<PrivateKey>> = LazyLock::new(|| {
    let kinds = KeyAlgorithm::all()
        .iter()
        .filter(|kind| kind.signs() && KeyAlgorithm::from_id(kind.id()) == Some(**kind));
    kinds
        .filter(|kind| kind.signs() && kind.can_generate())
        .map(|kind| PrivateKey::generate(*kind).unwrap())
        .collect()
});

/// One signature by each scheme, made once, since some of SLH-DSA's take a second.
static SIGNED: LazyLock<Vec<(SignatureScheme, &PrivateKey, Vec<u8>)>> = LazyLock::new(|| {
    let schemes = KEYS.iter().flat_map(|key| key.algorithm().schemes().map(move |scheme| (scheme, key)));
    schemes.map(|(scheme, key)| (scheme, key, key.sign(scheme, MESSAGE).unwrap())).collect()
});

/// The small SLH-DSA sets, which sign some twenty times slower than their fast twins.
fn is_sluggish(algorithm: KeyAlgorithm) -> bool {
    algorithm.name().starts_with("SLH") && algorithm.name().ends_with('s')
}

fn openssl_has(algorithm: KeyAlgorithm) -> bool {
    matches!(algorithm.standing(), Standing::Standard | Standing::Classical)
}

fn key_for(algorithm: KeyAlgorithm) -> &'static PrivateKey {
    KEYS.iter().find(|key| key.algorithm() == algorithm).unwrap()
}

#[test]
fn openssl_and_we_accept_each_others_signatures() {
    let Some(openssl) = OpenSsl::new() else { return };
    openssl.write("message", MESSAGE);
    for &(scheme, key, ref ours) in SIGNED.iter().filter(|(_, key, _)| openssl_has(key.algorithm())) {
        openssl.write("key", key.to_pkcs8().expose());
        assert_eq!(
            openssl.output("pkey -in key -pubout -outform DER"),
            key.public_key().to_spki(),
            "{scheme}"
        );

        let mut command = "pkeyutl -inkey key -rawin -in message".to_owned();
        if let Some((_, bits)) = scheme.name().split_once("_sha")
            && !scheme.is_quantum_safe()
        {
            command += &format!(" -digest sha{bits}");
        }
        if scheme.name().contains("pss") {
            command += " -pkeyopt rsa_padding_mode:pss -pkeyopt rsa_pss_saltlen:digest";
        }
        if !is_sluggish(key.algorithm()) {
            let theirs = openssl.output(&format!("{command} -sign"));
            key.public_key().verify(scheme, MESSAGE, &theirs).unwrap();
        }
        openssl.write("signature", ours);
        openssl.run(&format!("{command} -verify -sigfile signature"));
    }
}

#[test]
fn a_signature_holds_for_one_message_and_one_scheme() {
    for &(scheme, key, ref good) in SIGNED.iter() {
        let (public, good) = (key.public_key(), good.clone());
        public.verify(scheme, MESSAGE, &good).unwrap();
        assert_eq!(public.verify(scheme, b"another", &good), Err(Error::BadSignature));
        // The two flips fall in different halves of a pair.
        let last = good.len() - 1;
        for bad in
            [vec![], flip(&good, 10), flip(&good, last), good[..last].to_vec(), [&good[..], &[0]].concat()]
        {
            assert_eq!(public.verify(scheme, MESSAGE, &bad), Err(Error::BadSignature), "{scheme}");
        }
        for &other in SignatureScheme::all().iter().filter(|other| **other != scheme) {
            if other.key_algorithm() == key.algorithm() {
                assert_eq!(public.verify(other, MESSAGE, &good), Err(Error::BadSignature));
            } else {
                assert_eq!(public.verify(other, MESSAGE, &good), Err(Error::WrongScheme));
                assert_eq!(key.sign(other, MESSAGE), Err(Error::WrongScheme));
            }
        }
    }
}

#[test]
fn a_subject_public_key_info_does_not_pass_for_a_raw_key() {
    for &(scheme, key, ref signature) in SIGNED.iter() {
        let (raw, signature) = (key.public_key().as_bytes(), signature.clone());
        let id = key.algorithm().id();
        let verifier = (certificate_verifiers().iter())
            .find(|row| {
                *row.public_key_alg_id() == *id && *row.signature_alg_id() == *scheme.certificate_id()
            })
            .unwrap();
        verifier.verify_signature(raw, MESSAGE, &signature).unwrap();
        for wrapped in [spki(id, raw), [spki(id, raw), vec![0]].concat(), vec![]] {
            assert!(verifier.verify_signature(&wrapped, MESSAGE, &signature).is_err(), "{scheme}");
            assert_eq!(scheme.verify(&wrapped, MESSAGE, &signature), Err(Error::InvalidPublicKey));
            assert_eq!(PublicKey::from_spki(&spki(id, &wrapped)), Err(Error::InvalidPublicKey));
        }
        for bad in [flip(raw, raw.len() - 1), raw[..raw.len() - 1].to_vec(), [raw, &[0]].concat()] {
            assert!(scheme.verify(&bad, MESSAGE, &signature).is_err(), "{scheme}");
        }
    }
}

#[test]
fn keys_survive_encoding_and_shortened_ones_are_refused() {
    for key in KEYS.iter() {
        let (private, public) = (key.to_pkcs8(), key.public_key().to_spki());
        assert_eq!(PrivateKey::from_der(private.expose()).unwrap().public_key(), key.public_key());
        assert_eq!(&PublicKey::from_spki(&public).unwrap(), key.public_key());
        assert!(
            (0..private.expose().len()).all(|end| PrivateKey::from_der(&private.expose()[..end]).is_err())
        );
        assert!((0..public.len()).all(|end| PublicKey::from_spki(&public[..end]).is_err()));
        assert!(PrivateKey::from_der(&pkcs8(key.algorithm().id(), &[7; 31])).is_err());
        assert_eq!(format!("{key:?}"), format!("PrivateKey({})", key.algorithm()));
    }
}

#[test]
fn a_private_key_whose_parts_disagree_is_refused() {
    // These end with the public point, or with RSA's CRT coefficient.
    for algorithm in [KeyAlgorithm::P256, KeyAlgorithm::P384, KeyAlgorithm::P521, KeyAlgorithm::RSA] {
        let der = key_for(algorithm).to_pkcs8();
        assert!(PrivateKey::from_der(&flip(der.expose(), der.expose().len() - 1)).is_err(), "{algorithm}");
    }
    // RFC 5958: version 2 may carry the public key.
    let key = key_for(KeyAlgorithm::ED25519);
    let with_public = |public: &[u8]| {
        let fields = [&[2, 1, 1], &key.to_pkcs8().expose()[5..], &[0x81, 33, 0], public].concat();
        PrivateKey::from_der(&encode(Tag::Sequence, &fields))
    };
    with_public(key.public_key().as_bytes()).unwrap();
    assert!(with_public(&flip(key.public_key().as_bytes(), 0)).is_err());
}

#[test]
fn rsa_keys_have_the_size_that_was_named() {
    let size = |key: &PrivateKey| key.sign(key.default_scheme(), MESSAGE).unwrap().len() * 8;
    assert_eq!(size(&PrivateKey::generate(KeyAlgorithm::RSA_2048).unwrap()), 2048);
    assert_eq!(size(key_for(KeyAlgorithm::RSA)), 3072);
    assert_eq!(size(&PrivateKey::generate(KeyAlgorithm::RSA_4096).unwrap()), 4096);
}

#[test]
fn stated_sizes_are_those_of_real_keys_and_signatures() {
    for (scheme, key, signature) in SIGNED.iter() {
        let sizes = key.algorithm().sizes();
        assert_eq!(key.public_key().as_bytes().len(), sizes.public_key, "{scheme}");
        let slack = sizes.signature.unwrap().checked_sub(signature.len());
        let varies = ["ecdsa", "falcon"].iter().any(|name| scheme.name().contains(name));
        assert!(slack.is_some_and(|slack| slack <= if varies { 48 } else { 0 }), "{scheme}: {slack:?}");
        assert!(key.to_pkcs8().expose().len() > sizes.private_key, "{scheme}");
    }
}

#[test]
fn a_context_binds_a_signature_or_is_refused() {
    for &(scheme, key, ref plain) in SIGNED.iter() {
        let verify = |context: &[u8], signature: &[u8]| {
            key.public_key().verify_with_context(scheme, MESSAGE, context, signature)
        };
        let expected = !is_fips() && scheme.is_quantum_safe() && !scheme.name().contains("falcon");
        assert_eq!(scheme.has_contexts(), expected, "{scheme}");
        if !expected {
            let refusal = Error::NoContexts(key.algorithm().name());
            assert_eq!(key.sign_with_context(scheme, MESSAGE, b"x"), Err(refusal.clone()));
            assert_eq!(verify(b"x", plain), Err(refusal));
            continue;
        }
        assert_eq!(verify(b"x", plain), Err(Error::BadSignature), "{scheme}");
        assert_eq!(verify(&[7; 256], plain), Err(Error::ContextTooLong));
        assert_eq!(key.sign_with_context(scheme, MESSAGE, &[7; 256]), Err(Error::ContextTooLong));
        if !is_sluggish(key.algorithm()) {
            let bound = key.sign_with_context(scheme, MESSAGE, &[7; 255]).unwrap();
            verify(&[7; 255], &bound).unwrap();
            assert_eq!(verify(&[], &bound), Err(Error::BadSignature), "{scheme}");
        }
    }
}

#[test]
fn post_quantum_signing_is_hedged() {
    for (scheme, key, first) in SIGNED.iter() {
        if scheme.is_quantum_safe() && !is_sluggish(key.algorithm()) {
            assert_ne!(&key.sign(*scheme, MESSAGE).unwrap(), first, "{scheme}");
        }
    }
}

#[test]
#[cfg(not(feature = "fips"))]
fn we_use_openssls_keys_and_agree_on_contexts() {
    let Some(openssl) = OpenSsl::new() else { return };
    openssl.write("message", MESSAGE);
    let mut checked = 0;
    for &scheme in SignatureScheme::all().iter().filter(|scheme| scheme.has_contexts()) {
        let algorithm = scheme.key_algorithm();
        if !openssl_has(algorithm) || is_sluggish(algorithm) {
            continue;
        }
        openssl.run(&format!("genpkey -algorithm {algorithm} -outform DER -out key"));
        let key = PrivateKey::from_der(&openssl.read("key")).unwrap();
        assert_eq!(openssl.output("pkey -in key -pubout -outform DER"), key.public_key().to_spki());
        let command = "pkeyutl -inkey key -rawin -in message -pkeyopt context-string:invoices";
        let theirs = openssl.output(&format!("{command} -sign"));
        key.public_key().verify_with_context(scheme, MESSAGE, b"invoices", &theirs).unwrap();
        openssl.write("signature", &key.sign_with_context(scheme, MESSAGE, b"invoices").unwrap());
        openssl.run(&format!("{command} -verify -sigfile signature"));
        checked += 1;
    }
    assert_eq!(checked, 9);
}

#[test]
fn algorithms_that_are_left_out_are_named() {
    for name in ["MLDSA87-Ed448-SHAKE256", "brainpoolP256r1", "HashML-DSA-65-with-SHA512", "XMSS"] {
        assert_eq!(
            name.to_lowercase().parse::<KeyAlgorithm>(),
            Err(Error::UnsupportedAlgorithm(name.into()))
        );
    }
    if !cfg!(feature = "research") {
        let error = KeyAlgorithm::from_name("Falcon-512").unwrap_err().to_string();
        assert!(error.contains("Falcon-512") && error.contains("`research`"), "{error}");
    }
}
