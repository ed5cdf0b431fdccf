//! Loads the routes of `serve`.

use std::sync::Arc;
use std::time::SystemTime;

use kemward_pki::Credential;
use kemward_tls::ticket::{EarlyDataStore, RotatingKeys, TicketSealer};
use kemward_tls::{Builder, Preference, Require, ServerConfig, ServerSide, tls12};

use super::bypass::RouteAccess;
use super::loader::{Attempt, Expiring, Loader};
use super::tls::Passphrase;
use super::{Load, keys, local_ca, staple, tls, trust, valkey};
use crate::config::plan::{ListenerId, RoutePlan};
use crate::config::{Fleet, Result, Serve};

impl Load for Serve {
    /// There is one for each route.
    type Tls = Vec<ServerConfig>;

    fn load(
        listener: ListenerId,
        routes: &[RoutePlan<Self>],
        attempt: &mut Attempt<'_>,
    ) -> Result<Self::Tls> {
        let load = |plan: &RoutePlan<Self>| {
            config(listener, plan, attempt).map_err(|error| error.at(&plan.location))
        };
        let loaded = routes.iter().map(load).collect::<Result<_>>()?;
        if let Some(address) = listener.address.tcp().filter(|_| attempt.now.local_roots.is_some()) {
            local_ca::warn_if_public(address, attempt);
        }
        let mut chains: Vec<_> = attempt.now.credentials.iter().collect();
        chains.sort_by_key(|(paths, _)| *paths);
        for ((path, _), credential) in chains {
            for warning in credential.warnings(SystemTime::now()) {
                attempt.loader.notices.warn(format_args!("{}: {warning}", path.display()));
            }
        }
        Ok(loaded)
    }
}

fn config(listener: ListenerId, plan: &RoutePlan<Serve>, attempt: &mut Attempt<'_>) -> Result<ServerConfig> {
    let serve = &plan.settings;
    let credentials = credentials(serve, attempt)?;
    let mut builder = tls::apply(&serve.tls, ServerConfig::builder(), attempt.loader)?;
    builder = credentials.iter().cloned().fold(builder, Builder::credential);
    builder = builder.spare_browsers(serve.tls.cert.is_empty()).tls12(serve.takes_tls12());
    if let Some(percent) = serve.rollout {
        builder = builder.rollout(percent.get() as u8);
    }
    for path in &serve.ocsp {
        builder = staple::load(path, &credentials, attempt).into_iter().fold(builder, Builder::ocsp_response);
    }
    for path in &serve.kem_key {
        let loader = &mut *attempt.loader;
        let passphrase = Passphrase::new(&serve.tls, loader);
        let key =
            loader.kem_keys.load(&mut loader.files, &[path], || keys::read_kem_key(path, &passphrase))?;
        if loader.is_check {
            let (algorithm, path) = (key.algorithm(), path.display());
            loader.notices.say(format_args!("{algorithm} key in {path}: KEMTLS, for clients that pinned it"));
        }
        builder = builder.kem_key(key);
    }
    if let Some(path) = &serve.client_ca {
        builder = builder.client_trust(trust::load(Some(path), &serve.tls, attempt)?);
        builder = builder.admit_anonymous(serve.is_client_optional());
        builder = serve.allow.iter().map(ToString::to_string).fold(builder, Builder::allow);
    }
    let config = with_tickets(builder, listener, serve, attempt.loader)?.build()?;
    config.warnings().into_iter().for_each(|warning| attempt.warn(warning));
    warn_of_likely_mistakes(serve, &credentials, attempt);
    if attempt.loader.is_check {
        warn_of_missing_rollout(serve, &credentials, attempt);
    }
    let access = RouteAccess::new(plan, attempt)?;
    attempt.now.accesses.push(access);
    Ok(config)
}

/// The certificates that the settings name, or else the local CA's.
fn credentials(serve: &Serve, attempt: &mut Attempt<'_>) -> Result<Vec<Credential>> {
    let mut credentials = tls::credentials(&serve.tls, Credential::server_usage_warning, attempt)?;
    let needs_none = serve.tls.kemtls == Some(Preference::Require) && !serve.kem_key.is_empty();
    if credentials.is_empty() && !needs_none {
        let local = attempt.loader.local_ca.get(&attempt.loader.files, (), local_ca::open)?;
        let fits = |own: &Credential| own.is_quantum_safe() || serve.tls.require != Some(Require::All);
        credentials.extend(local.credentials.into_iter().filter(fits));
        attempt.now.expires(Expiring::Certificate, &local.roots, credentials.iter().map(Credential::expires));
        attempt.now.local_roots = Some(local.roots);
        let serves_browsers =
            serve.tls.profile.is_none() && !credentials.iter().all(Credential::is_quantum_safe);
        if serves_browsers {
            attempt.now.browser_root = Some(local.browser_root);
        }
    }
    if attempt.loader.is_check {
        credentials.iter().for_each(|credential| attempt.loader.notices.say(describe(credential)));
    }
    Ok(credentials)
}

/// Keys in memory, and the record of used tickets, are the listener's and outlive a reload.
fn with_tickets(
    builder: Builder<ServerSide>,
    listener: ListenerId,
    serve: &Serve,
    loader: &mut Loader,
) -> Result<Builder<ServerSide>> {
    let (files, lifetime) = (&mut loader.files, serve.lifetime());
    let keys: Arc<dyn TicketSealer> = match &serve.ticket_keys {
        Some(path) => {
            loader.ticket_keys.load(files, &[path], || keys::read_ticket_keys(path).map(Arc::new))?
        }
        None => loader
            .memory_ticket_keys
            .get(files, (listener, lifetime), || Ok(Arc::new(RotatingKeys::new(lifetime))))?,
    };
    let store: Arc<dyn EarlyDataStore> = match &serve.fleet.valkey {
        Some(url) => {
            let Fleet { valkey_password_file, valkey_ca, valkey_timeout, .. } = &serve.fleet;
            let key = format!("{:?}", (url, valkey_password_file, valkey_ca, valkey_timeout));
            loader.valkey_stores.get(files, key, || valkey::start(&serve.fleet, url).map(Arc::new))?
        }
        None => loader.used_tickets.get(files, listener, || Ok(Arc::default()))?,
    };
    Ok(builder
        .tickets(serve.ticket_count())
        .ticket_lifetime(lifetime)
        .ticket_keys(keys)
        .early_data(serve.early_data_limit())
        .early_data_store(store))
}

fn warn_of_likely_mistakes(serve: &Serve, credentials: &[Credential], attempt: &mut Attempt<'_>) {
    let signs = credentials.iter().any(|credential| !credential.key().algorithm().is_kem());
    let is_classical = !credentials.is_empty() && !credentials.iter().any(Credential::is_quantum_safe);
    let lets_classical_in = serve.tls.require.is_none_or(|level| level == Require::None);
    let signs_tls12 = credentials.iter().any(|credential| tls12::signs_with(credential.key().algorithm()));
    let groups = &serve.tls.groups;
    let has_tls12_group = groups.is_empty() || groups.iter().any(|group| tls12::GROUPS.contains(group));
    let mistakes = [
        (
            serve.takes_tls12() && lets_classical_in && !has_tls12_group,
            "--tls12 lets no client in, since --groups has none of X25519, P-256 and P-384; add one",
        ),
        (
            serve.takes_tls12() && lets_classical_in && !signs_tls12,
            "--tls12 lets no client in, since no --cert has an ECDSA, Ed25519 or RSA key; add a P-256 chain",
        ),
        (
            serve.ticket_count() == 0 && serve.early_data_limit() > 0,
            "--early-data does nothing with --tickets 0",
        ),
        (
            !signs && serve.tls.kemtls != Some(Preference::Require),
            "no --cert can sign, so only clients with --kemtls can connect; add a signing one for the others, \
             or pass --kemtls require",
        ),
        (
            serve.to.is_empty() && serve.tls.alpn.iter().any(|protocol| protocol.0 == "h2"),
            "--alpn offers h2, but with no --to the page speaks only HTTP/1.1",
        ),
        (
            serve.to.is_empty() && serve.tls.starttls.is_some(),
            "--starttls is for PostgreSQL's clients, but with no --to the page speaks only HTTP/1.1",
        ),
        (
            is_classical && attempt.loader.is_check,
            "every chain is classical, so authentication is never quantum-safe; add an ML-DSA --cert",
        ),
    ];
    mistakes.into_iter().filter(|(holds, _)| *holds).for_each(|(_, warning)| attempt.warn(warning));
}

/// A chain is public if it leads to one of the system's roots.
fn warn_of_missing_rollout(serve: &Serve, credentials: &[Credential], attempt: &mut Attempt<'_>) {
    if serve.rollout.is_some() || serve.tls.require == Some(Require::All) || serve.tls.cert.len() < 2 {
        return;
    }
    let Ok(system) = trust::roots(None, attempt) else { return };
    let is_public = |own: &Credential| system.verify_any_use(own.chain(), None, SystemTime::now()).is_ok();
    let is_at_risk = |own: &Credential| {
        let key = own.key().algorithm();
        key.is_quantum_safe() && !key.is_kem() && !is_public(own)
    };
    let mut chains = credentials.iter().zip(&serve.tls.cert);
    if let Some((_, private)) = chains.find(|(own, _)| is_at_risk(own))
        && let Some((_, public)) = chains.find(|(own, _)| is_public(own))
    {
        attempt.warn(format_args!(
            "the private post-quantum chain {} stands before the public chain {}, so a client that offers its \
             algorithm and does not trust its root cannot connect; start with --rollout 1",
            private.display(),
            public.display()
        ));
    }
}

fn describe(credential: &Credential) -> String {
    format!(
        "{} certificate for {}: {} chain{}",
        credential.key().algorithm(),
        credential.names().join(", ").escape_debug(),
        if credential.is_quantum_safe() { "quantum-safe" } else { "classical" },
        if credential.key().algorithm().is_kem() { ", for KEMTLS" } else { "" },
    )
}
