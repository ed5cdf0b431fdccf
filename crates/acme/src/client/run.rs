//! One run on a PREFIX, under its lock. Each step is on disk before the next, so the next run mends a kill:
//!
//! 1. The account's key is saved, and then the CA is told of it.
//! 2. The new certificate is noted in PREFIX.acme, with its `--exec` pending.
//! 3. The pair is replaced.
//! 4. `--exec` runs, and is noted as done.

use std::time::{Duration, SystemTime};

use kemward_pki::files::{self, IfExists};
use kemward_pki::{Credential, Trust};

use super::account::{self, Applicant, Invitation};
use super::error::{Error, Result};
use super::state::{Account, Issued, Settings, State, Time, key_sha256};
use super::transport::Ca;
use super::{Enrolment, Report, order, schedule};

/// It bounds a CA that answers each request slowly, or lists authorizations without end.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(super) struct Run<'a> {
    pub files: &'a Enrolment,
    pub state: State,
    /// They replace those of `state` only once they have worked, so that a mistyped run stops no renewal.
    pub settings: Settings,
    pub invitation: Option<Invitation>,
    pub agree_tos: bool,
    pub force: bool,
}

impl Run<'_> {
    /// Renews if that is due, and leaves `--exec` pending.
    pub fn renew(&mut self) -> Result<Report> {
        let current = self.current()?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::new)?;
        let outcome =
            runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.renew_if_due(current)).await });
        // A resolver that hangs must not be waited for.
        runtime.shutdown_background();
        let outcome = outcome.unwrap_or_else(|_| Err(Error::new("the CA did not finish within 10 minutes")));
        let retry_at = outcome.as_ref().err().and_then(|error| error.retry_at);
        if let Some(time) = retry_at.filter(|_| self.settings == self.state.settings) {
            self.state.retry_at = Some(Time(time));
            self.save()?;
        }
        outcome
    }

    /// Runs `--exec`, unless it has succeeded for the pair that is in place.
    pub fn exec_if_pending(&mut self) -> Result<bool> {
        let hook = self.state.settings.exec.clone();
        let in_place = files::read_public_key(&self.files.chain).map(|key| key_sha256(&key)).ok();
        let is_pending = |it: &&mut Issued| it.exec_pending && Some(&it.key_sha256) == in_place.as_ref();
        let (Some(hook), Some(certificate)) = (hook, self.state.certificates.iter_mut().find(is_pending))
        else {
            return Ok(false);
        };
        hook.run(&self.files.chain, &self.files.key)?;
        certificate.exec_pending = false;
        self.save().map(|()| true)
    }

    fn save(&self) -> Result {
        self.state.save(&self.files.state)
    }

    /// The pair in place, if it is whole and was enrolled here.
    fn current(&self) -> Result<Option<(Credential, Issued)>> {
        let Enrolment { chain, key, .. } = self.files;
        Credential::recover(chain, key)?;
        let record = |key| self.state.certificates.iter().find(|it| it.key_sha256 == key_sha256(&key));
        for path in [chain, key].into_iter().filter(|path| !self.force && path.exists()) {
            match files::read_public_key(path).map(record) {
                Ok(Some(_)) => {}
                Err(error @ kemward_pki::Error::Io { .. }) => return Err(error.into()),
                _ => {
                    let path = path.display();
                    return Err(Error::new(format_args!(
                        "{path} exists, and is not as `kemward cert enroll` wrote it"
                    ))
                    .with_hint(
                        "choose another --out, or run `kemward cert enroll` with --force to replace it",
                    ));
                }
            }
        }
        let credential = Credential::load(chain, key).ok();
        Ok(credential.and_then(|it| record(it.key().public_key().clone()).map(|record| (it, record.clone()))))
    }

    async fn renew_if_due(&mut self, current: Option<(Credential, Issued)>) -> Result<Report> {
        let (settings, algorithm) = (&self.settings, self.settings.algorithm()?);
        let fitting = current.as_ref().filter(|(credential, record)| {
            record.source == settings.source
                && order::has_names(credential, &settings.names)
                && credential.key().algorithm() == algorithm
        });
        let ca = self.discover().await;
        if let Some((credential, record)) = fitting.filter(|_| !self.force) {
            let advice = match &ca {
                Ok(ca) => schedule::ask(ca, credential).await,
                Err(error) => Err(error.clone()),
            };
            let mut report = Report::new(credential.clone(), record, advice.clone().ok().flatten());
            if SystemTime::now() < report.due {
                report.advice_error = advice.err();
                if self.settings != self.state.settings {
                    // Roots that have not worked must not replace those that did.
                    if self.settings.ca != self.state.settings.ca {
                        ca?;
                    }
                    self.state.settings = self.settings.clone();
                    self.save()?;
                }
                return Ok(report);
            }
        }

        let ca = ca?;
        let replaces = fitting.and_then(|(credential, _)| schedule::identifier(&ca, credential));
        let account = self.account(&ca, false).await?;
        let credential = match order::obtain(&account, &self.settings, replaces).await {
            Err(error) if error.is_problem("accountDoesNotExist") => {
                order::obtain(&self.account(&ca, true).await?, &self.settings, None).await?
            }
            obtained => obtained?,
        };
        let record = self.install(&credential)?;
        Ok(Report { is_new: true, ..Report::new(credential, &record, None) })
    }

    async fn discover(&self) -> Result<Ca> {
        let is_repeat = !self.force && self.settings == self.state.settings;
        if let Some(Time(time)) = self.state.retry_at.filter(|time| is_repeat && time.0 > SystemTime::now()) {
            return Err(Error::new("the last request was put off").retry_at(time));
        }
        let roots = self.settings.ca.as_ref().map(|path| Trust::load(self.files.folder().join(path)));
        Ca::discover(&self.settings.source.directory, roots.transpose()?).await
    }

    /// Opens the account, and first makes it if the CA has none for its key.
    async fn account(&mut self, ca: &Ca, is_url_stale: bool) -> Result<instant_acme::Account> {
        let source = self.settings.source.clone();
        let stored = self.state.account(&source);
        let url =
            stored.as_ref().filter(|it| it.source == source && !is_url_stale).and_then(|it| it.url.clone());
        let is_new = stored.is_none();
        let key = stored.map_or_else(account::generate_key, |it| Ok(it.key.clone()))?;
        let pkcs8 = account::decode(&key.0).ok_or_else(|| Error::new("the account's key is damaged"))?;
        let url = match url {
            Some(url) => url,
            None => {
                let applicant = Applicant::new(ca, &pkcs8)?;
                let mut url = if is_new { None } else { applicant.find().await? };
                if let (None, Some(terms), false) =
                    (&url, &ca.directory.meta.terms_of_service, self.agree_tos)
                {
                    return Err(Error::new(format_args!("the CA has terms of service: {terms}"))
                        .with_hint("read them, and pass --agree-tos to `kemward cert enroll` if you agree"));
                }
                if self.state.certificates.is_empty() {
                    self.state.settings = self.settings.clone();
                }
                if is_new {
                    self.state.set_account(Account { source: source.clone(), key: key.clone(), url: None });
                    self.save()?;
                }
                if url.is_none() {
                    url = Some(applicant.register(self.invitation.as_ref(), self.agree_tos).await?);
                }
                self.state.set_account(Account { source, key, url: url.clone() });
                self.save()?;
                url.unwrap_or_default()
            }
        };
        let builder = instant_acme::Account::builder_with_http(Box::new(ca.clone()));
        Ok(builder.from_parts(url, pkcs8.expose().into(), ca.url.clone()).await?)
    }

    fn install(&mut self, credential: &Credential) -> Result<Issued> {
        let Enrolment { chain, key, .. } = self.files;
        let record = Issued {
            source: self.settings.source.clone(),
            key_sha256: key_sha256(credential.key().public_key()),
            issued: Time(SystemTime::now()),
            expires: Time(credential.expires()),
            exec_pending: self.settings.exec.is_some(),
        };
        let in_place = [chain, key].map(|path| files::read_public_key(path).ok().map(|key| key_sha256(&key)));
        self.state.certificates.retain(|old| in_place.iter().flatten().any(|key| *key == old.key_sha256));
        self.state.certificates.push(record.clone());
        (self.state.settings, self.state.retry_at) = (self.settings.clone(), None);
        self.save()?;
        credential.save(chain, key, IfExists::Replace)?;
        Ok(record)
    }
}
