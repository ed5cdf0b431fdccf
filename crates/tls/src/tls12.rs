//! A server's rules, for a TLS 1.2 handshake that another library runs.
//!
//! The engine speaks only TLS 1.3. Under [`Builder::tls12`](crate::Builder::tls12) it hands an older hello back, as
//! [`Error::Tls12Hello`]. This module then makes every choice and every judgement for that handshake, with the code
//! that does so under TLS 1.3:
//!
//! 1. [`Plan::new`] chooses the algorithms and the chain, or refuses the client.
//! 2. [`Plan::check_chain`] and [`Plan::check_signature`] authenticate a client that shows a certificate.
//! 3. [`Plan::admit`] computes the report and applies policy, once the client's Finished has verified.

use std::sync::Arc;
use std::time::SystemTime;

use kemward_pki::VerifiedChain;

use crate::error::Result;
use crate::handshake::certificate::Choice;
use crate::handshake::{Agreed, Negotiated};
use crate::identity::{Identities, Method};
use crate::limits::CHAIN_CERTIFICATES;
use crate::wire::certificate::Verifiable;
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, Protocols, parse_server_name};
use crate::wire::{Codes, HandshakeType, Message, Reader};
use crate::{
    CertificateDer, CipherSuite, Credential, EarlyData, Error, Group, Incompatible, KeyAlgorithm, KeyLog,
    Peer, Preference, Protection, ServerConfig, ServerName, SignatureScheme, Version, experimental, server,
};

/// With this cipher suite value a client says that it has already tried a later version (RFC 7507).
const FALLBACK_SIGNAL: u16 = 0x5600;

/// The groups that TLS 1.2 has for ECDHE.
pub const GROUPS: [Group; 3] = [Group::X25519, Group::P256, Group::P384];

/// The keys that can sign under TLS 1.2. An ECDSA key has its curve's code point in supported_groups.
const KEYS: [(KeyAlgorithm, Option<u16>); 5] = [
    (KeyAlgorithm::P256, Some(23)),
    (KeyAlgorithm::P384, Some(24)),
    (KeyAlgorithm::P521, Some(25)),
    (KeyAlgorithm::ED25519, None),
    (KeyAlgorithm::RSA, None),
];

/// Whether a key of this algorithm can sign a TLS 1.2 handshake. No post-quantum key can.
pub fn signs_with(key: KeyAlgorithm) -> bool {
    KEYS.iter().any(|(known, _)| *known == key)
}

/// What a TLS 1.2 ClientHello asks for. Nothing in it has been authenticated.
pub struct Hello<'a> {
    parsed: ClientHello<'a>,
    server_name: Option<String>,
    protocols: Option<Protocols<'a>>,
}

impl<'a> Hello<'a> {
    /// Reads the message that [`Error::Tls12Hello`] holds.
    pub fn parse(message: &'a [u8]) -> Result<Self> {
        if message.len() < crate::wire::HEADER_LEN {
            return Err(Error::Malformed(HandshakeType::CLIENT_HELLO.name));
        }
        let message = Message { kind: HandshakeType::CLIENT_HELLO, bytes: message };
        let parsed = ClientHello::parse_tls12(message)?.ok_or(Incompatible::Version)?;
        let server_name = parsed.extensions.get(Extension::ServerName, parse_server_name)?.flatten();
        let protocols = parsed.extensions.get(Extension::Alpn, Protocols::parse)?;
        Ok(Self { parsed, server_name, protocols })
    }

    /// The server name (SNI), in lower case.
    pub fn server_name(&self) -> Option<&str> {
        self.server_name.as_deref()
    }

    /// Whether the client offers this ALPN protocol.
    pub fn offers(&self, protocol: &[u8]) -> bool {
        self.protocols.is_some_and(|offered| offered.contains(protocol))
    }

    /// The first of the enabled suites that the client offers, in its form for a server with this `key`.
    fn suite_for(&self, config: &ServerConfig, key: KeyAlgorithm) -> Option<CipherSuite> {
        let mut suites = config.common().suites.iter().filter_map(|suite| suite.under_tls12(key));
        suites.find(|suite| self.parsed.suites.contains(suite.code()))
    }
}

/// The answer to one TLS 1.2 hello. It allows ECDHE with an AEAD, and no resumption.
///
/// Whoever runs the handshake must also require the extended master secret, and send the downgrade sentinel.
pub struct Plan {
    config: ServerConfig,
    negotiated: Negotiated,
    own: Choice,
    scheme: SignatureScheme,
    identities: Identities,
    offered_protocols: Option<Arc<[u8]>>,
}

/// A client's validated chain, whose key has signed the handshake.
pub struct Signed(VerifiedChain);

impl Plan {
    /// Chooses as [`Connection::server`](crate::Connection::server) would, or says why the client is turned away.
    pub fn new(config: &ServerConfig, hello: &Hello<'_>, now: SystemTime) -> Result<Self> {
        let (common, extensions) = (config.common(), &hello.parsed.extensions);
        if !config.side().takes_tls12 {
            return Err(Incompatible::Version.into());
        }
        if hello.parsed.suites.contains(FALLBACK_SIGNAL) {
            return Err(Incompatible::Fallback.into());
        }
        let any_suite = KEYS.iter().find_map(|(key, _)| hello.suite_for(config, *key));
        let any_suite = any_suite.ok_or(Incompatible::Tls12CipherSuite)?;
        let curves = extensions.get(Extension::SupportedGroups, Reader::codes::<2>)?;
        let curves = curves.ok_or(Incompatible::Group)?;
        let is_shared = |group: &Group| GROUPS.contains(group) && curves.contains(group.code());
        let group = common.groups.iter().copied().find(is_shared).ok_or(Incompatible::Group)?;

        let own = choose_chain(config, hello, curves);
        let key = own.as_ref().ok().map(|own| own.certified.credential.key().algorithm());
        let negotiated = Negotiated {
            suite: key.and_then(|key| hello.suite_for(config, key)).unwrap_or(any_suite),
            group,
            retry: false,
            server_name: hello.server_name.clone(),
            alpn: server::choose_protocol(common, &hello.parsed)?,
            ticket: None,
            cached_certificate: false,
            experimental: Agreed::default(),
            early_data: EarlyData::None,
            early_ticket: None,
        };
        let identify = |own: &Choice| Identities::of_server(own.method, own.is_quantum_safe(), now);
        // Policy comes before the lack of a chain, since adding one would not let this client in.
        let so_far = || report(&negotiated, own.as_ref().ok().map(identify).as_ref());
        common.policy.admit_so_far(so_far())?;
        experimental::admit(common, &negotiated, so_far)?;
        if common.hqrt.preference == Preference::Require {
            return Err(Extension::Hqrt.missing());
        }
        let own = own?;
        let scheme = own.method.scheme().ok_or(Incompatible::SignatureScheme)?;
        let offered_protocols =
            extensions.get(Extension::Alpn, Reader::vector::<2>)?.map(|list| list.bytes().into());
        let identities = identify(&own);
        let plan = Self { config: config.clone(), negotiated, own, scheme, identities, offered_protocols };
        if plan.client_roots().is_some() && plan.client_schemes().next().is_none() {
            return Err(Incompatible::SignatureScheme.into());
        }
        Ok(plan)
    }

    /// The cipher suite, which is one of TLS 1.2.
    pub fn cipher_suite(&self) -> CipherSuite {
        self.negotiated.suite
    }

    /// The group for ECDHE.
    pub fn group(&self) -> Group {
        self.negotiated.group
    }

    /// The ALPN protocol.
    pub fn alpn(&self) -> Option<&[u8]> {
        self.negotiated.alpn.as_deref()
    }

    /// The chain to present, and the scheme that its key signs with.
    pub fn credential(&self) -> (&Credential, SignatureScheme) {
        (&self.own.certified.credential, self.scheme)
    }

    /// The OCSP response to staple, if the client asks for one.
    pub fn ocsp_response(&self, now: SystemTime) -> Option<&[u8]> {
        self.own.certified.ocsp_response(now)
    }

    /// Notes that the chain is on its way, which starts a [rollout's](crate::Builder::rollout) trial.
    pub fn chain_sent(&self) {
        self.own.trial.iter().for_each(|client| client.start_trial());
    }

    /// Where the master secret goes, if anywhere.
    pub fn key_log(&self) -> Option<&dyn KeyLog> {
        self.config.common().key_log.as_deref()
    }

    /// The DER names for a CertificateRequest, or `None` if the client is asked for no certificate.
    pub fn client_roots(&self) -> Option<&[Vec<u8>]> {
        let names = self.config.side().client_trust.as_ref()?.subjects();
        let len: usize = names.iter().map(|name| 2 + name.len()).sum();
        Some(if len <= server::AUTHORITIES_LEN { names } else { &[] })
    }

    /// The schemes that a client may sign with.
    pub fn client_schemes(&self) -> impl Iterator<Item = SignatureScheme> {
        self.config.common().schemes.iter().copied().filter(|scheme| signs_with(scheme.key_algorithm()))
    }

    /// Validates a client's chain, leaf first, against the roots and the CRLs.
    pub fn check_chain(&self, chain: Vec<CertificateDer<'static>>, now: SystemTime) -> Result<VerifiedChain> {
        let trust = self.config.side().client_trust.as_ref().ok_or(Error::Unexpected("Certificate"))?;
        if chain.len() > CHAIN_CERTIFICATES {
            return Err(Error::TooMany { what: "certificates", limit: CHAIN_CERTIFICATES });
        }
        Ok(trust.verify_client(chain, now)?)
    }

    /// Checks a client's CertificateVerify, whose `signature` by the scheme `code` covers the handshake `messages`.
    pub fn check_signature(
        &self,
        chain: VerifiedChain,
        code: u16,
        messages: &[u8],
        signature: &[u8],
    ) -> Result<Signed> {
        let key = chain.public_key();
        let takes_key = self.client_schemes().any(|scheme| scheme.key_algorithm() == key.algorithm());
        let scheme = self.client_schemes().find(|scheme| scheme.code() == code && takes_key);
        let scheme =
            scheme.ok_or(Error::Illegal("its signature scheme was not offered or does not fit its key"))?;
        key.verify_under_tls12(scheme, messages, signature).map_err(|_| Error::BadSignature)?;
        Ok(Signed(chain))
    }

    /// Judges the finished handshake. No data may pass before this has succeeded.
    pub fn admit(&self, client: Option<Signed>) -> Result<(Protection, Peer)> {
        let identities = match client {
            Some(Signed(chain)) => self.identities.clone().with_client(&chain),
            None if self.config.authenticates_clients() && !self.config.side().admits_anonymous => {
                return Err(Error::CertificateRequired);
            }
            None => self.identities.clone(),
        };
        let protection = self.config.common().policy.admit(report(&self.negotiated, Some(&identities)))?;
        let peer = Peer::new(&protection, self.offered_protocols.clone(), identities.peer_trust);
        Ok((protection, peer))
    }
}

fn report(negotiated: &Negotiated, identities: Option<&Identities>) -> Protection {
    Protection { version: Version::Tls12, ..Protection::new(negotiated, identities) }
}

/// The key must fit one of the client's suites and schemes, and an ECDSA key one of its `curves` (RFC 8422, section 5.1).
fn choose_chain(config: &ServerConfig, hello: &Hello<'_>, curves: Codes<'_>) -> Result<Choice> {
    let (common, extensions) = (config.common(), &hello.parsed.extensions);
    if !common.credentials.iter().any(|own| signs_with(own.credential.key().algorithm())) {
        return Err(Incompatible::Tls12Certificate.into());
    }
    // Without the extension a client can verify only SHA-1 (RFC 5246, section 7.4.1.4.1).
    if !common.server_authentication().signatures || !extensions.has(Extension::SignatureAlgorithms) {
        return Err(Incompatible::SignatureScheme.into());
    }
    let verifiable = Verifiable::from_extensions(extensions)?;
    let name = hello.server_name().and_then(|name| ServerName::try_from(name).ok());
    let candidates = || {
        common.credentials.iter().filter_map(|own| {
            let key = own.credential.key().public_key();
            let (algorithm, curve) = *KEYS.iter().find(|(known, _)| *known == key.algorithm())?;
            hello.suite_for(config, algorithm).filter(|_| curve.is_none_or(|code| curves.contains(code)))?;
            let scheme = algorithm.schemes().find(|&scheme| {
                common.may_sign_with(scheme)
                    && key.allows(scheme)
                    && verifiable.schemes.contains(scheme.code())
            })?;
            Some((own, Method::Signature(scheme)))
        })
    };
    server::choose_in_rollout(config, extensions, |holds_back_new| {
        Choice::best_of(candidates(), common, &verifiable, name.as_ref(), holds_back_new)
    })
}
