//! How a token is asked for a signature of each scheme.

use cryptoki::mechanism::dsa::{HedgeType, SignAdditionalContext};
use cryptoki::mechanism::eddsa::{EddsaParams, EddsaSignatureScheme};
use cryptoki::mechanism::rsa::{PkcsMgfType, PkcsPssParams};
use cryptoki::mechanism::{Mechanism, MechanismType};
use cryptoki::object::{KeyType, ObjectHandle};
use cryptoki::session::Session;
use der::Encode;
use der::asn1::UintRef;
use kemward_crypto::{Hash, SignatureScheme as Scheme};

use super::failure::Failure;

/// The type of key that signs with `scheme`, if a token can.
pub(super) fn key_type(scheme: Scheme) -> Option<KeyType> {
    mechanism(scheme).map(|(key_type, ..)| key_type)
}

/// Only ECDSA comes with a hash: many tokens have it over a digest alone.
fn mechanism(scheme: Scheme) -> Option<(KeyType, Mechanism<'static>, Option<Hash>)> {
    let ecdsa = |hash| (KeyType::EC, Mechanism::Ecdsa, Some(hash));
    let rsa = |mechanism| (KeyType::RSA, mechanism, None);
    // RFC 8446, section 4.2.3: the salt is as long as the digest.
    let pss = |hash_alg, mgf, salt: u8| PkcsPssParams {
        hash_alg,
        mgf,
        s_len: std::ffi::c_ulong::from(salt).into(),
    };
    Some(match scheme.name() {
        "mldsa44" | "mldsa65" | "mldsa87" => {
            (KeyType::ML_DSA, Mechanism::MlDsa(SignAdditionalContext::new(HedgeType::Preferred, None)), None)
        }
        "ecdsa_secp256r1_sha256" => ecdsa(Hash::Sha256),
        "ecdsa_secp384r1_sha384" => ecdsa(Hash::Sha384),
        "ecdsa_secp521r1_sha512" => ecdsa(Hash::Sha512),
        "ed25519" => {
            (KeyType::EC_EDWARDS, Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure)), None)
        }
        "rsa_pkcs1_sha256" => rsa(Mechanism::Sha256RsaPkcs),
        "rsa_pkcs1_sha384" => rsa(Mechanism::Sha384RsaPkcs),
        "rsa_pkcs1_sha512" => rsa(Mechanism::Sha512RsaPkcs),
        "rsa_pss_rsae_sha256" | "rsa_pss_pss_sha256" => {
            rsa(Mechanism::Sha256RsaPkcsPss(pss(MechanismType::SHA256, PkcsMgfType::MGF1_SHA256, 32)))
        }
        "rsa_pss_rsae_sha384" | "rsa_pss_pss_sha384" => {
            rsa(Mechanism::Sha384RsaPkcsPss(pss(MechanismType::SHA384, PkcsMgfType::MGF1_SHA384, 48)))
        }
        "rsa_pss_rsae_sha512" | "rsa_pss_pss_sha512" => {
            rsa(Mechanism::Sha512RsaPkcsPss(pss(MechanismType::SHA512, PkcsMgfType::MGF1_SHA512, 64)))
        }
        _ => return None,
    })
}

/// Gives the signature as TLS and X.509 encode it.
pub(super) fn sign(
    session: &Session,
    key: ObjectHandle,
    scheme: Scheme,
    message: &[u8],
) -> Result<Vec<u8>, Failure> {
    let (_, mechanism, hash) =
        mechanism(scheme).ok_or_else(|| Failure::Lasting(format!("a token cannot sign with {scheme}")))?;
    let failed = |error| Failure::from(error).during(format_args!("cannot sign with {scheme}"));
    let Some(hash) = hash else { return session.sign(&mechanism, key, message).map_err(failed) };
    let signature = session.sign(&mechanism, key, &hash.digest(message)).map_err(failed)?;
    // A token gives r and s side by side, at one length.
    let (r, s) = signature.split_at(signature.len() / 2);
    let encode = || [UintRef::new(r)?, UintRef::new(s)?].to_der();
    encode().map_err(|_| Failure::Token("the token's ECDSA signature is malformed".into()))
}
