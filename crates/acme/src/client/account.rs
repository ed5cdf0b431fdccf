//! Makes the account at the CA (RFC 8555, section 7.3).
//!
//! instant-acme binds an invitation only to a key that it makes during the call. A kill would then spend the invitation
//! on a key that was never saved, so this one request is signed here.

use std::path::Path;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use base64ct::{Base64UrlUnpadded, Encoding};
use http::{Method, Response};
use hyper::body::Bytes;
use kemward_crypto::{Hash, HmacKey, Secret};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::error::{Error, Result, unexpected};
use super::state::{SecretText, read_text};
use super::transport::{Ca, refusal, request};

const MAX_BAD_NONCES: u32 = 10;

/// An external account binding (EAB), as `ca invite` writes it.
pub(super) struct Invitation {
    pub key_id: String,
    key: HmacKey,
}

impl Invitation {
    pub fn load(path: &Path) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Fields {
            key_id: String,
            hmac_key: SecretText,
        }
        let unusable = |cause: &str| {
            Error::new(format_args!("{} is not an invitation: {cause}", path.display())).with_hint(
                r#"it looks like {"key_id": "...", "hmac_key": "..."}, as from `kemward ca invite`"#,
            )
        };
        let Fields { key_id, hmac_key } = serde_json::from_str(&read_text(path)?.0).map_err(|error| {
            // The parser's message about a value could quote the key. One about syntax quotes nothing.
            match error.is_data() {
                true => unusable("it must have the strings key_id and hmac_key, once each"),
                false => unusable(&format!("it is not JSON ({error})")),
            }
        })?;
        // Some CAs show their EAB keys in plain base64.
        let letters = hmac_key.0.trim().trim_end_matches('=').chars().map(|letter| match letter {
            '+' => '-',
            '/' => '_',
            letter => letter,
        });
        let key = decode(&Zeroizing::new(String::from_iter(letters))).filter(|key| !key.expose().is_empty());
        let key = key.ok_or_else(|| unusable("its hmac_key is not base64url"))?;
        Ok(Self { key_id: key_id.trim().into(), key: HmacKey::new(Hash::Sha256, key.expose()) })
    }
}

pub(super) fn decode(text: &str) -> Option<Secret> {
    Base64UrlUnpadded::decode_vec(text).ok().map(Secret::from)
}

pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    Base64UrlUnpadded::encode_string(bytes.as_ref())
}

/// A new account key, as PKCS#8 in base64url.
pub(super) fn generate_key() -> Result<SecretText> {
    Ok(SecretText(encode(EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).map_err(Error::new)?)))
}

/// An account's key, for requests that name the key and not the account.
pub(super) struct Applicant<'a> {
    ca: &'a Ca,
    key: EcdsaKeyPair,
}

impl<'a> Applicant<'a> {
    pub fn new(ca: &'a Ca, pkcs8: &Secret) -> Result<Self> {
        let key = EcdsaKeyPair::from_pkcs8(&ES256, pkcs8.expose());
        Ok(Self { ca, key: key.map_err(|_| Error::new("the account's key is damaged"))? })
    }

    /// The URL of the account that this key has already.
    pub async fn find(&self) -> Result<Option<String>> {
        match self.post(&json!({ "onlyReturnExisting": true })).await {
            Err(error) if error.is_problem("accountDoesNotExist") => Ok(None),
            found => found.map(Some),
        }
    }

    /// Returns the new account's URL.
    pub async fn register(&self, invitation: Option<&Invitation>, agrees: bool) -> Result<String> {
        let mut payload = json!({ "termsOfServiceAgreed": agrees });
        if let Some(Invitation { key_id, key }) = invitation {
            let header = json!({ "alg": "HS256", "kid": key_id, "url": self.ca.directory.new_account });
            payload["externalAccountBinding"] =
                jws(&header, &self.jwk(), |input| Ok(encode(key.mac(input).expose())))?;
        }
        self.post(&payload).await
    }

    /// RFC 7518, section 6.2.1.
    fn jwk(&self) -> Value {
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        json!({ "crv": "P-256", "kty": "EC", "x": encode(x), "y": encode(y) })
    }

    async fn post(&self, payload: &Value) -> Result<String> {
        let (url, new_nonce) = (&self.ca.directory.new_account, &self.ca.directory.new_nonce);
        let mut response = self.ca.send(request(Method::HEAD, new_nonce, Bytes::new())?).await?;
        for _ in 0..MAX_BAD_NONCES {
            let nonce = header(&response, "Replay-Nonce")?;
            let protected = json!({ "alg": "ES256", "jwk": self.jwk(), "nonce": nonce, "url": url });
            let sign =
                |input: &[u8]| self.key.sign(&SystemRandom::new(), input).map(encode).map_err(Error::new);
            let body = jws(&protected, payload, sign)?.to_string();
            response = self.ca.send(request(Method::POST, url, body.into())?).await?;
            if response.status().is_success() {
                return header(&response, "Location").map(Into::into);
            }
            if !refusal(&response).is_problem("badNonce") {
                break;
            }
        }
        Err(refusal(&response))
    }
}

fn header<'a>(response: &'a Response<Bytes>, name: &str) -> Result<&'a str> {
    let value = response.headers().get(name).and_then(|value| value.to_str().ok());
    value.ok_or_else(|| unexpected(format_args!("HTTP {} has no {name} header", response.status())))
}

/// RFC 7515, section 7.2.2.
fn jws(header: &Value, payload: &Value, sign: impl FnOnce(&[u8]) -> Result<String>) -> Result<Value> {
    let [protected, payload] = [header, payload].map(|part| encode(part.to_string()));
    let signature = sign(format!("{protected}.{payload}").as_bytes())?;
    Ok(json!({ "protected": protected, "payload": payload, "signature": signature }))
}
