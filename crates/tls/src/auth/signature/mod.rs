//! Authentication by certificate and signature (RFC 8446, sections 4.4.2 and 4.4.3).

mod choice;
pub mod client;
pub mod server;

use std::time::SystemTime;

use kemward_crypto::SignatureScheme;
use kemward_pki::{Trust, VerifiedChain};

pub use choice::{Choice, Presenter};

use super::keys::Sender;
use super::{Identities, Keys};
use crate::config::Common;
use crate::error::Result;
use crate::limits::LINEAGE_AGE;
use crate::state::Link;
use crate::wire::extension::{Extension, Offered};
use crate::wire::hello::Authorities;
use crate::wire::{Kind, Message, Write};
use crate::{Error, SignRequest};

/// Tells the peer what this side can verify. The roots are named if that takes at most `budget` bytes.
pub fn encode_verifiable(
    out: &mut Vec<u8>,
    offered: &mut Offered,
    config: &Common,
    (trust, budget): (&Trust, usize),
) {
    offered.encode(Extension::SignatureAlgorithms, out, |out| {
        out.codes::<2>(config.schemes.iter().map(|scheme| scheme.code()));
    });
    let room = trust.subjects().iter().try_fold(budget, |room, name| room.checked_sub(2 + name.len()));
    if room.is_some() {
        offered
            .encode(Extension::CertificateAuthorities, out, |out| Authorities::encode(out, trust.subjects()));
    }
}

fn signed_content(sender: Sender, keys: &Keys) -> Vec<u8> {
    let context = match sender {
        Sender::Client => b"TLS 1.3, client CertificateVerify\0",
        Sender::Server => b"TLS 1.3, server CertificateVerify\0",
    };
    [&[b' '; 64][..], context, &keys.transcript.hash()].concat()
}

/// Sends the chosen Certificate, and says what to sign.
fn present(choice: &Choice, sender: Sender, keys: &mut Keys, link: &mut Link<'_>) -> SignRequest {
    let Presenter { credential, message } = &choice.presenter;
    link.outbound.flight().put(message);
    keys.transcript.add(message);
    SignRequest {
        key: credential.key().clone(),
        scheme: choice.scheme,
        message: signed_content(sender, keys),
    }
}

fn send_signature(scheme: SignatureScheme, signature: &[u8], keys: &mut Keys, link: &mut Link<'_>) {
    keys.send(Kind::CERTIFICATE_VERIFY, link, |out| {
        out.put_u16(scheme.code());
        out.opaque::<2>(signature);
    });
}

/// A validated chain whose key has signed this handshake.
struct Signed {
    chain: VerifiedChain,
    scheme: SignatureScheme,
}

fn check_signature(
    chain: VerifiedChain,
    sender: Sender,
    message: Message<'_>,
    (config, keys): (&Common, &mut Keys),
) -> Result<Signed> {
    let (code, signature) = message.body().all(|body| Ok((body.u16()?, body.vector::<2>()?.bytes())))?;
    let key = chain.public_key();
    let mut usable = key.algorithm().schemes().filter(|scheme| scheme.signs_handshakes());
    let scheme = usable.find(|scheme| scheme.code() == code && config.schemes.contains(scheme));
    let scheme =
        scheme.ok_or(Error::Illegal("its signature scheme was not offered or does not fit its key"))?;
    key.verify(scheme, &signed_content(sender, keys), signature).map_err(|_| Error::BadSignature)?;
    keys.transcript.add(message.bytes);
    Ok(Signed { chain, scheme })
}

impl Identities {
    /// What a server knows before any client certificate.
    pub fn of_own_server(choice: &Choice, now: SystemTime) -> Self {
        Self {
            peer_names: Vec::new(),
            scheme: choice.scheme,
            server_is_quantum_safe: choice.is_quantum_safe(),
            client_is_quantum_safe: None,
            expires: now + LINEAGE_AGE,
        }
    }
}
