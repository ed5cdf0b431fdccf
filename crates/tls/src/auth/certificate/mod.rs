//! Certificate and CertificateRequest, which signature and KEM handshakes share. The leaf's key decides
//! which of them follows.

mod choice;
pub mod client;
pub mod server;

use kemward_crypto::SignatureScheme;
use kemward_pki::Trust;

pub use choice::{Choice, Presenter};

use super::Method;
use crate::config::Common;
use crate::wire::Write;
use crate::wire::extension::{Extension, Offered};
use crate::wire::hello::Authorities;

/// The ways in which a peer may prove its key.
#[derive(Clone, Copy)]
pub struct Accepted {
    pub signatures: bool,
    pub kems: bool,
}

/// Tells the peer what this side can verify. The roots are named if that takes at most `budget` bytes.
pub fn encode_verifiable(
    out: &mut Vec<u8>,
    offered: &mut Offered,
    (config, accepted): (&Common, Accepted),
    (trust, budget): (Option<&Trust>, usize),
) {
    let schemes = || config.schemes.iter().copied().map(SignatureScheme::code);
    offered.encode(Extension::SignatureAlgorithms, out, |out| {
        let kems =
            config.kemtls.algorithms.iter().map(|&kem| Method::Kem(kem).code()).filter(|_| accepted.kems);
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
