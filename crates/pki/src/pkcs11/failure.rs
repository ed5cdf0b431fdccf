//! Why a token did not do its work, sorted by what may mend it.

use std::fmt::{self, Display};

use cryptoki::error::{Error, RvError};

#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The token is absent or broken. A new session, or a fresh start of its module, may bring it back.
    Token(String),
    /// The key is not on the token. Some modules say this when they have lost the token.
    NoKey(String),
    /// Trying again would change nothing.
    Lasting(String),
}

impl Failure {
    pub fn during(mut self, work: impl Display) -> Self {
        let (Self::Token(reason) | Self::NoKey(reason) | Self::Lasting(reason)) = &mut self;
        *reason = format!("{work}: {reason}");
        self
    }
}

impl From<Error> for Failure {
    /// cryptoki's own text for a code is a paragraph of the standard, so this gives the name that vendors list.
    fn from(error: Error) -> Self {
        let Error::Pkcs11(code, function) = error else { return Self::Token(error.to_string()) };
        let mut name = String::from("CKR");
        for letter in format!("{code:?}").chars() {
            name.extend(letter.is_ascii_uppercase().then_some('_'));
            name.push(letter.to_ascii_uppercase());
        }
        let reason = format!("C_{function:?} returned {name}");
        match code {
            // A client chooses the scheme, and must not be able to restart the module by its choice.
            RvError::MechanismInvalid
            | RvError::MechanismParamInvalid
            | RvError::KeyFunctionNotPermitted
            | RvError::KeySizeRange
            | RvError::SessionCount => Self::Lasting(reason),
            _ => Self::Token(reason),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Token(reason) | Self::NoKey(reason) | Self::Lasting(reason)) = self;
        f.write_str(reason)
    }
}
