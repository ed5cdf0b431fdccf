use kemward_pki::VerifiedChain;

use super::{Accepted, Choice, Presenter};
use crate::auth::{ClientHandshake, Keys, kem, signature};
use crate::cache::KnownChain;
use crate::error::Result;
use crate::state::{Link, Next, State, expect};
use crate::wire::certificate::{Verifiable, encode_chain, parse_chain};
use crate::wire::{Kind, Message};
use crate::{ChainRequest, Credential, CredentialsRequest, Error, PeerOffer, request};

/// `cached` is the chain that the server has said it will only name.
pub fn start(handshake: Box<ClientHandshake>, cached: Option<KnownChain>) -> Result<Next> {
    expect(ExpectCertificate { handshake, cached, request: None })
}

/// How the client answers a CertificateRequest.
pub(in crate::auth) enum Reply {
    NotAsked,
    NoCertificate,
    Present(Choice),
}

impl Reply {
    /// The client's verdict on its own authentication.
    pub fn verdict(&self) -> Option<bool> {
        if let Self::Present(own) = self { Some(own.is_quantum_safe()) } else { None }
    }

    /// Sends the Certificate, if one was asked for. Gives the credential whose key is then to be proved.
    pub fn send(self, keys: &mut Keys, link: &mut Link<'_>) -> Option<Choice> {
        match self {
            Self::NotAsked => {}
            Self::NoCertificate => keys.send(Kind::CERTIFICATE, link, |out| encode_chain(out, &[])),
            Self::Present(own) => {
                own.presenter.send(keys, link);
                return Some(own);
            }
        }
        None
    }
}

struct ExpectCertificate {
    handshake: Box<ClientHandshake>,
    cached: Option<KnownChain>,
    /// The CertificateRequest, which cannot be answered until the server's kind of key is known.
    request: Option<Vec<u8>>,
}

impl State for ExpectCertificate {
    fn expects(&self) -> &'static [Kind] {
        match self.request {
            None => &[Kind::CERTIFICATE_REQUEST, Kind::CERTIFICATE],
            Some(_) => &[Kind::CERTIFICATE],
        }
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, cached, request } = *self;
        handshake.keys.transcript.add(message.bytes);
        if message.kind == Kind::CERTIFICATE_REQUEST {
            Verifiable::from_request(message)?;
            return expect(Self { handshake, cached, request: Some(message.bytes.into()) });
        }
        let chain = match cached {
            Some(known) => known.expand(message)?,
            None => parse_chain(message)?,
        };
        if chain.is_empty() {
            return Err(Error::Malformed("Certificate, which holds no certificate"));
        }
        let trust = handshake.config.side().trust.clone().ok_or(Error::StaleServerKey)?;
        let check = ChainRequest { trust, chain, server: Some(handshake.name.clone()), now: link.now };
        request::check_chain(check, |chain, link| match &request {
            Some(bytes) if handshake.config.side().has_late_credentials => {
                let offer = CredentialsRequest(PeerOffer::of(&verifiable(bytes)?).into());
                request::credentials(offer, |late, link| fork(handshake, (request, late), chain, link))
            }
            _ => fork(handshake, (request, Vec::new()), chain, link),
        })
    }
}

fn verifiable(request: &[u8]) -> Result<Verifiable<'_>> {
    Verifiable::from_request(Message { kind: Kind::CERTIFICATE_REQUEST, bytes: request })
}

fn fork(
    handshake: Box<ClientHandshake>,
    (request, late): (Option<Vec<u8>>, Vec<Credential>),
    chain: VerifiedChain,
    link: &mut Link<'_>,
) -> Result<Next> {
    let (config, key) = (handshake.config.common(), chain.public_key().algorithm());
    if !config.kemtls.takes_key(key) {
        return Err(Error::Illegal("its certificate holds a kind of key that was not offered"));
    }
    let reply = match &request {
        None => Reply::NotAsked,
        Some(bytes) => {
            let late: Vec<_> = late
                .into_iter()
                .filter(|own| config.may_present(own))
                .map(Presenter::new)
                .filter(|own| own.validate().is_ok())
                .collect();
            let same_kind = Accepted { signatures: !key.is_kem(), kems: key.is_kem() };
            Choice::best(config, &late, (&verifiable(bytes)?, same_kind), None)
                .map_or(Reply::NoCertificate, Reply::Present)
        }
    };
    match key.is_kem() {
        true => kem::client::start(handshake, reply, chain, link),
        false => signature::client::start(handshake, reply, chain),
    }
}
