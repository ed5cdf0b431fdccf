//! The flags that `serve`, `tunnel` and `connect` share, and the configuration that they make.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::Args;
use kemward_crypto::{PrivateKey, SignatureScheme};
use kemward_net::qkd;
use kemward_pki::{Credential, Crl, ServerName, Trust, files};
use kemward_proxy::{Client, Limits, Target};
use kemward_tls::ticket::SessionStore;
use kemward_tls::{
    Builder, CipherSuite, ClientConfig, ClientSide, ConfigError, Group, Preference, Profile, Require,
    ServerKey,
};

use crate::failure::{Failure, Result};
use crate::message::{warn, word};
use crate::passphrase::PassphraseFlags;
use crate::stored_key;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Args)]
#[command(next_help_heading = "TLS")]
pub struct TlsFlags {
    /// A certificate chain to present, leaf first; repeat it to let the peer's abilities choose
    #[arg(long, value_name = "CHAIN", requires = "key")]
    cert: Vec<PathBuf>,
    /// The private key of each --cert, in the same order
    #[arg(long, value_name = "KEY", requires = "cert")]
    key: Vec<PathBuf>,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    /// What must be quantum-safe: none, key-exchange or all [default: none for serve, else key-exchange]
    #[arg(long, value_name = "LEVEL")]
    pub require: Option<Require>,
    /// cnsa2 allows only ML-KEM-1024, ML-DSA-87 and AES-256 with SHA-384, in the whole chain
    #[arg(long)]
    pub profile: Option<Profile>,
    /// Key exchange groups, most preferred first, such as X25519MLKEM768,X25519
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub groups: Vec<Group>,
    /// Cipher suites, most preferred first, such as AES-256-GCM,ChaCha20-Poly1305
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub cipher_suites: Vec<CipherSuite>,
    /// Signature schemes to accept from the peer, most preferred first, such as mldsa87,mldsa65
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub signature_schemes: Vec<SignatureScheme>,
    /// Refuse a peer that these CRLs revoke, or that none of them covers; repeat it for more
    #[arg(long, value_name = "FILE")]
    pub crl: Vec<PathBuf>,
    /// Application protocols, most preferred first, such as h2,http/1.1
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub alpn: Vec<String>,
    /// Use HQRT, for resumption with no ML-KEM: off, prefer or require [default: prefer for serve, else off]
    #[arg(long, value_name = "POLICY")]
    pub hqrt: Option<Preference>,
    /// HQRT's KEMs, most preferred first [default: MLKEM768,MLKEM1024]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub hqrt_kems: Vec<Group>,
    /// Use KEMTLS, which authenticates with a KEM certificate: off, prefer or require [default: prefer for serve, else off]
    #[arg(long, value_name = "POLICY")]
    pub kemtls: Option<Preference>,
    /// Mix in keys from quantum key distribution: off, prefer or require [default: off]
    #[arg(long, value_name = "POLICY")]
    qkd: Option<Preference>,
    /// The key manager and the peers, as in the files that `kemward qkd simulate` writes
    #[arg(long, value_name = "FILE")]
    qkd_config: Option<PathBuf>,
    /// Append traffic secrets to FILE, for Wireshark
    #[arg(long, value_name = "FILE")]
    pub key_log: Option<PathBuf>,
    /// Give up on a handshake after this long [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    handshake_timeout: Option<Duration>,
    /// Abort a connection on which nothing has moved for this long [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    idle_timeout: Option<Duration>,
}

/// Applies [`TlsFlags`], but for the credentials, to either side's builder.
macro_rules! apply {
    ($flags:expr, $builder:expr) => {{
        let (flags, mut builder) = (&$flags, $builder.alpn($flags.alpn.iter().map(|name| name.trim())));
        if let Some(level) = flags.require {
            builder = builder.require(level);
        }
        if let Some(profile) = flags.profile {
            builder = builder.profile(profile);
        }
        if !flags.groups.is_empty() {
            builder = builder.groups(flags.groups.iter().copied());
        }
        if !flags.cipher_suites.is_empty() {
            builder = builder.cipher_suites(flags.cipher_suites.iter().copied());
        }
        if !flags.signature_schemes.is_empty() {
            builder = builder.signature_schemes(flags.signature_schemes.iter().copied());
        }
        if let Some(policy) = flags.hqrt {
            builder = builder.hqrt(policy);
        }
        if !flags.hqrt_kems.is_empty() {
            builder = builder.hqrt_kems(flags.hqrt_kems.iter().copied());
        }
        if let Some(policy) = flags.kemtls {
            builder = builder.kemtls(policy);
        }
        if let Some((policy, settings)) = flags.qkd()? {
            builder = builder.qkd(policy, settings);
        }
        if let Some(path) = &flags.key_log {
            builder = builder.key_log(crate::key_log::open(path)?);
        }
        builder
    }};
}
pub(crate) use apply;

impl TlsFlags {
    pub fn qkd(&self) -> Result<Option<(Preference, kemward_tls::qkd::Settings)>> {
        match (self.qkd, &self.qkd_config) {
            (Some(Preference::Off), _) | (None, None) => Ok(None),
            (Some(policy), Some(path)) => {
                Ok(Some((policy, qkd::open(&qkd::Config::load(path)?, |warning| warn(warning))?)))
            }
            (Some(_), None) => Err(Failure::usage("--qkd needs --qkd-config")
                .hint("to try it with no hardware, `kemward qkd simulate` writes a file for each side")),
            (None, Some(_)) => Err(Failure::usage("--qkd-config does nothing without --qkd")
                .hint("add --qkd prefer or --qkd require")),
        }
    }

    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.handshake_timeout = self.handshake_timeout.unwrap_or(limits.handshake_timeout);
        limits.idle_timeout = self.idle_timeout.unwrap_or(limits.idle_timeout);
        limits
    }

    /// Adds each `--crl` to the roots that a peer is checked against.
    pub fn with_crls(&self, trust: &Trust) -> Result<Trust> {
        trust.with_crls(load_crls(&self.crl, SystemTime::now())?).map_err(unusable_file)
    }

    /// Loads a `--kem-key`.
    pub fn kem_key(&self, path: &Path) -> Result<PrivateKey> {
        self.check_kemtls_is_on("--kem-key")?;
        let key = files::read_private_key_with(path, &self.passphrase).map_err(unusable_file)?;
        stored_key::check_authenticates(path, key.algorithm())?;
        Ok(key)
    }

    fn check_kemtls_is_on(&self, flag: &str) -> Result {
        match self.kemtls {
            Some(Preference::Off) => {
                Err(Failure::usage(format_args!("{flag} is for KEMTLS, which --kemtls off rules out"))
                    .hint("leave out one of the two"))
            }
            _ => Ok(()),
        }
    }

    /// Loads each `--cert` with its `--key`. Each comes with the path of its chain.
    pub fn credentials(&self) -> Result<Vec<(&PathBuf, Credential)>> {
        if self.cert.len() != self.key.len() {
            let (chains, keys) = (self.cert.len(), self.key.len());
            return Err(Failure::usage(format_args!("there are {chains} --cert and {keys} --key flags"))
                .hint("give each --cert its own --key, in the same order"));
        }
        let load = |(chain, key)| {
            let credential = Credential::load_with(chain, key, &self.passphrase)?;
            credential.check_dates(SystemTime::now())?;
            Ok((chain, credential))
        };
        self.cert
            .iter()
            .zip(&self.key)
            .map(load)
            .collect::<std::result::Result<_, _>>()
            .map_err(unusable_file)
    }
}

#[derive(Args)]
#[command(next_help_heading = "The server")]
pub struct ClientFlags {
    /// The root certificates to trust [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The name that the server's certificate must hold [default: HOST]
    #[arg(long, value_parser = server_name)]
    name: Option<String>,
    /// The server's KEM certificate chain or public key, for KEMTLS in one round trip; with no --ca, no other will do
    #[arg(long, value_name = "FILE")]
    server_key: Option<PathBuf>,
    /// Keep the first hello small, for firewalls that drop large ones; it costs a round trip
    #[arg(long)]
    small_hello: bool,
    /// Send a hybrid share with an HQRT ticket, for post-quantum forward secrecy
    #[arg(long)]
    resume_with_kem: bool,
    #[command(flatten)]
    pub tls: TlsFlags,
}

impl ClientFlags {
    pub fn client(&self, target: Target, sessions: Option<Arc<dyn SessionStore>>) -> Result<Client> {
        let mut builder = apply!(self.tls, self.builder(self.name.as_deref().unwrap_or(target.host()))?)
            .small_hello(self.small_hello)
            .resume_with_kem(self.resume_with_kem)
            .write_before_confirmation(true)
            .sessions(sessions);
        for (_, credential) in self.tls.credentials()? {
            builder = builder.credential(credential);
        }
        let config = builder.build().map_err(contradiction)?;
        config.warnings().into_iter().for_each(warn);
        Ok(Client::new(config, target, self.name.clone()))
    }

    /// Starts a configuration with what `--ca`, `--crl` and `--server-key` say about the server `name`.
    fn builder(&self, name: &str) -> Result<Builder<ClientSide>> {
        let Some(path) = &self.server_key else { return Ok(ClientConfig::builder(self.trust()?)) };
        self.tls.check_kemtls_is_on("--server-key")?;
        let (key, is_only_key) = (stored_key::load(path)?, self.ca.is_none());
        if matches!(key, ServerKey::Pinned(_)) && !self.tls.crl.is_empty() {
            return Err(Failure::usage(format_args!("no --crl can revoke the bare key {}", word(path)))
                .hint("pass the server's certificate chain as --server-key"));
        }
        let trust = match key {
            ServerKey::Pinned(key) if is_only_key => return Ok(ClientConfig::pinned(key)),
            _ => self.trust()?,
        };
        stored_key::check_chain(path, &key, (&trust, name), is_only_key)?;
        Ok(ClientConfig::builder(trust).server_key(key).require_server_key(is_only_key))
    }

    fn trust(&self) -> Result<Trust> {
        self.tls.with_crls(&match &self.ca {
            Some(path) => Trust::load(path).map_err(unusable_file)?,
            None => Trust::system()
                .map_err(|error| Failure::new(error).hint("name the roots to trust with --ca"))?,
        })
    }
}

/// Every list in these files. One that is out of date at `now` is an error.
pub fn load_crls(paths: &[PathBuf], now: SystemTime) -> Result<Vec<Crl>> {
    let mut lists = Vec::new();
    for path in paths {
        lists.extend(Crl::load(path)?);
    }
    lists.iter().try_for_each(|list| list.check_dates(now)).map_err(unusable_file)?;
    Ok(lists)
}

pub fn unusable_file(error: kemward_pki::Error) -> Failure {
    use kemward_pki::Error;

    let hint = match error {
        Error::KeyMismatch { .. } => "pass the --key that was made with this --cert",
        Error::Chain { .. } => {
            "get a new certificate, as with `kemward ca issue`, or correct this machine's clock"
        }
        Error::Crl { .. } => "get a current CRL from the CA, as with `kemward ca crl`",
        Error::NoRoots { .. } => "pass a CA's certificate, such as the root.pem from `kemward ca init`",
        _ => return error.into(),
    };
    Failure::new(error).hint(hint)
}

pub fn contradiction(error: ConfigError) -> Failure {
    let hint = match error {
        ConfigError::NoQuantumSafeGroup => "add X25519MLKEM768 to --groups, or pass --require none",
        ConfigError::OutsideProfile(..) => {
            "cnsa2 takes MLKEM1024, AES-256-GCM, and a --cert and roots that are ML-DSA-87 throughout, \
             as from `kemward ca init DIR --algorithm ML-DSA-87`"
        }
        ConfigError::NoKemCredential => {
            "issue one with `kemward ca issue DIR NAME --algorithm ML-KEM-768 --out PREFIX` (and --client for \
             a client), and pass it as --cert and --key"
        }
        ConfigError::QkdWithoutClientCertificate => {
            "give serve --client-ca, and its clients --cert and --key"
        }
        ConfigError::NoSigningCredential => {
            "pass --kemtls prefer, or a signing --cert, as from `kemward ca issue DIR NAME --out PREFIX`"
        }
        ConfigError::NoQuantumSafeCredential => {
            "pass a --cert that is ML-DSA up to its root, or settle for --require key-exchange"
        }
        _ => return error.into(),
    };
    Failure::new(error).hint(hint)
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST_TIMEOUT)
        .ok_or("expected seconds, such as 30 or 0.5: more than zero, and at most a year")
}

fn server_name(text: &str) -> std::result::Result<String, &'static str> {
    ServerName::try_from(text).map(|_| text.into()).map_err(|_| "expected a DNS name or an IP address")
}
