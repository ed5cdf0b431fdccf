//! The end of a process: the delay, then the drain.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use super::Proxy;
use super::handover::Offer;
use crate::config::Process;
use crate::telemetry::event::{Event, Now};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// systemd starts the next process only when this one has ended. New clients wait for that in the socket's queue, and
/// must be served within a handshake timeout such as Kemward's own, which is 10 seconds.
const DRAIN_TIMEOUT_WITH_PASSED_SOCKETS: Duration = Duration::from_secs(5);
/// Health checks that were accepted have this long to get their answer.
const ADMIN_GRACE: Duration = Duration::from_millis(250);
const CHECK_PERIOD: Duration = Duration::from_millis(20);

pub(super) struct Shutdown {
    delay: Duration,
    drain_timeout: Duration,
    /// The admin port, if this process bound it. A passed one is left to the next process when the drain starts.
    own_admin_port: Option<u16>,
}

impl Shutdown {
    pub(super) fn new(process: &Process, has_passed_listener: bool, own_admin_port: Option<u16>) -> Self {
        let default = if has_passed_listener { DRAIN_TIMEOUT_WITH_PASSED_SOCKETS } else { DRAIN_TIMEOUT };
        Self {
            delay: process.shutdown_delay.unwrap_or_default(),
            drain_timeout: process.drain_timeout.unwrap_or(default),
            own_admin_port,
        }
    }
}

impl Proxy {
    /// Fails `/readyz`, and serves on for `shutdown-delay`. Then it closes the ports, and waits for open connections
    /// until `drain-timeout`. It stops at once when `is_urgent` says so.
    pub fn shut_down(self, mut is_urgent: impl FnMut() -> bool) {
        let Self { admin, workers, shutdown, .. } = &self;
        admin.is_stopping.store(true, Ordering::Relaxed);
        if !shutdown.delay.is_zero() {
            let seconds = shutdown.delay.as_secs_f64();
            tracing::info!(
                "{Now} no longer ready, and accepting for {seconds} s more; a second signal stops at once"
            );
            if wait_until(shutdown.delay, &mut is_urgent) {
                return;
            }
        }

        let mut offer = shutdown.own_admin_port.and_then(Offer::new);
        workers.closing.send_replace(true);
        if let open @ 1.. = admin.capacity.connections() {
            admin.log.record(&Event::drain(open));
        }
        wait_until(shutdown.drain_timeout, || {
            if offer.as_ref().is_none_or(Offer::is_requested) {
                offer = None;
                workers.admin_closing.send_replace(true);
            }
            (workers.closing.is_closed() && admin.capacity.connections() == 0) || is_urgent()
        });
        workers.admin_closing.send_replace(true);
        wait_until(ADMIN_GRACE, || workers.admin_closing.is_closed());
    }
}

/// Whether `condition` came true within `limit`.
fn wait_until(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(CHECK_PERIOD);
    }
    true
}
