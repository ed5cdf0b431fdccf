//! Cases that their flags exclude, each with the feature that they need. Those excluded by name are in config.json.

use kemward_crypto::{Group, SignatureScheme};

use crate::flags::Flags;
use crate::{Result, Stop};

const OLD_VERSIONS: &str = "TLS 1.2 and earlier";

/// A flag needs the feature if it contains one of the words.
const FEATURES: &[(&str, &[&str])] = &[
    ("DTLS", &["-dtls", "-srtp"]),
    ("QUIC", &["-quic"]),
    (
        OLD_VERSIONS,
        &["-no-tls13", "-fallback-scsv", "renegotiat", "false-start", "-npn", "next-proto", "-tls-unique"],
    ),
    (
        OLD_VERSIONS,
        &["-cipher", "-cbc-record", "-expect-certificate-types", "-handshake-twice", "-expect-session-id"],
    ),
    (
        OLD_VERSIONS,
        &["-expect-ticket-renewal", "-handshake-never-done", "-ignore-rsa-key-usage", "-expect-key-usage"],
    ),
    ("Encrypted Client Hello", &["-ech"]),
    ("application-layer protocol settings", &["-alps", "application-settings"]),
    ("Channel ID", &["channel-id"]),
    ("OCSP stapling", &["ocsp"]),
    ("certificate transparency", &["signed-cert-timestamps"]),
    ("certificate compression", &["cert-compression"]),
    ("delegated credentials", &["delegated-credential"]),
    ("external pre-shared keys", &["-psk"]),
    ("password-authenticated key exchange", &["pake"]),
    ("raw public keys", &["-rpk", "cert-types", "certificate-type"]),
    ("trust anchor identifiers", &["trust-anchor", "-cert-properties", "-must-match-issuer"]),
    ("resumption across server names", &["across-names"]),
    ("GREASE, padding and shuffled extensions", &["-enable-grease", "-permute-extensions", "padding"]),
    ("BoringSSL's compliance policies", &["-fips-", "-wpa-", "-cnsa"]),
    ("BoringSSL's workaround for JDK 11", &["-jdk11"]),
    ("split handshakes", &["handoff", "hint", "-on-shim", "-on-handshaker"]),
    (
        "callbacks that fail or replace a step",
        &["-fail-", "ddos", "-use-ticket", "-skip-ticket", "-renew-ticket"],
    ),
    ("validating a ticket's chain again", &["-reverify-on-resume", "sha256-client-cert"]),
    ("a choice of key shares", &["-key-shares", "-curves-flags"]),
    ("a choice of record size or chain limit", &["-max-send-fragment", "-max-cert-list"]),
    (
        "a choice of the CA names to send, or reading the peer's",
        &["client-ca-list", "-expect-peer-verify-pref"],
    ),
    ("BoringSSL's form of ticket keys", &["-ticket-key"]),
    (
        "alerts, traffic secrets or messages on request",
        &["-send-alert", "-export-traffic", "-expect-msg-callback"],
    ),
    ("writes in the middle of a handshake or of another write", &["-early-write-after", "unfinished-write"]),
    ("departures from ALPN or SNI", &["-allow-unknown-alpn", "-select-empty-alpn", "-no-server-name-ack"]),
];

pub fn feature_of(flag: &str) -> Option<&'static str> {
    FEATURES
        .iter()
        .find(|(_, words)| words.iter().any(|word| flag.contains(word)))
        .map(|(feature, _)| *feature)
}

/// Finds the features that a known flag's value asks for.
pub fn check(flags: &Flags) -> Result {
    let verifies = flags.has("-verify-peer") || flags.has("-require-any-client-certificate");
    let feature = if flags.codes("-max-version").any(|version| version < 0x0304) {
        OLD_VERSIONS
    } else if flags.has("-curves") && flags.codes("-curves").all(|code| Group::from_code(code).is_none()) {
        "this group"
    } else if flags.has("-verify-prefs")
        && !flags
            .codes("-verify-prefs")
            .filter_map(SignatureScheme::from_code)
            .any(SignatureScheme::signs_handshakes)
    {
        "a configuration in which no scheme may sign a TLS 1.3 handshake"
    } else if flags.has("-verify-fail") && !verifies {
        "going on after a chain has failed validation"
    } else {
        return Ok(());
    };
    Err(Stop::NotOffered(feature))
}
