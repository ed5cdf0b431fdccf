//! The metrics that no event gives: when files expire, and how many QKD keys are left.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};
use std::{io, thread};

use kemward_net::qkd::Pool;
use kemward_proxy::Metrics;
use kemward_qkd::Status;

use crate::inputs::{Dated, Inputs};

const POOL_PERIOD: Duration = Duration::from_secs(10);

pub fn show_expiries(inputs: &Inputs, metrics: &Metrics) {
    let families = [
        (Dated::Certificate, ("certificate_expiry_timestamp_seconds", "When a chain in use expires.")),
        (Dated::Crl, ("crl_expiry_timestamp_seconds", "When a CRL in use is out of date.")),
        (Dated::Ocsp, ("ocsp_expiry_timestamp_seconds", "When an OCSP response is no longer stapled.")),
    ];
    for (wanted, family) in families {
        let of_kind = inputs.expiries.iter().filter(|((kind, _), _)| *kind == wanted);
        let values = of_kind.map(|((_, path), time)| {
            (path.display().to_string(), time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
        });
        metrics.set(family, "file", values);
    }
}

/// On a thread of its own, since a key manager may be slow. A scrape never makes it call one.
pub fn watch_pools(inputs: &Inputs, metrics: Arc<Metrics>) -> io::Result<()> {
    let pools = inputs.parts_of_type::<(Pool, kemward_tls::qkd::Settings)>();
    if pools.is_empty() {
        return Ok(());
    }
    let watch = move || loop {
        let peers: Vec<_> = pools.iter().flat_map(|(pool, _)| pool.status()).collect();
        let show = |family, read: fn(&Status) -> Option<u64>| {
            metrics.set(
                family,
                "peer",
                peers.iter().filter_map(|peer| Some((peer.peer_sae_id.clone(), read(peer)?))),
            );
        };
        show(("qkd_key_manager_up", "Whether the key manager gave its status."), |peer| {
            Some((!peer.fields.is_empty()).into())
        });
        show(("qkd_pool_keys", "Keys that the key manager holds."), |peer| {
            peer.fields.get("stored_key_count")?.as_u64()
        });
        show(("qkd_reserve_keys", "Keys in the reserve on disk."), |peer| {
            Some(peer.reserve.as_ref()?.keys as u64)
        });
        thread::sleep(POOL_PERIOD);
    };
    thread::Builder::new().name("qkd-status".into()).spawn(watch).map(drop)
}
