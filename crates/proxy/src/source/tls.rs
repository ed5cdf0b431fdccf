//! Loads what both ends of a connection have: algorithms, policy and credentials.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kemward_crypto::Secret;
use kemward_net::qkd;
use kemward_pki::Credential;
use kemward_pki::files::{self, PASSPHRASE_VARIABLE, PassphraseSource};
use kemward_tls::{Builder, Preference};

use super::cache::Trigger;
use super::key_log;
use super::loader::{Attempt, Expiring, Loader, Prompt};
use crate::config::{Error, Result, Tls};

/// Applies all but the credentials and the roots to either side's builder.
pub(super) fn apply<Side>(tls: &Tls, builder: Builder<Side>, loader: &mut Loader) -> Result<Builder<Side>> {
    fn given<T: Clone>(list: &[T]) -> Option<Vec<T>> {
        (!list.is_empty()).then(|| list.to_vec())
    }
    let mut builder = builder.alpn(tls.alpn.iter().map(|protocol| protocol.0.as_str()));
    builder = tls.starttls.into_iter().fold(builder, |builder, starttls| builder.alpn([starttls.alpn()]));
    builder = tls.require.into_iter().fold(builder, Builder::require);
    builder = tls.profile.into_iter().fold(builder, Builder::profile);
    builder = given(&tls.groups).into_iter().fold(builder, Builder::groups);
    builder = given(&tls.cipher_suites).into_iter().fold(builder, Builder::cipher_suites);
    builder = given(&tls.signature_schemes).into_iter().fold(builder, Builder::signature_schemes);
    builder = tls.hqrt.into_iter().fold(builder, Builder::hqrt);
    builder = given(&tls.hqrt_kems).into_iter().fold(builder, Builder::hqrt_kems);
    builder = tls.kemtls.into_iter().fold(builder, Builder::kemtls);
    if let (Some(policy), Some(path)) = (tls.qkd.filter(|policy| *policy != Preference::Off), &tls.qkd_config)
    {
        let (_, settings) = loader.qkd_pools.get(&loader.files, path.clone(), || {
            let config = qkd::Config::load(path).map_err(Error::file)?;
            let pool =
                qkd::Pool::open(&config, |warning| tracing::warn!("{warning}")).map_err(Error::file)?;
            Ok((pool.clone(), qkd::settings(&config, pool)))
        })?;
        builder = builder.qkd(policy, settings);
    }
    // As with the log, one that root made at a check could not be opened by the service's user.
    if let Some(path) = tls.key_log.as_ref().filter(|path| !loader.is_check || path.exists()) {
        builder = builder.key_log(loader.key_logs.get(&loader.files, path.clone(), || key_log::open(path))?);
    }
    Ok(builder)
}

/// Each `--cert` with its `--key`. `usage_warning` says whether one is unfit for this side.
pub(super) fn credentials(
    tls: &Tls,
    usage_warning: fn(&Credential) -> Option<String>,
    attempt: &mut Attempt<'_>,
) -> Result<Vec<Credential>> {
    let load = |(chain, key): (&PathBuf, &PathBuf)| {
        let credential = credential(tls, (chain.clone(), key.clone()), attempt)?;
        if let Some(warning) = usage_warning(&credential) {
            attempt.warn(format_args!("{}: {warning}", chain.display()));
        }
        Ok(credential)
    };
    // A file that was PKCS#12 when the settings were checked may have changed since.
    let pairs = tls.pairs();
    if pairs.len() != tls.cert.len() {
        return Err(Error::file("a --cert that has no --key is not a PKCS#12 file"));
    }
    pairs.into_iter().map(load).collect()
}

fn credential(tls: &Tls, paths: (PathBuf, PathBuf), attempt: &mut Attempt<'_>) -> Result<Credential> {
    if let Some(credential) = attempt.now.credentials.get(&paths) {
        return Ok(credential.clone());
    }
    let (chain, key) = &paths;
    let passphrase = Passphrase::new(tls, attempt.loader);
    let mut credential = attempt.loader.credentials.load(&mut attempt.loader.files, &[chain, key], || {
        let credential = Credential::load_with(chain, key, &passphrase)?;
        if !attempt.loader.to_be_renewed.contains(chain) {
            credential.check_dates(SystemTime::now())?;
        }
        Ok(credential)
    })?;
    if let (Some(certificate_error), Some(before)) =
        (&attempt.certificate_error, attempt.before.credentials.get(&paths))
        && before.chain() != credential.chain()
    {
        attempt.now.errors.insert(chain.clone(), certificate_error.clone());
        credential = before.clone();
    }
    attempt.now.expires(Expiring::Certificate, chain, [credential.expires()]);
    attempt.now.credentials.insert(paths, credential.clone());
    Ok(credential)
}

/// Where a key's passphrase comes from: its file, the environment, or at the start a prompt.
pub(super) struct Passphrase {
    given: Option<std::result::Result<Secret, String>>,
    prompt: Option<Prompt>,
}

impl Passphrase {
    pub fn new(tls: &Tls, loader: &mut Loader) -> Self {
        let is_start = loader.files.trigger == Trigger::Start;
        let read = |path: &Path| match is_start || path.is_file() {
            true => files::read_passphrase(path),
            false => Err(format!("{} is not a regular file", path.display())),
        };
        let given = match &tls.passphrase_file {
            Some(path) => Some(loader.passphrases.entry(path.clone()).or_insert_with(|| read(path)).clone()),
            None => files::passphrase_in_environment().map(Ok),
        };
        Self { given, prompt: loader.prompt.clone().filter(|_| is_start) }
    }
}

impl PassphraseSource for Passphrase {
    fn passphrase(&self, key: &Path) -> std::result::Result<Secret, String> {
        match (&self.given, &self.prompt) {
            (Some(given), _) => given.clone(),
            (None, Some(prompt)) => prompt.passphrase(key),
            (None, None) => Err(format!(
                "a reload cannot ask for a passphrase; pass --passphrase-file, or set {PASSPHRASE_VARIABLE}"
            )),
        }
    }
}
