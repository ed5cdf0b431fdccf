//! One order, from its names to a chain that has been checked (RFC 8555, section 7.4).

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use hyper::body::Bytes;
use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, ChallengeStatus, ChallengeType, Identifier,
    NewOrder, Order, OrderStatus, RetryPolicy,
};
use kemward_crypto::PrivateKey;
use kemward_pki::Credential;
use kemward_pki::ca::SigningRequest;

use super::challenge::Responder;
use super::error::{Error, HTTP_01_HINT, Result, unexpected};
use super::state::Settings;

const POLLING: RetryPolicy = RetryPolicy::new()
    .initial_delay(Duration::from_millis(100))
    .backoff(1.5)
    .timeout(Duration::from_secs(120));
/// A certificate that starts this soon is waited for, since the CA's clock may be a little ahead.
const MAX_SKEW: Duration = Duration::from_secs(60);

/// Gets a certificate for a new key. `replaces` tells the CA which one it follows (RFC 9773, section 5).
pub(super) async fn obtain(
    account: &Account,
    settings: &Settings,
    replaces: Option<CertificateIdentifier<'static>>,
) -> Result<Credential> {
    let key = PrivateKey::generate(settings.algorithm()?).map_err(Error::new)?;
    let request = SigningRequest::without_subject(&settings.names, &key)?;
    let mut order = place(account, &settings.names, replaces).await?;
    if order.state().status != OrderStatus::Ready {
        validate(&mut order, settings.http_listen).await?;
    }
    order.finalize_csr(request.der()).await?;
    let chain = match order.state().status {
        OrderStatus::Valid => order.certificate().await?.unwrap_or_default(),
        _ => order.poll_certificate(&POLLING).await?,
    };
    accept(&chain, key, &settings.names).await.map_err(|cause| {
        Error::new(format_args!(
            "the CA sent a certificate that cannot be used, so it was not written: {cause}"
        ))
    })
}

async fn place(
    account: &Account,
    names: &[String],
    replaces: Option<CertificateIdentifier<'static>>,
) -> Result<Order> {
    // ACME has no type for a URI. `ca serve` goes by the value.
    let identify =
        |name: &String| name.parse().map_or_else(|_| Identifier::Dns(name.clone()), Identifier::Ip);
    let identifiers: Vec<_> = names.iter().map(identify).collect();
    if let Some(old) = replaces {
        // After a kill the CA may count the old certificate as replaced, and it still takes a plain order.
        match account.new_order(&NewOrder::new(&identifiers).replaces(old)).await.map_err(Error::from) {
            Err(error) if error.retry_at.is_none() => {}
            placed => return placed,
        }
    }
    Ok(account.new_order(&NewOrder::new(&identifiers)).await?)
}

async fn validate(order: &mut Order, http_listen: Option<SocketAddr>) -> Result {
    let mut answers = HashMap::new();
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status == AuthorizationStatus::Pending {
            let name = authorization.identifier().to_string();
            let challenge = authorization.challenge(ChallengeType::Http01).ok_or_else(|| {
                Error::new(format_args!("the CA offers no http-01 challenge for {name}"))
                    .with_hint("a public CA wants dns-01 for a wildcard, which Kemward lacks; list each name")
            })?;
            let answer = Bytes::copy_from_slice(challenge.key_authorization().as_str().as_bytes());
            answers.insert(challenge.token.clone(), answer);
        }
    }
    if answers.is_empty() {
        return wait_until_ready(order).await;
    }
    let address = http_listen.ok_or_else(|| {
        Error::new("the CA wants proof that this machine holds the names").with_hint(
            "pass --http-listen '[::]:80' to `kemward cert enroll`, to answer its http-01 challenges",
        )
    })?;
    let responder = Responder::bind(address).await?;
    let validation = async {
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            let is_pending = authorization.status == AuthorizationStatus::Pending;
            let challenge = authorization.challenge(ChallengeType::Http01);
            if let Some(mut challenge) =
                challenge.filter(|it| is_pending && it.status == ChallengeStatus::Pending)
            {
                challenge.set_ready().await?;
            }
        }
        wait_until_ready(order).await
    };
    tokio::select! {
        never = responder.serve(answers) => match never {},
        outcome = validation => outcome,
    }
}

async fn wait_until_ready(order: &mut Order) -> Result {
    let error = match order.poll_ready(&POLLING).await {
        Ok(OrderStatus::Ready) => return Ok(()),
        Ok(_) => unexpected("the order is invalid, with no reason given"),
        Err(error @ instant_acme::Error::Api(_)) => error.into(),
        Err(error) => return Err(error.into()),
    };
    // The reason is in the challenge that failed.
    let mut authorizations = order.authorizations();
    while let Some(Ok(mut authorization)) = authorizations.next().await {
        let challenges = authorization.refresh().await.into_iter().flat_map(|state| &state.challenges);
        if let Some(problem) = challenges.filter_map(|challenge| challenge.error.clone()).next() {
            let (name, cause) = (authorization.identifier(), Error::from(problem));
            return Err(Error::new(format_args!("{name} was not validated: {cause}")).with_hint(HTTP_01_HINT));
        }
    }
    Err(error)
}

/// Takes a chain only if it is for this key and exactly these names, and holds now.
async fn accept(chain: &str, key: PrivateKey, names: &[String]) -> Result<Credential> {
    let credential = Credential::from_issued(chain, key)?;
    if !has_names(&credential, names) {
        let (held, asked) = (credential.names().join(", "), names.join(", "));
        return Err(Error::new(format_args!("it is for [{held}], and the order was for [{asked}]")));
    }
    if let Ok(wait) = credential.starts().duration_since(SystemTime::now())
        && wait <= MAX_SKEW
    {
        tokio::time::sleep(wait).await;
    }
    credential.check_dates(SystemTime::now())?;
    Ok(credential)
}

pub(super) fn has_names(credential: &Credential, names: &[String]) -> bool {
    BTreeSet::from_iter(credential.names()) == BTreeSet::from_iter(names)
}

#[cfg(test)]
mod tests {
    use base64ct::{Base64, Encoding};
    use kemward_crypto::KeyAlgorithm;
    use kemward_pki::ca::{Authority, Leaf, Options};

    use super::*;

    #[tokio::test]
    async fn a_chain_is_taken_only_for_its_key_its_names_and_the_present() {
        let authority = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap();
        let [key, other] = [(); 2].map(|()| PrivateKey::generate(KeyAlgorithm::P256).unwrap());
        let names = ["a.example".to_owned(), "::1".to_owned()];
        let verdict = async |leaf: Leaf, certified: &PrivateKey, damage: u8| {
            let mut chain: Vec<_> = authority
                .certify(&leaf, certified.public_key())
                .unwrap()
                .iter()
                .map(|der| der.to_vec())
                .collect();
            *chain[0].last_mut().unwrap() ^= damage;
            let block = |der: &Vec<u8>| {
                format!(
                    "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
                    Base64::encode_string(der)
                )
            };
            let taken = accept(&String::from_iter(chain.iter().map(block)), key.clone(), &names).await;
            taken.map_or_else(|error| error.to_string(), |_| "taken".into())
        };
        let (now, second) = (SystemTime::now(), Duration::from_secs(1));
        let right = || Leaf::server(["::1", "A.example"]);
        for (leaf, certified, damage, expected) in [
            (right(), &key, 0, "taken"),
            (right().validity(now + second, now + 999 * second), &key, 0, "taken"),
            (right(), &other, 0, "does not match"),
            (right(), &key, 1, "signature"),
            (Leaf::server(["a.example"]), &key, 0, "the order was for"),
            (Leaf::server(["a.example", "::1", "b.example"]), &key, 0, "the order was for"),
            (right().validity(now - 9 * second, now - 5 * second), &key, 0, "expired"),
            (right().validity(now + 900 * second, now + 999 * second), &key, 0, "valid"),
        ] {
            let found = verdict(leaf, certified, damage).await;
            assert!(found.contains(expected), "{expected}: {found}");
        }
    }
}
