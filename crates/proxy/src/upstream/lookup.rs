//! Lets concurrent connections share one DNS look-up. A look-up cannot be cancelled, so with a dead resolver, one
//! for each connection would take every blocking thread and queue without end.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

type Outcome = Result<Vec<SocketAddr>, Arc<io::Error>>;

/// The last outcome, and when it came. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lookup(Arc<Mutex<Option<(Instant, Outcome)>>>);

impl Lookup {
    /// Takes the outcome of the look-up that is under way, or else starts `resolve`. Nothing older is used.
    pub(crate) async fn share(
        &self,
        resolve: impl FnOnce() -> io::Result<Vec<SocketAddr>> + Send + 'static,
    ) -> io::Result<Vec<SocketAddr>> {
        let asked = Instant::now();
        let mut last = self.0.clone().lock_owned().await;
        let outcome = match &*last {
            Some((came, outcome)) if *came > asked => outcome.clone(),
            _ => {
                let job = move || {
                    let outcome = resolve().map_err(Arc::new);
                    last.insert((Instant::now(), outcome)).1.clone()
                };
                spawn_blocking(job).await?
            }
        };
        outcome.map_err(|error| io::Error::new(error.kind(), error))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn callers_share_a_slow_look_up_even_if_its_first_has_left_and_none_gets_an_old_one() {
        let (lookup, (answer, answered)) = (Lookup::default(), channel());
        let [slow, fresh] = [1, 2].map(|port| vec![SocketAddr::from(([127, 0, 0, 1], port))]);
        timeout(Duration::ZERO, lookup.share(move || Ok(answered.recv().unwrap()))).await.unwrap_err();
        let second = lookup.share(|| panic!("a second look-up started"));
        let (second, ()) = tokio::join!(biased; second, async { answer.send(slow.clone()).unwrap() });
        assert_eq!(second.unwrap(), slow);
        let later = fresh.clone();
        assert_eq!(lookup.share(|| Ok(later)).await.unwrap(), fresh);
    }
}
