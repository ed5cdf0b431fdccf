//! The settings that both ends of a connection have. `source/tls.rs` applies them.

use std::path::PathBuf;
use std::time::Duration;

use kemward_crypto::SignatureScheme;
use kemward_pki::files;
use kemward_tls::{CipherSuite, Group, Preference, Profile, Require};

use super::settings::settings;
use super::{Error, Key, Protocol, Result, StartTls, Timeout, allows_more, refuse_if};

settings! {
    /// The settings that `serve`, `tunnel` and `connect` all have.
    #[command(next_help_heading = "TLS")]
    pub struct Tls {
        /// A certificate chain to present, or a PKCS#12 file with its key; repeat it to let the peer's abilities choose
        #[arg(value_name = "CHAIN")]
        pub cert: Vec<PathBuf>,
        /// The private key of each --cert that is not PKCS#12, in the same order: a file or a pkcs11: URI
        #[arg(value_name = "KEY")]
        pub key: Vec<PathBuf>,
        /// A file whose first line is the key's passphrase [default: $KEMWARD_PASSPHRASE, else a prompt]
        #[arg(value_name = "FILE")]
        pub passphrase_file: Option<PathBuf>,
        /// What must be quantum-safe: none, key-exchange or all [default: none for serve, else key-exchange]
        #[arg(value_name = "LEVEL")]
        pub require: Option<Require>,
        /// cnsa2 allows only ML-KEM-1024, ML-DSA-87 and AES-256 with SHA-384, in the whole chain
        #[arg(value_name = "PROFILE")]
        pub profile: Option<Profile>,
        /// Key exchange groups, most preferred first, such as X25519MLKEM768,X25519
        #[arg(value_name = "A,B")]
        pub groups: Vec<Group>,
        /// Cipher suites, most preferred first, such as AES-256-GCM,ChaCha20-Poly1305
        #[arg(value_name = "A,B")]
        pub cipher_suites: Vec<CipherSuite>,
        /// Signature schemes to accept from the peer, most preferred first, such as mldsa87,mldsa65
        #[arg(value_name = "A,B")]
        pub signature_schemes: Vec<SignatureScheme>,
        /// Refuse a peer that these CRLs revoke, or that none of them covers; a file or an http(s) URL; repeat it for more
        #[arg(value_name = "FILE|URL")]
        pub crl: Vec<PathBuf>,
        /// How often to fetch each --crl URL again [default: 30]
        #[arg(value_name = "SECONDS")]
        pub crl_refresh: Option<Timeout>,
        /// Application protocols, most preferred first, such as h2,http/1.1
        #[arg(value_name = "A,B")]
        pub alpn: Vec<Protocol>,
        /// Start TLS as PostgreSQL does: postgres, or for a client that skips the SSLRequest, postgres-direct
        #[arg(value_name = "PROTOCOL")]
        pub starttls: Option<StartTls>,
        /// Use HQRT, for resumption with no ML-KEM: off, prefer or require [default: prefer for serve, else off]
        #[arg(value_name = "POLICY")]
        pub hqrt: Option<Preference>,
        /// HQRT's KEMs, most preferred first [default: MLKEM768,MLKEM1024]
        #[arg(value_name = "A,B")]
        pub hqrt_kems: Vec<Group>,
        /// Use KEMTLS, which authenticates with a KEM certificate: off, prefer or require [default: prefer for serve, else off]
        #[arg(value_name = "POLICY")]
        pub kemtls: Option<Preference>,
        /// Mix in keys from quantum key distribution: off, prefer or require [default: off]
        #[arg(value_name = "POLICY")]
        pub qkd: Option<Preference>,
        /// The key manager and the peers, as in the files that `kemward qkd simulate` writes
        #[arg(value_name = "FILE")]
        pub qkd_config: Option<PathBuf>,
        /// Append traffic secrets to FILE, for Wireshark
        #[arg(value_name = "FILE")]
        pub key_log: Option<PathBuf>,
        /// Give up on a handshake after this long [default: 10]
        #[arg(value_name = "SECONDS")]
        pub handshake_timeout: Option<Timeout>,
        /// Abort a connection on which nothing has moved for this long [default: 600, or a day with --starttls]
        #[arg(value_name = "SECONDS")]
        pub idle_timeout: Option<Timeout>,
    }
}

/// A listener's timeouts, with their defaults filled in.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub handshake_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_connection_age: Option<Timeout>,
}

impl Limits {
    pub(super) fn lets_connections_outlive(&self, other: &Self) -> bool {
        let age = |limits: &Self| limits.max_connection_age.map_or(Duration::MAX, Timeout::get);
        age(self) > age(other)
    }
}

/// A higher rank demands more.
pub(crate) fn rank(require: Require) -> u8 {
    match require {
        Require::None => 0,
        Require::KeyExchange => 1,
        _ => 2,
    }
}

impl Tls {
    pub(crate) fn limits(&self) -> Limits {
        // A long query is silent, and so is a connection in a pool.
        let idle = Duration::from_secs(if self.starttls.is_some() { 24 * 3600 } else { 600 });
        Limits {
            handshake_timeout: self.handshake_timeout.map_or(Duration::from_secs(10), Timeout::get),
            idle_timeout: self.idle_timeout.map_or(idle, Timeout::get),
            max_connection_age: None,
        }
    }

    /// Each `--cert` with the file of its key. Unless every one has a `--key`, a PKCS#12 file is its own.
    pub(crate) fn pairs(&self) -> Vec<(&PathBuf, &PathBuf)> {
        let mut keys = self.key.iter();
        let holds_key = |chain: &PathBuf| self.cert.len() > self.key.len() && files::is_pkcs12(chain);
        let pairs = self
            .cert
            .iter()
            .map_while(|chain| Some((chain, if holds_key(chain) { chain } else { keys.next()? })));
        let pairs = pairs.collect();
        if keys.next().is_none() { pairs } else { Vec::new() }
    }

    pub(crate) fn crl_period(&self) -> Duration {
        self.crl_refresh.map_or(Duration::from_secs(30), Timeout::get)
    }

    pub(crate) fn check(&self) -> Result {
        let (chains, keys) = (self.cert.len(), self.key.len());
        refuse_if(keys > 0 && chains == 0, "--key needs --cert")?;
        if self.pairs().len() != chains {
            refuse_if(keys == 0, "--cert needs --key, unless it is a PKCS#12 file")?;
            return Err(Error::usage(format_args!("there are {chains} --cert and {keys} --key flags"))
                .with_hint("give each --cert its own --key, in the same order; a PKCS#12 file needs none"));
        }
        if self
            .starttls
            .is_some_and(|starttls| self.alpn.iter().any(|protocol| protocol.0 != starttls.alpn()))
        {
            return Err(Error::usage("--starttls postgres allows no --alpn but postgresql").with_hint(
                "leave --alpn out; if a listener inherits it, write `alpn = \"postgresql\"` there",
            ));
        }
        match (self.qkd, &self.qkd_config) {
            (Some(Preference::Prefer | Preference::Require), None) => Err(Error::usage(
                "--qkd needs --qkd-config",
            )
            .with_hint("to try it with no hardware, `kemward qkd simulate` writes a file for each side")),
            (None, Some(_)) => Err(Error::usage("--qkd-config does nothing without --qkd")
                .with_hint("add --qkd prefer or --qkd require")),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_early_data(&self, early_data: Option<bool>) -> Result {
        refuse_if(
            self.starttls.is_some() && early_data == Some(true),
            "--starttls rules out --early-data, since a database session is not safe to repeat",
        )
    }

    pub(crate) fn check_kemtls_is_on(&self, flag: &str) -> Result {
        match self.kemtls {
            Some(Preference::Off) => {
                Err(Error::usage(format_args!("{flag} is for KEMTLS, which --kemtls off rules out"))
                    .with_hint("leave out one of the two"))
            }
            _ => Ok(()),
        }
    }

    /// See [`Rules::laxer_than`](super::Rules::laxer_than). The other arguments are the role's defaults.
    pub(super) fn laxer_than(&self, other: &Self, require: Require, extensions: Preference) -> Vec<Key> {
        let level = |tls: &Self| rank(tls.require.unwrap_or(require));
        // "Prefer" takes peers with the extension and without it, so it admits more than either other choice.
        let admits_more = |own: Option<Preference>, other: Option<Preference>| {
            other.is_some_and(|other| other != Preference::Prefer && own.unwrap_or(extensions) != other)
                && (other == Some(Preference::Require) || own.unwrap_or(extensions) == Preference::Prefer)
        };
        let qkd_rank = |tls: &Self| {
            [Some(Preference::Prefer), Some(Preference::Require)].iter().position(|it| *it == tls.qkd)
        };
        let has_less_qkd = qkd_rank(self) < qkd_rank(other);
        let laxer = [
            ("require", level(self) < level(other)),
            ("profile", other.profile.is_some() && self.profile != other.profile),
            ("groups", allows_more(&self.groups, &other.groups, PartialEq::eq)),
            ("cipher_suites", allows_more(&self.cipher_suites, &other.cipher_suites, PartialEq::eq)),
            (
                "signature_schemes",
                allows_more(&self.signature_schemes, &other.signature_schemes, PartialEq::eq),
            ),
            ("crl", other.crl.iter().any(|list| !self.crl.contains(list))),
            ("crl_refresh", self.crl_period() > other.crl_period()),
            ("hqrt", admits_more(self.hqrt, other.hqrt)),
            ("hqrt_kems", allows_more(&self.hqrt_kems, &other.hqrt_kems, PartialEq::eq)),
            ("kemtls", admits_more(self.kemtls, other.kemtls)),
            ("qkd", has_less_qkd),
            ("qkd_config", has_less_qkd),
        ];
        laxer.into_iter().filter_map(|(key, is_laxer)| is_laxer.then_some(key)).collect()
    }
}
