//! Holds names against a CA's name constraints (RFC 5280, section 4.2.1.10).
//!
//! RFC 5280 lets a constraint on domains leave URIs free. Access rules match URIs too, so here a leaf's
//! URI is judged by its host unless the CA lists the URIs that it permits.

use std::net::IpAddr;

use super::cert::Cert;
use super::dn;
use super::names::{self, DIRECTORY, DNS, EMAIL, Host, IP, Name, OTHER, URI};
use super::tlv::{OID, SEQUENCE, Value, Values};
use crate::text;

/// emailAddress, 1.2.840.113549.1.9.1.
const EMAIL_ADDRESS: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01";
/// SmtpUTF8Mailbox, 1.3.6.1.5.5.7.8.9, which the constraints on mail bind (RFC 9598, section 6).
const UTF8_MAILBOX: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x08\x09";
/// Active Directory's user principal name, 1.3.6.1.4.1.311.20.2.3.
const PRINCIPAL: &[u8] = b"\x2b\x06\x01\x04\x01\x82\x37\x14\x02\x03";

/// A subtree binds only names of its own form.
#[derive(Clone, Copy, PartialEq)]
enum Form<'a> {
    Dns,
    Ip,
    Uri,
    Mail,
    Principal,
    Directory,
    /// A tag, and for an otherName its type.
    Unknown(u8, &'a [u8]),
}

/// A name or the base of a subtree.
pub(crate) struct GeneralName<'a> {
    form: Form<'a>,
    /// Text, octets or a canonical distinguished name. `None` if it cannot be compared.
    value: Option<Vec<u8>>,
    /// What a message shows.
    source: &'a [u8],
}

impl<'a> GeneralName<'a> {
    fn read(name: Value<'a>) -> Self {
        let plain = |form| (form, Some(name.contents.to_vec()));
        let (form, value) = match name.tag {
            DNS => plain(Form::Dns),
            IP => plain(Form::Ip),
            URI => plain(Form::Uri),
            EMAIL => plain(Form::Mail),
            DIRECTORY => (Form::Directory, dn::read(name.contents)),
            OTHER => {
                let mut fields = name.children();
                let id = fields.tagged(OID).map_or(&[][..], |id| id.contents);
                let text = fields.tagged(0xa0).and_then(|wrapper| dn::text(wrapper.children().next()?));
                let text = text.map(|text| text.into_owned().into_bytes());
                match id {
                    PRINCIPAL => (Form::Principal, text),
                    UTF8_MAILBOX => (Form::Mail, text),
                    _ => (Form::Unknown(OTHER, id), None),
                }
            }
            tag => (Form::Unknown(tag, &[]), None),
        };
        Self { form, value, source: name.contents }
    }

    /// Every name that constraints bind in `cert`: its subject, any mail address in that, and its SANs.
    pub fn all_of(cert: &Cert<'a>) -> Vec<Self> {
        let subject = Self { form: Form::Directory, value: dn::read(cert.subject), source: cert.subject };
        let subject = Some(subject).filter(|subject| subject.value != Some(Vec::new()));
        let mail = dn::values(cert.subject, EMAIL_ADDRESS).map(|value| Self {
            form: Form::Mail,
            value: dn::text(value).map(|text| text.into_owned().into_bytes()),
            source: value.contents,
        });
        let alternative = Values(cert.extensions.alternative_names.unwrap_or_default()).map(Self::read);
        subject.into_iter().chain(mail).chain(alternative).collect()
    }

    fn typed(name: &Name) -> Self {
        let (form, value) = match name {
            Name::Host(Host::Dns(name)) => (Form::Dns, name.clone().into()),
            Name::Host(Host::Ip(address)) => (Form::Ip, octets(*address)),
            Name::Uri(uri) => (Form::Uri, uri.clone().into()),
        };
        Self { form, value: Some(value), source: &[] }
    }

    fn text(&self) -> Option<&str> {
        str::from_utf8(self.value.as_deref()?).ok()
    }

    /// The part of a name that subtrees are held against, or `None` if the name is not well formed.
    fn comparable(&self) -> Option<Vec<u8>> {
        let is_host = |host: &str| names::is_dns(host) && !host.starts_with('*');
        match self.form {
            Form::Dns => self.text().filter(|name| names::is_dns(name)).map(Into::into),
            Form::Uri => match host_of(self.text()?)? {
                Host::Dns(host) if is_host(&host) => Some(host.into()),
                _ => None,
            },
            Form::Mail | Form::Principal => self
                .text()
                .filter(|name| name.split_once('@').is_some_and(|(_, at)| is_host(at)))
                .map(Into::into),
            Form::Ip => self.value.clone().filter(|octets| matches!(octets.len(), 4 | 16)),
            Form::Directory | Form::Unknown(..) => self.value.clone(),
        }
    }

    fn describe(&self) -> String {
        let value = self.value.as_deref().unwrap_or(self.source);
        match (self.form, names::address(value)) {
            (Form::Directory, _) => format!("\"{}\"", text::distinguished_name(self.source)),
            (Form::Unknown(..), _) => "a name of a form that cannot be compared".into(),
            (Form::Ip, Some(address)) => address.to_string(),
            _ => text::printable(&String::from_utf8_lossy(value)),
        }
    }

    /// Whether this subtree holds a [comparable](Self::comparable) name, or `None` if there is no telling.
    fn holds(&self, name: &[u8]) -> Option<bool> {
        let base = self.value.as_deref()?;
        Some(match self.form {
            // Active Directory writes an empty base for every name of a form.
            _ if base.is_empty() => true,
            // An excluded subtree such as `*.example.com` would match nothing, and so exclude nothing.
            Form::Dns | Form::Uri if !is_domain(base) => return None,
            Form::Dns => is_host_within(name, base) || ends_with(name, &[b".", without_root(base)].concat()),
            Form::Uri => is_host_within(name, base),
            Form::Mail | Form::Principal => {
                let (user, host) = split_mailbox(name);
                let (only_user, base) = split_mailbox(base);
                (only_user.is_empty() || only_user.eq_ignore_ascii_case(user)) && is_host_within(host, base)
            }
            Form::Ip if !matches!(base.len(), 8 | 32) => return None,
            Form::Ip => {
                let (network, mask) = base.split_at(base.len() / 2);
                if !mask.iter().flat_map(|byte| (0..8).map(move |bit| byte << bit & 0x80 == 0)).is_sorted() {
                    return None;
                }
                network.len() == name.len()
                    && (0..name.len()).all(|at| (name[at] ^ network[at]) & mask[at] == 0)
            }
            Form::Directory => name.starts_with(base),
            Form::Unknown(..) => return None,
        })
    }

    /// Whether `name` is a wildcard that could stand for this subtree's own host.
    fn is_reached_by(&self, name: &[u8]) -> bool {
        let parent = self.text().and_then(|base| base.split_once('.')).map(|(_, parent)| parent.as_bytes());
        let parents = name.strip_prefix(b"*.").zip(parent).filter(|_| self.form == Form::Dns);
        parents.is_some_and(|(own, parent)| own.eq_ignore_ascii_case(without_root(parent)))
    }
}

fn without_root(host: &[u8]) -> &[u8] {
    host.strip_suffix(b".").unwrap_or(host)
}

fn ends_with(name: &[u8], end: &[u8]) -> bool {
    name.len().checked_sub(end.len()).is_some_and(|at| name[at..].eq_ignore_ascii_case(end))
}

/// A base with a leading dot stands for the hosts under it, and any other for one host.
fn is_domain(base: &[u8]) -> bool {
    let base = str::from_utf8(without_root(base)).unwrap_or_default();
    !base.contains('*') && super::names::is_dns(base.strip_prefix('.').unwrap_or(base))
}

fn is_host_within(host: &[u8], base: &[u8]) -> bool {
    let base = without_root(base);
    if base.starts_with(b".") { ends_with(host, base) } else { host.eq_ignore_ascii_case(base) }
}

fn split_mailbox(name: &[u8]) -> (&[u8], &[u8]) {
    name.iter().position(|byte| *byte == b'@').map_or((&[], name), |at| (&name[..at], &name[at + 1..]))
}

fn host_of(uri: &str) -> Option<Host> {
    let authority = uri.split_once(':')?.1.strip_prefix("//")?.split(['/', '?', '#']).next()?;
    let without_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    Host::parse(without_port.map_or(authority, |(host, _)| host)).ok()
}

pub(crate) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

/// The name constraints of one CA.
pub(crate) struct Constraints<'a> {
    authority: &'a Cert<'a>,
    permitted: Vec<GeneralName<'a>>,
    excluded: Vec<GeneralName<'a>>,
}

impl<'a> Constraints<'a> {
    /// `None` if `authority` has none.
    pub fn of(authority: &'a Cert<'a>) -> Result<Option<Self>, String> {
        let read = |value| {
            let mut fields = Value::only(value, SEQUENCE)?.children();
            let [permitted, excluded] = [0xa0, 0xa1].map(|tag| subtrees(fields.tagged(tag)));
            fields.is_empty().then_some(Self { authority, permitted: permitted?, excluded: excluded? })
        };
        let unreadable = || format!("the name constraints of \"{}\" cannot be read", authority.describe());
        authority.extensions.name_constraints.map(|value| read(value).ok_or_else(unreadable)).transpose()
    }

    /// How many subtrees each name is held against.
    pub fn count(&self) -> usize {
        self.permitted.len() + self.excluded.len()
    }

    fn binds(&self, form: Form<'_>) -> bool {
        self.permitted.iter().chain(&self.excluded).any(|base| base.form == form)
    }

    /// Whether they bind a form of name other than DNS names, addresses and URIs.
    pub fn binds_more_than_hosts(&self) -> bool {
        let is_host = |base: &GeneralName<'_>| matches!(base.form, Form::Dns | Form::Ip | Form::Uri);
        !self.permitted.iter().chain(&self.excluded).all(is_host)
    }

    fn allows(&self, name: &GeneralName<'_>) -> bool {
        if !self.binds(name.form) {
            return true;
        }
        let Some(value) = name.comparable() else { return false };
        let is_of_form = |base: &&GeneralName<'_>| base.form == name.form;
        let permitted = self.permitted.iter().filter(is_of_form).map(|base| base.holds(&value) == Some(true));
        let is_excluded =
            |base: &GeneralName<'_>| base.holds(&value) != Some(false) || base.is_reached_by(&value);
        permitted.max().unwrap_or(true) && !self.excluded.iter().filter(is_of_form).any(is_excluded)
    }

    fn allows_host_of(&self, uri: &GeneralName<'_>) -> bool {
        self.permitted.iter().any(|base| base.form == Form::Uri && base.text() != Some(""))
            || match uri.text().and_then(host_of) {
                Some(host) => self.allows(&GeneralName::typed(&Name::Host(host))),
                None => !self.binds(Form::Dns) && !self.binds(Form::Ip),
            }
    }

    /// Fails, with the reason, if the CA may not certify one of `names`.
    pub fn check(&self, names: &[GeneralName<'_>], is_leaf: bool) -> Result<(), String> {
        let refuse = |name: &GeneralName<'_>, why| {
            let (authority, name) = (self.authority.describe(), name.describe());
            Err(format!("the name constraints of \"{authority}\" do not allow {name}{why}"))
        };
        for name in names {
            if !self.allows(name) {
                return refuse(name, "");
            }
            if is_leaf && name.form == Form::Uri && !self.allows_host_of(name) {
                return refuse(name, " (a URI can grant access, so it needs a host that they allow)");
            }
        }
        Ok(())
    }
}

fn subtrees(list: Option<Value<'_>>) -> Option<Vec<GeneralName<'_>>> {
    let (mut list, mut bases) = (Values(list.map_or(&[], |list| list.contents)), Vec::new());
    while !list.is_empty() {
        let mut fields = list.tagged(SEQUENCE)?.children();
        bases.push(GeneralName::read(fields.next()?));
        // The minimum must be zero, and the maximum absent.
        if !matches!(fields.0, [] | [0x80, 1, 0]) {
            return None;
        }
    }
    Some(bases)
}

/// Fails, with the reason, if `authority` may not certify one of a leaf's `names`.
pub(crate) fn check(authority: &Cert<'_>, names: &[Name]) -> Result<(), String> {
    let names: Vec<_> = names.iter().map(GeneralName::typed).collect();
    Constraints::of(authority)?.map_or(Ok(()), |constraints| constraints.check(&names, true))
}
