//! Orders and their authorizations (RFC 8555, sections 7.4 and 7.5). The grant decides, so there are no challenges.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::LOCATION;
use kemward_crypto::random;
use kemward_pki::ca::{Reason, Record, SigningRequest, canonical_name};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::account::check_own;
use super::grant::is_uri;
use super::problem::{Problem, Reply, Result, json_reply, with};
use super::service::{Service, Signed};
use super::store::{self, Holding};
use super::{Grant, jws};

const LIFETIME: Duration = Duration::from_secs(60 * 60);
/// An account's older orders are removed. Their certificates are not.
const MAX_ORDERS: usize = 300;
/// As many as a certificate takes.
const MAX_IDENTIFIERS: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
struct Identifier {
    r#type: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewOrder {
    identifiers: Vec<Identifier>,
    not_before: Option<String>,
    not_after: Option<String>,
    replaces: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Order {
    /// As the client wrote them, since clients compare the reply with what they sent.
    identifiers: Vec<Identifier>,
    expires: u64,
    replaces: Option<String>,
    /// The positions of the authorizations that the client gave up.
    deactivated: BTreeSet<usize>,
    serial: Option<String>,
}

impl Order {
    fn status(&self) -> &'static str {
        match self.serial {
            Some(_) => "valid",
            None if self.expires < store::now() || !self.deactivated.is_empty() => "invalid",
            None => "ready",
        }
    }

    fn describe(&self, request: &Signed, code: StatusCode, id: &str) -> Reply {
        let base = &request.base;
        let authorizations = (0..self.identifiers.len()).map(|at| format!("{base}/authorization/{id}/{at}"));
        let mut body = json!({
            "status": self.status(),
            "expires": store::date(self.expires),
            "identifiers": self.identifiers,
            "authorizations": Vec::from_iter(authorizations),
            "finalize": format!("{base}/order/{id}/finalize"),
        });
        if let Some(serial) = &self.serial {
            body["certificate"] = format!("{base}/certificate/{serial}").into();
        }
        if let Some(replaces) = &self.replaces {
            body["replaces"] = replaces.as_str().into();
        }
        with(json_reply(code, &body), LOCATION, &format!("{base}/order/{id}"))
    }
}

impl Service {
    pub fn new_order(&self, request: &Signed) -> Result {
        let ((owner, account), asked) = (request.account()?, request.json::<NewOrder>()?);
        if asked.not_before.is_some() || asked.not_after.is_some() {
            return Err(Problem::malformed(
                "the invitation sets the lifetime, so leave out notBefore and notAfter",
            ));
        }
        let names = granted_names(&account.grant, &asked.identifiers)?;
        refuse_own_names(&account.grant, &names, &self.port.names)?;
        if let Some(replaces) = &asked.replaces {
            self.check_replaceable(owner, replaces, &names)?;
        }
        (self.orders.take(owner.into()))
            .map_err(|wait| Problem::rate_limited("this account places too many orders", wait))?;

        let (orders, now) = (self.store.orders(owner), SystemTime::now());
        let (earlier, oldest) = (orders.names()?, id_prefix(now - LIFETIME));
        let excess = (earlier.len() + 1).saturating_sub(MAX_ORDERS);
        earlier[..earlier.partition_point(|id| *id < oldest).max(excess)]
            .iter()
            .for_each(|id| orders.remove(id));

        let id = id_prefix(now) + &hex::encode(random::array::<12>()?);
        let order = Order {
            identifiers: asked.identifiers,
            expires: store::seconds(now + LIFETIME),
            replaces: asked.replaces,
            deactivated: BTreeSet::new(),
            serial: None,
        };
        orders.write(&id, &order)?;
        Ok(order.describe(request, StatusCode::CREATED, &id))
    }

    /// An order is looked for among the signer's own, so no account can see another's.
    fn order(&self, request: &Signed, id: &str) -> Result<Order> {
        self.store.orders(request.account()?.0).read(id)?.ok_or_else(|| Problem::not_found("order"))
    }

    pub fn get_order(&self, request: &Signed, id: &str) -> Result {
        Ok(self.order(request, id)?.describe(request, StatusCode::OK, id))
    }

    pub fn list_orders(&self, request: &Signed, owner: &str) -> Result {
        check_own(request, owner)?;
        let mut ids = self.store.orders(owner).names()?;
        ids.retain(|id| self.order(request, id).is_ok_and(|order| order.status() != "invalid"));
        let urls = Vec::from_iter(ids.iter().map(|id| format!("{}/order/{id}", request.base)));
        Ok(json_reply(StatusCode::OK, &json!({ "orders": urls })))
    }

    pub fn authorization(&self, request: &Signed, id: &str, index: &str) -> Result {
        let mut order = self.order(request, id)?;
        let at = index.parse().ok().filter(|at| *at < order.identifiers.len());
        let at = at.ok_or_else(|| Problem::not_found("authorization"))?;
        if !request.payload.is_empty() && request.json::<serde_json::Value>()?["status"] == "deactivated" {
            let _turn = self.busy_orders.take(id.into()).ok_or_else(|| not_ready("processing"))?;
            order = self.order(request, id)?;
            order.deactivated.insert(at);
            self.store.orders(request.account()?.0).write(id, &order)?;
        }
        let status = match order.deactivated.contains(&at) {
            true => "deactivated",
            false if order.expires < store::now() => "expired",
            false => "valid",
        };
        let mut body = json!({
            "status": status,
            "expires": store::date(order.expires),
            "identifier": order.identifiers[at],
            "challenges": [],
        });
        if let Some(parent) = order.identifiers[at].value.strip_prefix("*.") {
            (body["identifier"]["value"], body["wildcard"]) = (parent.into(), true.into());
        }
        Ok(json_reply(StatusCode::OK, &body))
    }

    /// The client hears of a certificate only after all its records are on disk. A kill before that leaves the
    /// order ready, and at most a certificate that nobody has received.
    pub fn finalize(&self, request: &Signed, id: &str) -> Result {
        #[derive(Deserialize)]
        struct Finalize {
            csr: String,
        }
        let (owner, account) = request.account()?;
        self.order(request, id)?;
        let _turn = self.busy_orders.take(id.into()).ok_or_else(|| not_ready("processing"))?;
        let mut order = self.order(request, id)?;
        if order.status() != "ready" {
            return Err(not_ready(order.status()));
        }
        let csr =
            SigningRequest::from_der(&jws::decode(&request.json::<Finalize>()?.csr)?).map_err(bad_csr)?;
        let names = names_to_certify(&account.grant, &order, &csr)?;
        // The server may have been given another name since the order was made.
        refuse_own_names(&account.grant, &names, &self.port.names)?;
        // Section 11.1.
        if self.store.account_with(csr.public_key())?.is_some() {
            return Err(bad_csr("the CSR's key is an account's key; make a new key for the certificate"));
        }
        if self.issuer.registry.is_compromised(csr.public_key())? {
            return Err(bad_csr("the CSR's key was revoked as compromised; make a new key"));
        }

        let (authority, _) = self.issuer.current()?;
        let leaf = account.grant.role.leaf(&names).lifetime(self.issuer.fitting(account.grant.lifetime())?);
        let Record { serial, not_after, .. } =
            Record::of_leaf(&authority.certify(&leaf, csr.public_key())?[0])?;
        let expires = store::seconds(not_after);
        self.store.certificates(owner).write(&serial, &Holding { expires, replaced: false })?;
        // A withdrawal changes the account and then reads its certificates, so either it sees this one or this sees it.
        if let Err(problem) = self.reread(request) {
            self.issuer.registry.revoke_serial(&serial, Reason::CESSATION)?;
            return Err(problem);
        }
        order.serial = Some(serial.clone());
        self.store.orders(owner).write(id, &order)?;
        if let Some(replaces) = &order.replaces {
            self.mark_replaced(owner, replaces)?;
        }
        let (names, until) = (names.join(", "), store::date(expires));
        tracing::info!("issued {serial} for {names} to account {owner}, valid until {until}");
        Ok(order.describe(request, StatusCode::OK, id))
    }
}

/// An order's ID starts with its time, so the old ones are found without reading any.
fn id_prefix(time: SystemTime) -> String {
    format!("{:012x}", time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis())
}

/// The canonical names of an order, if the grant covers them all.
///
/// The value alone decides what kind of name it is, since some clients send every name with the type `dns`.
fn granted_names(grant: &Grant, identifiers: &[Identifier]) -> Result<Vec<String>> {
    if !(1..=MAX_IDENTIFIERS).contains(&identifiers.len()) {
        return Err(Problem::malformed(format_args!("an order takes 1 to {MAX_IDENTIFIERS} identifiers")));
    }
    let granted = |Identifier { r#type, value }: &Identifier| {
        if !["dns", "ip", "uri"].contains(&r#type.as_str()) {
            return Err(Problem::new("unsupportedIdentifier", "an identifier's type must be dns, ip or uri"));
        }
        let name = canonical_name(value).map_err(|error| Problem::new("rejectedIdentifier", error))?;
        if grant.covers(&name) { Ok(name) } else { Err(not_granted(grant, &name)) }
    };
    identifiers.iter().map(granted).collect()
}

/// The CSR must have exactly the order's names. ACME has no standard identifier for a URI, so it may add granted ones.
fn names_to_certify(grant: &Grant, order: &Order, csr: &SigningRequest) -> Result<Vec<String>> {
    let mut names = granted_names(grant, &order.identifiers)?;
    if let Some(missing) = names.iter().find(|name| !csr.names().contains(name)) {
        return Err(bad_csr(format_args!("the CSR lacks {missing}, which the order has")));
    }
    for name in csr.names() {
        if !names.contains(name) {
            if !is_uri(name) || !grant.covers(name) {
                return Err(bad_csr(format_args!("the CSR has {name}, which the order lacks")));
            }
            names.push(name.clone());
        }
    }
    Ok(names)
}

fn refuse_own_names(grant: &Grant, names: &[String], own: &[String]) -> Result<()> {
    let Some(name) = grant.poses_as(names, own) else { return Ok(()) };
    let detail = format!("this certificate could pose as the CA at {name}, which a wildcard does not grant");
    Err(Problem::new("rejectedIdentifier", detail))
}

fn not_granted(grant: &Grant, name: &str) -> Problem {
    let detail = format!("the invitation does not grant {name}; it grants {}", grant.names.join(", "));
    Problem::new("rejectedIdentifier", detail)
}

fn not_ready(status: &str) -> Problem {
    Problem::new("orderNotReady", format_args!("the order is {status}")).status(StatusCode::FORBIDDEN)
}

fn bad_csr(detail: impl std::fmt::Display) -> Problem {
    Problem::new("badCSR", detail)
}
