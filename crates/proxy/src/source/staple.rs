//! The files of `serve --ocsp`. Stapling is optional for clients, so no error in one stops a listener.

use std::path::Path;
use std::time::SystemTime;

use kemward_pki::{CertStatus, Credential, OcspError, OcspResponse, OcspStatus};

use super::loader::{Attempt, Expiring};

/// The response in `path` if it is fit to staple, or else the one in use if that still is.
pub(super) fn load(
    path: &Path,
    credentials: &[Credential],
    attempt: &mut Attempt<'_>,
) -> Option<OcspResponse> {
    let verified = |response: OcspResponse| verify(&response, credentials).map(|status| (response, status));
    let kept = attempt.before.staples.get(path).and_then(|response| verified(response.clone()).ok());
    let found =
        attempt.loader.staples.load(&mut attempt.loader.files, &[path], || Ok(OcspResponse::load(path)?));
    let found = found.map_err(|error| error.to_string()).and_then(|response| {
        let fresh = verified(response).and_then(|(response, status)| match &kept {
            Some((_, kept)) if status.this_update < kept.this_update => {
                Err("it is older than the one in use".into())
            }
            _ => Ok((response, status)),
        });
        fresh.map_err(|cause| format!("{}: {cause}", path.display()))
    });
    // Routes with different certificates may inherit one file, which is at fault only if it suits none.
    match &found {
        Ok(_) => {
            attempt.stapled.insert(path.into());
            attempt.now.errors.remove(path);
        }
        Err(_) if attempt.stapled.contains(path) => {}
        Err(cause) => drop(attempt.now.errors.insert(path.into(), format!("{cause}; it is not stapled"))),
    }
    let (response, status) = found.ok().or(kept)?;
    if status.status == CertStatus::Revoked {
        attempt.warn(format_args!("{} says that the certificate is revoked", path.display()));
    }
    attempt.now.expires(Expiring::Ocsp, path, status.expires);
    attempt.now.staples.insert(path.into(), response.clone());
    Some(response)
}

fn verify(response: &OcspResponse, credentials: &[Credential]) -> Result<OcspStatus, String> {
    let outcomes = credentials.iter().map(|credential| response.check_for(credential, SystemTime::now()));
    match outcomes.filter(|outcome| !matches!(outcome, Err(OcspError::OtherCertificate))).reduce(Result::or) {
        Some(Ok(status)) if status.status == CertStatus::Unknown => {
            Err("the responder does not know the certificate".into())
        }
        Some(outcome) => outcome.map_err(|error| error.to_string()),
        None => Err("it is about none of the certificates in --cert".into()),
    }
}
