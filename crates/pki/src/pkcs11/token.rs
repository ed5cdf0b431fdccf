//! A token's threads and queue. Every call into a module runs on these threads, so a token that hangs holds no other.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, Once};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use cryptoki::slot::Limit;
use futures_channel::oneshot;
use futures_timer::Delay;
use kemward_crypto::Secret;

use super::failure::Failure;
use super::lock;
use super::module::Module;
use super::session::Worker;
use super::uri::TokenFilter;

/// Each session has a thread.
const MAX_SESSIONS: u64 = 8;
const MAX_WAITING: usize = 1024;

type Job = Box<dyn FnOnce(&mut Worker) + Send>;

pub(super) struct Token {
    module: Arc<Module>,
    filter: TokenFilter,
    queue: SyncSender<Job>,
    jobs: Arc<Mutex<Receiver<Job>>>,
    has_all_threads: Once,
    /// The PIN that a key was last opened with, for a reload that cannot ask for it.
    pub pin: Mutex<Option<Secret>>,
}

impl Token {
    /// Tokens last as long as the process, so that no reload logs in again, or adds threads to one that hangs.
    pub fn get(module: &Path, filter: &TokenFilter) -> Result<Arc<Self>, Failure> {
        type Tokens = BTreeMap<TokenFilter, Arc<Token>>;
        static MODULES: Mutex<BTreeMap<PathBuf, (Arc<Module>, Tokens)>> = Mutex::new(BTreeMap::new());

        let real = module.canonicalize().map_err(|cause| {
            Failure::Lasting(format!("cannot find the module {}: {cause}", crate::text::path(module)))
        })?;
        let mut modules = lock(&MODULES);
        // A module may choose its behaviour by the name that it is loaded under, so that is the one given.
        let (module, tokens) =
            modules.entry(real).or_insert_with(|| (Arc::new(Module::new(module.into())), Tokens::new()));
        if let Some(token) = tokens.get(filter) {
            return Ok(token.clone());
        }
        let (queue, jobs) = mpsc::sync_channel(MAX_WAITING);
        let token = Arc::new(Self {
            module: module.clone(),
            filter: filter.clone(),
            queue,
            jobs: Arc::new(Mutex::new(jobs)),
            has_all_threads: Once::new(),
            pin: Mutex::default(),
        });
        token.add_thread().map_err(|cause| Failure::Lasting(format!("cannot start a thread: {cause}")))?;
        tokens.insert(filter.clone(), token.clone());
        Ok(token)
    }

    fn add_thread(&self) -> std::io::Result<()> {
        let (jobs, mut worker) = (self.jobs.clone(), Worker::new(self.module.clone(), self.filter.clone()));
        let work = move || {
            let next = || lock(&jobs).recv();
            while let Ok(job) = next() {
                job(&mut worker);
            }
        };
        thread::Builder::new().name("pkcs11".into()).spawn(work).map(drop)
    }

    /// Grows from one thread to as many as the token has sessions for.
    pub fn allow_sessions(&self, limit: Limit) {
        let sessions = if let Limit::Max(most) = limit { most.min(MAX_SESSIONS) } else { MAX_SESSIONS };
        // With fewer threads the token still works.
        self.has_all_threads.call_once(|| (1..sessions).for_each(|_| drop(self.add_thread())));
    }

    /// Waits at most `timeout`, time in the queue included. Work that nobody waits for any more is not begun.
    pub async fn run<T: Send + 'static>(
        &self,
        timeout: Duration,
        work: impl FnOnce(&mut Worker) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (reply, mut answer) = oneshot::channel();
        let job = move |worker: &mut Worker| {
            if !reply.is_canceled() {
                let _ = reply.send(work(worker));
            }
        };
        if self.queue.try_send(Box::new(job)).is_err() {
            return Err(Failure::Token(format!(
                "the token hangs or is too slow: {MAX_WAITING} requests wait"
            )));
        }
        let mut timer = Delay::new(timeout);
        poll_fn(|cx| match Pin::new(&mut answer).poll(cx) {
            Poll::Ready(answer) => {
                Poll::Ready(answer.unwrap_or_else(|_| Err(Failure::Token("the token's thread ended".into()))))
            }
            Poll::Pending => Pin::new(&mut timer).poll(cx).map(|()| {
                Err(Failure::Token(format!("the token did not answer within {} seconds", timeout.as_secs())))
            }),
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    #[test]
    fn a_hung_token_times_out_then_refuses_at_once_and_skips_what_was_given_up() {
        let module = tempfile::NamedTempFile::new().unwrap();
        let token = Token::get(module.path(), &TokenFilter::new()).unwrap();
        let long = kemward_testkit::PATIENCE;
        let ((begin, begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let mut hung = Box::pin(token.run(long, move |_| Ok((begin.send(()), released.recv()))));
        let context = &mut Context::from_waker(Waker::noop());
        assert!(hung.as_mut().poll(context).is_pending());
        begun.recv().unwrap();

        let given_up = |timeout| token.run::<()>(timeout, |_| panic!("nobody waits for this"));
        assert!(
            pollster::block_on(given_up(Duration::ZERO)).unwrap_err().to_string().contains("did not answer")
        );
        for _ in 1..MAX_WAITING {
            assert!(Box::pin(given_up(long)).as_mut().poll(context).is_pending());
        }
        assert!(pollster::block_on(given_up(long)).unwrap_err().to_string().contains("1024 requests wait"));
        drop(release);
        assert!(
            kemward_testkit::eventually(|| pollster::block_on(token.run(long, |_| Ok(()))).ok()).is_some()
        );
    }
}
