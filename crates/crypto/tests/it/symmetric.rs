//! Hashes, HMAC and AEADs. The TLS engine's tests add the traces of RFC 8448.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use kemward_crypto::{Aead, AeadKey, Error, Hash, HmacKey, Secret, TAG_LEN};

use crate::support::*;

#[test]
fn hashes_and_macs_agree_with_openssl() {
    let Some(openssl) = OpenSsl::new() else { return };
    let data = [0x5a; 300];
    openssl.write("data", &data);
    for (hash, name) in [(Hash::Sha256, "sha256"), (Hash::Sha384, "sha384")] {
        let digest = |flags: &str| {
            openssl.run(&format!("dgst -{name} -binary -out digest {flags} data"));
            openssl.read("digest")
        };
        let mut running = hash.start();
        data.chunks(7).for_each(|chunk| running.update(chunk));
        assert_eq!(*running.finish(), digest(""));
        assert_eq!(*hash.digest(&data), digest(""));
        // Shorter and longer than a block.
        for key in ["k".repeat(20), "k".repeat(200)] {
            assert_eq!(
                HmacKey::new(hash, key.as_bytes()).mac(&data).expose(),
                digest(&format!("-hmac {key}"))
            );
        }
    }
}

#[test]
fn sealing_appends_what_the_library_seals_in_place_and_every_byte_counts() {
    for (cipher, algorithm) in [
        (Aead::Aes128Gcm, &aead::AES_128_GCM),
        (Aead::Aes256Gcm, &aead::AES_256_GCM),
        #[cfg(not(feature = "fips"))]
        (Aead::ChaCha20Poly1305, &aead::CHACHA20_POLY1305),
    ] {
        let (secret, nonce) = (vec![1; cipher.key_len()], [2; 12]);
        assert!(AeadKey::new(cipher, &secret[1..]).is_err());
        let key = AeadKey::new(cipher, &secret).unwrap();
        let library = LessSafeKey::new(UnboundKey::new(algorithm, &secret).unwrap());
        for (plaintext, trailer) in
            [(&[][..], &[][..]), (&[], &[23]), (&[3; 63], &[23, 0, 0]), (&[3; 64], &[])]
        {
            let (mut out, whole) = (b"head".to_vec(), [plaintext, trailer].concat());
            key.seal(nonce, b"aad", plaintext, trailer, &mut out).unwrap();
            let sealed = out.strip_prefix(b"head").unwrap();
            let mut expected = whole.clone();
            library.seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(b"aad"), &mut expected).unwrap();
            assert_eq!(sealed, expected);

            let open = |nonce, aad: &[u8], sealed: &[u8]| {
                key.open(nonce, aad, &mut sealed.to_vec()).map(|text| text.to_vec())
            };
            assert_eq!(open(nonce, b"aad", sealed), Ok(whole));
            assert_eq!(open([3; 12], b"aad", sealed), Err(Error::Decrypt));
            assert_eq!(open(nonce, b"", sealed), Err(Error::Decrypt));
            assert_eq!(open(nonce, b"aad", &sealed[..TAG_LEN - 1]), Err(Error::Decrypt));
            assert!((0..sealed.len()).all(|at| open(nonce, b"aad", &flip(sealed, at)).is_err()));
        }
    }
}

#[test]
fn secrets_compare_by_value_and_do_not_print() {
    assert_eq!(Secret::new(b"abc"), Secret::from(b"abc".to_vec()));
    assert_ne!(Secret::new(b"abc"), Secret::new(b"abd"));
    assert_ne!(Secret::new(b"abc"), Secret::new(b"ab"));
    assert_ne!(Secret::random(32).unwrap(), Secret::random(32).unwrap());
    assert_eq!(format!("{:?}", Secret::new(b"abc")), "Secret(3 bytes)");
}
