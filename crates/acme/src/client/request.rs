//! What `cert enroll` is asked for, and how that joins what an earlier run stored.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf, absolute};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::Trust;
use kemward_pki::ca::SigningRequest;

use super::account::Invitation;
use super::error::{Error, Result};
use super::state::{Hook, Settings, Source, State};
use super::transport::https_url;

/// The arguments of `cert enroll`. A setting that is `None` stays as the last run had it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The URL of the CA's directory.
    pub directory: String,
    /// DNS names, wildcards, IP addresses and, with an invitation, URIs.
    pub names: Vec<String>,
    /// The roots for HTTPS to the CA, in place of the system's.
    pub ca: Option<PathBuf>,
    /// A file from `ca invite`.
    pub invite: Option<PathBuf>,
    /// At first ML-DSA-65 with an invitation, and otherwise P-256.
    pub algorithm: Option<KeyAlgorithm>,
    /// Where to answer http-01 challenges.
    pub http_listen: Option<SocketAddr>,
    /// Agrees to the CA's terms of service, if an account has to be made.
    pub agree_tos: bool,
    /// Renews now, and replaces files that came from elsewhere.
    pub force: bool,
    /// A shell command to run after each new certificate. An empty one removes the stored one.
    pub exec: Option<String>,
}

impl Request {
    /// Asks the CA whose directory is at this URL for a certificate with these names.
    pub fn new(directory: impl Into<String>, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            directory: directory.into(),
            names: names.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// `folder` is that of PREFIX.
    pub(super) fn resolve(
        &self,
        stored: Option<&State>,
        folder: &Path,
    ) -> Result<(Settings, Option<Invitation>)> {
        let directory = https_url(self.directory.trim()).map(|url| url.to_string()).map_err(|cause| {
            Error::usage(cause)
                .with_hint("give the CA's directory first, such as https://ca.example:8443/directory")
        })?;
        let names = SigningRequest::check_names(&self.names).map_err(Error::usage)?;
        let old = stored.map(|state| &state.settings);
        let at_same_ca = old.filter(|old| old.source.directory == directory);
        let old_key_id = at_same_ca.and_then(|old| old.source.key_id.clone());
        let has_certificate = stored.is_some_and(|state| !state.certificates.is_empty());
        // A spent invitation may well have been deleted, while the command lives on in a timer.
        let is_spent =
            |path: &&Path| has_certificate && old_key_id.is_some() && !self.force && !path.exists();
        let invitation = match self.invite.as_deref() {
            Some(path) if is_spent(&path) => {
                tracing::warn!(
                    "{} is not there, so the account from the last invitation is used",
                    path.display()
                );
                None
            }
            path => path.map(Invitation::load).transpose()?,
        };
        let key_id = invitation.as_ref().map(|invitation| invitation.key_id.clone()).or(old_key_id);

        let is_uri = |name: &&String| name.contains(':') && name.parse::<IpAddr>().is_err();
        if let Some(uri) = names.iter().find(is_uri).filter(|_| key_id.is_none()) {
            return Err(Error::usage(format_args!(
                "{uri} is a URI, which only `kemward ca serve` certifies"
            ))
            .with_hint("pass --invite with an invitation that grants it"));
        }
        let usual = if key_id.is_some() { KeyAlgorithm::ML_DSA_65 } else { KeyAlgorithm::P256 };
        let kept = at_same_ca.filter(|_| has_certificate).map(Settings::algorithm);
        let algorithm = self.algorithm.map(Ok).or(kept).unwrap_or(Ok(usual))?;
        let ca = match &self.ca {
            Some(path) => Some(Trust::load(path).map_err(Error::from).and_then(|_| portable(path, folder))?),
            None => at_same_ca.and_then(|old| old.ca.clone()),
        };
        let old_exec = old.and_then(|old| old.exec.clone());
        let exec = match &self.exec {
            Some(command) if command.trim().is_empty() => None,
            Some(command) => {
                Some(Hook { command: command.clone(), folder: portable(".".as_ref(), "".as_ref())? })
            }
            None => old_exec,
        };
        let http_listen = self.http_listen.or(old.and_then(|old| old.http_listen));
        let source = Source { directory, key_id };
        Ok((
            Settings { source, names, algorithm: algorithm.name().into(), ca, http_listen, exec },
            invitation,
        ))
    }
}

/// A path that holds from any working folder. One inside `folder` is relative, so that the folder can be moved or mounted.
fn portable(path: &Path, folder: &Path) -> Result<PathBuf> {
    let path = absolute(path).map_err(|error| Error::new(format_args!("{}: {error}", path.display())))?;
    let inside = absolute(folder).ok().and_then(|folder| path.strip_prefix(folder).ok());
    Ok(inside.unwrap_or(&path).into())
}
