//! The operator's side of accounts: inviting, listing and withdrawing. None of it needs a key or a running server.

use std::path::Path;
use std::time::{Duration, SystemTime};

use kemward_crypto::{Secret, random};
use kemward_pki::ca::{Reason, Registry};
use kemward_pki::files::IfExists;
use serde::Serialize;
use zeroize::Zeroizing;

use super::store::{self, Account, Holding, Status, Store};
use super::{Error, Grant, jws};

/// As long as a CRL lists an expired certificate.
const EXPIRED_DAYS: u64 = 90;

/// The invitations and accounts of the authority in a folder.
#[derive(Debug)]
pub struct Accounts {
    store: Store,
    registry: Registry,
}

/// Where an invitation, or the account that it made, stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The invitation can be used until this time.
    Invited(SystemTime),
    /// The invitation was not used in time.
    Expired,
    /// The account can order certificates.
    Active,
    /// The account's holder closed it.
    Deactivated,
    /// The operator closed it.
    Withdrawn,
}

/// An invitation, or the account that it made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The invitation's `key_id`, which also ends the account's URL.
    pub id: String,
    /// Where it stands.
    pub state: State,
    /// What it allows.
    pub grant: Grant,
    /// When the invitation was made.
    pub invited: SystemTime,
    /// The contact URLs that the client gave. Nobody has checked them.
    pub contact: Vec<String>,
}

#[derive(Serialize)]
struct Invitation<'a> {
    key_id: &'a str,
    hmac_key: &'a str,
    #[serde(flatten)]
    grant: &'a Grant,
    expires: String,
}

impl Accounts {
    /// Opens the records in an authority's folder.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { registry: Registry::open(&dir)?, store: Store::at(dir.as_ref()) })
    }

    /// Writes an invitation to the new file `out`. It can make one account, within `valid_for`.
    pub fn invite(&self, mut grant: Grant, valid_for: Duration, out: &Path) -> Result<Summary, Error> {
        self.registry.check_not_own_file(out)?;
        grant.names = self.registry.check_names(&grant.names)?;
        let (invited, last) = (store::now(), store::seconds(self.registry.expiry()?));
        if grant.seconds == 0 || valid_for.as_secs() == 0 {
            return Err(Error::Setting(
                "an invitation and its certificates must last a second or more".into(),
            ));
        }
        if invited.saturating_add(grant.seconds) > last {
            return Err(Error::Setting(format!(
                "the certificates would outlive their authority, which expires at {}; ask for a shorter lifetime",
                store::date(last)
            )));
        }
        let (id, hmac_key) = (hex::encode(random::array::<16>()?), new_hmac_key()?);
        let expires = invited.saturating_add(valid_for.as_secs());
        // The file comes first, so that a failure leaves no open invitation that nobody holds.
        let file =
            Invitation { key_id: &id, hmac_key: &hmac_key, grant: &grant, expires: store::date(expires) };
        store::write_json(out, &file, IfExists::Fail)?;
        let account =
            Account { grant, invited, status: Status::Invited { hmac_key, expires }, contact: vec![] };
        self.store.lock().and_then(|_lock| self.store.accounts().write(&id, &account)).inspect_err(|_| {
            let _ = std::fs::remove_file(out);
        })?;
        Ok(summary(id, account))
    }

    /// Every invitation and account, the oldest first, and the fault of each record that cannot be read.
    pub fn list(&self) -> Result<(Vec<Summary>, Vec<Error>), Error> {
        let (records, mut found, mut damaged) = (self.store.accounts(), Vec::new(), Vec::new());
        for id in records.names()? {
            match records.read(&id) {
                Ok(account) => found.extend(account.map(|account| summary(id, account))),
                Err(error) => damaged.push(error),
            }
        }
        found.sort_by_key(|summary| summary.invited);
        Ok((found, damaged))
    }

    /// Closes an invitation or an account for good. Its certificates stay valid: see [`Accounts::revoke_certificates`].
    pub fn withdraw(&self, id: &str) -> Result<Summary, Error> {
        let _lock = self.store.lock()?;
        let mut account = self.account(id)?;
        account.status = Status::Withdrawn { key: account.status.key().cloned() };
        self.store.accounts().write(id, &account)?;
        Ok(summary(id.into(), account))
    }

    /// Revokes an account's certificates, but for those that expired long ago. Returns the serial numbers that this call revoked.
    pub fn revoke_certificates(&self, id: &str, reason: Reason) -> Result<Vec<String>, Error> {
        self.account(id)?;
        let (held, mut revoked, mut failure) = (self.store.certificates(id), Vec::new(), None);
        // A connection outlives the certificate that it was opened with, and only that one's revocation closes it.
        let since = store::now().saturating_sub(EXPIRED_DAYS * super::DAY.as_secs());
        let expiry =
            |serial: &str| held.read::<Holding>(serial).ok().flatten().map_or(u64::MAX, |it| it.expires);
        let mut serials = Vec::from_iter(held.names()?.into_iter().map(|serial| (expiry(&serial), serial)));
        // The newest go first, so that a CRL that is signed meanwhile has those that still work.
        serials.sort();
        for (_, serial) in serials.into_iter().rev().take_while(|(expires, _)| *expires >= since) {
            match self.registry.revoke_serial(&serial, reason) {
                Ok((_, is_new)) => revoked.extend(is_new.then_some(serial)),
                // One bad record must not spare the other certificates.
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(revoked), |error| Err(error.into()))
    }

    fn account(&self, id: &str) -> Result<Account, Error> {
        let unknown = || Error::Setting(format!("no invitation or account has the ID {id:?}"));
        self.store.accounts().read(id)?.ok_or_else(unknown)
    }
}

/// A key that began with a hyphen would pass for a flag on a client's command line.
fn new_hmac_key() -> Result<Zeroizing<String>, Error> {
    loop {
        let key = Zeroizing::new(jws::encode(Secret::random(32)?.expose()));
        if !key.starts_with('-') {
            return Ok(key);
        }
    }
}

fn summary(id: String, Account { grant, invited, status, contact }: Account) -> Summary {
    let state = match status {
        Status::Invited { expires, .. } if expires < store::now() => State::Expired,
        Status::Invited { expires, .. } => State::Invited(store::time(expires)),
        Status::Valid { .. } => State::Active,
        Status::Deactivated { .. } => State::Deactivated,
        Status::Withdrawn { .. } => State::Withdrawn,
    };
    Summary { id, state, grant, invited: store::time(invited), contact }
}
