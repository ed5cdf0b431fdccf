//! What a young connection needs a clock for: a server's held tickets, and a client's HQRT key.

use std::pin::Pin;
use std::task::Context;
use std::time::{Duration, SystemTime};

use kemward_net::tokio::TlsStream;
use tokio::time::{Instant, Sleep, sleep};

/// A client that has paused for this long is taken to be one that reads.
pub(crate) const QUIET: Duration = Duration::from_millis(250);

/// Each timer is freed once its job is done.
pub(crate) struct Chores {
    quiet: Option<Pin<Box<Sleep>>>,
    key: Option<Pin<Box<Sleep>>>,
}

impl Chores {
    pub(crate) fn new<T>(tls: &TlsStream<T>) -> Self {
        Self { quiet: tls.holds_tickets().then(|| Box::pin(sleep(QUIET))), key: None }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.quiet.iter().chain(&self.key).any(|timer| timer.is_elapsed())
    }

    pub(crate) fn erase_key_when_due<T>(&mut self, tls: &mut TlsStream<T>, cx: &mut Context<'_>) {
        // The deadline is on the wall clock, which may be set back while the timer runs.
        while let Some(deadline) = tls.deadline() {
            let left = deadline.duration_since(SystemTime::now()).unwrap_or_default();
            if self.key.get_or_insert_with(|| Box::pin(sleep(left))).as_mut().poll(cx).is_pending() {
                return;
            }
            self.key = None;
            tls.expire();
        }
        self.key = None;
    }

    /// Whether tickets are held and nothing has moved for [`QUIET`].
    pub(crate) fn should_send_tickets<T>(
        &mut self,
        tls: &TlsStream<T>,
        active: bool,
        cx: &mut Context<'_>,
    ) -> bool {
        self.quiet.take_if(|_| !tls.holds_tickets());
        self.quiet.as_mut().is_some_and(|timer| {
            if active {
                timer.as_mut().reset(Instant::now() + QUIET);
            }
            timer.as_mut().poll(cx).is_ready()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Poll;

    use kemward_crypto::KeyAlgorithm;
    use kemward_net::tokio::{accept, connect};
    use kemward_pki::ca::{Authority, Leaf, Options};
    use kemward_tls::{ClientConfig, Preference, ServerConfig};

    use super::*;

    #[tokio::test]
    async fn an_idle_client_erases_the_key_for_tickets_that_never_come() {
        let authority = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap();
        let credential = authority.issue(&Leaf::server(["localhost"])).unwrap();
        let server = ServerConfig::builder().credential(credential).build().unwrap();
        let client = ClientConfig::builder(authority.trust()).hqrt(Preference::Require).build().unwrap();
        let (near, far) = tokio::io::duplex(1 << 16);
        let (mut tls, _silent) =
            tokio::try_join!(connect(&client, "localhost", near), accept(&server, far)).unwrap();
        assert!(tls.deadline().is_some());

        let mut chores = Chores::new(&tls);
        let erased = poll_fn(|cx| {
            chores.erase_key_when_due(&mut tls, cx);
            if tls.deadline().is_none() { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            biased;
            () = sleep(Duration::from_secs(60)) => panic!("the key is still there"),
            () = erased => {}
        }
    }
}
