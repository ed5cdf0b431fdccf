//! PKCS#12 files (RFC 7292).

mod ber;
mod protection;
mod write;

use std::collections::HashSet;
use std::path::Path;

use kemward_crypto::{PrivateKey, Secret};
use rustls_pki_types::CertificateDer;

use self::ber::{Value, Values};
use self::protection::{Budget, UNKNOWN_SCHEME};
pub(crate) use self::write::encode;
use super::blocks::{Bytes, PKCS12};
use super::{KeyFile, PassphraseSource};
use crate::Error;
use crate::x509::cert::Cert;
use crate::x509::tlv::{INTEGER, SEQUENCE};

const DAMAGED: &str = "the PKCS#12 file is damaged or cut short";
const WRONG_PASSPHRASE: &str = "the passphrase is wrong, or the PKCS#12 file is damaged";
const MAX_CERTIFICATES: usize = 1000;

const DATA: &str = "1.2.840.113549.1.7.1";
const ENCRYPTED_DATA: &str = "1.2.840.113549.1.7.6";
const BAG: &str = "1.2.840.113549.1.12.10.1.";

/// One thing that a file holds.
pub(crate) enum Entry<'a> {
    /// A private key as PKCS#8.
    Key(&'a [u8]),
    Certificate(&'a [u8]),
    Crl(&'a [u8]),
    /// A private key that needs a passphrase, when none was given.
    LockedKey,
    /// The same for a group of entries, which by custom are certificates.
    LockedCertificates,
    Other,
}

type Visit<'a> = &'a mut dyn FnMut(Entry<'_>) -> Result<(), String>;

/// Whether `bytes` start as a PKCS#12 file does, with a length of any form and then the version.
pub(super) fn is_start(bytes: &[u8]) -> bool {
    let [SEQUENCE, first @ ..=0x84, rest @ ..] = bytes else { return false };
    rest.get(usize::from(first.saturating_sub(0x80))..)
        .is_some_and(|rest| rest.starts_with(&[INTEGER, 1, 3, SEQUENCE]))
}

/// Whether a file is PKCS#12, by its extension or else by its contents. A pipe is left unread.
pub fn is_pkcs12(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["p12", "pfx"].iter().any(|known| found.eq_ignore_ascii_case(known)))
        || path.is_file() && super::labels(path).is_ok_and(|labels| labels == [PKCS12])
}

pub(crate) struct Store<'a> {
    /// The AuthenticatedSafe, which the MAC covers.
    safes: Bytes,
    mac: Option<Value<'a>>,
    /// The empty passphrase is tried after this one.
    passphrase: Option<Secret>,
    budget: Budget,
}

impl<'a> Store<'a> {
    pub fn parse(bytes: &'a [u8], passphrase: Option<Secret>) -> Result<Self, String> {
        let read = || {
            let mut fields = Values::new(bytes).tagged(SEQUENCE)?.children();
            fields.tagged(INTEGER)?;
            let (_, content) = typed(&mut fields).filter(|(kind, _)| kind == DATA)?;
            let mac = fields.tagged(SEQUENCE);
            fields.is_empty().then_some(Self {
                safes: content.octets()?,
                mac,
                passphrase,
                budget: Budget::new(),
            })
        };
        Ok(read().ok_or(DAMAGED)?)
    }

    /// Shows each entry to `visit`, up to any damage. This does not check the MAC.
    pub fn walk(&mut self, visit: Visit<'_>) -> Result<(), String> {
        let safes = self.safes.clone();
        let mut safes = Values::new(&safes).tagged(SEQUENCE).ok_or(DAMAGED)?.children();
        while !safes.is_empty() {
            match typed(&mut safes).ok_or(DAMAGED)? {
                (kind, content) if kind == DATA => {
                    self.walk_bags(&content.octets().ok_or(DAMAGED)?, visit)?
                }
                (kind, content) if kind == ENCRYPTED_DATA => {
                    match self.decrypt(encrypted_content(content).ok_or(DAMAGED)?)? {
                        Some(bags) => self.walk_bags(bags.expose(), visit)?,
                        None => visit(Entry::LockedCertificates)?,
                    }
                }
                _ => return Err(UNKNOWN_SCHEME.into()),
            }
        }
        Ok(())
    }

    fn walk_bags(&mut self, bytes: &[u8], visit: Visit<'_>) -> Result<(), String> {
        let mut bags = Values::new(bytes).tagged(SEQUENCE).ok_or(DAMAGED)?.children();
        while !bags.is_empty() {
            let (kind, bag) = typed(&mut bags).ok_or(DAMAGED)?;
            let inner =
                || typed(&mut Values::new(bag.whole)).and_then(|(_, value)| value.octets()).ok_or(DAMAGED);
            match kind.strip_prefix(BAG) {
                Some("1") => visit(Entry::Key(&bag.to_der().ok_or(DAMAGED)?))?,
                Some("2") => match self.decrypt(bag.children())? {
                    Some(key) => visit(Entry::Key(key.expose()))?,
                    None => visit(Entry::LockedKey)?,
                },
                Some("3") => visit(Entry::Certificate(&inner()?))?,
                Some("4") => visit(Entry::Crl(&inner()?))?,
                _ => visit(Entry::Other)?,
            }
        }
        Ok(())
    }

    /// Decrypts a scheme and its ciphertext. `None` if that needs a passphrase and none was given.
    fn decrypt(&mut self, mut fields: Values<'_>) -> Result<Option<Secret>, String> {
        let (scheme, ciphertext) =
            fields.tagged(SEQUENCE).zip(fields.take().and_then(Value::octets)).ok_or(DAMAGED)?;
        for passphrase in self.passphrase.clone().into_iter().chain([Secret::new(&[])]) {
            if let Some(plain) = self.budget.decrypt(scheme, &ciphertext, &passphrase)? {
                return Ok(Some(plain));
            }
        }
        self.passphrase.as_ref().map_or(Ok(None), |_| Err(WRONG_PASSPHRASE.into()))
    }

    fn has_right_mac(&mut self) -> Result<bool, String> {
        let passphrase = self.passphrase.clone().unwrap_or_else(|| Secret::new(&[]));
        self.mac.map_or(Ok(true), |mac| self.budget.verify(mac, &self.safes, &passphrase))
    }

    /// Checks the MAC and reads every entry. `None` if that needs a passphrase and none was given.
    fn contents(&mut self) -> Result<Option<Contents>, String> {
        if !self.has_right_mac()? {
            return self.passphrase.as_ref().map_or(Ok(None), |_| Err(WRONG_PASSPHRASE.into()));
        }
        let (mut found, mut is_locked) = (Contents::default(), false);
        self.walk(&mut |entry| {
            match entry {
                Entry::Key(_) if found.key.is_some() => {
                    return Err("it holds several private keys; copy the one to use with \
                         `keytool -importkeystore -srckeystore FILE -srcalias ALIAS -destkeystore NEW.p12`"
                        .into());
                }
                Entry::Key(der) => {
                    found.key = Some(PrivateKey::from_der(der).map_err(|error| error.to_string())?)
                }
                Entry::Certificate(_) if found.certificates.len() == MAX_CERTIFICATES => {
                    return Err(format!("it holds over {MAX_CERTIFICATES} certificates"));
                }
                Entry::Certificate(der) => found.certificates.push(der.to_vec().into()),
                Entry::LockedKey | Entry::LockedCertificates => is_locked = true,
                Entry::Crl(_) | Entry::Other => {}
            }
            Ok(())
        })?;
        Ok((!is_locked).then_some(found))
    }
}

/// What a credential needs of a file.
#[derive(Default)]
pub(super) struct Contents {
    pub certificates: Vec<CertificateDer<'static>>,
    pub key: Option<PrivateKey>,
}

impl Contents {
    /// `None` if the file is not PKCS#12. The passphrase is asked for only if the empty one does not open it.
    pub fn of(file: &KeyFile<'_>, source: &dyn PassphraseSource) -> Result<Option<Self>, Error> {
        let [block] = &file.blocks[..] else { return Ok(None) };
        let open = || {
            let mut store = Store::parse(block.contents()?, None)?;
            if let Some(found) = store.contents()? {
                return Ok(found);
            }
            store.passphrase = Some(source.passphrase(file.path)?);
            store.contents()?.ok_or_else(|| String::from(WRONG_PASSPHRASE))
        };
        (block.label == PKCS12).then(open).transpose().map_err(|cause| file.error(cause))
    }

    /// A key store often holds trusted certificates too. They are no part of the key's chain, so peers never get them.
    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        let certs: Vec<_> = self.certificates.iter().filter_map(|der| Cert::parse(der).ok()).collect();
        let is_own = |cert: &&Cert<'_>| {
            self.key
                .as_ref()
                .is_some_and(|key| cert.public_key().is_ok_and(|public| public == *key.public_key()))
        };
        let (mut chain, mut seen): (Vec<_>, _) = (certs.iter().filter(is_own).collect(), HashSet::new());
        if chain.is_empty() {
            return self.certificates.clone();
        }
        let mut at = 0;
        while let Some(issuer) = chain.get(at).map(|&cert| cert.canonical_issuer()) {
            if seen.insert(issuer) {
                chain.extend(certs.iter().filter(|cert| cert.canonical_subject() == issuer));
            }
            at += 1;
        }
        chain.iter().map(|cert| cert.der.to_vec().into()).collect()
    }
}

/// A ContentInfo, a SafeBag and a CertBag each start with a type and an explicitly tagged value.
fn typed<'a>(values: &mut Values<'a>) -> Option<(String, Value<'a>)> {
    let mut fields = values.tagged(SEQUENCE)?.children();
    Some((fields.identifier()?, fields.tagged(0xa0)?.children().take()?))
}

/// The scheme and the ciphertext of an EncryptedData (RFC 5652, section 8).
fn encrypted_content(data: Value<'_>) -> Option<Values<'_>> {
    let mut fields = data.children();
    fields.tagged(INTEGER)?;
    let mut fields = fields.tagged(SEQUENCE)?.children();
    fields.identifier().map(|_| fields)
}
