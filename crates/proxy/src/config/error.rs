//! Why a configuration cannot be used.

use std::fmt::Display;

use kemward_tls::ConfigError;

/// The result of reading, loading or starting a configuration.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a configuration cannot be used. Its text names the place and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Settings that were given directly are incomplete, or rule each other out.
    Usage,
    /// A file cannot be used, or does not fit the settings. The configuration file is one.
    File,
    /// A setting looks like a guard and would not be one.
    Unguarded,
    /// The system refused a port, a thread or a descriptor.
    System,
}

impl Error {
    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What the user can try.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().replace(char::is_control, "?"), hint: None }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn file(message: impl Display) -> Self {
        Self::new(ErrorKind::File, message)
    }

    pub(crate) fn unguarded(message: impl Display) -> Self {
        Self::new(ErrorKind::Unguarded, message)
    }

    pub(crate) fn system(message: impl Display) -> Self {
        Self::new(ErrorKind::System, message)
    }

    pub(crate) fn with_hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Says where in the configuration file the cause lies. `location` is empty if there is no file.
    pub(crate) fn at(self, location: &str) -> Self {
        if location.is_empty() {
            return self;
        }
        let kind = if self.kind == ErrorKind::Usage { ErrorKind::File } else { self.kind };
        Self { hint: self.hint, ..Self::new(kind, format_args!("{location}: {}", self.message)) }
    }
}

impl From<kemward_pki::Error> for Error {
    fn from(error: kemward_pki::Error) -> Self {
        use kemward_pki::Error::{Chain, Crl, KeyMismatch, NoRoots};

        let hint = match error {
            KeyMismatch { .. } => "pass the --key that was made with this --cert",
            Chain { .. } => {
                "get a new certificate, as with `kemward ca issue`, or correct this machine's clock"
            }
            Crl { .. } => "get a current CRL from the CA, as with `kemward ca crl`",
            NoRoots { .. } => "pass a CA's certificate, such as the root.pem from `kemward ca init`",
            _ => return Self::file(error),
        };
        Self::file(error).with_hint(hint)
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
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
            ConfigError::NoOldChain | ConfigError::NewChainNotFirst => {
                "--rollout takes --cert new.pem --key new.key --cert old.pem --key old.key, in that order"
            }
            ConfigError::NoSigningCredential => {
                "pass --kemtls prefer, or a signing --cert, as from `kemward ca issue DIR NAME --out PREFIX`"
            }
            ConfigError::NoQuantumSafeCredential => {
                "pass a --cert that is ML-DSA up to its root, or settle for --require key-exchange"
            }
            _ => return Self::file(error),
        };
        Self::file(error).with_hint(hint)
    }
}
