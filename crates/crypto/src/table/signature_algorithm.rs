//! The signatureAlgorithm of a certificate, CRL, OCSP response or signing request, however it is encoded.

use aws_lc_rs::digest::{self, Digest};
use aws_lc_rs::signature::{self, VerificationAlgorithm};
use rustls_pki_types::alg_id;

use super::certificate::{NULL, ROWS};
use crate::sign::pss::Pss;
use crate::{Error, KeyAlgorithm, SignatureScheme, fips, insecure_sha1};

/// sha1WithRSAEncryption, and the OIW's older identifier for it, which Windows writes.
const RSA_SHA1: [&[u8]; 2] =
    [b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x05", b"\x06\x05\x2b\x0e\x03\x02\x1d"];
const ECDSA_SHA1: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x04\x01";

/// A signature algorithm as X.509 names it.
#[derive(Clone, Copy, Debug)]
pub struct SignatureAlgorithm(Method);

#[derive(Clone, Copy, Debug)]
enum Method {
    /// With the identifier as the table has it.
    Table(&'static [u8]),
    Pss(Pss),
    RsaSha1,
    EcdsaSha1,
}

impl SignatureAlgorithm {
    /// Reads the contents of an AlgorithmIdentifier. RSA-PSS may have a salt of any length, and the parameters of
    /// PKCS#1 and ECDSA may be NULL or absent. SHA-1 is refused.
    pub fn from_id(id: &[u8]) -> Option<Self> {
        if let Some(pss) = Pss::from_id(id) {
            return pss.table_id().map(|_| Self(Method::Pss(pss)));
        }
        let classical: [&'static [u8]; 6] = [
            &alg_id::ECDSA_SHA256,
            &alg_id::ECDSA_SHA384,
            &alg_id::ECDSA_SHA512,
            &alg_id::RSA_PKCS1_SHA256,
            &alg_id::RSA_PKCS1_SHA384,
            &alg_id::RSA_PKCS1_SHA512,
        ];
        let known = classical.into_iter().find(|known| without_null(known) == without_null(id));
        let exact = || ROWS.iter().map(|row| &*row.signature_id).find(|known| *known == id);
        known.or_else(exact).map(|id| Self(Method::Table(id)))
    }

    /// Like [`from_id`](Self::from_id), and takes SHA-1 too, except in a FIPS build.
    ///
    /// This is only for a signature that shows that someone holds the key. A collision gains nothing there, since
    /// whoever holds the key could sign both messages.
    pub fn for_proof_of_possession(id: &[u8]) -> Option<Self> {
        let sha1 = || match without_null(id) {
            _ if fips::is_fips() => None,
            ECDSA_SHA1 => Some(Method::EcdsaSha1),
            oid if RSA_SHA1.contains(&oid) => Some(Method::RsaSha1),
            _ => Pss::from_id(id).map(Method::Pss),
        };
        Self::from_id(id).or_else(|| sha1().map(Self))
    }

    /// The TLS signature schemes with this padding and hash.
    pub fn schemes(self) -> impl Iterator<Item = SignatureScheme> {
        let id = self.table_id();
        SignatureScheme::all().iter().copied().filter(move |scheme| Some(scheme.certificate_id()) == id)
    }

    fn table_id(self) -> Option<&'static [u8]> {
        match self.0 {
            Method::Table(id) => Some(id),
            Method::Pss(pss) => pss.table_id(),
            Method::RsaSha1 | Method::EcdsaSha1 => None,
        }
    }

    /// Checks a signature with the two parts of a SubjectPublicKeyInfo: the contents of its AlgorithmIdentifier and
    /// of its bit string. A key of another algorithm gives [`Error::WrongScheme`].
    pub fn verify(self, key_id: &[u8], key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error> {
        let algorithm = KeyAlgorithm::from_id(key_id).ok_or(Error::WrongScheme)?;
        let is_rsa = [KeyAlgorithm::RSA, KeyAlgorithm::RSA_PSS].contains(&algorithm);
        let check_key = || algorithm.key_type()?.check_public_key(key);
        match self.0 {
            Method::Pss(pss) if Pss::from_id(key_id).is_some_and(|limit| !limit.allows(pss)) => {
                Err(Error::BadSignature)
            }
            Method::Pss(pss) if is_rsa && !pss.is_in_table() => {
                check_key().and_then(|()| pss.verify(key, message, signature))
            }
            Method::RsaSha1 if algorithm == KeyAlgorithm::RSA => {
                check_key()?;
                let verifier = &signature::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY;
                verifier.verify_sig(key, message, signature).map_err(|_| Error::BadSignature)
            }
            Method::EcdsaSha1 => {
                check_key().and_then(|()| verify_ecdsa_sha1(algorithm, key, message, signature))
            }
            _ => {
                let id = self.table_id();
                let row =
                    ROWS.iter().find(|row| Some(&*row.signature_id) == id && row.key.id() == algorithm.id());
                row.ok_or(Error::WrongScheme)?.verify(key, message, &[], signature)
            }
        }
    }
}

fn without_null(id: &[u8]) -> &[u8] {
    id.strip_suffix(NULL).unwrap_or(id)
}

/// The library lacks SHA-1 for P-384. ECDSA reads a hash as a number, so leading zeros make SHA-1 pass for SHA-256.
fn verify_ecdsa_sha1(curve: KeyAlgorithm, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error> {
    let verifiers = [
        (KeyAlgorithm::P256, &signature::ECDSA_P256_SHA256_ASN1),
        (KeyAlgorithm::P384, &signature::ECDSA_P384_SHA256_ASN1),
        (KeyAlgorithm::P521, &signature::ECDSA_P521_SHA256_ASN1),
    ];
    let (_, verifier) = verifiers.into_iter().find(|(known, _)| *known == curve).ok_or(Error::WrongScheme)?;
    Digest::import_less_safe(&[&[0; 12], &insecure_sha1(message)[..]].concat(), &digest::SHA256)
        .and_then(|digest| verifier.verify_digest_sig(key, &digest, signature))
        .map_err(|_| Error::BadSignature)
}
