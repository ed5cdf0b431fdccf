//! The runner's flags.

use crate::{Result, Stop, not_offered};

const SWITCHES: &[&str] = &[
    "-async",
    "-check-close-notify",
    "-decline-alpn",
    "-enable-early-data",
    "-expect-accept-early-data",
    "-expect-hrr",
    "-expect-no-hrr",
    "-expect-no-offer-early-data",
    "-expect-no-peer-cert",
    "-expect-no-server-name",
    "-expect-reject-early-data",
    "-expect-session-miss",
    "-ipv6",
    "-key-update",
    "-key-update-before-read",
    "-new-x509-credential",
    "-no-key-shares",
    "-no-ticket",
    "-reject-alpn",
    "-require-any-client-certificate",
    "-server",
    "-shim-shuts-down",
    "-shim-writes-first",
    "-verify-fail",
    "-verify-peer",
    "-write-different-record-sizes",
];

const WITH_VALUE: &[&str] = &[
    "-advertise-alpn",
    "-cert-file",
    "-curves",
    "-expect-alpn",
    "-expect-cipher",
    "-expect-curve-id",
    "-expect-peer-cert-file",
    "-expect-peer-signature-algorithm",
    "-expect-server-name",
    "-export-context",
    "-export-keying-material",
    "-export-label",
    "-host-name",
    "-key-file",
    "-max-version",
    "-port",
    "-repeat-shim-initial-write",
    "-resume-count",
    "-resumption-delay",
    "-select-alpn",
    "-shim-id",
    "-shim-initial-write",
    "-trust-cert",
    "-verify-prefs",
];

/// These pick among BoringSSL's interfaces, or ask for what TLS 1.3 alone always does.
const IGNORED_SWITCHES: &[&str] = &[
    "-expect-extended-master-secret",
    "-expect-no-session",
    "-expect-no-session-id",
    "-expect-secure-renegotiation",
    "-expect-ticket-supports-early-data",
    "-expect-verify-result",
    "-implicit-handshake",
    "-no-legacy-server-connect",
    "-no-op-extra-handshake",
    "-no-tls1",
    "-no-tls11",
    "-no-tls12",
    "-peek-then-read",
    "-renegotiate-freely",
    "-server-preference",
    "-use-custom-verify-callback",
    "-use-early-callback",
    "-use-export-context",
    "-use-old-client-cert-callback",
];

/// These describe BoringSSL's own state, or supply what Kemward never sends. The runner still checks the wire.
const IGNORED_WITH_VALUE: &[&str] = &[
    "-expect-advertised-alpn",
    "-expect-early-data-reason",
    "-expect-selected-credential",
    "-expect-ticket-age-skew",
    "-expect-version",
    "-min-version",
    "-ocsp-response",
    "-read-size",
    "-signed-cert-timestamps",
    "-signing-prefs",
];

/// The connections that a flag is for.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    Initial,
    Resume,
    /// A resumption after its early data was rejected.
    Retry,
}

#[derive(Clone)]
pub struct Flags(Vec<(Scope, String, Vec<u8>)>);

impl Flags {
    pub fn parse(arguments: &[Vec<u8>]) -> Result<Self> {
        let (mut flags, mut arguments, mut unknown) = (Vec::new(), arguments.iter(), None);
        while let Some(argument) = arguments.next() {
            let argument = String::from_utf8_lossy(argument);
            let scopes =
                [("-on-initial", Scope::Initial), ("-on-resume", Scope::Resume), ("-on-retry", Scope::Retry)];
            let scoped =
                scopes.iter().find_map(|(prefix, scope)| Some((*scope, argument.strip_prefix(prefix)?)));
            let (scope, name) = scoped.unwrap_or((Scope::All, &argument));
            if WITH_VALUE.contains(&name) || IGNORED_WITH_VALUE.contains(&name) {
                flags.push((scope, name.into(), arguments.next().cloned().unwrap_or_default()));
            } else if SWITCHES.contains(&name) || IGNORED_SWITCHES.contains(&name) {
                flags.push((scope, name.into(), Vec::new()));
            } else if let Some(feature) = not_offered::feature_of(name) {
                return Err(Stop::NotOffered(feature));
            } else {
                unknown.get_or_insert(name.to_owned());
            }
        }
        unknown.map_or(Ok(Self(flags)), |name| Err(Stop::Broken(format!("unknown flag {name}"))))
    }

    /// A handshake here ends once, so what is expected after a rejection overrides what is expected before.
    pub fn for_round(&self, is_resume: bool) -> Self {
        let scopes: &[_] = if is_resume {
            &[Scope::All, Scope::Resume, Scope::Retry]
        } else {
            &[Scope::All, Scope::Initial]
        };
        Self(
            scopes
                .iter()
                .flat_map(|scope| self.0.iter().filter(move |flag| flag.0 == *scope))
                .cloned()
                .collect(),
        )
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |(_, found, _)| found == name).map(|(.., value)| &value[..])
    }

    pub fn texts<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.values(name).filter_map(|value| str::from_utf8(value).ok())
    }

    pub fn codes<'a>(&'a self, name: &'a str) -> impl Iterator<Item = u16> {
        self.texts(name).filter_map(|text| text.parse().ok())
    }

    pub fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    pub fn value<'a>(&'a self, name: &'a str) -> Option<&'a [u8]> {
        self.values(name).last()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.texts(name).last()?.parse().ok()
    }
}
