//! Logs each certificate, CRL and OCSP response that expires while it is in use.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::config::is_url;
use crate::source::{Expiring, Load, Snapshot};
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;
use crate::telemetry::log::Log;

/// What has been logged already, and is still in use.
#[derive(Default)]
pub(super) struct Expired(BTreeSet<(Expiring, PathBuf, SystemTime)>);

impl Expired {
    pub(super) fn log_new<S: Load>(&mut self, snapshots: &[Snapshot<S>], log: &Log) {
        let now = SystemTime::now();
        let expired: BTreeSet<_> = (snapshots.iter().flat_map(|snapshot| &snapshot.in_use.expiries))
            .filter(|(_, time)| **time < now)
            .map(|((kind, path), time)| (*kind, path.clone(), *time))
            .collect();
        for (kind, path, time) in expired.difference(&self.0) {
            let (what, hint) = match kind {
                Expiring::Certificate => (
                    "certificate",
                    "peers now refuse it: put a renewed one in its place, or restart if it is the local CA's",
                ),
                Expiring::Crl if is_url(path) => {
                    ("CRL", "every peer under its issuer is now refused, until that URL gives a new list")
                }
                Expiring::Crl => {
                    ("CRL", "every peer under its issuer is now refused: put a new list in its place")
                }
                Expiring::Ocsp => ("OCSP response", "it is no longer stapled: fetch a new one"),
            };
            let file = path.display().to_string();
            let time = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH.max(*time));
            let error = ConnectionError::hinted(format_args!("the {what} in {file} expired at {time}"), hint);
            log.record(&Event::expired(&file, error));
        }
        self.0 = expired;
    }
}
