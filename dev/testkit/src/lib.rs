//! What Kemward's tests share: other implementations, published vectors and child processes.
//!
//! Whatever may be absent comes as an `Option`. `None` has already printed a notice, so a test just
//! returns; where `CI` is set, the test fails instead.
//!
//! ```no_run
//! use kemward_testkit::{peers, succeed};
//!
//! let Some(mut openssl) = peers::openssl() else { return };
//! assert!(succeed(openssl.args(["list", "-kem-algorithms"])).contains("ML-KEM-768"));
//! ```

pub mod peers;
mod process;
mod valkey;

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use process::{Finished, Process, run, succeed};
pub use valkey::Valkey;

/// How long a test waits for something that should happen at once. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The file or folder `name` among the published vectors.
///
/// They are in `$KEMWARD_VECTORS`, or else in `../shared/vectors` beside the checkout.
pub fn vectors(name: &str) -> Option<PathBuf> {
    let beside_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/vectors");
    let path = env::var_os("KEMWARD_VECTORS").map_or_else(beside_checkout, PathBuf::from).join(name);
    if path.exists() {
        Some(path)
    } else {
        skip(&format!("no vectors at {}; set KEMWARD_VECTORS", path.display()))
    }
}

/// The folder `name` among the cases that users have reported, which lie beside the vectors.
pub fn cases(name: &str) -> Option<PathBuf> {
    vectors(&format!("../cases/{name}"))
}

/// Says that the current test is skipped because of `reason`, and returns `None`.
///
/// # Panics
///
/// When `CI` is set, since nothing may be skipped there.
pub fn skip<T>(reason: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none_or(|value| value.is_empty()), "CI skips nothing: {reason}");
    let thread = thread::current();
    // The test harness would swallow `eprintln!` from a test that passes.
    let _ = writeln!(io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
    None
}

/// Lets this process open `count` descriptors, which is more than many systems allow by default.
pub fn allow_descriptors(count: u64) -> Option<()> {
    let limit = getrlimit(Resource::Nofile);
    let raised = Rlimit { current: limit.current.map(|current| current.max(count)), ..limit };
    setrlimit(Resource::Nofile, raised).ok().or_else(|| skip(&format!("it needs {count} descriptors")))
}

/// Calls `probe` until it returns something, for at most [`PATIENCE`].
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = probe();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        thread::sleep(Duration::from_millis(2));
    }
}
