//! The files of `--server-key` and `--kem-key`.

use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::{ChainError, ServerName, Trust, files};
use kemward_tls::ServerKey;

use crate::failure::{Failure, Result};
use crate::message::{warn, word};

/// A file with any certificate in it is a chain, so that damage never turns it into a key that is not checked.
pub fn load(path: &Path) -> Result<ServerKey> {
    if path.metadata().is_ok_and(|about| !about.is_file()) {
        return Err(Failure::new(format_args!("the server key {} is not a regular file", word(path)))
            .hint("save the chain or the public key to a file first"));
    }
    let key = files::read_public_key(path)?;
    check_authenticates(path, key.algorithm())?;
    if !files::labels(path)?.iter().any(|label| label.contains("CERTIFICATE")) {
        return Ok(ServerKey::Pinned(key));
    }
    let (mut chain, key) = (files::read_certificates(path)?, key.as_bytes());
    chain.sort_by_cached_key(|certificate| !certificate.windows(key.len()).any(|bytes| bytes == key));
    Ok(ServerKey::Chain(chain))
}

pub fn check_authenticates(path: &Path, algorithm: KeyAlgorithm) -> Result {
    if algorithm.is_kem() && algorithm.authentication_code().is_some() {
        return Ok(());
    }
    Err(Failure::new(format_args!("{}: KEMTLS cannot use its {algorithm} key", word(path))).hint(
        "it takes a post-quantum KEM key, as `ca issue` or `key generate` makes with --algorithm ML-KEM-768",
    ))
}

/// The engine checks a chain at each use, and goes on without one that fails. This says so at the start.
pub fn check_chain(path: &Path, key: &ServerKey, (trust, name): (&Trust, &str), is_only_key: bool) -> Result {
    let (ServerKey::Chain(chain), Ok(name)) = (key, ServerName::try_from(name)) else { return Ok(()) };
    let Err(error) = trust.verify_server(chain.clone(), &name, SystemTime::now()) else { return Ok(()) };
    let path = word(path);
    if !is_only_key {
        warn(format_args!("going on without the server key {path}: {error}"));
        return Ok(());
    }
    Err(Failure::new(format_args!("{path}: {error}")).hint(match error {
        ChainError::UnknownIssuer { .. } => format!(
            "pass its root with --ca, or pin the key alone: `kemward key public {path}` prints a file for \
             --server-key"
        ),
        _ => "get the server's current chain, and connect by a name that it holds".into(),
    }))
}
