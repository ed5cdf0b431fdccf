//! The authorities behind a server that was given no certificate. docs/reference/ca.md describes the layout.

mod migration;
mod presigned;

use std::path::{Path, PathBuf};
use std::slice;
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use rustls_pki_types::CertificateDer;

use self::presigned::Presigned;
use super::folder::{self, FORMAT, ROOT};
use crate::files::IfExists;
use crate::{Credential, Error, files};

/// The algorithms in order of preference. P-256 is there because many clients cannot verify ML-DSA.
const ALGORITHMS: [KeyAlgorithm; 2] = [KeyAlgorithm::ML_DSA_65, KeyAlgorithm::P256];
/// Version 1 was the folder of an ordinary authority.
const VERSION: &str = "kemward-local-ca 2";
const PRESIGNED: &str = "stock.pem";

/// Credentials for this machine's loopback names, and the file that trusts them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Local {
    /// An ML-DSA-65 chain, then a P-256 chain.
    pub credentials: Vec<Credential>,
    /// A PEM file with the root of each.
    pub roots: PathBuf,
    /// A PEM file with the P-256 root alone, since a browser's store may refuse an ML-DSA root.
    pub browser_root: PathBuf,
}

/// Creates or reuses the authorities in `dir`, with leaves for `localhost`, `127.0.0.1` and `::1`.
///
/// Ten years of leaves are signed at once, and no CA's key is kept. An authority that an earlier release made
/// keeps its root and loses its keys. One with less than 30 days left is replaced, root and all.
/// Processes that call this at once get the same result.
pub fn local(dir: impl AsRef<Path>) -> Result<Local, Error> {
    open(dir.as_ref(), SystemTime::now)
}

fn open(dir: &Path, clock: impl Fn() -> SystemTime) -> Result<Local, Error> {
    files::create_private_folder(dir)?;
    let _lock = files::lock_folder(dir);
    let folder = |algorithm: KeyAlgorithm| dir.join(algorithm.name().to_ascii_lowercase());
    // A fault in one authority must not leave the other's old keys on disk.
    let opened = ALGORITHMS.map(|algorithm| authority(&folder(algorithm), algorithm, clock()));
    let (credentials, anchors): (Vec<_>, Vec<_>) = opened.into_iter().collect::<Result<_, _>>()?;
    let roots = dir.join("roots.pem");
    publish(&roots, &anchors)?;
    Ok(Local { credentials, roots, browser_root: folder(KeyAlgorithm::P256).join(ROOT) })
}

/// Returns today's credential and its root. Every step can be repeated, so the next call finishes after a kill.
///
/// A damaged authority is an error, not replaced: someone may have installed its root.
fn authority(
    folder: &Path,
    algorithm: KeyAlgorithm,
    now: SystemTime,
) -> Result<(Credential, CertificateDer<'static>), Error> {
    files::create_private_folder(folder)?;
    let (format_path, presigned_path) = (folder.join(FORMAT), folder.join(PRESIGNED));
    let format = is_there(&format_path)?.then(|| folder::read_line(&format_path)).transpose()?;
    if let Some(other) = format.as_deref().filter(|found| ![VERSION, folder::VERSION].contains(found)) {
        return Err(folder::unknown_format(&format_path, other, VERSION));
    }
    let is_current = format.as_deref() == Some(VERSION);

    let found = match is_there(&presigned_path)? {
        true => Some(Presigned::load(&presigned_path)?),
        false if is_current => None,
        false => migration::presigned(folder, algorithm, now)?
            .map(|presigned| presigned.save(&presigned_path, IfExists::Fail))
            .transpose()?,
    };
    let presigned = match found {
        Some(presigned) if presigned.lasts(now) => presigned,
        expiring => Presigned::with_new_root(algorithm, now)?
            .save(&presigned_path, IfExists::replace_if(expiring.is_some()))?,
    };
    // An earlier release refuses this version, and so cannot put new keys here.
    if !is_current {
        files::write_public(&format_path, format!("{VERSION}\n").as_bytes())?;
    }
    migration::delete_keys(folder)?;

    let credential = presigned.credential(now)?;
    let (chain, key) = (folder.join("localhost.pem"), folder.join("localhost.key"));
    if !Credential::load(&chain, &key).is_ok_and(|found| found.chain() == credential.chain()) {
        credential.save(chain, key, IfExists::Replace)?;
    }
    publish(&folder.join(ROOT), slice::from_ref(&presigned.root))?;
    Ok((credential, presigned.root))
}

fn is_there(path: &Path) -> Result<bool, Error> {
    path.try_exists().map_err(Error::io("read", path))
}

/// A file that holds these roots already is left as it is.
fn publish(path: &Path, roots: &[CertificateDer<'static>]) -> Result<(), Error> {
    if files::read_certificates(path).is_ok_and(|found| found == roots) {
        return Ok(());
    }
    files::write_public(path, files::certificates_pem(roots)?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ca::{Authority, Options};
    use crate::text::DAY;
    use crate::{ServerName, Trust};

    #[test]
    fn the_roots_serve_for_ten_years_and_are_then_replaced() {
        let (dir, start) = (tempfile::tempdir().unwrap(), SystemTime::now());
        let roots_on = |day: u32| {
            let local = open(dir.path(), || start + day * DAY).unwrap();
            let (trust, name) = (Trust::load(&local.roots).unwrap(), ServerName::try_from("::1").unwrap());
            for credential in &local.credentials {
                for later in [day, day + 29] {
                    trust.verify_server(credential.chain().to_vec(), &name, start + later * DAY).unwrap();
                }
                assert!(credential.expires() <= start + (day + 366) * DAY);
            }
            std::fs::read(local.roots).unwrap()
        };
        let first = roots_on(0);
        for day in [299, 301, 364, 1000, 2999, 3619] {
            assert_eq!(roots_on(day), first, "{day}");
        }
        let early = open(dir.path(), || start - DAY).unwrap_err().to_string();
        assert!(early.contains("not valid until"), "{early}");
        assert_eq!(roots_on(1), first);
        assert_ne!(roots_on(3621), first);
    }

    /// The sample's dates pass, so it is opened at a time in its fourth year.
    #[test]
    fn a_folder_of_version_2_opens() {
        let (dir, then) = (tempfile::tempdir().unwrap(), SystemTime::UNIX_EPOCH + 22_000 * DAY);
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/local-ca-2/p-256");
        for file in [FORMAT, PRESIGNED] {
            std::fs::copy(sample.join(file), dir.path().join(file)).unwrap();
        }
        let (credential, root) = authority(dir.path(), KeyAlgorithm::P256, then).unwrap();
        assert_eq!(files::read_certificates(sample.join(ROOT)).unwrap(), slice::from_ref(&root));
        let (trust, name) = (Trust::new(vec![root]).unwrap(), ServerName::try_from("localhost").unwrap());
        trust.verify_server(credential.chain().to_vec(), &name, then).unwrap();
    }

    #[test]
    fn a_clock_that_is_behind_puts_off_the_migration() {
        let dir = tempfile::tempdir().unwrap();
        Authority::init(dir.path().join("p-256"), &Options::new(KeyAlgorithm::P256)).unwrap();
        let early = open(dir.path(), || SystemTime::now() - 4000 * DAY).unwrap_err().to_string();
        assert!(early.contains("not valid until") && dir.path().join("p-256/root.key").exists(), "{early}");
    }
}
