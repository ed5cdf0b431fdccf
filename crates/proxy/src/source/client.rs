//! Loads the client of `tunnel` and `connect`.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use kemward_pki::Credential;
use kemward_pki::{ChainError, ServerName, Trust};
use kemward_tls::ticket::SessionStore;
use kemward_tls::{Builder, ClientConfig, ClientSide, ServerKey};

use super::cache::Trigger;
use super::loader::{Attempt, InUse, Loader, Prompt};
use super::{Load, keys, tls, trust};
use crate::config::plan::{ListenerId, RoutePlan};
use crate::config::{Error, Result, ServerIdentity, Tunnel};

impl Load for Tunnel {
    /// One for each server, which has tickets and remembered chains of its own.
    type Tls = Vec<ClientConfig>;

    fn load(
        listener: ListenerId,
        routes: &[RoutePlan<Self>],
        attempt: &mut Attempt<'_>,
    ) -> Result<Self::Tls> {
        let RoutePlan { settings, location, .. } = &routes[0];
        let load = |own: Self| {
            let (server, loader) = (own.to[0].to_string(), &mut *attempt.loader);
            let sessions = loader.sessions.get(&loader.files, (listener, server), || Ok(Arc::default()))?;
            client(&own, Some(sessions), attempt).map_err(|error| error.at(location))
        };
        settings.each_server().map(load).collect()
    }
}

/// Loads the TLS configuration of `connect`, which has no listener and never reloads.
pub(crate) fn load_client(
    settings: &Tunnel,
    sessions: Option<Arc<dyn SessionStore>>,
    prompt: Option<Prompt>,
) -> Result<ClientConfig> {
    settings.check_client()?;
    let mut loader = Loader { prompt, ..Loader::default() };
    client(settings, sessions, &mut Attempt::new(&mut loader, &InUse::default()))
}

fn client(
    settings: &Tunnel,
    sessions: Option<Arc<dyn SessionStore>>,
    attempt: &mut Attempt<'_>,
) -> Result<ClientConfig> {
    let Tunnel { to, remote, tls, .. } = settings;
    let [target] = &to[..] else { return Err(Error::usage("there must be one server to connect to")) };
    let name = settings.server_name(target);
    let builder = tls::apply(tls, builder(settings, &name, attempt)?, attempt.loader)?
        .small_hello(remote.small_hello == Some(true))
        .resume_with_kem(remote.resume_with_kem == Some(true))
        .write_before_confirmation(true)
        .sessions(sessions);
    let credentials = tls::credentials(tls, Credential::client_usage_warning, attempt)?;
    let config = credentials.into_iter().fold(builder, Builder::credential).build()?;
    if settings.early_data == Some(true) {
        config.check_early_data()?;
    }
    config.warnings().into_iter().for_each(|warning| attempt.warn(warning));
    Ok(config)
}

/// Starts a configuration with what `--ca`, `--crl` and `--server-key` say about the server `name`.
fn builder(
    Tunnel { remote, tls, .. }: &Tunnel,
    name: &str,
    attempt: &mut Attempt<'_>,
) -> Result<Builder<ClientSide>> {
    let spiffe_id = match &remote.name {
        Some(ServerIdentity::Spiffe(id)) => Some(id),
        _ => None,
    };
    let load_trust = |attempt: &mut Attempt<'_>| {
        let trust = trust::load(remote.ca.as_deref(), tls, attempt)?;
        Ok::<_, Error>(spiffe_id.into_iter().fold(trust, |trust, id| trust.with_server_uri(id)))
    };
    let Some(path) = &remote.server_key else {
        return Ok(ClientConfig::builder(load_trust(attempt)?));
    };
    let loader = &mut *attempt.loader;
    let key = loader.server_keys.load(&mut loader.files, &[path], || keys::read_server_key(path))?;
    if matches!(key, ServerKey::Pinned(_)) && !tls.crl.is_empty() {
        return Err(Error::usage(format_args!("no --crl can revoke the bare key {}", path.display()))
            .with_hint("pass the server's certificate chain as --server-key"));
    }
    if matches!(key, ServerKey::Pinned(_)) && spiffe_id.is_some() {
        return Err(Error::usage(format_args!(
            "the bare key {} holds no SPIFFE ID to check",
            path.display()
        ))
        .with_hint("pass the server's certificate chain as --server-key"));
    }
    let is_only_key = remote.ca.is_none();
    let trust = match key {
        ServerKey::Pinned(key) if is_only_key => return Ok(ClientConfig::pinned(key)),
        _ => load_trust(attempt)?,
    };
    match check_chain(&key, &trust, name) {
        Ok(()) => {}
        // A reload goes on, since the CRL that revokes this chain must go into use.
        Err(error) if is_only_key && attempt.loader.files.trigger == Trigger::Start => {
            return Err(explain(path, &error));
        }
        Err(error) => {
            attempt.warn(format_args!("going on without the server key {}: {error}", path.display()))
        }
    }
    Ok(ClientConfig::builder(trust).server_key(key).require_server_key(is_only_key))
}

/// The engine checks a chain at each use, and does not use one that fails. This finds that out at once.
fn check_chain(key: &ServerKey, trust: &Trust, name: &str) -> std::result::Result<(), ChainError> {
    let (ServerKey::Chain(chain), Ok(name)) = (key, ServerName::try_from(name)) else { return Ok(()) };
    trust.verify_server(chain.clone(), &name, SystemTime::now()).map(drop)
}

fn explain(path: &Path, error: &ChainError) -> Error {
    let path = path.display();
    Error::file(format_args!("{path}: {error}")).with_hint(match error {
        ChainError::UnknownIssuer { .. } => format!(
            "pass its root with --ca, or pin the key alone: `kemward key public {path}` prints a file for --server-key"
        ),
        _ => "get the server's current chain, and connect by a name that it holds".into(),
    })
}
