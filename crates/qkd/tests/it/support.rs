//! A simulated link, and an executor that is not Tokio.

use std::fs;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use kemward_qkd::simulator::{Options, Simulator};
use kemward_qkd::{Config, Keys, Peer, Pool, Purpose, Unavailable};
use kemward_testkit::eventually;
use tempfile::TempDir;

/// So long that a loaded machine never meets it.
pub const PATIENT: &str = "timeout = '60s'";

pub fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Waker::from(Arc::new(Unpark(thread::current()))), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// One end of a link.
pub struct End {
    pub pool: Pool,
    pub peer: Arc<Peer>,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl End {
    pub fn open(path: &Path) -> Self {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let heard = warnings.clone();
        let notify = move |warning: &str| heard.lock().unwrap().push(warning.into());
        let pool = Pool::open(&Config::load(path).unwrap(), notify).unwrap();
        Self { peer: pool.peer(&["client".into(), "localhost".into()]).unwrap(), pool, warnings }
    }

    pub fn draw(&self, purpose: Purpose) -> Result<Keys, Unavailable> {
        block_on(self.peer.draw(purpose))
    }

    pub fn fetch(&self, purpose: Purpose, ids: &[[u8; 16]]) -> Result<Keys, Unavailable> {
        block_on(self.peer.fetch(purpose, ids))
    }

    pub fn keep(&self, keys: Keys) -> Result<(), Unavailable> {
        block_on(self.peer.keep(keys))
    }

    /// Warnings arrive on a thread of their own, so this waits for the first.
    #[track_caller]
    pub fn assert_warned_once(&self, about: &str) {
        assert_eq!(eventually(|| Some(self.warnings(about)).filter(|&count| count > 0)), Some(1), "{about}");
    }

    pub fn warnings(&self, about: &str) -> usize {
        self.warnings.lock().unwrap().iter().filter(|warning| warning.contains(about)).count()
    }
}

pub struct Link {
    pub simulator: Simulator,
    folder: TempDir,
}

impl Link {
    pub fn new() -> Self {
        Self::with(|_| ())
    }

    pub fn with(change: impl FnOnce(&mut Options)) -> Self {
        let folder = TempDir::new().unwrap();
        let mut options = Options::new(folder.path(), ["127.0.0.1:0".parse().unwrap(); 2]);
        change(&mut options);
        Self { simulator: Simulator::start(&options).unwrap(), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The simulator's file for `side`, with lines before it and lines after its `[[peer]]`.
    pub fn config(&self, side: &str, before: &str, after: &str) -> PathBuf {
        let written = fs::read_to_string(self.path(&format!("{side}.toml"))).unwrap();
        let path = self.path(&format!("{side}-changed.toml"));
        fs::write(&path, format!("{before}\n{written}{after}\n")).unwrap();
        path
    }

    pub fn end(&self, side: &str, before: &str, after: &str) -> End {
        End::open(&self.config(side, &format!("{PATIENT}\n{before}"), after))
    }

    pub fn ends(&self, before: &str) -> [End; 2] {
        ["client", "server"].map(|side| self.end(side, before, ""))
    }

    /// Replaces the file in one step, since a status call may be reading it.
    pub fn inject(&self, faults: &str) {
        fs::write(self.path("faults.new"), faults).unwrap();
        fs::rename(self.path("faults.new"), self.path("faults.toml")).unwrap();
    }
}

#[track_caller]
pub fn agree(client: &End, server: &End, purpose: Purpose) -> Keys {
    let drawn = client.draw(purpose).unwrap();
    let fetched = server.fetch(purpose, &drawn.ids).unwrap();
    assert_eq!((&drawn.ids, &drawn.bytes), (&fetched.ids, &fetched.bytes));
    assert_eq!(drawn.is_from_reserve, fetched.is_from_reserve);
    drawn
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T, Unavailable>, text: &str) -> Unavailable {
    let cause = result.unwrap_err();
    assert!(cause.to_string().contains(text), "{cause}");
    cause
}
