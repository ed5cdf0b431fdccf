//! A credential, prepared once for all the handshakes that present it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

use kemward_pki::{CertStatus, CertificateDer, Credential, OcspResponse, OcspStatus};

use super::ConfigError;
use crate::identity::{CredentialIdentities, Fingerprint, ServerIdentity, fingerprint};
use crate::limits::{CERTIFICATE_LEN, CHAIN_CERTIFICATES};
use crate::wire::HandshakeType;
use crate::wire::certificate::{encode_chain, encode_stapled_chain};

/// A credential with its Certificate message, which is the same in every handshake.
#[derive(Clone)]
pub struct CertifiedKey {
    pub credential: Credential,
    pub message: Arc<[u8]>,
    pub fingerprint: Fingerprint,
    /// Whether a rollout holds it back.
    pub is_new: bool,
    identities: CredentialIdentities,
    /// The message with each OCSP response that may be stapled, the latest first.
    stapled: Option<Arc<[Stapled]>>,
}

struct Stapled {
    message: Arc<[u8]>,
    response: Box<[u8]>,
    status: OcspStatus,
}

impl CertifiedKey {
    pub fn new(credential: Credential) -> Self {
        let mut message = Vec::new();
        // A chain that is too long never gets past `validate`.
        if body_len(credential.chain()) <= CERTIFICATE_LEN {
            HandshakeType::CERTIFICATE.encode(&mut message, |out| encode_chain(out, credential.chain()));
        }
        let (fingerprint, identities) = (fingerprint(&message), CredentialIdentities::new(&credential));
        Self { credential, fingerprint, is_new: false, identities, message: message.into(), stapled: None }
    }

    /// The identity that it gives a server, towards a client that asks for `server_name`.
    pub fn identity(&self, server_name: Option<&str>) -> ServerIdentity {
        self.identities.select(&self.credential, server_name)
    }

    pub fn staple(&mut self, responses: &[OcspResponse]) {
        let prepare = |response: &OcspResponse| {
            let status = response.verify_for(&self.credential).ok()?;
            (status.status != CertStatus::Unknown && !self.message.is_empty()).then(|| {
                let mut message = Vec::new();
                HandshakeType::CERTIFICATE.encode(&mut message, |out| {
                    encode_stapled_chain(out, self.credential.chain(), Some(response.der()))
                });
                Stapled { message: message.into(), response: response.der().into(), status }
            })
        };
        let mut stapled: Vec<_> = responses.iter().filter_map(prepare).collect();
        stapled.sort_by_key(|Stapled { status, .. }| Reverse((status.this_update, status.expires)));
        self.stapled = (!stapled.is_empty()).then(|| stapled.into());
    }

    /// A client would fail on a stale response, where it might do without any.
    fn current_staple(&self, now: SystemTime) -> Option<&Stapled> {
        self.stapled.as_deref()?.iter().find(|stapled| stapled.status.check_dates(now).is_ok())
    }

    pub fn use_staple(&mut self, now: SystemTime) {
        if let Some(current) = self.current_staple(now) {
            self.message = current.message.clone();
        }
    }

    pub fn ocsp_response(&self, now: SystemTime) -> Option<&[u8]> {
        self.current_staple(now).map(|current| &*current.response)
    }

    pub fn validate(&self) -> Result<(), ConfigError> {
        let (len, count) = (body_len(self.credential.chain()), self.credential.chain().len());
        if len > CERTIFICATE_LEN || count > CHAIN_CERTIFICATES {
            return Err(ConfigError::ChainTooLarge { count, len });
        }
        Ok(())
    }

    pub fn is_kem(&self) -> bool {
        self.credential.key().algorithm().is_kem()
    }
}

fn body_len(chain: &[CertificateDer<'_>]) -> usize {
    4 + chain.iter().map(|certificate| certificate.len() + 5).sum::<usize>()
}
