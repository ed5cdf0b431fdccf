//! The metrics that no event gives: the state of the files in use, and how many QKD keys are left.

use std::sync::Weak;
use std::time::{Duration, UNIX_EPOCH};
use std::{io, thread};

use kemward_net::qkd::Pool;
use kemward_qkd::Status;

use crate::Metrics;
use crate::source::{Dated, Load, Loaded};

const POOL_PERIOD: Duration = Duration::from_secs(10);

pub(crate) fn show_files<S: Load>(loaded: &Loaded<S>, metrics: &Metrics) {
    let families = [
        (Dated::Certificate, ("certificate_expiry_timestamp_seconds", "When a chain in use expires.")),
        (Dated::Crl, ("crl_expiry_timestamp_seconds", "When a CRL in use is out of date.")),
        (Dated::Ocsp, ("ocsp_expiry_timestamp_seconds", "When an OCSP response is no longer stapled.")),
    ];
    for (wanted, family) in families {
        let expiries = loaded.snapshots.iter().flat_map(|snapshot| &snapshot.in_use.expiries);
        let values = expiries.filter(|((kind, _), _)| *kind == wanted).map(|((_, path), time)| {
            (path.display().to_string(), time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
        });
        metrics.set(family, "file", values);
    }
    let stale = ("config_stale", "Whether the running settings differ from the files.");
    metrics.set_unlabelled(stale, loaded.differs_from_files().into());
}

/// On a thread of its own, since a key manager may be slow. A scrape never makes it call one.
pub(crate) fn watch_pools(pools: Vec<Pool>, metrics: Weak<Metrics>) -> io::Result<()> {
    if pools.is_empty() {
        return Ok(());
    }
    let watch = move || {
        while let Some(metrics) = metrics.upgrade() {
            let peers: Vec<_> = pools.iter().flat_map(Pool::status).collect();
            let show = |family, read: fn(&Status) -> Option<u64>| {
                let values = peers.iter().filter_map(|peer| Some((peer.peer_sae_id.clone(), read(peer)?)));
                metrics.set(family, "peer", values);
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
            drop(metrics);
            thread::sleep(POOL_PERIOD);
        }
    };
    thread::Builder::new().name("qkd-status".into()).spawn(watch).map(drop)
}
