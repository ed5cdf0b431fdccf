//! What every KEM key must do, and must refuse.

use std::sync::LazyLock;

use kemward_crypto::{Error, Group, KeyAlgorithm, PrivateKey, PublicKey, SignatureScheme, Standing};

use crate::support::{flip, pkcs8};

static KEYS: LazyLock<Vec<PrivateKey>> = LazyLock::new(|| {
    let kems = KeyAlgorithm::all().iter().filter(|algorithm| algorithm.is_kem());
    kems.map(|&algorithm| PrivateKey::generate(algorithm).unwrap()).collect()
});

fn key_for(algorithm: KeyAlgorithm) -> &'static PrivateKey {
    KEYS.iter().find(|key| key.algorithm() == algorithm).unwrap()
}

fn resized(good: &[u8]) -> [Vec<u8>; 4] {
    [vec![], good[..1].to_vec(), good[..good.len() - 1].to_vec(), [good, &[0]].concat()]
}

#[test]
fn a_saved_key_comes_back_with_the_sizes_of_its_row() {
    assert_eq!(KEYS.len(), if cfg!(feature = "research") { 36 } else { 16 });
    for key in KEYS.iter() {
        let (algorithm, raw, public) = (key.algorithm(), key.to_raw().unwrap(), key.public_key());
        let loaded = if algorithm.pem_name().is_some() {
            PrivateKey::from_raw(algorithm, raw.expose())
        } else {
            assert_eq!(PublicKey::from_spki(&public.to_spki()).as_ref(), Ok(public));
            PrivateKey::from_der(key.to_pkcs8().expose())
        };
        let loaded = loaded.unwrap();
        assert_eq!(PublicKey::from_raw(algorithm, public.as_bytes()).as_ref(), Ok(loaded.public_key()));
        let (ciphertext, secret) = public.encapsulate().unwrap();
        assert_eq!(loaded.decapsulate(&ciphertext).unwrap(), secret, "{algorithm}");
        assert_ne!(public.encapsulate().unwrap().1, secret, "{algorithm}");

        let row = algorithm.sizes();
        assert_eq!(
            [row.public_key, row.private_key, row.ciphertext.unwrap(), row.shared_secret.unwrap()],
            [public.as_bytes(), raw.expose(), &ciphertext, secret.expose()].map(<[u8]>::len),
            "{algorithm}"
        );
    }
}

/// One of each layout that no specification or other program fixes, as this crate first wrote it.
#[test]
fn keys_from_the_first_version_still_decapsulate() {
    let samples =
        include_str!("../samples/kem-keys-1.txt").lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let mut read = 0;
    for fields in samples {
        let Ok(algorithm) = KeyAlgorithm::from_name(fields[0]) else { continue };
        let [saved, ciphertext, secret] = [1, 2, 3].map(|at| hex::decode(fields[at]).unwrap());
        let key = match algorithm.pem_name() {
            Some(_) => PrivateKey::from_raw(algorithm, &saved),
            None => PrivateKey::from_der(&saved),
        };
        assert_eq!(key.unwrap().decapsulate(&ciphertext).unwrap().expose(), secret, "{algorithm}");
        read += 1;
    }
    assert_eq!(read, if cfg!(feature = "research") { 4 } else { 2 });
}

#[test]
fn wrong_lengths_are_refused() {
    for key in KEYS.iter() {
        let algorithm = key.algorithm();
        for bad in resized(key.public_key().as_bytes()) {
            assert_eq!(PublicKey::from_raw(algorithm, &bad), Err(Error::InvalidPublicKey), "{algorithm}");
        }
        for bad in resized(&key.public_key().encapsulate().unwrap().0) {
            assert_eq!(key.decapsulate(&bad), Err(Error::InvalidCiphertext), "{algorithm}");
        }
        for bad in resized(key.to_raw().unwrap().expose()) {
            let loaded = PrivateKey::from_raw(algorithm, &bad);
            assert!(matches!(loaded, Err(Error::InvalidPrivateKey(_))), "{algorithm}: {loaded:?}");
        }
    }
}

#[test]
fn a_tampered_post_quantum_half_gives_another_secret_and_no_error() {
    for key in KEYS.iter().filter(|key| key.algorithm().is_quantum_safe()) {
        let (ciphertext, secret) = key.public_key().encapsulate().unwrap();
        let start = if key.algorithm().name().starts_with("SecP") { 97 } else { 0 };
        for at in [start, start + 50, start + 95] {
            let rejected = key.decapsulate(&flip(&ciphertext, at)).unwrap();
            assert_ne!(rejected, secret, "{}", key.algorithm());
            assert_eq!(key.decapsulate(&flip(&ciphertext, at)).unwrap(), rejected);
        }
    }
}

#[test]
fn an_ml_kem_coefficient_must_be_below_the_modulus() {
    for key in KEYS.iter().filter(|key| key.algorithm().name().replace('-', "").contains("MLKEM")) {
        let (algorithm, good) = (key.algorithm(), key.public_key().as_bytes());
        let sizes = algorithm.sizes();
        let start = if algorithm.name().starts_with("SecP") { (sizes.public_key - 32) % 384 } else { 0 };
        // The last pair of coefficients of the second polynomial.
        let with = |pair: [u8; 3]| [&good[..start + 765], &pair, &good[start + 768..]].concat();
        assert!(PublicKey::from_raw(algorithm, &with([0x00, 0x0d, 0xd0])).is_ok(), "{algorithm}");
        for pair in [[0x01, 0x0d, 0x00], [0x00, 0x10, 0xd0]] {
            assert_eq!(
                PublicKey::from_raw(algorithm, &with(pair)),
                Err(Error::InvalidPublicKey),
                "{algorithm}"
            );
        }
    }
}

#[test]
fn bad_points_and_scalars_are_refused() {
    use KeyAlgorithm as A;
    for algorithm in [A::MLKEM512_P256, A::MLKEM768_P256, A::MLKEM768_P384, A::MLKEM1024_P521] {
        let key = key_for(algorithm);
        let off_curve = |bytes: &[u8]| flip(bytes, bytes.len() - 1);
        let public = PublicKey::from_raw(algorithm, &off_curve(key.public_key().as_bytes()));
        assert_eq!(public, Err(Error::InvalidPublicKey));
        let ciphertext = key.public_key().encapsulate().unwrap().0;
        assert_eq!(key.decapsulate(&off_curve(&ciphertext)), Err(Error::InvalidCiphertext));
    }
    let small_order = [
        (A::X25519, 32),
        (A::X448, 56),
        (A::X448_MLKEM1024, 56),
        (A::MLKEM1024_X448, 56),
        (A::MLKEM768_X25519, 32),
    ];
    for (algorithm, len) in small_order {
        let key = key_for(algorithm);
        for point in [vec![0; len], flip(&vec![0; len], 0)] {
            let ending = |bytes: &[u8]| [&bytes[..bytes.len() - len], &point].concat();
            let public = PublicKey::from_raw(algorithm, &ending(key.public_key().as_bytes()));
            assert_eq!(public.and_then(|key| key.encapsulate()), Err(Error::InvalidPublicKey));
            let ciphertext = key.public_key().encapsulate().unwrap().0;
            assert_eq!(key.decapsulate(&ending(&ciphertext)), Err(Error::InvalidCiphertext));
        }
    }
    for scalar in [[0; 32], [0xff; 32]] {
        assert!(PrivateKey::from_raw(A::MLKEM512_P256, &[&[7; 64], &scalar[..]].concat()).is_err());
    }
    let other_curve = key_for(A::MLKEM768_P384).to_raw().unwrap();
    assert!(PrivateKey::from_raw(A::MLKEM768_P256, other_curve.expose()).is_err());
}

#[test]
fn a_damaged_expanded_key_is_refused() {
    let expanded = KEYS.iter().filter(|key| key.algorithm().sizes().private_key > 1000);
    assert!(expanded.clone().count() >= 4);
    for key in expanded {
        let mut raw = key.to_raw().unwrap().expose().to_vec();
        raw[60..400].iter_mut().for_each(|byte| *byte ^= 0x55);
        let disagree = Error::InvalidPrivateKey("the parts of the expanded key disagree");
        assert_eq!(PrivateKey::from_raw(key.algorithm(), &raw).unwrap_err(), disagree, "{}", key.algorithm());
    }
}

#[test]
fn signing_keys_and_kem_keys_do_not_stand_in_for_each_other() {
    let kem = key_for(KeyAlgorithm::ML_KEM_768);
    assert_eq!(kem.sign(SignatureScheme::ML_DSA_65, b""), Err(Error::CannotSign));
    let signer = PrivateKey::generate(KeyAlgorithm::P256).unwrap();
    assert_eq!(signer.public_key().encapsulate(), Err(Error::NotKem));
    assert_eq!(signer.decapsulate(&[4; 65]), Err(Error::NotKem));
    assert_eq!(signer.to_raw(), Err(Error::NotKem));
}

#[test]
fn every_post_quantum_key_with_an_oid_has_its_own_authentication_code() {
    for &algorithm in KeyAlgorithm::all() {
        let code = algorithm.authentication_code();
        let fits = algorithm.is_kem() && algorithm.is_quantum_safe() && algorithm.pem_name().is_none();
        assert_eq!(code.is_some_and(|code| (0xfe20..=0xfe3f).contains(&code)), fits, "{algorithm}");
        assert_eq!(code.and_then(KeyAlgorithm::from_authentication_code), fits.then_some(algorithm));
    }
    let first =
        [0xfe20, 0xfe21, 0xfe22].map(|code| KeyAlgorithm::from_authentication_code(code).unwrap().name());
    assert_eq!(first, ["ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"]);
}

#[test]
fn experimental_groups_are_not_offered_unasked() {
    let codes: Vec<_> = Group::defaults().iter().map(|group| group.code()).collect();
    assert_eq!(codes, [0x11ec, 0x11eb, 0x11ed, 0x0201, 0x0202, 0x0200, 0x001d, 0x0017, 0x0018]);
    for group in Group::all().iter().filter(|group| group.code() >= 0xfe00) {
        assert!(group.code() <= 0xfe3f && group.standing() == Standing::Research);
    }
}

#[test]
fn a_research_key_is_named_in_a_build_that_lacks_it() {
    let id = KeyAlgorithm::MLKEM512_P256.id();
    let saber = PrivateKey::from_der(&pkcs8(&[&id[..id.len() - 1], &[12]].concat(), &[])).unwrap_err();
    let lacking = Error::UnsupportedAlgorithm("Saber (it needs a build with the `research` feature)".into());
    assert_eq!(saber == lacking, !cfg!(feature = "research"), "{saber}");
    assert_eq!(Group::from_name("saber").err() == Some(lacking), !cfg!(feature = "research"));
}

#[cfg(feature = "research")]
#[test]
fn a_research_group_speaks_as_the_key_of_its_name() {
    let private: Vec<_> = Group::all().iter().filter(|group| group.code() >= 0xfe00).collect();
    assert_eq!(private.len(), 18);
    for group in private {
        let key = key_for(group.name().parse().unwrap());
        assert_eq!(
            (group.sizes(), group.nist_level()),
            (key.algorithm().sizes(), key.algorithm().nist_level())
        );
        let (ciphertext, secret) = group.encapsulate(key.public_key().as_bytes()).unwrap();
        assert_eq!(key.decapsulate(&ciphertext).unwrap(), secret, "{group}");
        let ephemeral = group.generate().unwrap();
        let public = PublicKey::from_raw(key.algorithm(), ephemeral.public_key()).unwrap();
        let (ciphertext, secret) = public.encapsulate().unwrap();
        assert_eq!(ephemeral.decapsulate(&ciphertext).unwrap(), secret, "{group}");
    }
}

#[test]
fn the_papers_pair_is_its_halves_with_ml_kem_first() {
    let pair = key_for(KeyAlgorithm::MLKEM512_P256);
    let (first_key, second_key) = pair.public_key().as_bytes().split_at(800);
    let (first, second) =
        (Group::MLKEM512.encapsulate(first_key).unwrap(), Group::P256.encapsulate(second_key).unwrap());
    let secret = pair.decapsulate(&[first.0, second.0].concat()).unwrap();
    assert_eq!(secret.expose(), [first.1.expose(), second.1.expose()].concat());
}

#[test]
fn glassless_keys_are_read_whole_or_not_at_all() {
    let wrap = |name: &str, raw: &[u8]| {
        let name = [&(name.len() as u16).to_be_bytes(), name.as_bytes()].concat();
        [b"HKEM\0\x01", &name[..], &name, &(raw.len() as u32).to_be_bytes(), raw].concat()
    };
    for key in KEYS.iter().filter(|key| key.algorithm().pem_name().is_some()) {
        let name = key.algorithm().name();
        let (public, private) =
            (wrap(name, key.public_key().as_bytes()), wrap(name, key.to_raw().unwrap().expose()));
        assert_eq!(PublicKey::from_glassless(&public).as_ref(), Ok(key.public_key()));
        assert_eq!(PrivateKey::from_glassless(&private).unwrap().public_key(), key.public_key());
        assert!(PrivateKey::from_glassless(&public).is_err() && PublicKey::from_glassless(&private).is_err());
        for bad in (0..60).map(|len| public[..len].to_vec()).chain(resized(&public)).chain([flip(&public, 5)])
        {
            assert_eq!(PublicKey::from_glassless(&bad), Err(Error::InvalidPublicKey));
        }
    }
    let other = PublicKey::from_glassless(&wrap("X25519", &[9; 32])).unwrap_err();
    assert_eq!(other, Error::UnsupportedAlgorithm("\"X25519\"".into()));
}
