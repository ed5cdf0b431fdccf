//! Which credential to present (RFC 8446, sections 4.4.2.2 and 4.4.2.3).

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

use kemward_crypto::SignatureScheme;
use kemward_pki::{CertStatus, CertificateDer, Credential, OcspResponse, OcspStatus, ServerName};

use super::Accepted;
use crate::auth::{Keys, Method};
use crate::cache::{Fingerprint, fingerprint};
use crate::config::Common;
use crate::error::Result;
use crate::limits::{CERTIFICATE_LEN, CHAIN_CERTIFICATES};
use crate::state::Link;
use crate::ticket::{CredentialIdentities, ServerIdentity};
use crate::wire::certificate::{Verifiable, encode_chain, encode_stapled_chain};
use crate::wire::{Kind, Write};
use crate::{ConfigError, Incompatible};

/// A credential with its Certificate message, which is the same in every handshake.
#[derive(Clone)]
pub struct Presenter {
    pub credential: Credential,
    pub message: Arc<[u8]>,
    pub fingerprint: Fingerprint,
    identities: CredentialIdentities,
    /// The message with each OCSP response that may be stapled, the latest first.
    stapled: Option<Arc<[Stapled]>>,
}

struct Stapled {
    message: Arc<[u8]>,
    status: OcspStatus,
}

impl Presenter {
    pub fn new(credential: Credential) -> Self {
        let mut message = Vec::new();
        // A chain that is too long never gets past `validate`.
        if body_len(credential.chain()) <= CERTIFICATE_LEN {
            Kind::CERTIFICATE.encode(&mut message, |out| encode_chain(out, credential.chain()));
        }
        let (fingerprint, identities) = (fingerprint(&message), CredentialIdentities::new(&credential));
        Self { credential, fingerprint, identities, message: message.into(), stapled: None }
    }

    /// Whom it authenticates a server as, to a client that asks for `server_name`.
    pub fn identity(&self, server_name: Option<&str>) -> ServerIdentity {
        self.identities.select(&self.credential, server_name)
    }

    pub fn staple(&mut self, responses: &[OcspResponse]) {
        let prepare = |response: &OcspResponse| {
            let status = response.verify_for(&self.credential).ok()?;
            (status.status != CertStatus::Unknown && !self.message.is_empty()).then(|| {
                let mut message = Vec::new();
                Kind::CERTIFICATE.encode(&mut message, |out| {
                    encode_stapled_chain(out, self.credential.chain(), Some(response.der()))
                });
                Stapled { message: message.into(), status }
            })
        };
        let mut stapled: Vec<_> = responses.iter().filter_map(prepare).collect();
        stapled.sort_by_key(|Stapled { status, .. }| Reverse((status.this_update, status.expires)));
        self.stapled = (!stapled.is_empty()).then(|| stapled.into());
    }

    /// A client would fail on a stale response, where it might do without any.
    pub fn use_staple(&mut self, now: SystemTime) {
        let mut stapled = self.stapled.as_deref().unwrap_or_default().iter();
        if let Some(current) = stapled.find(|stapled| stapled.status.check_dates(now).is_ok()) {
            self.message = current.message.clone();
        }
    }

    pub fn validate(&self) -> std::result::Result<(), ConfigError> {
        let (len, count) = (body_len(self.credential.chain()), self.credential.chain().len());
        if len > CERTIFICATE_LEN || count > CHAIN_CERTIFICATES {
            return Err(ConfigError::Invalid(format!(
                "a chain has {count} certificates in {len} bytes; the limits are {CHAIN_CERTIFICATES} and \
                 {CERTIFICATE_LEN}"
            )));
        }
        Ok(())
    }

    pub fn is_kem(&self) -> bool {
        self.credential.key().algorithm().is_kem()
    }

    pub fn send(&self, keys: &mut Keys, link: &mut Link<'_>) {
        link.outbound.flight().put(&self.message);
        keys.transcript.add(&self.message);
    }

    /// How this credential can prove its key to a peer that lists these.
    fn method(&self, config: &Common, peer: &Verifiable<'_>, accepted: Accepted) -> Option<Method> {
        let key = self.credential.key().algorithm();
        let signatures = key.schemes().filter(|scheme| scheme.signs_handshakes() && accepted.signatures);
        let signatures = signatures.filter(|&scheme| config.may_sign_with(scheme));
        let kem = (self.is_kem() && accepted.kems).then_some(Method::Kem(key));
        signatures.map(Method::Signature).chain(kem).find(|method| peer.schemes.contains(method.code()))
    }
}

fn body_len(chain: &[CertificateDer<'_>]) -> usize {
    4 + chain.iter().map(|certificate| certificate.len() + 5).sum::<usize>()
}

/// A credential, and how it proves its key.
pub struct Choice {
    pub presenter: Presenter,
    pub method: Method,
}

impl Choice {
    pub fn for_server(config: &Common, peer: &Verifiable<'_>, server_name: Option<&str>) -> Result<Self> {
        let name = server_name.and_then(|name| ServerName::try_from(name).ok());
        let choice = Self::best(config, &[], (peer, config.kemtls.accepted()), name.as_ref());
        Ok(choice.ok_or(Incompatible::SignatureScheme)?)
    }

    /// The first among the credentials that have the fewest reasons, gravest first, to be turned down.
    ///
    /// The peer must know the key's scheme. The rest are hints, since a peer may accept more than it lists.
    pub(super) fn best(
        config: &Common,
        more: &[Presenter],
        (peer, accepted): (&Verifiable<'_>, Accepted),
        name: Option<&ServerName<'_>>,
    ) -> Option<Self> {
        let candidates = config
            .credentials
            .iter()
            .chain(more)
            .filter_map(|presenter| Some((presenter, presenter.method(config, peer, accepted)?)));
        let (presenter, method) = candidates.min_by_key(|(Presenter { credential, .. }, method)| {
            let is_listed = |scheme: &SignatureScheme| peer.certificate_schemes.contains(scheme.code());
            [
                name.is_some_and(|name| !credential.is_valid_for(name)),
                !config.policy.admits_own(credential),
                peer.authorities
                    .is_some_and(|roots| !credential.issuers().iter().any(|ca| roots.contains(ca))),
                credential.chain_schemes().iter().any(|schemes| !schemes.iter().any(is_listed)),
                // A client lists a KEM only when its user asked for one.
                method.kem().is_none(),
            ]
        })?;
        Some(Self { presenter: presenter.clone(), method })
    }

    pub fn is_quantum_safe(&self) -> bool {
        self.presenter.credential.is_quantum_safe()
    }
}
