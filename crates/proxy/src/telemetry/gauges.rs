//! The metrics that no event gives: the state of the files in use, and how many QKD keys are left.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use kemward_net::qkd::Pool;
use kemward_qkd::Status;

use super::metrics::Metrics;
use crate::source::{Expiring, Load, Loaded};

impl Metrics {
    pub(crate) fn update_files<S: Load>(&self, loaded: &Loaded<S>) {
        for (wanted, gauges) in [
            (Expiring::Certificate, &self.certificate_expiry_timestamp_seconds),
            (Expiring::Crl, &self.crl_expiry_timestamp_seconds),
            (Expiring::Ocsp, &self.ocsp_expiry_timestamp_seconds),
        ] {
            let expiries = loaded.snapshots.iter().flat_map(|snapshot| &snapshot.in_use.expiries);
            let series = expiries.filter(|((kind, _), _)| *kind == wanted).map(|((_, path), time)| {
                (path.display().to_string(), time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
            });
            self.replace(gauges, "file", series);
        }
        self.config_stale.set(loaded.differs_from_files().into());
    }

    /// Takes each chain under `--renew`, with its failures in a row and the time at which it is due.
    pub(crate) fn update_renewals<'a>(
        &self,
        chains: impl Iterator<Item = (&'a Path, u32, Option<SystemTime>)> + Clone,
    ) {
        let failures =
            chains.clone().map(|(path, failures, _)| (path.display().to_string(), failures.into()));
        self.replace(&self.renewal_failures, "file", failures);
        let due = chains.filter_map(|(path, _, due)| {
            Some((path.display().to_string(), due?.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()))
        });
        self.replace(&self.renewal_due_timestamp_seconds, "file", due);
    }

    pub(crate) fn update_crl_fetches<S: Load>(&self, loaded: &Loaded<S>) {
        let series = loaded.crl_fetches().map(|(url, time)| {
            let since_1970 = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            (url.display().to_string(), since_1970.unwrap_or_default().as_secs())
        });
        self.replace(&self.crl_fetch_timestamp_seconds, "file", series);
    }

    /// Asks the key managers, which may be slow. So a scrape never calls this.
    pub(crate) fn update_pools(&self, pools: &[Pool]) {
        let peers: Vec<_> = pools.iter().flat_map(Pool::status).collect();
        let update = |gauges, read: fn(&Status) -> Option<u64>| {
            let series = peers.iter().filter_map(|peer| Some((peer.peer_sae_id.clone(), read(peer)?)));
            self.replace(gauges, "peer", series);
        };
        update(&self.qkd_key_manager_up, |peer| Some((!peer.fields.is_empty()).into()));
        update(&self.qkd_pool_keys, |peer| peer.fields.get("stored_key_count")?.as_u64());
        update(&self.qkd_reserve_keys, |peer| Some(peer.reserve.as_ref()?.keys as u64));
    }
}
