//! QKD keys from an ETSI GS QKD 014 key manager, for a configuration's `qkd` setting.
//!
//! ```no_run
//! use kemward_net::{ClientConfig, Credential, Trust, qkd, tls::Preference};
//!
//! let settings = qkd::open(&qkd::Config::load("client.toml")?, |warning| eprintln!("{warning}"))?;
//! let config = ClientConfig::builder(Trust::load("root.pem")?)
//!     .credential(Credential::load("client.pem", "client.key")?)
//!     .qkd(Preference::Require, settings)
//!     .build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::sync::Arc;

use kemward_qkd::Peer;
pub use kemward_qkd::{Config, Error, Pool};
use kemward_tls::qkd::{KeyId, KeyManager, Keys, PeerKeys, Purpose, Settings, Unavailable};
use kemward_tls::ticket::StoreFuture;

/// Opens the pool that `config` describes. Nobody is contacted yet. `notify` gets its warnings.
pub fn open(config: &Config, notify: impl Fn(&str) + Send + Sync + 'static) -> Result<Settings, Error> {
    Ok(settings(config, Pool::open(config, notify)?))
}

/// As [`open`], for a caller that opens the pool itself, to ask for its status.
pub fn settings(config: &Config, pool: Pool) -> Settings {
    Settings::new(Arc::new(Adapter(pool)))
        .one_time_pad(config.one_time_pad())
        .rekey_bytes(config.rekey_bytes())
        .rekey_interval(config.rekey_interval())
}

/// The engine and the pool do not import each other.
struct Adapter<T>(T);

impl KeyManager for Adapter<Pool> {
    fn peer(&self, names: &[String]) -> Option<Arc<dyn PeerKeys>> {
        Some(Arc::new(Adapter(self.0.peer(names)?)))
    }
}

impl PeerKeys for Adapter<Arc<Peer>> {
    fn sae_ids(&self) -> [&str; 2] {
        [self.0.own_sae(), self.0.sae()]
    }

    fn draw(&self, purpose: Purpose) -> StoreFuture<'_, Result<Keys, Unavailable>> {
        Box::pin(async move { self.0.draw(for_pool(purpose)).await.map(keys).map_err(unavailable) })
    }

    fn fetch(&self, purpose: Purpose, ids: Vec<KeyId>) -> StoreFuture<'_, Result<Keys, Unavailable>> {
        Box::pin(async move { self.0.fetch(for_pool(purpose), &ids).await.map(keys).map_err(unavailable) })
    }

    fn wants_reserve(&self) -> bool {
        self.0.wants_reserve()
    }

    fn keep(
        &self,
        Keys { ids, bytes, is_from_reserve, .. }: Keys,
    ) -> StoreFuture<'_, Result<(), Unavailable>> {
        let keys = kemward_qkd::Keys { ids, bytes, is_from_reserve };
        Box::pin(async move { self.0.keep(keys).await.map_err(unavailable) })
    }
}

fn for_pool(purpose: Purpose) -> kemward_qkd::Purpose {
    match purpose {
        Purpose::Traffic => kemward_qkd::Purpose::Traffic,
        Purpose::Spare => kemward_qkd::Purpose::Spare,
        Purpose::Reserve => kemward_qkd::Purpose::Reserve,
        // It has the strictest rules: live keys only, and never stored.
        _ => kemward_qkd::Purpose::Pad,
    }
}

fn keys(keys: kemward_qkd::Keys) -> Keys {
    match keys.is_from_reserve {
        true => Keys::from_reserve(keys.ids, keys.bytes),
        false => Keys::new(keys.ids, keys.bytes),
    }
}

fn unavailable(cause: kemward_qkd::Unavailable) -> Unavailable {
    let variant = if cause.is_missing() { Unavailable::Missing } else { Unavailable::Failed };
    variant(cause.to_string())
}
