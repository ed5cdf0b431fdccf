//! Issued certificates: their download and revocation (RFC 8555, sections 7.4.2 and 7.6), and their renewal (RFC 9773).

use std::ops::Range;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::RETRY_AFTER;
use kemward_pki::ca::{Issued, Reason, Record};
use serde::Deserialize;
use serde_json::json;

use super::jws;
use super::problem::{Problem, Result, bare, json_reply, reply, with};
use super::service::{Service, Signed};
use super::store::Holding;

const HOUR: Duration = Duration::from_secs(60 * 60);
/// RFC 5280, section 4.1.2.2, with the zero that keeps a number positive.
const MAX_SERIAL: usize = 21;

impl Service {
    fn holding(&self, account: &str, serial: &str) -> Result<Option<Holding>> {
        Ok(self.store.certificates(account).read(serial)?)
    }

    fn issued(&self, serial: &str) -> Result<Issued> {
        let serial = hex::decode(serial).ok().filter(|serial| (1..=MAX_SERIAL).contains(&serial.len()));
        let found = serial.map(|serial| self.issuer.registry.find(&serial)).transpose()?;
        found.flatten().ok_or_else(|| Problem::not_found("certificate"))
    }

    /// Finds a certificate by the identifier of RFC 9773, section 4.1.
    fn identified(&self, id: &str) -> Result<Issued> {
        let (key_id, serial) = parse_id(id)?;
        let found = Some(self.issued(&serial)?).filter(|issued| issued.authority_key_id == key_id);
        found.ok_or_else(|| Problem::not_found("certificate"))
    }

    pub fn download(&self, request: &Signed, serial: &str) -> Result {
        self.holding(request.account()?.0, serial)?.ok_or_else(|| Problem::not_found("certificate"))?;
        Ok(reply(StatusCode::OK, "application/pem-certificate-chain", self.issued(serial)?.pem()?))
    }

    pub fn revoke(&self, request: &Signed) -> Result {
        #[derive(Deserialize)]
        struct Revoke {
            certificate: String,
            reason: Option<i64>,
        }
        let asked: Revoke = request.json()?;
        let reason = match asked.reason {
            None | Some(0) => Reason::UNSPECIFIED,
            Some(1) => Reason::KEY_COMPROMISE,
            Some(4) => Reason::SUPERSEDED,
            Some(5) => Reason::CESSATION,
            _ => return Err(Problem::new("badRevocationReason", "the reason must be 0, 1, 4 or 5")),
        };
        let der = jws::decode(&asked.certificate)?.into();
        let serial = Record::of_leaf(&der).map_err(Problem::malformed)?.serial;
        // Anyone can make a certificate with their own key and another's serial number, so only the record counts.
        let issued = Some(self.issued(&serial)?).filter(|issued| issued.chain[0] == der);
        let issued = issued.ok_or_else(|| Problem::not_found("certificate"))?;
        let (may, who) = match request.account() {
            Ok((id, _)) => (self.holding(id, &serial)?.is_some(), format!("account {id}")),
            Err(_) => (issued.public_key()? == request.key, "its own key".into()),
        };
        if !may {
            let detail = "only the account that ordered a certificate, or its own key, may revoke it";
            return Err(Problem::unauthorized(detail));
        }
        if !self.issuer.registry.revoke_serial(&serial, reason)?.1 {
            return Err(Problem::new("alreadyRevoked", "the certificate is revoked already"));
        }
        tracing::info!("revoked {serial} ({reason}) at the request of {who}");
        Ok(bare(StatusCode::OK))
    }

    pub fn renewal_info(&self, id: &str) -> Result {
        let issued = self.identified(id)?;
        let Range { start, end } = renewal_window(&issued);
        let [start, end] = [start, end].map(|time| humantime::format_rfc3339_millis(time).to_string());
        let reply = json_reply(StatusCode::OK, &json!({ "suggestedWindow": { "start": start, "end": end } }));
        let again = (lifetime(&issued) / 10).clamp(Duration::from_secs(1), HOUR);
        Ok(with(reply, RETRY_AFTER, &again.as_secs().to_string()))
    }

    /// RFC 9773, section 5.
    pub fn check_replaceable(&self, account: &str, id: &str, names: &[String]) -> Result<()> {
        let Record { serial, names: old_names, .. } = self.identified(id)?.record;
        match self.holding(account, &serial)? {
            None => Err(Problem::unauthorized("the certificate in replaces is not this account's")),
            Some(_) if !names.iter().any(|name| old_names.contains(name)) => {
                Err(Problem::malformed("the certificate in replaces has none of the order's names"))
            }
            Some(Holding { replaced: true, .. }) => {
                let problem = Problem::new("alreadyReplaced", "another order has replaced that certificate");
                Err(problem.status(StatusCode::CONFLICT))
            }
            Some(_) => Ok(()),
        }
    }

    pub fn mark_replaced(&self, account: &str, id: &str) -> Result<()> {
        let (_, serial) = parse_id(id)?;
        let Some(holding) = self.holding(account, &serial)? else { return Ok(()) };
        Ok(self.store.certificates(account).write(&serial, &Holding { replaced: true, ..holding })?)
    }
}

/// Returns the authority key identifier, and the serial number in hexadecimal.
fn parse_id(id: &str) -> Result<(Vec<u8>, String)> {
    let malformed =
        || Problem::malformed("a certificate's identifier is two base64url values with a dot between");
    let (key_id, serial) = id.split_once('.').ok_or_else(malformed)?;
    Ok((jws::decode(key_id)?, hex::encode(jws::decode(serial)?)))
}

fn lifetime(issued: &Issued) -> Duration {
    issued.record.not_after.duration_since(issued.issued_at).unwrap_or_default()
}

/// From 60% to 70% of the lifetime, counted from issuance. A revoked certificate's window is over, so it is due now.
pub(super) fn renewal_window(issued: &Issued) -> Range<SystemTime> {
    let tenth = (lifetime(issued) / 10).max(Duration::from_millis(1));
    match issued.record.revocation {
        // The backdated start is in the past even for a client whose clock is behind.
        Some(_) => issued.record.not_before..issued.record.not_before + Duration::from_secs(1),
        None => issued.issued_at + 6 * tenth..issued.issued_at + 7 * tenth,
    }
}
