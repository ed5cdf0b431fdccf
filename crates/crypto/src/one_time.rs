//! Poly1305 alone, which AWS-LC's Rust interface offers only inside an AEAD.

use poly1305::Poly1305;
use poly1305::universal_hash::KeyInit;

/// The Poly1305 tag of `message` (RFC 8439, section 2.5). A key must never be used for a second message.
pub fn one_time_tag(key: &[u8; 32], message: &[u8]) -> [u8; 16] {
    Poly1305::new(key.into()).compute_unpadded(message).into()
}

#[cfg(all(test, not(feature = "fips")))]
mod tests {
    use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

    /// With no plaintext, the AEAD's tag is Poly1305's over the padded data and two lengths. Its one-time key for
    /// an all-zero key and nonce is in RFC 8439, appendix A.4.
    #[test]
    fn it_agrees_with_the_tag_inside_chacha20_poly1305() {
        let key = hex::decode("76b8e0ada0f13d90405d6ae55386bd28bdd219b8a08ded1aa836efcc8b770dc7").unwrap();
        let aead = LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &[0; 32]).unwrap());
        let nonce = Nonce::assume_unique_for_key([0; 12]);
        let expected = aead.seal_in_place_separate_tag(nonce, Aad::from([7; 48]), &mut []).unwrap();
        let message = [&[7; 48][..], &48_u64.to_le_bytes(), &[0; 8]].concat();
        assert_eq!(super::one_time_tag(&key.try_into().unwrap(), &message), expected.as_ref());
    }
}
