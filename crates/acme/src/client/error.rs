//! Why a certificate could not be enrolled or renewed.

use std::fmt::Display;
use std::time::SystemTime;

use instant_acme::Problem;

const MAX_MESSAGE_CHARS: usize = 1500;

pub(super) type Result<T = ()> = std::result::Result<T, Error>;

/// Why a certificate could not be enrolled or renewed. Its text is one line that is safe to print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    hint: Option<&'static str>,
    is_usage: bool,
    /// The problem's type (RFC 8555, section 6.7), without its namespace.
    problem: Option<String>,
    /// The CA's Retry-After.
    pub(super) retry_at: Option<SystemTime>,
}

impl Error {
    /// What the user can try.
    pub fn hint(&self) -> Option<&'static str> {
        self.hint
    }

    /// Whether the request was wrong in itself, whatever the files and the CA hold.
    pub fn is_usage(&self) -> bool {
        self.is_usage
    }

    pub(super) fn new(message: impl Display) -> Self {
        let message: String = message.to_string().chars().take(MAX_MESSAGE_CHARS).collect();
        let message = message.replace(char::is_control, "?");
        Self { message, hint: None, is_usage: false, problem: None, retry_at: None }
    }

    pub(super) fn usage(message: impl Display) -> Self {
        Self { is_usage: true, ..Self::new(message) }
    }

    pub(super) fn with_hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub(super) fn retry_at(self, time: SystemTime) -> Self {
        let message = format!("{}; the CA asks for no request before {}", self.message, date(time));
        Self { message, retry_at: Some(time), ..self }
    }

    pub(super) fn is_problem(&self, name: &str) -> bool {
        self.problem.as_deref() == Some(name)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let name = problem.r#type.as_deref().unwrap_or("no type");
        let name = name.trim_start_matches("urn:ietf:params:acme:error:");
        let hint = match name {
            "externalAccountRequired" => {
                Some("pass --invite with an invitation, as from `kemward ca invite`, or the CA's EAB key")
            }
            "connection" | "dns" | "incorrectResponse" => Some(HTTP_01_HINT),
            "badCSR" | "badPublicKey" => {
                Some("if the CA does not certify this kind of key, try --algorithm P-256")
            }
            _ => None,
        };
        let parts = problem.subproblems.iter().map(ToString::to_string);
        let details = Vec::from_iter(problem.detail.into_iter().chain(parts)).join("; ");
        Self {
            hint,
            problem: Some(name.into()),
            ..Self::new(format_args!("the CA refused: {details} ({name})"))
        }
    }
}

pub(super) const HTTP_01_HINT: &str =
    "each name must resolve to this machine, and its port 80 must lead to --http-listen";

impl From<instant_acme::Error> for Error {
    fn from(error: instant_acme::Error) -> Self {
        match error {
            instant_acme::Error::Api(problem) => problem.into(),
            instant_acme::Error::Timeout(_) => Self::new("the CA did not finish the order in time"),
            instant_acme::Error::Other(error) => {
                error.downcast::<Self>().map_or_else(unexpected, |error| *error)
            }
            error => unexpected(error),
        }
    }
}

impl From<kemward_pki::Error> for Error {
    fn from(error: kemward_pki::Error) -> Self {
        Self::new(error)
    }
}

pub(super) fn unexpected(cause: impl Display) -> Error {
    Error::new(format_args!("the CA's answer is not what ACME prescribes: {cause}"))
}

pub(super) fn date(time: SystemTime) -> impl Display {
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH))
}
