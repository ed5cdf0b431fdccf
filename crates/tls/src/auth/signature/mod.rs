//! Authentication by signature (RFC 8446, section 4.4.3).

pub mod client;
pub mod server;

use kemward_crypto::SignatureScheme;
use kemward_pki::VerifiedChain;

use super::Keys;
use crate::Error;
use crate::config::Common;
use crate::error::Result;
use crate::state::Link;
use crate::wire::{Kind, Message, Write};

const CLIENT: &[u8] = b"TLS 1.3, client CertificateVerify\0";
const SERVER: &[u8] = b"TLS 1.3, server CertificateVerify\0";

fn signed_content(sender: &[u8], keys: &Keys) -> Vec<u8> {
    [&[b' '; 64][..], sender, &keys.transcript.hash()].concat()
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
    sender: &[u8],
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
