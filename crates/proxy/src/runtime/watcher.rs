//! The thread on which files are loaded again, so that a slow disk stalls no traffic.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;
use std::{io, thread};

use crate::source::{Load, Loaded, Reloaded, Snapshot, Trigger};
use crate::telemetry::event::Event;
use crate::{Current, Fault, Log, telemetry::gauges};

const PERIOD: Duration = Duration::from_millis(500);

/// `currents` are in the order of the snapshots. A message asks for a reload, and dropping the sender ends the thread.
pub(crate) fn spawn<S: Load>(
    mut loaded: Loaded<S>,
    currents: Vec<Current>,
    log: Arc<Log>,
) -> io::Result<SyncSender<()>> {
    let (sender, requests) = sync_channel(1);
    gauges::show_files(&loaded, log.metrics());
    thread::Builder::new().name("reload".into()).spawn(move || {
        while let woken @ (Ok(()) | Err(RecvTimeoutError::Timeout)) = requests.recv_timeout(PERIOD) {
            let trigger = if woken.is_ok() { Trigger::Operator } else { Trigger::Watcher };
            let Some(Reloaded { swapped, news }) = loaded.reload(trigger) else { continue };
            for index in swapped {
                let Snapshot { service, limits, .. } = &loaded.snapshots[index];
                currents[index].replace(service.clone(), *limits);
            }
            gauges::show_files(&loaded, log.metrics());
            for (file, fault) in news {
                log.record(&Event::reload(&file.display().to_string(), fault.as_deref().map(Fault::reload)));
            }
        }
    })?;
    Ok(sender)
}
