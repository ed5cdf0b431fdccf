//! Asking for a passphrase at the terminal.

use std::io::IsTerminal;
use std::path::Path;

use kemward_crypto::Secret;
use kemward_pki::files::{PASSPHRASE_VARIABLE, PassphraseSource};

use super::message::word;

/// Asks the person at the terminal.
pub struct Terminal;

impl PassphraseSource for Terminal {
    fn passphrase(&self, path: &Path) -> Result<Secret, String> {
        let secret = if kemward_pki::pkcs11::is_uri(path) { "PIN" } else { "Passphrase" };
        ask(&format!("{secret} for {}: ", word(path)))
    }
}

pub fn ask(prompt: &str) -> Result<Secret, String> {
    // A service that was started from a terminal must fail, not wait at a prompt that nobody sees.
    if !std::io::stderr().is_terminal() && !std::io::stdin().is_terminal() {
        return Err(format!(
            "a passphrase is needed; pass --passphrase-file, set {PASSPHRASE_VARIABLE}, or use a terminal"
        ));
    }
    let typed = rpassword::prompt_password(prompt)
        .map_err(|error| format!("cannot ask for a passphrase: {error}"))?;
    Ok(typed.into_bytes().into())
}
