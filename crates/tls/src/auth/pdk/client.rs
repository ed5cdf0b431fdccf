use kemward_crypto::{KeyHandle, Secret};

use super::Offer;
use super::offer::OnTrial;
use crate::auth::kem::{decapsulate, ending};
use crate::auth::{Authenticated, ClientHandshake};
use crate::error::Result;
use crate::state::{Link, Next, State, expect};
use crate::wire::{Kind, Message};

pub fn start(handshake: Box<ClientHandshake>, offer: Offer) -> Result<Next> {
    let Offer { mut authenticated, own, on_trial, .. } = offer;
    authenticated.identities.client_is_quantum_safe =
        own.as_ref().map(|own| own.credential.is_quantum_safe());
    let next = ExpectFinished { handshake, authenticated, on_trial, client_kem: None };
    match own {
        Some(own) => expect(ExpectEncapsulation(own.credential.key().clone(), next)),
        None => expect(next),
    }
}

struct ExpectEncapsulation(KeyHandle, ExpectFinished);

impl State for ExpectEncapsulation {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::KEM_ENCAPSULATION]
    }

    fn handle(self: Box<Self>, message: Message<'_>, _: &mut Link<'_>) -> Result<Next> {
        let Self(key, mut next) = *self;
        next.handshake.keys.transcript.add(message.bytes);
        decapsulate(message, key, |secret, _| expect(ExpectFinished { client_kem: Some(secret), ..next }))
    }
}

struct ExpectFinished {
    handshake: Box<ClientHandshake>,
    authenticated: Authenticated,
    on_trial: Option<OnTrial>,
    client_kem: Option<Secret>,
}

impl State for ExpectFinished {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::FINISHED]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { handshake, authenticated, on_trial, client_kem } = *self;
        let ending = ending(handshake.keys.secret.main_secret_with(client_kem.as_ref()));
        let finishing = handshake.check_finished((ending, authenticated), message, link)?;
        on_trial.into_iter().for_each(OnTrial::acquit);
        *link.rests_on_remembered_key = false;
        finishing.finish(link)
    }
}
