//! When to renew, when to ask the CA for advice, and when to try again. All of it scales with the lifetime.

use std::time::{Duration, SystemTime};

use http::Method;
use hyper::body::Bytes;
use instant_acme::{CertificateIdentifier, RenewalInfo};
use kemward_pki::Credential;

use super::error::Result;
use super::state::Issued;
use super::transport::{Ca, request, retry_after};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const SHORTEST_WAIT: Duration = Duration::from_millis(500);

/// ACME Renewal Information (ARI, RFC 9773).
#[derive(Clone, Copy)]
pub(super) struct Advice {
    start: SystemTime,
    length: Duration,
    ask_after: Option<Duration>,
}

/// The name of a certificate in ARI, if the CA has that.
pub(super) fn identifier(ca: &Ca, credential: &Credential) -> Option<CertificateIdentifier<'static>> {
    let (authority_key_id, serial) =
        credential.renewal_id().filter(|_| ca.directory.renewal_info.is_some())?;
    Some(CertificateIdentifier::new(authority_key_id.into(), serial.into()))
}

/// An answer that is malformed counts as no advice (RFC 9773, section 4.2).
pub(super) async fn ask(ca: &Ca, credential: &Credential) -> Result<Option<Advice>> {
    let (Some(base), Some(id)) = (&ca.directory.renewal_info, identifier(ca, credential)) else {
        return Ok(None);
    };
    let url = format!("{}/{id}", base.trim_end_matches('/'));
    let response = ca.send(request(Method::GET, &url, Bytes::new())?).await?;
    Ok(serde_json::from_slice(response.body()).ok().and_then(|RenewalInfo { suggested_window, .. }| {
        let [start, end] = [suggested_window.start, suggested_window.end].map(SystemTime::from);
        Some(Advice { start, length: end.duration_since(start).ok()?, ask_after: retry_after(&response) })
    }))
}

/// The jitter comes from the certificate's key, so every run and every process finds the same time.
pub(super) fn due(certificate: &Issued, advice: Option<Advice>) -> SystemTime {
    let bits = certificate.key_sha256.get(..8).and_then(|digits| u32::from_str_radix(digits, 16).ok());
    let jitter = fraction(bits.unwrap_or_default());
    let at = |share| certificate.issued.0 + certificate.lifetime().mul_f64(share);
    match advice {
        // Whatever the CA says, some time is left for retries.
        Some(Advice { start, length, .. }) => (start + length.mul_f64(jitter)).min(at(0.9)),
        None => at(2.0 / 3.0 - jitter / 30.0),
    }
}

/// How long until the CA is asked for advice again.
pub(super) fn between_checks(lifetime: Duration, advice: Option<Advice>) -> Duration {
    let asked = advice.and_then(|advice| advice.ask_after).unwrap_or(6 * HOUR);
    asked.max(MINUTE).min(lifetime / 10).max(SHORTEST_WAIT)
}

/// How long to wait after this many failures in a row.
pub(super) fn back_off(lifetime: Duration, failures: u32) -> Duration {
    let first = (lifetime / 100).clamp(SHORTEST_WAIT, MINUTE);
    let longest = (lifetime / 20).clamp(2 * SHORTEST_WAIT, HOUR);
    let jitter = fraction(kemward_crypto::random::array().map_or(0, u32::from_be_bytes));
    (first * (1 << failures.saturating_sub(1).min(16))).min(longest).mul_f64(1.0 - jitter / 2.0)
}

fn fraction(bits: u32) -> f64 {
    f64::from(bits) / f64::from(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::super::state::{Source, Time};
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn renewal_is_due_within_the_advised_window_or_else_just_before_two_thirds() {
        let range = |window: Option<(u64, u64)>| {
            ["00000000", "ffffffff"].map(|key| {
                let source = Source { directory: String::new(), key_id: None };
                let (issued, expires) = (Time(at(1000)), Time(at(1060)));
                let certificate =
                    Issued { source, key_sha256: key.into(), issued, expires, exec_pending: false };
                let advice = window.map(|(start, length)| Advice {
                    start: at(start),
                    length: Duration::from_secs(length),
                    ask_after: None,
                });
                due(&certificate, advice).duration_since(at(0)).unwrap().as_secs_f64().round() as u64
            })
        };
        assert_eq!(range(None), [1040, 1038]);
        assert_eq!(range(Some((1010, 10))), [1010, 1020]);
        assert_eq!(range(Some((1050, 1000))), [1050, 1054]);
    }

    #[test]
    fn waits_grow_and_scale_with_the_lifetime() {
        let week = 168 * HOUR;
        for (lifetime, failures, longest) in
            [(week, 1, 60.0), (week, 3, 240.0), (week, u32::MAX, 3600.0), (MINUTE, 1, 0.6), (MINUTE, 9, 3.0)]
        {
            let waits: Vec<_> = (0..20).map(|_| back_off(lifetime, failures).as_secs_f64()).collect();
            assert!(waits.iter().all(|wait| (longest / 2.0..=longest).contains(wait)), "{waits:?}");
            assert!(waits.iter().any(|wait| *wait != waits[0]));
        }
        let advice = |ask_after| Some(Advice { start: at(0), length: HOUR, ask_after: Some(ask_after) });
        assert_eq!(between_checks(week, None), 6 * HOUR);
        assert_eq!(between_checks(week, advice(HOUR)), HOUR);
        assert_eq!(between_checks(week, advice(Duration::ZERO)), MINUTE);
        assert_eq!(between_checks(MINUTE, advice(HOUR)), MINUTE / 10);
    }
}
