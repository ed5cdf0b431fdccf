//! Settings and credentials that are chosen only once the peer has said what it wants.

use std::sync::Arc;

use kemward_crypto::KeyAlgorithm;

use crate::error::Result;
use crate::state::{Link, Next, State};
use crate::wire::certificate::Verifiable;
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, Protocols, parse_server_name};
use crate::wire::ticket::OfferedTickets;
use crate::wire::{Kind, Message};
use crate::{ConfigureRequest, ServerConfig, request};

pub type Selector = Arc<dyn Fn(&PeerOffer) -> Option<ServerConfig> + Send + Sync>;

/// What a ClientHello or a CertificateRequest asks for. Nothing in a hello has been authenticated.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PeerOffer {
    /// The server that a client asks for, in lower case.
    pub server_name: Option<String>,
    /// A client's application protocols, most preferred first.
    pub alpn: Vec<Vec<u8>>,
    /// The kinds of key with which this side could authenticate to the peer.
    pub keys: Vec<KeyAlgorithm>,
    /// The DER names of the roots that the peer trusts, if it says.
    pub authorities: Vec<Vec<u8>>,
    /// A client's first ticket, still sealed.
    pub ticket: Option<Vec<u8>>,
}

impl PeerOffer {
    pub(crate) fn of(peer: &Verifiable<'_>) -> Self {
        let is_listed = |key: &KeyAlgorithm| {
            let signatures =
                key.schemes().filter(|scheme| scheme.signs_handshakes()).map(|scheme| scheme.code());
            signatures.chain(key.authentication_code()).any(|code| peer.schemes.contains(code))
        };
        Self {
            keys: KeyAlgorithm::all().iter().copied().filter(is_listed).collect(),
            authorities: peer.authorities.iter().flat_map(|names| names.iter()).map(Vec::from).collect(),
            ..Self::default()
        }
    }

    fn of_hello(ClientHello { extensions, .. }: &ClientHello<'_>) -> Result<Self> {
        // A client that only resumes may list no schemes.
        let verifiable =
            extensions.has(Extension::SignatureAlgorithms).then(|| Verifiable::from_extensions(extensions));
        let protocols = extensions.get(Extension::Alpn, Protocols::parse)?;
        let tickets = OfferedTickets::from_extensions(extensions)?;
        Ok(Self {
            server_name: extensions.get(Extension::ServerName, parse_server_name)?.flatten(),
            alpn: protocols.iter().flat_map(|names| names.iter()).map(Vec::from).collect(),
            ticket: tickets.and_then(|offered| Some(offered.tickets.first()?.ticket.into())),
            ..verifiable.transpose()?.as_ref().map(Self::of).unwrap_or_default()
        })
    }
}

/// Reads the first hello, and hands it to the configuration that is chosen for it.
pub struct ExpectFirstHello(pub Selector);

impl State for ExpectFirstHello {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::CLIENT_HELLO]
    }

    fn handle(self: Box<Self>, message: Message<'_>, _: &mut Link<'_>) -> Result<Next> {
        let offer = Box::new(PeerOffer::of_hello(&ClientHello::parse(message)?)?);
        let (kind, bytes) = (message.kind, message.bytes.to_vec());
        request::configure(ConfigureRequest { offer, selector: self.0 }, move |config, link| {
            super::server::start(&config).handle(Message { kind, bytes: &bytes }, link)
        })
    }
}
