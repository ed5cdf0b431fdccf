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
use crate::inputs::{Dated, Inputs};
use crate::message::{warn, word};
use crate::passphrase::PassphraseFlags;
use crate::{key_log, stored_key};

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

impl TlsFlags {
    /// Applies all but the credentials and the trust to either side's builder.
    pub fn apply<Side>(&self, builder: Builder<Side>, inputs: &mut Inputs) -> Result<Builder<Side>> {
        fn given<T: Clone>(list: &[T]) -> Option<Vec<T>> {
            (!list.is_empty()).then(|| list.to_vec())
        }
        let key_log = self
            .key_log
            .as_ref()
            .map(|path| inputs.part(format!("key log {path:?}"), || key_log::open(path)));
        let mut builder = builder.alpn(self.alpn.iter().map(|name| name.trim()));
        builder = self.require.into_iter().fold(builder, Builder::require);
        builder = self.profile.into_iter().fold(builder, Builder::profile);
        builder = given(&self.groups).into_iter().fold(builder, Builder::groups);
        builder = given(&self.cipher_suites).into_iter().fold(builder, Builder::cipher_suites);
        builder = given(&self.signature_schemes).into_iter().fold(builder, Builder::signature_schemes);
        builder = self.hqrt.into_iter().fold(builder, Builder::hqrt);
        builder = given(&self.hqrt_kems).into_iter().fold(builder, Builder::hqrt_kems);
        builder = self.kemtls.into_iter().fold(builder, Builder::kemtls);
        builder = self
            .qkd(inputs)?
            .into_iter()
            .fold(builder, |builder, (policy, settings)| builder.qkd(policy, settings));
        Ok(key_log.transpose()?.into_iter().fold(builder, Builder::key_log))
    }

    fn qkd(&self, inputs: &mut Inputs) -> Result<Option<(Preference, kemward_tls::qkd::Settings)>> {
        match (self.qkd, &self.qkd_config) {
            (Some(Preference::Off), _) | (None, None) => Ok(None),
            (Some(policy), Some(path)) => {
                let (_, settings) = inputs.part(format!("QKD {path:?}"), || {
                    let config = qkd::Config::load(path)?;
                    let pool = qkd::Pool::open(&config, |warning| warn(warning))?;
                    Ok((pool.clone(), qkd::settings(&config, pool)))
                })?;
                Ok(Some((policy, settings)))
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

    /// The roots in `path`, or else the system's, with each `--crl`.
    pub fn trust(&self, path: Option<&Path>, inputs: &mut Inputs) -> Result<Trust> {
        let system =
            || Trust::system().map_err(|error| Failure::new(error).hint("name the roots to trust with --ca"));
        let roots = match path {
            Some(path) => inputs.load(&[path], || Trust::load(path).map_err(unusable_file))?,
            None => inputs.part("system roots".into(), system)?,
        };
        roots.with_crls(self.crls(inputs)?).map_err(unusable_file)
    }

    pub fn crls(&self, inputs: &mut Inputs) -> Result<Vec<Crl>> {
        let mut all = Vec::new();
        for path in &self.crl {
            let lists = inputs.load(&[path], || load_crls(std::slice::from_ref(path), SystemTime::now()))?;
            inputs
                .expiries
                .extend(lists.iter().map(Crl::expires).min().map(|time| ((Dated::Crl, path.clone()), time)));
            all.extend(lists);
        }
        Ok(all)
    }

    /// Loads a `--kem-key`.
    pub fn kem_key(&self, path: &Path, inputs: &mut Inputs) -> Result<PrivateKey> {
        self.check_kemtls_is_on("--kem-key")?;
        let passphrase = self.passphrase.source(inputs.is_reloading());
        inputs.load(&[path], || {
            let key = files::read_private_key_with(path, &passphrase).map_err(unusable_file)?;
            stored_key::check_authenticates(path, key.algorithm()).map(|()| key)
        })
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
    pub fn credentials(&self, inputs: &mut Inputs) -> Result<Vec<(&PathBuf, Credential)>> {
        if self.cert.len() != self.key.len() {
            let (chains, keys) = (self.cert.len(), self.key.len());
            return Err(Failure::usage(format_args!("there are {chains} --cert and {keys} --key flags"))
                .hint("give each --cert its own --key, in the same order"));
        }
        let passphrase = self.passphrase.source(inputs.is_reloading());
        let mut credentials = Vec::new();
        for (chain, key) in self.cert.iter().zip(&self.key) {
            let credential = inputs.load(&[chain, key], || {
                let credential = Credential::load_with(chain, key, &passphrase).map_err(unusable_file)?;
                credential.check_dates(SystemTime::now()).map(|()| credential).map_err(unusable_file)
            })?;
            inputs.expiries.insert((Dated::Certificate, chain.clone()), credential.expires());
            credentials.push((chain, credential));
        }
        Ok(credentials)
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
    pub fn client(
        &self,
        target: Target,
        sessions: Option<Arc<dyn SessionStore>>,
        inputs: &mut Inputs,
    ) -> Result<Client> {
        let builder = self.builder(self.name.as_deref().unwrap_or(target.host()), inputs)?;
        let mut builder = self
            .tls
            .apply(builder, inputs)?
            .small_hello(self.small_hello)
            .resume_with_kem(self.resume_with_kem)
            .write_before_confirmation(true)
            .sessions(sessions);
        for (_, credential) in self.tls.credentials(inputs)? {
            builder = builder.credential(credential);
        }
        let config = builder.build().map_err(contradiction)?;
        config.warnings().into_iter().for_each(|warning| inputs.warn(warning));
        Ok(Client::new(config, target, self.name.clone()))
    }

    /// Starts a configuration with what `--ca`, `--crl` and `--server-key` say about the server `name`.
    fn builder(&self, name: &str, inputs: &mut Inputs) -> Result<Builder<ClientSide>> {
        let Some(path) = &self.server_key else {
            return Ok(ClientConfig::builder(self.tls.trust(self.ca.as_deref(), inputs)?));
        };
        self.tls.check_kemtls_is_on("--server-key")?;
        let (key, is_only_key) = (inputs.load(&[path], || stored_key::load(path))?, self.ca.is_none());
        if matches!(key, ServerKey::Pinned(_)) && !self.tls.crl.is_empty() {
            return Err(Failure::usage(format_args!("no --crl can revoke the bare key {}", word(path)))
                .hint("pass the server's certificate chain as --server-key"));
        }
        let trust = match key {
            ServerKey::Pinned(key) if is_only_key => return Ok(ClientConfig::pinned(key)),
            _ => self.tls.trust(self.ca.as_deref(), inputs)?,
        };
        stored_key::check_chain(path, &key, (&trust, name), is_only_key)?;
        Ok(ClientConfig::builder(trust).server_key(key).require_server_key(is_only_key))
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

pub fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST_TIMEOUT)
        .ok_or("expected seconds, such as 30 or 0.5: more than zero, and at most a year")
}

pub fn server_name(text: &str) -> std::result::Result<String, &'static str> {
    ServerName::try_from(text).map(|_| text.into()).map_err(|_| "expected a DNS name or an IP address")
}
