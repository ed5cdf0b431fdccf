//! What a connection needs a clock for: a server's held tickets, a client's HQRT key, and QKD rekeys.

use std::pin::Pin;
use std::task::Context;
use std::time::{Duration, SystemTime};

use kemward_net::tokio::TlsStream;
use kemward_tls::qkd::Status;
use tokio::time::{Instant, Sleep, sleep};

/// A client that has paused for this long is taken to be one that reads.
pub(crate) const QUIET: Duration = Duration::from_millis(250);

/// Each timer is freed once its job is done.
pub(crate) struct Chores {
    quiet: Option<Pin<Box<Sleep>>>,
    /// With the deadline that it was set for.
    engine: Option<(SystemTime, Pin<Box<Sleep>>)>,
    rekeys_seen: u64,
}

impl Chores {
    pub(crate) fn new<T>(tls: &TlsStream<T>) -> Self {
        Self { quiet: tls.holds_tickets().then(|| Box::pin(sleep(QUIET))), engine: None, rekeys_seen: 0 }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.quiet.iter().chain(self.engine.iter().map(|(_, timer)| timer)).any(|timer| timer.is_elapsed())
    }

    /// Calls the stream when its deadline has come.
    pub(crate) fn meet_deadline<T>(&mut self, tls: &mut TlsStream<T>, cx: &mut Context<'_>) {
        let Some(deadline) = tls.deadline() else { return self.engine = None };
        // A timer that fires too soon is set again, so only an earlier deadline moves it.
        self.engine.take_if(|(set_for, _)| deadline < *set_for);
        let left = || deadline.duration_since(SystemTime::now()).unwrap_or_default();
        let (_, timer) = self.engine.get_or_insert_with(|| (deadline, Box::pin(sleep(left()))));
        if timer.as_mut().poll(cx).is_ready() {
            self.engine = None;
            tls.expire();
            cx.waker().wake_by_ref();
        }
    }

    /// The state of QKD keying, once for each attempt after a first one that succeeded.
    pub(crate) fn take_rekey<'a, T>(&mut self, tls: &'a TlsStream<T>) -> Option<&'a Status> {
        let status = tls.qkd_status()?;
        let is_new = std::mem::replace(&mut self.rekeys_seen, status.attempts) != status.attempts;
        (is_new && (status.attempts > 1 || status.reason.is_some())).then_some(status)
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
            chores.meet_deadline(&mut tls, cx);
            if tls.deadline().is_none() { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            biased;
            () = sleep(Duration::from_secs(60)) => panic!("the key is still there"),
            () = erased => {}
        }
    }
}
