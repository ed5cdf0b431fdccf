//! The ACME client behind `cert enroll` and `--renew`. docs/reference/enroll.md describes its behaviour.
//!
//! Its calls block, and must not be made on a thread of an async runtime.
//!
//! ```no_run
//! use kemward_acme::client::{Enrolment, Request};
//!
//! let mut request = Request::new("https://ca.example:8443/directory", ["db.example"]);
//! (request.ca, request.invite) = (Some("root.pem".into()), Some("db.invite".into()));
//! let report = Enrolment::new("db").enroll(&request)?;
//! assert!(report.credential.is_quantum_safe());
//! # Ok::<(), kemward_acme::client::Error>(())
//! ```

mod account;
mod challenge;
mod error;
mod hook;
mod lock;
mod order;
mod request;
mod run;
mod schedule;
mod state;
mod transport;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kemward_pki::{Credential, Trust};
use rustix::fs::{Access, access};

pub use self::error::Error;
use self::error::Result;
use self::lock::Lock;
pub use self::request::Request;
use self::run::Run;
use self::schedule::Advice;
use self::state::{Issued, State};

/// The files PREFIX.pem, PREFIX.key and PREFIX.acme.
#[derive(Clone, Debug)]
pub struct Enrolment {
    chain: PathBuf,
    key: PathBuf,
    state: PathBuf,
}

/// How a run has left the certificate.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The pair that is in place.
    pub credential: Credential,
    /// Whether this run obtained it.
    pub is_new: bool,
    /// When it is to be renewed, as far as is known now.
    pub due: SystemTime,
    /// When to run again: at `due`, or before that to hear the CA's advice.
    pub next_check: SystemTime,
    /// Why the CA could not be asked for advice on a certificate that is not due.
    pub advice_error: Option<Error>,
    /// Whether `--exec` ran, or why it failed.
    pub exec: std::result::Result<bool, Error>,
}

impl Report {
    fn new(credential: Credential, record: &Issued, advice: Option<Advice>) -> Self {
        let due = schedule::due(record, advice);
        let next_check = due.min(SystemTime::now() + schedule::between_checks(record.lifetime(), advice));
        Self { credential, is_new: false, due, next_check, advice_error: None, exec: Ok(false) }
    }
}

impl Enrolment {
    /// The files of `prefix`, which need not exist.
    pub fn new(prefix: impl AsRef<Path>) -> Self {
        let [chain, key, state] =
            ["pem", "key", "acme"].map(|ending| prefix.as_ref().with_added_extension(ending));
        Self { chain, key, state }
    }

    /// The enrolment that `chain` belongs to, if it is, or links to, a PREFIX.pem with a PREFIX.acme beside it.
    pub fn of_chain(chain: &Path) -> Option<Self> {
        let beside = |chain: &Path| {
            Some(Self::new(chain.with_extension(""))).filter(|it| it.chain == chain && it.state.exists())
        };
        beside(chain).or_else(|| beside(&chain.canonicalize().ok()?))
    }

    /// PREFIX.pem.
    pub fn chain(&self) -> &Path {
        &self.chain
    }

    /// PREFIX.key.
    pub fn key(&self) -> &Path {
        &self.key
    }

    /// PREFIX.acme.
    pub fn state(&self) -> &Path {
        &self.state
    }

    /// Gets a certificate, unless the one in place fits `request` and is not due. Then it runs a pending `--exec`.
    pub fn enroll(&self, request: &Request) -> Result<Report> {
        let _lock = self.lock()?;
        let stored = self.state.exists().then(|| State::load(&self.state)).transpose()?;
        if let Some(state) = stored.as_ref().filter(|_| request.exec.is_none()) {
            self.check_hook(state)?;
        }
        let (settings, invitation) = request.resolve(stored.as_ref(), self.folder())?;
        let mut state = stored.unwrap_or_else(|| State::new(settings.clone()));
        if !state.is_trusted {
            // A save makes the file private, which must not make its old command look like this user's.
            state.settings.exec.clone_from(&settings.exec);
        }
        let Request { agree_tos, force, .. } = *request;
        let mut run = Run { files: self, state, settings, invitation, agree_tos, force };
        run.renew().map(|report| Report { exec: run.exec_if_pending(), ..report })
    }

    /// Like [`Enrolment::enroll`], with the stored settings.
    pub fn renew(&self) -> Result<Report> {
        let _lock = self.lock()?;
        let mut run = self.stored_run()?;
        run.renew().map(|report| Report { exec: run.exec_if_pending(), ..report })
    }

    /// Like [`Enrolment::renew`], but leaves `--exec` pending, for a service that the command may be waiting for.
    pub fn renew_without_exec(&self) -> Result<Report> {
        let _lock = self.lock()?;
        self.stored_run()?.renew()
    }

    /// Fails if this process could not renew, as far as that shows without asking the CA.
    pub fn check(&self) -> Result {
        let settings = self.stored_run()?.settings;
        settings.algorithm()?;
        settings.ca.map(|path| Trust::load(self.folder().join(path))).transpose()?;
        access(self.folder(), Access::WRITE_OK).map_err(|error| {
            Error::new(format_args!("cannot write to the folder of {}: {error}", self.chain.display()))
                .with_hint("keep the files in a folder that this user can write, such as /var/lib/kemward")
        })
    }

    /// When to run again after `error`, which is the last of this many `failures` in a row.
    pub fn retry_time(&self, error: &Error, failures: u32) -> SystemTime {
        let newest = State::load(&self.state).ok().and_then(|mut state| state.certificates.pop());
        let lifetime = newest.map_or(Duration::from_secs(24 * 3600), |record| record.lifetime());
        let time = SystemTime::now() + schedule::back_off(lifetime, failures);
        error.retry_at.map_or(time, |asked| asked.max(time))
    }

    fn stored_run(&self) -> Result<Run<'_>> {
        let state = State::load(&self.state)?;
        self.check_hook(&state)?;
        let settings = state.settings.clone();
        Ok(Run { files: self, state, settings, invitation: None, agree_tos: false, force: false })
    }

    /// Whoever can write the file could otherwise run commands as this user.
    fn check_hook(&self, state: &State) -> Result {
        if state.settings.exec.is_none() || state.is_trusted {
            return Ok(());
        }
        let path = self.state.display();
        Err(Error::new(format_args!(
            "{path} holds an --exec command, and another user owns it or can write to it"
        ))
        .with_hint(
            "run as its owner, with the file at mode 600; or give --exec to `kemward cert enroll` again",
        ))
    }

    fn lock(&self) -> Result<Lock> {
        Lock::take(self.state.canonicalize().as_ref().unwrap_or(&self.state).with_added_extension("lock"))
    }

    fn folder(&self) -> &Path {
        self.state.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}
