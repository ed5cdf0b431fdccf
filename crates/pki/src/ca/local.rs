//! The authorities behind a server that was given no certificate.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use rustls_pki_types::ServerName;

use super::{Authority, Leaf, Options};
use crate::text::DAY;
use crate::{Credential, Error, files};

/// In order of preference. Many clients cannot verify ML-DSA.
const ALGORITHMS: [KeyAlgorithm; 2] = [KeyAlgorithm::ML_DSA_65, KeyAlgorithm::P256];
const NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const RENEW_WITHIN_DAYS: u32 = 30;

/// Credentials for this machine's loopback names, and the file that trusts them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Local {
    /// An ML-DSA-65 chain, then a P-256 chain.
    pub credentials: Vec<Credential>,
    /// A PEM file with the root of each.
    pub roots: PathBuf,
}

/// Creates or reuses the authorities in `dir`, with leaves for `localhost`, `127.0.0.1` and `::1`.
///
/// Whatever expires within 30 days is renewed. Processes that call this at once get the same result.
pub fn local(dir: impl AsRef<Path>) -> Result<Local, Error> {
    let dir = dir.as_ref();
    files::create_private_folder(dir)?;
    let _lock = files::lock_folder(dir);
    let (mut credentials, mut anchors) = (Vec::new(), Vec::new());
    for algorithm in ALGORITHMS {
        let folder = dir.join(algorithm.name().to_ascii_lowercase());
        let authority = authority(&folder, algorithm)?;
        credentials.push(leaf(&folder, &authority)?);
        anchors.push(authority.root);
    }
    let roots = dir.join("roots.pem");
    if !files::read_certificates(&roots).is_ok_and(|found| found == anchors) {
        files::write_public(&roots, files::certificates_pem(&anchors)?.as_bytes())?;
    }
    Ok(Local { credentials, roots })
}

fn renewal_time() -> SystemTime {
    SystemTime::now() + RENEW_WITHIN_DAYS * DAY
}

/// A damaged authority is an error, not replaced: someone may have installed its root.
fn authority(folder: &Path, algorithm: KeyAlgorithm) -> Result<Authority, Error> {
    match Authority::open(folder) {
        Ok(found) if found.intermediate.check_dates(renewal_time()).is_ok() => Ok(found),
        Ok(_) | Err(Error::NoAuthority { .. }) => {
            Authority::init(folder, &Options::new(algorithm).force(true))
        }
        Err(error) => Err(error),
    }
}

fn leaf(folder: &Path, authority: &Authority) -> Result<Credential, Error> {
    let (chain, key) = (folder.join("localhost.pem"), folder.join("localhost.key"));
    let is_usable = |found: &Credential| {
        let verify = |name| authority.trust.verify_server(found.chain().to_vec(), &name, SystemTime::now());
        found.check_dates(renewal_time()).is_ok()
            && NAMES.iter().all(|name| ServerName::try_from(*name).is_ok_and(|name| verify(name).is_ok()))
    };
    match Credential::load(&chain, &key) {
        Ok(found) if is_usable(&found) => Ok(found),
        _ => authority.issue_to(&Leaf::server(NAMES), chain, key, true),
    }
}
