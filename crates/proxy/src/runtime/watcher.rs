//! The threads that reload files and ask QKD key managers, so that a slow disk or device stalls no traffic.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use kemward_net::qkd::Pool;

use super::expiry::Expired;
use super::renewal::Renewals;
use crate::handler::{Handle, Listener};
use crate::source::{Loaded, Reloaded, Trigger};
use crate::sync::Periodic;
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;
use crate::telemetry::log::Log;

const FILE_PERIOD: Duration = Duration::from_millis(500);
const POOL_PERIOD: Duration = Duration::from_secs(10);

/// `listeners` are in the order of the snapshots. A request counts as the operator's, like SIGHUP.
pub(super) fn watch_files<S: Handle>(
    mut loaded: Loaded<S>,
    listeners: Vec<Arc<Listener>>,
    log: Arc<Log>,
) -> io::Result<Periodic> {
    log.metrics.iter().for_each(|metrics| metrics.update_files(&loaded));
    let mut expired = Expired::default();
    let mut renewals = Renewals::default();
    Periodic::spawn("reload", FILE_PERIOD, move |is_requested| {
        expired.log_new(&loaded.snapshots, &log);
        log.metrics.iter().for_each(|metrics| metrics.update_crl_fetches(&loaded));
        let trigger = if is_requested { Trigger::Operator } else { Trigger::Watcher };
        let ended = renewals.collect(&mut loaded);
        reload(&mut loaded, trigger, &listeners, &log);
        if loaded.process.renew == Some(true) {
            renewals.advance(ended, &loaded, &log);
        }
    })
}

fn reload<S: Handle>(loaded: &mut Loaded<S>, trigger: Trigger, listeners: &[Arc<Listener>], log: &Log) {
    let Some(Reloaded { swapped, changes }) = loaded.reload(trigger) else { return };
    swapped.into_iter().for_each(|index| listeners[index].replace(&loaded.snapshots[index]));
    log.metrics.iter().for_each(|metrics| metrics.update_files(loaded));
    for (file, error) in changes {
        log.record(&Event::reload(
            &file.display().to_string(),
            error.as_deref().map(ConnectionError::reload),
        ));
    }
}

pub(super) fn watch_pools(pools: Vec<Pool>, log: Arc<Log>) -> io::Result<Option<Periodic>> {
    if pools.is_empty() || log.metrics.is_none() {
        return Ok(None);
    }
    let update = move |_| log.metrics.iter().for_each(|metrics| metrics.update_pools(&pools));
    Periodic::spawn("qkd-status", POOL_PERIOD, update).inspect(Periodic::request).map(Some)
}
