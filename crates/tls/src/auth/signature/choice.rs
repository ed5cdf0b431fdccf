//! Which credential to present (RFC 8446, sections 4.4.2.2 and 4.4.2.3).

use std::sync::Arc;

use kemward_crypto::SignatureScheme;
use kemward_pki::{Credential, ServerName};

use crate::config::Common;
use crate::error::Result;
use crate::limits::{CERTIFICATE_LEN, CHAIN_CERTIFICATES};
use crate::wire::Kind;
use crate::wire::certificate::{Verifiable, encode_chain};
use crate::{ConfigError, Incompatible, Require};

/// A credential with its Certificate message, which is the same in every handshake.
#[derive(Clone)]
pub struct Presenter {
    pub credential: Credential,
    pub(super) message: Arc<[u8]>,
}

impl Presenter {
    pub fn new(credential: Credential) -> Self {
        let mut message = Vec::new();
        // A chain that is too long never gets past `validate`.
        if body_len(&credential) <= CERTIFICATE_LEN {
            Kind::CERTIFICATE.encode(&mut message, |out| encode_chain(out, credential.chain()));
        }
        Self { credential, message: message.into() }
    }

    pub fn validate(&self) -> std::result::Result<(), ConfigError> {
        let (len, count) = (body_len(&self.credential), self.credential.chain().len());
        if len > CERTIFICATE_LEN || count > CHAIN_CERTIFICATES {
            return Err(ConfigError::Invalid(format!(
                "a chain has {count} certificates in {len} bytes; the limits are {CHAIN_CERTIFICATES} and \
                 {CERTIFICATE_LEN}"
            )));
        }
        Ok(())
    }
}

fn body_len(credential: &Credential) -> usize {
    4 + credential.chain().iter().map(|certificate| certificate.len() + 5).sum::<usize>()
}

/// A credential, and the scheme to sign with.
pub struct Choice {
    pub(super) presenter: Presenter,
    pub(super) scheme: SignatureScheme,
}

impl Choice {
    pub fn for_server(config: &Common, peer: &Verifiable<'_>, server_name: Option<&str>) -> Result<Self> {
        let name = server_name.and_then(|name| ServerName::try_from(name).ok());
        Ok(Self::best(config, peer, name.as_ref()).ok_or(Incompatible::SignatureScheme)?)
    }

    /// The first among the credentials that have the fewest reasons, gravest first, to be turned down.
    ///
    /// The peer must know the key's scheme. The rest are hints, since a peer may accept more than it lists.
    pub(super) fn best(
        config: &Common,
        peer: &Verifiable<'_>,
        name: Option<&ServerName<'_>>,
    ) -> Option<Self> {
        let candidates = config.credentials.iter().filter_map(|presenter| {
            let mut schemes = presenter.credential.key().algorithm().schemes();
            let scheme =
                schemes.find(|scheme| scheme.signs_handshakes() && peer.schemes.contains(scheme.code()))?;
            Some((presenter, scheme))
        });
        let (presenter, scheme) = candidates.min_by_key(|(Presenter { credential, .. }, _)| {
            let is_listed = |scheme: &SignatureScheme| peer.certificate_schemes.contains(scheme.code());
            [
                name.is_some_and(|name| !credential.is_valid_for(name)),
                config.policy.require == Require::All && !credential.is_quantum_safe(),
                peer.authorities
                    .is_some_and(|roots| !credential.issuers().iter().any(|ca| roots.contains(ca))),
                credential.chain_schemes().iter().any(|schemes| !schemes.iter().any(is_listed)),
            ]
        })?;
        Some(Self { presenter: presenter.clone(), scheme })
    }

    pub(super) fn is_quantum_safe(&self) -> bool {
        self.presenter.credential.is_quantum_safe()
    }
}
