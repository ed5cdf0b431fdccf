//! The error that ends a command: its cause, what to try, and the exit status.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use kemward_proxy::config::{self, ErrorKind};

/// The result of a command.
pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Why a command stopped. Any error converts into it with `?`.
#[derive(Debug)]
pub struct Failure {
    message: String,
    hint: Option<String>,
    status: u8,
}

impl Failure {
    /// A failure or a refusal: exit status 1. The message names the file or peer, and the cause.
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), hint: None, status: 1 }
    }

    /// Wrong usage: exit status 2.
    pub fn usage(message: impl Display) -> Self {
        Self { status: 2, ..Self::new(message) }
    }

    /// Adds what the user can try.
    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Keeps the hint of an error about settings or their files.
    pub fn of_proxy(error: impl Into<config::Error>) -> Self {
        let error = error.into();
        let status = if error.kind() == ErrorKind::Usage { 2 } else { 1 };
        Self { message: error.to_string(), hint: error.hint().map(Into::into), status }
    }

    /// The cause, without the hint.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Prints the failure to standard error and gives the exit status.
    pub fn report(&self) -> ExitCode {
        // With standard error closed, the exit status is all that is left to tell.
        let mut stderr = std::io::stderr().lock();
        let _ = writeln!(stderr, "error: {}", self.message);
        if let Some(hint) = &self.hint {
            let _ = writeln!(stderr, "hint: {hint}");
        }
        ExitCode::from(self.status)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}
