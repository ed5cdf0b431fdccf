//! How a client of `serve` waits for a place under `--max-connections`, once its handshake is over.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::connection::Connection;
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;
use crate::upstream::socket::Socket;

/// A client that has closed its direction during a longer wait has probably given up.
const SHORT_WAIT: Duration = Duration::from_millis(250);
const RETRY_PERIOD: Duration = Duration::from_millis(100);

pub(super) async fn wait(connection: &mut Connection<'_>, client: &Socket) -> Result<(), ConnectionError> {
    if connection.permit.try_place().is_some() {
        return Ok(());
    }
    if connection.permit.is_warning_due() {
        connection.listener.record(Event::accept(ConnectionError::connection_limit()));
    }
    let (since, turn) = (Instant::now(), Box::pin(connection.permit.queue_for_place()));
    let place = connection.unless_withdrawn(turn).await?.ok_or_else(ConnectionError::queue_full)?;
    if since.elapsed() < SHORT_WAIT || !client.has_ended().await {
        connection.permit.keep(place);
        return Ok(());
    }
    // A backend that answered abandoned requests in order would never reach a live one. This client may still be
    // reading, so it gets a place that nobody else wants.
    drop(place);
    let deadline = Instant::now() + connection.limits.handshake_timeout;
    while connection.permit.try_place().is_none() {
        if Instant::now() >= deadline {
            return Err(ConnectionError::closed_while_waiting());
        }
        sleep(RETRY_PERIOD).await;
    }
    Ok(())
}
