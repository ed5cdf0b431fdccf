//! The research KEMs, against the first known answer of each submission that starts from a seed.

use kemward_crypto::{Hash, KeyAlgorithm, PrivateKey};

fn from_seed(algorithm: KeyAlgorithm, seed: &str) -> PrivateKey {
    PrivateKey::from_raw(algorithm, &hex::decode(seed).unwrap()).unwrap()
}

#[test]
fn an_hqc_seed_gives_the_published_public_key() {
    for (algorithm, digest) in [
        (KeyAlgorithm::HQC_1, "c37fe10f235824d901893d33c78b65080da74ae93f4046ae0187faf027986add"),
        (KeyAlgorithm::HQC_3, "9886db25b41bd5d82d94a57bd9053325aa66de520eeb204c375c6b4f2a45ce0a"),
        (KeyAlgorithm::HQC_5, "06652b24ee6cc6717defc73fc2aa16ebafb53e9b1db73c700f82ba38d9f57ea9"),
    ] {
        let key = from_seed(algorithm, "cefc0d60050e04c3171859e54ba888d2f670e22ebe926b0b307a65264fbc08f8");
        assert_eq!(hex::encode(&*Hash::Sha256.digest(key.public_key().as_bytes())), digest);
    }
}

#[test]
fn a_mceliece_seed_opens_the_published_ciphertext() {
    let seed = "5b815c890117893d8bb8e886f63a78ce2d5f58342d703348cb95539e14b9a719";
    let ciphertext = "def61908a70a3099e45b4d5d91957ade70f571d210d525d655db7294515f91d9\
                      7795f2353615bc7cdf13502181e5bcc8c9abfef31819d66dd2760363694f7896\
                      02264a3e24445681a0183ce343a2264fdff96c82ab318ae888d105d52d59bc1b";
    let secret =
        from_seed(KeyAlgorithm::MCELIECE_348864, seed).decapsulate(&hex::decode(ciphertext).unwrap());
    let published = "b4f9ff1e4390e3be0bbcebff9a525ae83b191211896aa8786ce8bc511c9f78c3";
    assert_eq!(hex::encode(secret.unwrap().expose()), published);
}
