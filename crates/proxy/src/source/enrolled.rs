//! What `--renew` checks and mends before the first load.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kemward_acme::client::{self, Enrolment};
use kemward_pki::Credential;

use crate::config::plan::Plan;
use crate::config::{Error, Result, Rules};

/// Renews each enrolled pair that would not load, as when it expired while the service was down.
///
/// A check renews nothing, and returns those chains instead.
pub(super) fn prepare<S: Rules>(plan: &Plan<S>, is_check: bool) -> Result<BTreeSet<PathBuf>> {
    let mut enrolled = BTreeMap::new();
    for route in plan.listeners.iter().flat_map(|listener| listener.routes.iter().flatten()) {
        route.settings.check().map_err(|error| error.at(&route.location))?;
        let tls = route.settings.tls();
        for (chain, files) in tls.cert.iter().filter_map(|chain| Some((chain, Enrolment::of_chain(chain)?))) {
            if !tls.key.iter().any(|key| is_same_file(key, files.key())) {
                let (chain, key) = (chain.display(), files.key().display());
                return Err(Error::usage(format_args!(
                    "--renew writes each new key of {chain} to {key}, which is no --key"
                ))
                .with_hint(format_args!("pass --key {key}"))
                .at(&route.location));
            }
            enrolled.insert(chain, files);
        }
    }
    if enrolled.is_empty() {
        return Err(Error::file(
            "--renew has nothing to renew: no --cert PREFIX.pem has a PREFIX.acme beside it",
        )
        .with_hint(
            "get the certificate with `kemward cert enroll URL NAME --out PREFIX`, or leave --renew out",
        ));
    }
    let mut waiting = BTreeSet::new();
    for (chain, files) in enrolled {
        files.check().map_err(|error| explain("--renew", &error))?;
        let loaded = Credential::load(files.chain(), files.key());
        let Err(cause) = loaded.and_then(|credential| credential.check_dates(SystemTime::now())) else {
            continue;
        };
        if is_check {
            tracing::warn!("{cause}; --renew will ask the CA for a new one at the start");
            waiting.insert(chain.clone());
        } else {
            tracing::info!("{cause}; renewing it first");
            files
                .renew_without_exec()
                .map_err(|error| explain(&format!("{cause}; renewing it failed"), &error))?;
        }
    }
    Ok(waiting)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolve(one) == resolve(other)
}

fn explain(context: &str, error: &client::Error) -> Error {
    error.hint().into_iter().fold(Error::file(format_args!("{context}: {error}")), Error::with_hint)
}
