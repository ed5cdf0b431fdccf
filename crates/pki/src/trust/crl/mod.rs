//! Certificate revocation lists (RFC 5280, section 5).

mod standby;

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use kemward_crypto::Hash;

use self::standby::Standbys;
use super::crl_signers::Signers;
use super::summary::{IssuerTag, Serial};
use crate::files::blocks::CRL;
use crate::files::{self, KeyFile, MALFORMED_CRL as MALFORMED};
use crate::x509::cert::{Cert, Signed, Validity, extension_fields};
use crate::x509::dn;
use crate::x509::names::DIRECTORY;
use crate::x509::tlv::{INTEGER, SEQUENCE, Value, Values};
use crate::{ChainError, Error, text};

/// A certificate revocation list, for [`Trust::with_crls`](crate::Trust::with_crls). Cloning is cheap.
#[derive(Clone)]
pub struct Crl(Arc<Inner>, Standbys);

struct Inner {
    der: Vec<u8>,
    digest: Vec<u8>,
    file: Option<PathBuf>,
    issuer: Vec<u8>,
    canonical_issuer: Vec<u8>,
    issuer_tag: IssuerTag,
    validity: Validity,
    /// When each serial number was revoked.
    revoked: HashMap<Serial, SystemTime>,
    scope: Scope,
    signers: Signers,
}

/// Which of its issuer's certificates a list speaks for.
#[derive(Default)]
struct Scope {
    key_id: Option<Vec<u8>>,
    /// The CRL number, which counts the lists of one scope. It has no leading zeros.
    number: Option<Vec<u8>>,
    only_leaves: bool,
    only_authorities: bool,
    /// The GeneralNames of a list that is one part of several.
    points: Vec<Vec<u8>>,
}

type Reading<T> = Result<T, &'static str>;

impl Crl {
    /// Reads every CRL in a PEM or DER file. Dates are left to [`Crl::check_dates`].
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let path = path.as_ref();
        files::warn_if_anyone_can_write(path);
        Self::all_in(&KeyFile::read_large(path)?)
    }

    /// Like [`Crl::load`], for bytes that came from `origin`, such as a URL. Errors name it.
    pub fn parse(bytes: &[u8], origin: &Path) -> Result<Vec<Self>, Error> {
        Self::all_in(&KeyFile::new(origin, bytes))
    }

    fn all_in(file: &KeyFile<'_>) -> Result<Vec<Self>, Error> {
        file.some("CRL", file.parse(|label| label == CRL, |_, der| Ok(Self::read(der, Some(file.path))?))?)
    }

    /// Parses one CRL. Delta and indirect CRLs, and those limited to some reasons, are refused.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        Self::read(der, None).map_err(|reason| Error::Crl { path: None, reason: reason.into() })
    }

    fn read(der: &[u8], file: Option<&Path>) -> Reading<Self> {
        let mut fields = Signed::read(der).ok_or(MALFORMED)?.contents.children();
        let _version = fields.tagged(INTEGER);
        fields.tagged(SEQUENCE).ok_or(MALFORMED)?;
        let issuer = fields.tagged(SEQUENCE).ok_or(MALFORMED)?.whole.to_vec();
        let canonical_issuer = dn::canonical(&issuer);
        let not_before = fields.time().ok_or(MALFORMED)?;
        let not_after = fields.time().ok_or("it has no nextUpdate, so it could never go out of date")?;
        let revoked = entries(Values(fields.tagged(SEQUENCE).map_or(&[], |list| list.contents)))?;
        let scope = match fields.tagged(0xa0) {
            Some(wrapper) => Scope::read(sequence(wrapper.contents)?, &canonical_issuer)?,
            None => Scope::default(),
        };
        if !fields.is_empty() {
            return Err(MALFORMED);
        }
        Ok(Self(
            Arc::new(Inner {
                der: der.to_vec(),
                digest: Hash::Sha256.digest(der).to_vec(),
                file: file.map(Path::to_owned),
                issuer_tag: IssuerTag::new(&canonical_issuer, scope.key_id.as_deref()),
                canonical_issuer,
                issuer,
                validity: Validity { not_before, not_after },
                revoked,
                scope,
                signers: Signers::default(),
            }),
            Standbys::new(),
        ))
    }

    /// The list as its issuer signed it.
    pub fn der(&self) -> &[u8] {
        &self.0.der
    }

    /// The list's nextUpdate. After it, every chain that the list covers is refused.
    pub fn expires(&self) -> SystemTime {
        self.0.validity.not_after
    }

    /// The list's thisUpdate.
    pub fn issued(&self) -> SystemTime {
        self.0.validity.not_before
    }

    /// The issuer's name, fit for a message. Displaying the list gives its number and date as well.
    pub fn issuer(&self) -> String {
        text::distinguished_name(&self.0.issuer)
    }

    /// Whether both lists are from one issuer and for the same certificates, so that one replaces the other.
    pub fn has_scope_of(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.0.scope, &other.0.scope);
        self.0.issuer_tag.matches(&other.0.issuer_tag)
            && (own.only_leaves, own.only_authorities) == (theirs.only_leaves, theirs.only_authorities)
            && BTreeSet::from_iter(&own.points) == BTreeSet::from_iter(&theirs.points)
    }

    /// Whether `other` is a later list of the [same scope](Crl::has_scope_of).
    ///
    /// CRL numbers decide, and thisUpdate if they are equal or one is missing. Of two lists that tie in
    /// both, one is older if the other revokes all that it does, and more.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.0, &other.0);
        let numbers = own.scope.number.as_ref().zip(theirs.scope.number.as_ref());
        let by_number =
            numbers.map_or(Ordering::Equal, |(own, theirs)| (own.len(), own).cmp(&(theirs.len(), theirs)));
        self.has_scope_of(other)
            && match by_number.then(self.issued().cmp(&other.issued())) {
                Ordering::Equal => {
                    own.revoked.len() < theirs.revoked.len()
                        && own.revoked.keys().all(|serial| theirs.revoked.contains_key(serial))
                }
                order => order.is_lt(),
            }
    }

    /// Fails if the list is expired or not yet valid at `now`.
    pub fn check_dates(&self, now: SystemTime) -> Result<(), Error> {
        self.check_current(now).map_err(|reason| self.blame(reason))
    }

    pub(crate) fn blame(&self, reason: String) -> Error {
        Error::Crl { path: self.0.file.clone(), reason }
    }

    pub(crate) fn validity(&self) -> Validity {
        self.0.validity
    }

    pub(crate) fn digest(&self) -> &[u8] {
        &self.0.digest
    }

    fn describe(&self) -> String {
        format!("the CRL of \"{}\"", self.issuer())
    }

    /// In its canonical form.
    pub(crate) fn issuer_name(&self) -> &[u8] {
        &self.0.canonical_issuer
    }

    fn check_current(&self, now: SystemTime) -> Result<(), String> {
        let Validity { not_before, not_after } = &self.0.validity;
        match self.0.validity.check(now, String::new) {
            Ok(()) => Ok(()),
            Err(_) if now < *not_before => {
                Err(format!("{} is not valid until {}", self.describe(), text::date(not_before)))
            }
            Err(_) => Err(format!("{} expired at {}", self.describe(), text::date(not_after))),
        }
    }

    /// Whether the list claims to come from `issuer`. Two keys of one CA may share a name.
    pub(crate) fn names(&self, issuer: &Cert<'_>) -> bool {
        let key_ids = self.0.scope.key_id.as_deref().zip(issuer.extensions.key_id);
        self.issuer_name() == issuer.canonical_subject() && key_ids.is_none_or(|(named, held)| named == held)
    }

    pub(crate) fn check_signed_by(&self, issuer: &Cert<'_>) -> Result<(), String> {
        issuer.check_signs_crls().map_err(|error| error.to_string())?;
        match self.is_signed_by(issuer.spki) {
            true => Ok(()),
            false => Err(format!("the signature on {} does not match that issuer's key", self.describe())),
        }
    }

    fn is_signed_by(&self, spki: &[u8]) -> bool {
        self.0
            .signers
            .include(spki, || Signed::read(&self.0.der).is_some_and(|list| list.verify(spki).is_ok()))
    }

    /// Checks the signature now with the key that signed `earlier`, if that list has the same issuer.
    ///
    /// An intermediate's key may be known only from peers' chains. The first handshake after a reload would then wait
    /// while the whole list is hashed. This changes no verdict.
    pub fn prepare_to_replace(&self, earlier: &Self) {
        if let Some(key) =
            earlier.0.signers.known().filter(|_| self.0.issuer_tag.matches(&earlier.0.issuer_tag))
        {
            self.is_signed_by(key);
        }
    }
}

/// Checks `cert` against each list from its issuer. Returns when the first of those that cover it
/// expires, or `None` if none covers it. The issuer's `other_keys` may sign its lists too.
pub(crate) fn check(
    lists: &[Crl],
    cert: &Cert<'_>,
    issuer: &Cert<'_>,
    other_keys: &[&Cert<'_>],
    now: SystemTime,
) -> Result<Option<SystemTime>, ChainError> {
    let unusable = |reason| ChainError::RevocationUnknown { reason };
    let (mut covered, mut expires) = (false, None::<SystemTime>);
    for list in lists {
        let list = &list.version_signed_by(issuer);
        let is_signer = |key: &&Cert<'_>| list.names(key) && list.check_signed_by(key).is_ok();
        match list.names(issuer).then(|| list.check_signed_by(issuer)) {
            Some(Ok(())) => {}
            _ if other_keys.iter().any(is_signer) => {}
            Some(Err(reason)) => return Err(unusable(reason)),
            None => continue,
        }
        list.check_current(now).map_err(unusable)?;
        if let Some(&since) = list.0.revoked.get(&Serial::new(cert.serial)) {
            return Err(ChainError::Revoked { subject: cert.describe(), since });
        }
        covered |= list.0.scope.covers(cert);
        expires = Some(expires.map_or(list.expires(), |sooner| sooner.min(list.expires())));
    }
    Ok(expires.filter(|_| covered))
}

/// Fails if a list in the name of `issuer` holds `serial`. Its signature and dates do not matter, since
/// [`check`] refuses the certificate whether they are right or wrong.
pub(crate) fn check_unlisted(
    lists: &[Crl],
    serial: &Serial,
    issuer: &IssuerTag,
    subject: impl FnOnce() -> String,
) -> Result<(), ChainError> {
    let mut named = lists.iter().filter(|list| list.0.issuer_tag.matches(issuer));
    match named.find_map(|list| list.revocation_in_any_version(serial)) {
        Some(since) => Err(ChainError::Revoked { subject: subject(), since }),
        None => Ok(()),
    }
}

/// An anchor's issuer is not at hand to check a signature with, but a list in its name can only refuse.
pub(crate) fn check_anchor(lists: &[Crl], anchor: &Cert<'_>) -> Result<(), ChainError> {
    if lists.is_empty() || anchor.is_self_issued() {
        return Ok(());
    }
    let issuer = IssuerTag::new(anchor.canonical_issuer(), anchor.extensions.authority_key_id);
    check_unlisted(lists, &Serial::new(anchor.serial), &issuer, || anchor.describe())
}

fn sequence(der: &[u8]) -> Reading<Values<'_>> {
    Value::only(der, SEQUENCE).map(Value::children).ok_or(MALFORMED)
}

fn entries(mut list: Values<'_>) -> Reading<HashMap<Serial, SystemTime>> {
    let mut revoked = HashMap::new();
    while !list.is_empty() {
        let mut fields = list.tagged(SEQUENCE).ok_or(MALFORMED)?.children();
        let serial = fields.tagged(INTEGER).ok_or(MALFORMED)?.contents;
        revoked.insert(Serial::new(serial), fields.time().ok_or(MALFORMED)?);
        let mut extensions = if fields.is_empty() { fields } else { sequence(fields.0)? };
        while !extensions.is_empty() {
            if let (_, true, _) = extension_fields(&mut extensions).ok_or(MALFORMED)? {
                return Err("an entry has a critical extension, which is not supported");
            }
        }
    }
    Ok(revoked)
}

impl Scope {
    fn read(mut extensions: Values<'_>, issuer: &[u8]) -> Reading<Self> {
        let mut scope = Self::default();
        while !extensions.is_empty() {
            // 55 1D is id-ce, 2.5.29.
            match extension_fields(&mut extensions).ok_or(MALFORMED)? {
                ([0x55, 0x1d, 20], _, value) => {
                    let digits = Value::only(value, INTEGER).ok_or(MALFORMED)?.contents.iter().copied();
                    scope.number = Some(digits.skip_while(|digit| *digit == 0).collect());
                }
                ([0x55, 0x1d, 27], ..) => return Err("it is a delta CRL; give the complete one"),
                ([0x55, 0x1d, 28], _, value) => scope.read_distribution_point(sequence(value)?, issuer)?,
                ([0x55, 0x1d, 35], _, value) => {
                    scope.key_id = sequence(value)?.tagged(0x80).map(|id| id.contents.to_vec());
                }
                (_, true, _) => return Err("it has an unknown critical extension"),
                _ => {}
            }
        }
        Ok(scope)
    }

    /// RFC 5280, section 5.2.5.
    fn read_distribution_point(&mut self, mut fields: Values<'_>, issuer: &[u8]) -> Reading<()> {
        if let Some(point) = fields.tagged(0xa0) {
            self.points = point_names(point, issuer);
            if self.points.is_empty() {
                return Err("its distribution point has no name");
            }
        }
        self.only_leaves = fields.tagged(0x81).is_some_and(|flag| flag.contents != [0]);
        self.only_authorities = fields.tagged(0x82).is_some_and(|flag| flag.contents != [0]);
        match fields.is_empty() {
            true => Ok(()),
            false => Err("it is indirect, or limited to some reasons or to attribute certificates"),
        }
    }

    fn covers(&self, cert: &Cert<'_>) -> bool {
        let mut named = Values(cert.extensions.crl_points.unwrap_or_default())
            .filter_map(|point| point.children().tagged(0xa0))
            .flat_map(|point| point_names(point, cert.canonical_issuer()));
        let is_excluded = if cert.is_ca() { self.only_leaves } else { self.only_authorities };
        !is_excluded && (self.points.is_empty() || named.any(|name| self.points.contains(&name)))
    }
}

/// The names in a DistributionPointName, in a form to compare. One may be relative to the canonical `issuer`.
fn point_names(point: Value<'_>, issuer: &[u8]) -> Vec<Vec<u8>> {
    let directory = |canonical: &[u8]| [&[DIRECTORY], canonical].concat();
    if let Some(relative) = point.children().tagged(0xa1) {
        let mut name = directory(issuer);
        return dn::append(&mut name, relative.children()).map(|()| name).into_iter().collect();
    }
    let comparable = |name: Value<'_>| match name.tag {
        DIRECTORY => directory(&dn::canonical(name.contents)),
        _ => name.whole.to_vec(),
    };
    point.children().tagged(0xa0).into_iter().flat_map(Value::children).map(comparable).collect()
}

impl fmt::Display for Crl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (", self.describe())?;
        if let Some(digits) = self.0.scope.number.as_ref().filter(|digits| digits.len() <= 16) {
            let number = digits.iter().fold(0, |number, &digit| number << 8 | u128::from(digit));
            write!(f, "number {number}, ")?;
        }
        write!(f, "issued {})", text::date(&self.issued()))
    }
}

impl fmt::Debug for Crl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crl")
            .field("issuer", &self.issuer())
            .field("revoked", &self.0.revoked.len())
            .finish_non_exhaustive()
    }
}
