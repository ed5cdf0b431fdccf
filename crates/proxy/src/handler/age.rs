//! `--max-connection-age`.

use std::future::poll_fn;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::sleep;

use super::relay::RelayError;

/// Connections that began together, as after a restart, end spread over this last share of their age.
const JITTER: f64 = 0.1;

/// Runs `relay` until it ends or is too old. With no `max_age`, it sets no timer.
pub(super) fn limit(
    max_age: Option<Duration>,
    mut relay: impl Future<Output = Result<(), RelayError>> + Unpin,
) -> impl Future<Output = Result<(), RelayError>> + Unpin {
    let mut timer = max_age.map(jittered).map(|age| (age, sleep(age))).map(|(age, end)| {
        Box::pin(async move {
            end.await;
            RelayError::TooOld(age)
        })
    });
    // The timer comes first, since a busy relay uses up the task's budget.
    poll_fn(move |cx| match timer.as_mut().map(|timer| timer.as_mut().poll(cx)) {
        Some(Poll::Ready(too_old)) => Poll::Ready(Err(too_old)),
        _ => Pin::new(&mut relay).poll(cx),
    })
}

fn jittered(max_age: Duration) -> Duration {
    let random = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
    max_age.mul_f64(1.0 - JITTER * random)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ages_spread_over_the_last_tenth_and_never_pass_the_limit() {
        let seconds: BTreeSet<_> = (0..1000).map(|_| jittered(Duration::from_secs(100)).as_secs()).collect();
        assert_eq!(seconds, (90..100).collect());
    }
}
