//! Certificate, CertificateRequest and CertificateVerify, as both roles use them (RFC 8446, sections 4.3.2 to 4.4.3).

use std::sync::Arc;

use kemward_crypto::SignatureScheme;
use kemward_pki::{ServerName, Trust, VerifiedChain};

use super::request::{self, ChainRequest, SignRequest};
use super::{Context, Continuation, Keys, Next};
use crate::Error;
use crate::config::{Accepted, CertifiedKey, Common, RolloutClient};
use crate::error::Result;
use crate::identity::{Identities, Method};
use crate::record::Role;
use crate::ticket::TicketOrigin;
use crate::wire::certificate::{Verifiable, encode_chain, parse_chain};
use crate::wire::extension::{Extension, Offered};
use crate::wire::hello::Authorities;
use crate::wire::{HandshakeType, Message, Write};

/// Tells the peer what this side can verify. The roots are named if that takes at most `budget` bytes.
pub fn encode_verifiable(
    out: &mut Vec<u8>,
    offered: &mut Offered,
    config: &Common,
    accepted: Accepted,
    trust: Option<&Trust>,
    budget: usize,
) {
    let schemes = || config.schemes.iter().copied().map(SignatureScheme::code);
    offered.encode(Extension::SignatureAlgorithms, out, |out| {
        let kems = Common::authentication_kems().map(|kem| Method::Kem(kem).code()).filter(|_| accepted.kems);
        out.codes::<2>(kems.chain(schemes().filter(|_| accepted.signatures)));
    });
    if accepted.kems || config.profile.is_some() {
        offered.encode(Extension::SignatureAlgorithmsCert, out, |out| out.codes::<2>(schemes()));
    }
    let fits = |names: &&[Vec<u8>]| {
        !names.is_empty()
            && names.iter().try_fold(budget, |room, name| room.checked_sub(2 + name.len())).is_some()
    };
    if let Some(names) = trust.map(Trust::subjects).filter(fits) {
        offered.encode(Extension::CertificateAuthorities, out, |out| Authorities::encode(out, names));
    }
}

/// The credential to present, and how it proves its key (sections 4.4.2.2 and 4.4.2.3).
pub struct Choice {
    pub certified: CertifiedKey,
    pub method: Method,
    /// The client, if it gets this chain only because it is in a rollout's share.
    pub trial: Option<Arc<RolloutClient>>,
}

impl Choice {
    /// The best of the credentials whose key's scheme the peer knows.
    pub fn best(
        config: &Common,
        more: &[CertifiedKey],
        peer: &Verifiable<'_>,
        accepted: Accepted,
        name: Option<&ServerName<'_>>,
        holds_back_new: bool,
    ) -> Option<Self> {
        let candidates = config.credentials.iter().chain(more).filter_map(|own| {
            let key = own.credential.key().algorithm();
            let signatures = key.schemes().filter(|scheme| scheme.signs_handshakes() && accepted.signatures);
            let signatures = signatures
                .filter(|&scheme| {
                    config.may_sign_with(scheme) && own.credential.key().public_key().allows(scheme)
                })
                .map(Method::Signature);
            let kem = (key.is_kem() && accepted.kems).then_some(Method::Kem(key));
            Some((own, signatures.chain(kem).find(|method| peer.schemes.contains(method.code()))?))
        });
        Self::best_of(candidates, config, peer, name, holds_back_new)
    }

    /// Ranks the `candidates` by their drawbacks, the gravest first. A tie goes to the one configured first.
    ///
    /// None of these rules a chain out, since a peer may accept more than it lists.
    pub fn best_of<'a>(
        candidates: impl Iterator<Item = (&'a CertifiedKey, Method)>,
        config: &Common,
        peer: &Verifiable<'_>,
        name: Option<&ServerName<'_>>,
        holds_back_new: bool,
    ) -> Option<Self> {
        let (certified, method) =
            candidates.min_by_key(|(CertifiedKey { credential, is_new, .. }, method)| {
                let is_named =
                    peer.authorities.map(|roots| credential.issuers().iter().any(|ca| roots.contains(ca)));
                let is_listed = |scheme: &SignatureScheme| peer.certificate_schemes.contains(scheme.code());
                [
                    name.is_some_and(|name| !credential.is_valid_for(name)),
                    !config.policy.admits_own(credential),
                    is_named == Some(false),
                    credential.chain_schemes().iter().any(|schemes| !schemes.iter().any(is_listed)),
                    holds_back_new && *is_new && is_named != Some(true),
                    // A client lists a KEM only when its user asked for one.
                    method.kem().is_none(),
                ]
            })?;
        Some(Self { certified: certified.clone(), method, trial: None })
    }

    pub fn is_quantum_safe(&self) -> bool {
        self.certified.credential.is_quantum_safe()
    }

    pub fn send_certificate(&self, keys: &mut Keys, cx: &mut Context<'_>) {
        cx.outbound.flight().put(&self.certified.message);
        keys.transcript.add(&self.certified.message);
    }
}

/// How the client answers a CertificateRequest.
pub enum ClientCertificate {
    NotAsked,
    NoCertificate,
    Present(Choice),
}

impl ClientCertificate {
    /// `None` if the client presents no certificate.
    pub fn is_quantum_safe(&self) -> Option<bool> {
        if let Self::Present(own) = self { Some(own.is_quantum_safe()) } else { None }
    }

    /// Sends the Certificate, if one was asked for. Gives the credential whose key is then to be proved.
    pub fn send(self, keys: &mut Keys, cx: &mut Context<'_>) -> Option<Choice> {
        match self {
            Self::NotAsked => {}
            Self::NoCertificate => keys.send(HandshakeType::CERTIFICATE, cx, |out| encode_chain(out, &[])),
            Self::Present(own) => {
                own.send_certificate(keys, cx);
                return Some(own);
            }
        }
        None
    }
}

/// Validates a client's Certificate, which may not be empty.
pub fn check_client(
    message: Message<'_>,
    trust: Trust,
    cx: &Context<'_>,
    then: impl Continuation<VerifiedChain>,
) -> Result<Next> {
    let chain = parse_chain(message)?;
    if chain.is_empty() {
        return Err(Error::CertificateRequired);
    }
    let check = ChainRequest { trust, chain, ocsp_responses: Vec::new(), server: None, now: cx.now };
    request::check_chain(check, then)
}

fn signed_content(signer: Role, keys: &Keys) -> Vec<u8> {
    let context = match signer {
        Role::Client => b"TLS 1.3, client CertificateVerify\0",
        Role::Server => b"TLS 1.3, server CertificateVerify\0",
    };
    [&[b' '; 64][..], context, &keys.transcript.hash()].concat()
}

pub fn sign_request(own: &CertifiedKey, scheme: SignatureScheme, signer: Role, keys: &Keys) -> SignRequest {
    SignRequest { key: own.credential.key().clone(), scheme, message: signed_content(signer, keys) }
}

pub fn send_certificate_verify(
    scheme: SignatureScheme,
    signature: &[u8],
    keys: &mut Keys,
    cx: &mut Context<'_>,
) {
    keys.send(HandshakeType::CERTIFICATE_VERIFY, cx, |out| {
        out.put_u16(scheme.code());
        out.opaque::<2>(signature);
    });
}

/// A validated chain whose key has signed this handshake.
pub struct Signed {
    chain: VerifiedChain,
    scheme: SignatureScheme,
}

pub fn check_certificate_verify(
    chain: VerifiedChain,
    signer: Role,
    message: Message<'_>,
    config: &Common,
    keys: &mut Keys,
) -> Result<Signed> {
    let (code, signature) = message.body().all(|body| Ok((body.u16()?, body.vector::<2>()?.bytes())))?;
    let key = chain.public_key();
    let mut usable = key.algorithm().schemes().filter(|scheme| scheme.signs_handshakes());
    let scheme = usable.find(|scheme| scheme.code() == code && config.schemes.contains(scheme));
    let scheme =
        scheme.ok_or(Error::Illegal("its signature scheme was not offered or does not fit its key"))?;
    key.verify(scheme, &signed_content(signer, keys), signature).map_err(|_| Error::BadSignature)?;
    keys.transcript.add(message.bytes);
    Ok(Signed { chain, scheme })
}

/// Proof that the peer signed this handshake, or that the keys depend on a secret which only it can have.
/// Together with its Finished, that authenticates the peer.
pub struct Authenticated {
    pub identities: Identities,
    pub(super) peer_chain: Option<VerifiedChain>,
}

impl Authenticated {
    pub fn by_signature(
        signed: Signed,
        identities: impl FnOnce(&VerifiedChain, SignatureScheme) -> Identities,
    ) -> Self {
        Self { identities: identities(&signed.chain, signed.scheme), peer_chain: Some(signed.chain) }
    }

    /// A Finished under a ticket's key shows that the peer was in the connection that issued the ticket.
    pub fn by_ticket(ticket: &TicketOrigin) -> Self {
        Self { identities: ticket.inherited_identities(), peer_chain: None }
    }

    /// The caller must mix a secret that is encapsulated to the peer's key into the Finished keys.
    pub fn by_kem(identities: Identities, peer_chain: Option<VerifiedChain>) -> Self {
        Self { identities, peer_chain }
    }

    /// A server has nothing to check of a client that shows no certificate.
    pub fn anonymous_client(identities: Identities) -> Self {
        Self { identities, peer_chain: None }
    }
}
