//! Presents a [`Plan`] to rustls as its key, its verifier of clients and its key log.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{fmt, iter};

use kemward_pki::VerifiedChain;
use kemward_tls::tls12::{Plan, Signed};
use kemward_tls::{CertificateDer, Error, Incompatible, KeyAlgorithm, KeyError};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::UnixTime;
use rustls::server::NoServerSessionStorage;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, Signer, SigningKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, DistinguishedName, OtherError, SignatureAlgorithm, SignatureScheme};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::translate;
use crate::sync::lock;

/// One handshake's plan, and how far its client has been authenticated.
pub(super) struct Adapter {
    plan: Arc<Plan>,
    roots: Vec<DistinguishedName>,
    chain: Mutex<Option<VerifiedChain>>,
    signed: Mutex<Option<Signed>>,
    /// It closes when the handshake is given up.
    handshake: watch::Sender<()>,
}

impl Adapter {
    /// Dropping the receiver frees a thread that still waits for a signature.
    pub(super) fn new(plan: Arc<Plan>) -> (Arc<Self>, watch::Receiver<()>) {
        let roots = plan.client_roots().unwrap_or_default().iter().cloned().map(Into::into).collect();
        let (handshake, receiver) = watch::channel(());
        let adapter = Self { plan, roots, chain: Mutex::default(), signed: Mutex::default(), handshake };
        (Arc::new(adapter), receiver)
    }

    /// Whether the key is in a device or behind a service. Those in memory that can sign here are all quick.
    pub(super) fn may_wait(&self) -> bool {
        self.plan.credential().0.private_key().is_err()
    }

    /// The client, if it has shown a chain and proved its key.
    pub(super) fn take_client(&self) -> Option<Signed> {
        lock(&self.signed).take()
    }

    /// A configuration that leaves rustls no choice but the plan's.
    pub(super) fn config(self: &Arc<Self>) -> Result<Arc<rustls::ServerConfig>, Error> {
        let (plan, mut provider) = (&self.plan, aws_lc_rs::default_provider());
        // rustls sends the downgrade sentinel only if it has TLS 1.3 suites (RFC 8446, section 4.1.3).
        let suites = aws_lc_rs::ALL_CIPHER_SUITES.iter().copied();
        provider.cipher_suites = suites
            .filter(|suite| suite.tls13().is_some() || u16::from(suite.suite()) == plan.cipher_suite().code())
            .collect();
        let groups = aws_lc_rs::ALL_KX_GROUPS.iter().copied();
        let kx_groups = groups.filter(|group| u16::from(group.name()) == plan.group().code()).collect();
        let key = CertifiedKey {
            cert: plan.credential().0.chain().to_vec(),
            key: Arc::new(Key(self.clone())),
            ocsp: plan.ocsp_response(SystemTime::now()).map(Vec::from),
        };
        let provider = Arc::new(CryptoProvider { kx_groups, ..provider });
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(rustls::ALL_VERSIONS)
            .map_err(translate)?
            .with_client_cert_verifier(self.clone())
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
        config.require_ems = true;
        // With no sessions and no tickets, each connection meets the rules of its own time.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.alpn_protocols = Vec::from_iter(plan.alpn().map(Vec::from));
        config.key_log = self.clone();
        Ok(Arc::new(config))
    }
}

/// Carries an error through rustls, for [`translate`] to take out again.
fn carried(error: impl Into<Error>) -> rustls::Error {
    rustls::Error::Other(OtherError(Arc::new(error.into())))
}

impl ClientCertVerifier for Adapter {
    fn offer_client_auth(&self) -> bool {
        self.plan.client_roots().is_some()
    }

    /// [`Plan::admit`] judges a client that shows no certificate.
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.roots
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.plan.client_schemes().map(|scheme| scheme.code().into()).collect()
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let chain = iter::once(leaf.to_vec()).chain(intermediates.iter().map(|der| der.to_vec()));
        let verified = self.plan.check_chain(chain.map(Into::into).collect(), SystemTime::now());
        *lock(&self.chain) = Some(verified.map_err(carried)?);
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        messages: &[u8],
        _: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let chain =
            lock(&self.chain).take().ok_or_else(|| carried(Error::Unexpected("CertificateVerify")))?;
        let client = self.plan.check_signature(chain, signed.scheme.into(), messages, signed.signature());
        *lock(&self.signed) = Some(client.map_err(carried)?);
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(carried(Incompatible::Version))
    }
}

impl rustls::KeyLog for Adapter {
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]) {
        self.plan.key_log().iter().for_each(|log| log.log(label, client_random, secret));
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
struct Key(Arc<Adapter>);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match self.0.plan.credential().1.key_algorithm() {
            key if key == KeyAlgorithm::RSA => SignatureAlgorithm::RSA,
            key if key == KeyAlgorithm::ED25519 => SignatureAlgorithm::ED25519,
            _ => SignatureAlgorithm::ECDSA,
        }
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let (credential, scheme) = self.0.plan.credential();
        let signature = match credential.private_key() {
            Ok(key) => key.sign(scheme, message),
            // This is a blocking thread, as `may_wait` asked.
            Err(_) => Handle::current().block_on(async {
                tokio::select! {
                    biased;
                    () = self.0.handshake.closed() => Err(KeyError::from("the handshake was given up").into()),
                    signature = credential.key().sign(scheme, message) => signature,
                }
            }),
        };
        signature.map_err(carried)
    }

    fn scheme(&self) -> SignatureScheme {
        self.0.plan.credential().1.code().into()
    }
}
