//! Loads roots and CRLs. A reload never goes back to an older CRL, which would take back a revocation.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_pki::{Crl, Trust};

use super::cache::Trigger;
use super::crl_feed::Feed;
use super::loader::{Attempt, Expiring};
use crate::config::{Error, Result, Tls, is_url};

/// The roots in `path`, or else the system's.
pub(super) fn roots(path: Option<&Path>, attempt: &mut Attempt<'_>) -> Result<Trust> {
    let loader = &mut *attempt.loader;
    let Some(path) = path else {
        return loader.system_roots.get(&loader.files, (), || {
            Trust::system().map_err(|error| Error::file(error).with_hint("name the roots to trust with --ca"))
        });
    };
    let mut roots = loader.roots.load(&mut loader.files, &[path], || Ok(Trust::load(path)?))?;
    if let Some(before) = attempt.before.roots.get(path)
        && !loader.files.is_confirmed(path)
        && roots.trusts_more_by_omission(before)
    {
        let cause = "has lost a certificate that restricts another, and may be half-written, so this waits for SIGHUP";
        attempt.now.errors.insert(path.into(), format!("{} {cause}", path.display()));
        roots = before.clone();
    }
    attempt.now.roots.insert(path.into(), roots.clone());
    Ok(roots)
}

/// The same roots, with each `--crl`.
pub(super) fn load(path: Option<&Path>, tls: &Tls, attempt: &mut Attempt<'_>) -> Result<Trust> {
    let key = (path.map(Path::to_owned), tls.crl.clone(), tls.crl_period());
    if let Some(trust) = attempt.trusts.get(&key) {
        return Ok(trust.clone());
    }
    let (roots, mut lists) = (roots(path, attempt)?, Vec::new());
    for source in &tls.crl {
        lists.extend(match is_url(source) {
            true => fetched_crls(source, (path, &roots), tls.crl_period(), attempt)?,
            false => crls(source, &roots, attempt)?,
        });
    }
    let trust = roots.with_crls(lists)?;
    if let Some(path) = path.filter(|_| attempt.loader.is_check) {
        trust
            .missing_crl_warning()
            .inspect(|warning| attempt.warn(format_args!("{}: {warning}", path.display())));
    }
    attempt.trusts.insert(key, trust.clone());
    Ok(trust)
}

fn crls(path: &Path, roots: &Trust, attempt: &mut Attempt<'_>) -> Result<Vec<Crl>> {
    let found = attempt.loader.crls.load(&mut attempt.loader.files, &[path], || {
        let lists = Crl::load(path)?;
        lists.iter().try_for_each(|list| list.check_dates(SystemTime::now()))?;
        Ok(lists)
    })?;
    for used in attempt.before.crls.values().flatten() {
        found.iter().for_each(|list| list.prepare_to_replace(used));
    }
    let (lists, error) = match (roots.with_crls(found.clone()), attempt.before.crls.get(path)) {
        (Err(error), Some(before)) => (before.clone(), Some(error.to_string())),
        (Err(error), None) => return Err(error.into()),
        (Ok(_), before) => {
            // A file of several lists that is caught half-written lacks some, and a CA that only its root's list
            // revokes would be good again.
            let kept = before.filter(|_| !attempt.loader.files.is_confirmed(path)).into_iter().flatten();
            let lost: Vec<_> =
                kept.filter(|old| !found.iter().any(|list| list.has_scope_of(old))).cloned().collect();
            let mut cause = (!lost.is_empty())
                .then_some("has lost a CRL that is in use, and may be half-written; SIGHUP drops that list");
            let mut lists = [found, lost].concat();
            for used in attempt.before.crls.values().flatten() {
                if replace_older(&mut lists, used) {
                    cause = Some("holds a CRL that is older than the one in use from that issuer");
                }
            }
            (lists, cause.map(|cause| format!("{} {cause}", path.display())))
        }
    };
    attempt.now.errors.extend(error.map(|error| (path.into(), error)));
    attempt.now.expires(Expiring::Crl, path, lists.iter().map(Crl::expires));
    attempt.now.crls.insert(path.into(), lists.clone());
    Ok(lists)
}

/// Only the first load of a URL waits for the network. Later ones take what its feed has by then.
fn fetched_crls(
    url: &Path,
    (roots_path, roots): (Option<&Path>, &Trust),
    period: Duration,
    attempt: &mut Attempt<'_>,
) -> Result<Vec<Crl>> {
    let (loader, before) = (&mut *attempt.loader, &attempt.before.crls);
    let start =
        || Feed::start(url, roots, period, before.get(url).cloned().unwrap_or_default()).map(Arc::new);
    let feed =
        loader.crl_feeds.get(&loader.files, (url.into(), roots_path.map(Path::to_owned), period), start)?;
    let files = &mut loader.files;
    if files.trigger == Trigger::Operator {
        feed.confirm(files.round);
    }
    let (mut reading, is_new) = feed.read(roots, files.round);
    if let Some(error) = &reading.error
        && (reading.lists.is_empty() || files.trigger == Trigger::Start)
    {
        let hint = "no peer can be checked without a current CRL: see that the URL serves one, in PEM or DER";
        return Err(Error::file(error).with_hint(hint));
    }
    // The lists may have come from a file or another URL until now.
    for used in before.iter().filter(|(source, _)| *source != url).flat_map(|(_, lists)| lists) {
        if replace_older(&mut reading.lists, used) {
            let cause = "holds a CRL that is older than the one in use from that issuer";
            reading.error = Some(format!("{} {cause}", url.display()));
        }
    }
    files.changed.extend(is_new.then(|| url.into()));
    let round = files.used.entry(url.into()).or_default();
    *round = reading.round.max(*round);
    attempt.now.errors.extend(reading.error.map(|error| (url.into(), error)));
    attempt.now.expires(Expiring::Crl, url, reading.lists.iter().map(Crl::expires));
    attempt.now.crls.insert(url.into(), reading.lists.clone());
    Ok(reading.lists)
}

/// Puts `used` in the place of its issuer's lists, if they are all older.
fn replace_older(lists: &mut Vec<Crl>, used: &Crl) -> bool {
    let mut own = lists.iter().filter(|list| list.has_scope_of(used)).peekable();
    let are_older = own.peek().is_some() && own.all(|list| list.is_older_than(used));
    if are_older {
        lists.retain(|list| !list.has_scope_of(used));
        lists.push(used.clone());
    }
    are_older
}
