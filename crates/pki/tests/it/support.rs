//! Certificates made by OpenSSL, so that no test rests on our own encoder alone.

use std::fmt::{Debug, Display};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use kemward_pki::files::read_certificates;
use kemward_pki::{CertificateDer, ChainError, Credential, ServerName, Trust, VerifiedChain};
use kemward_testkit::{peers, succeed};
use tempfile::TempDir;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub const P256: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
pub const ML_DSA: &str = "-newkey ML-DSA-44";
pub const CA: &str = "-addext basicConstraints=critical,CA:TRUE";
pub const EXPIRED: &str = "-not_before 20200101000000Z -not_after 20210101000000Z";
pub const HOST: &str = "-addext subjectAltName=DNS:db.example";

/// A folder in which OpenSSL 3.6 runs. A certificate `name` is `name.pem`, and its key `name.key`.
pub struct Mint(TempDir);

impl Mint {
    pub fn new() -> Option<Self> {
        peers::openssl().map(|_| Self(TempDir::new().unwrap()))
    }

    /// With a P-256 `root`, `middle` and `leaf`, the last for `db.example`.
    pub fn with_chain() -> Option<Self> {
        Self::new().inspect(|mint| mint.tiers([P256; 3]))
    }

    pub fn tiers(&self, [root, middle, leaf]: [&str; 3]) {
        self.make("root", "root", &[root, CA]);
        self.make("middle", "root", &[middle, CA]);
        self.make("leaf", "middle", &[leaf, HOST]);
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(file), contents).unwrap();
        self.path(file)
    }

    pub fn command(&self, mut program: Command, arguments: &str) -> Command {
        program.current_dir(&self.0).args(arguments.split_whitespace());
        program
    }

    #[track_caller]
    pub fn openssl(&self, arguments: &str) -> String {
        succeed(&mut self.command(peers::openssl().unwrap(), arguments))
    }

    /// The certificate is self-signed if `issuer` is `name`. It lasts 30 days unless `flags` say otherwise.
    #[track_caller]
    pub fn make(&self, name: &str, issuer: &str, flags: &[&str]) {
        let signer =
            if issuer == name { String::new() } else { format!("-CA {issuer}.pem -CAkey {issuer}.key") };
        self.openssl(&format!(
            "req -config /dev/null -x509 -noenc -subj /CN={name} -keyout {name}.key -out {name}.pem {signer} {}",
            flags.join(" ")
        ));
    }

    /// Makes `name` with the subject and key of `original`.
    #[track_caller]
    pub fn copy(&self, name: &str, original: &str, issuer: &str, flags: &str) {
        self.make(name, issuer, &[&format!("-key {original}.key -subj /CN={original}"), flags]);
    }

    pub fn bundle(&self, file: &str, names: &str) -> PathBuf {
        self.write(file, names.split(' ').map(|name| self.read(&format!("{name}.pem"))).collect::<String>())
    }

    /// Unlike [`Mint::trust`], this keeps trust settings.
    pub fn load(&self, roots: &str) -> Result<Trust, kemward_pki::Error> {
        Trust::load(self.bundle("roots.pem", roots))
    }

    pub fn chain(&self, names: &str) -> Vec<CertificateDer<'static>> {
        names
            .split(' ')
            .flat_map(|name| read_certificates(self.path(&format!("{name}.pem"))).unwrap())
            .collect()
    }

    pub fn trust(&self, roots: &str) -> Trust {
        Trust::new(self.chain(roots)).unwrap()
    }

    pub fn credential(&self, chain: &str, key: &str) -> Result<Credential, kemward_pki::Error> {
        Credential::load(self.bundle("chain.pem", chain), self.path(&format!("{key}.key")))
    }

    /// Validates a server's chain for `db.example`, now.
    pub fn verify(&self, chain: &str, roots: &str) -> Result<VerifiedChain, ChainError> {
        verify(&self.trust(roots), &self.chain(chain), "db.example")
    }
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

pub fn verify(
    trust: &Trust,
    chain: &[CertificateDer<'static>],
    name: &str,
) -> Result<VerifiedChain, ChainError> {
    trust.verify_server(chain.to_vec(), &ServerName::try_from(name).unwrap(), SystemTime::now())
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, impl Display>, cause: &str) {
    match result {
        Ok(value) => panic!("expected {cause:?}, got {value:?}"),
        Err(error) => assert!(error.to_string().contains(cause), "{cause:?} is not in: {error}"),
    }
}

/// Replaces the first `from` in a certificate, which breaks its signature.
pub fn patch(der: &mut CertificateDer<'static>, from: &[u8], to: &[u8]) {
    let at = der.windows(from.len()).position(|window| window == from).unwrap();
    *der = [&der[..at], to, &der[at + from.len()..]].concat().into();
}

pub fn spoil_signature(der: &mut CertificateDer<'static>) {
    let mut bytes = der.to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    *der = bytes.into();
}
