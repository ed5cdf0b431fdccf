//! Signs OCSP responses (RFC 6960) ahead of time, in the profile of RFC 5019, for a server to staple.

use std::path::Path;
use std::time::{Duration, SystemTime};

use der::asn1::{AnyRef, GeneralizedTime, IntRef, Null, OctetString};
use der::oid::ObjectIdentifier;
use der::{Choice, DateTime, Decode, Encode, Sequence};
use kemward_crypto::insecure_sha1;
use x509_cert::ext::pkix::CrlReason;
use x509_cert::spki::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};

use super::folder::load_signer;
use super::index::Index;
use super::{Reason, Record, Registry, Revocation, check_free, encode, parse};
use crate::files::{self, IfExists, PassphraseSource};
use crate::x509::cert::Cert;
use crate::{Error, OcspResponse, text};

const SHA_1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.14.3.2.26");
/// id-pkix-ocsp-basic
const BASIC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.48.1.1");
const SUCCESSFUL: &[u8] = &[0];

#[derive(Sequence)]
struct Response<'a> {
    status: AnyRef<'a>,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT")]
    bytes: ResponseBytes,
}

#[derive(Sequence)]
struct ResponseBytes {
    kind: ObjectIdentifier,
    response: OctetString,
}

#[derive(Sequence)]
struct ResponseData<'a> {
    #[asn1(context_specific = "2", tag_mode = "EXPLICIT")]
    responder_key_hash: OctetString,
    produced_at: GeneralizedTime,
    responses: Vec<SingleResponse<'a>>,
}

#[derive(Sequence)]
struct SingleResponse<'a> {
    id: CertId<'a>,
    status: CertStatus,
    this_update: GeneralizedTime,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT")]
    next_update: GeneralizedTime,
}

/// SHA-1 only names the issuer here, and is the one hash that every client looks for.
#[derive(Sequence)]
struct CertId<'a> {
    hash: AlgorithmIdentifierRef<'a>,
    issuer_name_hash: OctetString,
    issuer_key_hash: OctetString,
    serial: IntRef<'a>,
}

#[derive(Choice)]
enum CertStatus {
    #[asn1(context_specific = "0", tag_mode = "IMPLICIT")]
    Good(Null),
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", constructed = "true")]
    Revoked(RevokedInfo),
}

#[derive(Sequence)]
struct RevokedInfo {
    time: GeneralizedTime,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT", optional = "true")]
    reason: Option<CrlReason>,
}

impl Registry {
    /// Writes a DER response about the leaf in the file `cert`, signed by the intermediate that issued it.
    ///
    /// Returns the leaf's record, and when the response expires. A leaf is revoked if its intermediate is, and is good
    /// only if it is on record. An existing file is replaced if it is a response, or with [`IfExists::Replace`].
    pub fn write_ocsp(
        &self,
        cert: impl AsRef<Path>,
        out: impl AsRef<Path>,
        lifetime: Duration,
        passphrase: &dyn PassphraseSource,
        if_exists: IfExists,
    ) -> Result<(Record, SystemTime), Error> {
        let (path, out) = (cert.as_ref(), out.as_ref());
        self.folder.check_not_own_file(out)?;
        let is_replaceable = out.is_file() && OcspResponse::load(out).is_ok();
        check_free(out, if is_replaceable { IfExists::Replace } else { if_exists })?;
        let found = files::read_certificates(path)?;
        let mut leaves: Vec<_> =
            found.iter().filter(|der| parse(der).is_ok_and(|cert| !cert.is_ca())).collect();
        leaves.dedup();
        let [der] = leaves[..] else {
            return Err(Error::file(path, "it must hold exactly one certificate of a server or a client"));
        };

        // The lock lasts until the file is in place, so that "good" never replaces a later "revoked".
        let (leaf, folder, now) = (parse(der)?, self.folder.lock_strictly()?, SystemTime::now());
        let index = Index::read(&folder)?;
        let refuse = |why: &str| Error::file(path, format!("\"{}\" {why}", leaf.describe()));
        let intermediate = index.issuer_of(&leaf).ok_or_else(|| refuse("is not from this authority"))?;
        let (issuer, entry) = (parse(&intermediate.certificate)?, index.entry(leaf.serial));
        let revocation = entry.revocation.or(index.entry(issuer.serial).revocation);
        if revocation.is_none() {
            // Someone with a stolen key could have signed a certificate that is not on record.
            if !entry.certificate.as_ref().is_ok_and(|(recorded, _)| recorded == der) {
                return Err(refuse("is not in the authority's records, so nothing shows that it is good"));
            }
            if leaf.validity.not_after < now {
                return Err(refuse(&format!("expired at {}", text::date(&leaf.validity.not_after))));
            }
        }
        let signer = load_signer(&intermediate.chain, &intermediate.key, passphrase)?;
        signer.check_dates(now)?;
        let expires = now.checked_add(lifetime).ok_or_else(encode::date_out_of_range)?;
        let expires = expires.min(issuer.validity.not_after);
        let data = response_data(&leaf, &issuer, revocation, now, expires).map_err(Error::issue)?;
        let basic = encode::signed(signer.key(), |_| Ok(data))?;
        files::write_public(out, &response(basic).map_err(Error::issue)?)?;
        Ok((Record { revocation, ..Record::of_leaf(der)? }, expires))
    }
}

fn response_data(
    leaf: &Cert<'_>,
    issuer: &Cert<'_>,
    revocation: Option<Revocation>,
    now: SystemTime,
    expires: SystemTime,
) -> der::Result<Vec<u8>> {
    let time = |time| DateTime::from_system_time(time).map(GeneralizedTime::from_date_time);
    let hash = |bytes: &[u8]| OctetString::new(&insecure_sha1(bytes)[..]);
    let key_hash = hash(SubjectPublicKeyInfoRef::from_der(issuer.spki)?.subject_public_key.raw_bytes())?;
    let id = CertId {
        hash: AlgorithmIdentifierRef { oid: SHA_1, parameters: Some(AnyRef::NULL) },
        issuer_name_hash: hash(leaf.issuer)?,
        issuer_key_hash: key_hash.clone(),
        serial: IntRef::new(leaf.serial)?,
    };
    let status = match revocation {
        Some(Revocation { time: since, reason }) => CertStatus::Revoked(RevokedInfo {
            time: time(since)?,
            reason: (reason != Reason::UNSPECIFIED).then(|| reason.code()),
        }),
        None => CertStatus::Good(Null),
    };
    let single = SingleResponse { id, status, this_update: time(now)?, next_update: time(expires)? };
    ResponseData { responder_key_hash: key_hash, produced_at: time(now)?, responses: vec![single] }.to_der()
}

fn response(basic: Vec<u8>) -> der::Result<Vec<u8>> {
    let bytes = ResponseBytes { kind: BASIC, response: OctetString::new(basic)? };
    Response { status: AnyRef::new(der::Tag::Enumerated, SUCCESSFUL)?, bytes }.to_der()
}
