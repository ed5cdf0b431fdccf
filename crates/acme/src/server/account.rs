//! Accounts (RFC 8555, section 7.3).

use http::StatusCode;
use http::header::LOCATION;
use kemward_crypto::PublicKey;
use serde::Deserialize;
use serde_json::json;
use zeroize::Zeroizing;

use super::jws::{self, Encoded, Jwk, Jws};
use super::problem::{Problem, Reply, Result, json_reply, with};
use super::service::{Service, Signed, check_valid};
use super::store::{self, Account, Status, encode_key};

const MAX_CONTACTS: usize = 10;
const MAX_CONTACT_LEN: usize = 320;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewAccount {
    contact: Option<Vec<String>>,
    only_return_existing: Option<bool>,
    external_account_binding: Option<Encoded>,
}

#[derive(Default, Deserialize)]
struct Update {
    contact: Option<Vec<String>>,
    status: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyChange {
    account: String,
    old_key: Jwk,
}

impl Service {
    pub fn new_account(&self, request: &Signed) -> Result {
        if request.account().is_ok() {
            return Err(Problem::malformed(
                "a request for an account must carry its key in jwk, and have no kid",
            ));
        }
        let asked: NewAccount = request.json()?;
        self.check_not_compromised(&request.key)?;
        let _lock = self.store.lock()?;
        // A client that lost the first reply gets its account, although the invitation is spent.
        if let Some((id, account)) = self.store.account_with(&request.key)? {
            check_valid(&account)?;
            return Ok(describe(request, StatusCode::OK, &id, &account));
        }
        if asked.only_return_existing == Some(true) {
            return Err(Problem::new("accountDoesNotExist", "no account has this key"));
        }
        let binding = asked.external_account_binding.ok_or_else(|| {
            let detail = "this CA needs an invitation (external account binding) from `kemward ca invite`";
            Problem::new("externalAccountRequired", detail)
        })?;
        let (id, mut account) = self.invitation(request, &Jws::new(binding)?)?;
        account.contact = checked_contact(asked.contact.unwrap_or_default())?;
        self.store.bind(&id, &mut account, &request.key)?;
        tracing::info!("account {id} accepted its invitation for {}", account.grant.names.join(", "));
        Ok(describe(request, StatusCode::CREATED, &id, &account))
    }

    /// The open invitation whose HMAC key vouches for the request's key (section 7.3.4).
    fn invitation(&self, request: &Signed, binding: &Jws) -> Result<(String, Account)> {
        let (Some(id), None) = (&binding.header.kid, &binding.header.nonce) else {
            return Err(Problem::malformed("an external account binding must have a kid, and no nonce"));
        };
        if binding.header.url != request.url {
            return Err(Problem::unauthorized("the external account binding is for another url"));
        }
        let refuse =
            |why: &str| Problem::unauthorized(format_args!("the invitation {why}; ask for a new one"));
        let account: Account =
            self.store.accounts().read(id)?.ok_or_else(|| refuse("is not from this CA"))?;
        let hmac_key = match &account.status {
            Status::Invited { expires, .. } if *expires < store::now() => return Err(refuse("has expired")),
            Status::Invited { hmac_key, .. } => Zeroizing::new(jws::decode(hmac_key)?),
            Status::Withdrawn { .. } => return Err(refuse("has been withdrawn")),
            _ => return Err(refuse("has been used with another account key")),
        };
        if hmac_key.len() < 32 {
            return Err(Problem::internal(format_args!(
                "the record of invitation {id} has lost its HMAC key"
            )));
        }
        match jws::parse::<Jwk>("the binding's key", &binding.verify_mac(&hmac_key)?)?.key()? == request.key {
            true => Ok((id.clone(), account)),
            false => Err(Problem::unauthorized("the external account binding is for another key")),
        }
    }

    pub fn update_account(&self, request: &Signed, id: &str) -> Result {
        check_own(request, id)?;
        let update = if request.payload.is_empty() { Update::default() } else { request.json()? };
        let deactivates = update.status.as_deref() == Some("deactivated");
        if update.contact.is_none() && !deactivates {
            return Ok(describe(request, StatusCode::OK, id, request.account()?.1));
        }
        let _lock = self.store.lock()?;
        let mut account = self.reread(request)?;
        if let Some(contact) = update.contact {
            account.contact = checked_contact(contact)?;
        }
        if deactivates {
            account.status = Status::Deactivated { key: encode_key(&request.key) };
        }
        self.store.accounts().write(id, &account)?;
        if deactivates {
            tracing::info!("account {id} deactivated itself");
        }
        Ok(describe(request, StatusCode::OK, id, &account))
    }

    /// Section 7.3.5: the old key signs a JWS in which the new key asks for the account.
    pub fn change_key(&self, request: &Signed) -> Result {
        let (id, _) = request.account()?;
        let inner = Jws::new(request.json()?)?;
        let (Some(jwk), None, None) = (&inner.header.jwk, &inner.header.kid, &inner.header.nonce) else {
            return Err(Problem::malformed("the inner JWS must have a jwk, and no kid or nonce"));
        };
        let new_key = jwk.key()?;
        let asked: KeyChange = jws::parse("the inner payload", &inner.verify(&new_key)?)?;
        if inner.header.url != request.url
            || self.account_id(&asked.account) != Some(id)
            || asked.old_key.key()? != request.key
        {
            return Err(Problem::malformed("the inner JWS names another url, account or old key"));
        }
        self.check_not_compromised(&new_key)?;
        let _lock = self.store.lock()?;
        let mut account = self.reread(request)?;
        if let Some((owner, _)) = self.store.account_with(&new_key)? {
            let problem =
                Problem::malformed("an account already has the new key").status(StatusCode::CONFLICT);
            return Err(problem.header(LOCATION, request.account_url(&owner)));
        }
        self.store.bind(id, &mut account, &new_key)?;
        self.store.forget_key(&request.key);
        tracing::info!("account {id} changed its key");
        Ok(describe(request, StatusCode::OK, id, &account))
    }

    fn check_not_compromised(&self, key: &PublicKey) -> Result<()> {
        match self.issuer.registry.is_compromised(key)? {
            true => Err(Problem::new("badPublicKey", "the key was revoked as compromised; make a new key")),
            false => Ok(()),
        }
    }

    /// The signer's account as it is now, since a withdrawal or another key may have come after the request did.
    pub fn reread(&self, request: &Signed) -> Result<Account> {
        let found = self.store.accounts().read::<Account>(request.account()?.0)?;
        let account = (found.filter(|account| account.status.key() == Some(&encode_key(&request.key))))
            .ok_or_else(|| Problem::unauthorized("the account no longer has this key"))?;
        check_valid(&account).map(|()| account)
    }
}

pub(super) fn check_own(request: &Signed, id: &str) -> Result<()> {
    match request.account()?.0 == id {
        true => Ok(()),
        false => Err(Problem::unauthorized("the URL is another account's")),
    }
}

fn checked_contact(contact: Vec<String>) -> Result<Vec<String>> {
    let is_plain =
        |url: &String| url.len() <= MAX_CONTACT_LEN && url.bytes().all(|byte| byte.is_ascii_graphic());
    match contact.len() <= MAX_CONTACTS && contact.iter().all(is_plain) {
        true => Ok(contact),
        false => Err(Problem::new(
            "invalidContact",
            format_args!("give up to {MAX_CONTACTS} URLs of up to {MAX_CONTACT_LEN} ASCII characters"),
        )),
    }
}

fn describe(request: &Signed, code: StatusCode, id: &str, account: &Account) -> Reply {
    let status = if matches!(account.status, Status::Valid { .. }) { "valid" } else { "deactivated" };
    let url = request.account_url(id);
    let body = json!({ "status": status, "contact": account.contact, "orders": format!("{url}/orders") });
    with(json_reply(code, &body), LOCATION, &url)
}
