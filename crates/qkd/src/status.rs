//! What `qkd status` shows.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::peer_pool::PeerPool;
use crate::reserve::ReserveStatus;

/// The state of the keys shared with one peer. All its text is safe to print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The key manager's URL.
    pub key_manager: String,
    /// This side's SAE ID.
    pub sae_id: String,
    /// The peer's SAE ID.
    pub peer_sae_id: String,
    /// The certificate names that stand for the peer.
    pub peer_names: Vec<String>,
    /// The key manager's status, under the names of ETSI GS QKD 014.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    /// How keys are spent.
    pub pool: PoolStatus,
    /// The reserve, if it is on and can be read.
    pub reserve: Option<ReserveStatus>,
    /// Why the key manager or the reserve gave no status.
    pub errors: Vec<String>,
}

/// How keys are spent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PoolStatus {
    /// The size of a connection's key.
    pub key_bits: usize,
    /// How fast the peer may spend keys.
    pub keys_per_second: usize,
    /// The count under which the pool is low.
    pub warn_below: usize,
    /// Whether the key manager reports fewer keys than that.
    pub low: bool,
}

impl Status {
    pub(crate) async fn of(pool: &PeerPool) -> Self {
        let config = &pool.shared.config;
        let fields = pool.key_manager_status().await;
        let reserve = match &pool.reserve {
            Some(reserve) => reserve.status(pool.deadline()).await.map(Some),
            None => Ok(None),
        };
        let errors = fields.as_ref().err().into_iter().chain(reserve.as_ref().err());
        Self {
            errors: errors.map(ToString::to_string).collect(),
            key_manager: config.key_manager.url.to_string(),
            sae_id: config.sae.clone(),
            peer_sae_id: pool.peer.sae.clone(),
            peer_names: pool.peer.names.clone(),
            pool: PoolStatus {
                key_bits: 8 * config.key_bytes,
                keys_per_second: pool.peer.keys_per_second,
                warn_below: pool.peer.warn_below,
                low: fields.as_ref().is_ok_and(|fields| pool.low_count(fields).is_some()),
            },
            fields: fields.unwrap_or_default(),
            reserve: reserve.unwrap_or_default(),
        }
    }
}
