//! A vendor's library, which a process loads and initialises once for all its keys and reloads.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::session::{Session, SessionState, UserType};
use cryptoki::slot::{Slot, TokenInfo};
use cryptoki::types::RawAuthPin;
use kemward_crypto::Secret;

use super::failure::Failure;
use super::lock;
use super::uri::TokenFilter;
use crate::text;

/// A restart ends the sessions of all the module's tokens, so it is rare.
const RESTART_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Module {
    path: PathBuf,
    /// Every call holds this for reading, since C_Finalize must run alone.
    state: RwLock<State>,
    /// The PINs that a token has turned down, with its label and serial number. The lock lets one login run at a time.
    refused: Mutex<Vec<([String; 2], Secret)>>,
}

#[derive(Default)]
pub(super) struct State {
    /// It is never unloaded, since a module may have threads of its own.
    library: Option<Pkcs11>,
    /// When C_Initialize was last tried. A session is valid only while this stays the same.
    pub started: Option<Instant>,
    failure: Option<Failure>,
    /// Other code in this process initialised the module, so it is not ours to finalise.
    is_shared: bool,
}

impl Module {
    pub fn new(path: PathBuf) -> Self {
        Self { path, state: RwLock::default(), refused: Mutex::default() }
    }

    /// The first call starts the module.
    pub fn state(&self) -> RwLockReadGuard<'_, State> {
        let read = || self.state.read().unwrap_or_else(PoisonError::into_inner);
        if read().started.is_none() {
            self.restart();
        }
        read()
    }

    /// Many modules see a token that has come back only after C_Finalize and C_Initialize.
    pub fn restart(&self) {
        let is_due = |state: &State| {
            !state.is_shared && state.started.is_none_or(|at| at.elapsed() >= RESTART_INTERVAL)
        };
        if !is_due(&self.state.read().unwrap_or_else(PoisonError::into_inner)) {
            return;
        }
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if is_due(&state) {
            let during = format_args!("cannot start the module {}", text::path(&self.path));
            state.failure = self.start(&mut state).err().map(|error| Failure::from(error).during(during));
            state.started = Some(Instant::now());
        }
    }

    fn start(&self, state: &mut State) -> Result<(), Error> {
        let library = match &state.library {
            Some(library) => {
                // This fails if the last C_Initialize did.
                let _ = library.clone().finalize();
                library
            }
            None => state.library.insert(Pkcs11::new(&self.path)?),
        };
        match library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
            Err(Error::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {
                state.is_shared |= state.started.is_none();
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// A token locks after a few wrong PINs, so it is never given one twice, nor any on its last try.
    pub fn log_in(&self, session: &Session, token: &TokenInfo, pin: Option<&Secret>) -> Result<(), Failure> {
        let mut refused = lock(&self.refused);
        let is_in = matches!(
            session.get_session_info()?.session_state(),
            SessionState::RoUser | SessionState::RwUser
        );
        if is_in || pin.is_none() && !token.login_required() {
            return Ok(());
        }
        let attempt = pin.map(|pin| ([token.label(), token.serial_number()].map(String::from), pin.clone()));
        let obstacle = if token.user_pin_locked() {
            Some("the token's PIN is locked; its security officer can unlock it")
        } else if attempt.as_ref().is_some_and(|attempt| refused.contains(attempt)) {
            Some("the token has refused this PIN, so it is not tried again; correct it and reload")
        } else if token.user_pin_final_try() {
            Some(
                "one more wrong PIN would lock the token, so none is tried; log in once with the token's own tool",
            )
        } else if pin.is_none() && !token.protected_authentication_path() {
            Some("the token needs a PIN, and none was given")
        } else {
            None
        };
        if let Some(obstacle) = obstacle {
            return Err(Failure::Lasting(obstacle.into()));
        }
        let outcome = match pin {
            Some(pin) => {
                session.login_with_raw(UserType::User, &RawAuthPin::new(Box::new(pin.expose().into())))
            }
            None => session.login(UserType::User, None),
        };
        match outcome {
            Ok(()) | Err(Error::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(()),
            Err(error @ Error::Pkcs11(code, _)) if !is_outage(code) => {
                refused.extend(attempt);
                Err(Failure::Lasting(format!("the token refused the PIN: {}", Failure::from(error))))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Any other answer to a login, a vendor's own included, may have counted as a wrong PIN.
fn is_outage(code: RvError) -> bool {
    use RvError::*;
    matches!(
        code,
        DeviceError
            | DeviceMemory
            | DeviceRemoved
            | FunctionFailed
            | GeneralError
            | HostMemory
            | SessionClosed
            | SessionHandleInvalid
            | TokenNotPresent
    )
}

impl State {
    pub fn library(&self) -> Result<&Pkcs11, Failure> {
        let failure = || self.failure.clone().unwrap_or(Failure::Token("the module is not loaded".into()));
        self.library.as_ref().filter(|_| self.failure.is_none()).ok_or_else(failure)
    }

    /// The one token that `filter` matches. A PIN is never sent to a token that is only a guess.
    pub fn find_token(&self, filter: &TokenFilter) -> Result<(Slot, TokenInfo), Failure> {
        let library = self.library()?;
        let (about, mut matching, mut others) = (library.get_library_info()?, Vec::new(), Vec::new());
        for slot in library.get_slots_with_token()? {
            // One broken token must not hide the rest.
            let (Ok(token), Ok(place)) = (library.get_token_info(slot), library.get_slot_info(slot)) else {
                continue;
            };
            let version = about.library_version();
            let matches = |(name, wanted): (&&str, &String)| match *name {
                "token" => wanted == token.label(),
                "manufacturer" => wanted == token.manufacturer_id(),
                "model" => wanted == token.model(),
                "serial" => wanted == token.serial_number(),
                "slot-id" => wanted.parse() == Ok(slot.id()),
                "slot-description" => wanted == place.slot_description(),
                "slot-manufacturer" => wanted == place.manufacturer_id(),
                "library-description" => wanted == about.library_description(),
                "library-manufacturer" => wanted == about.manufacturer_id(),
                "library-version" => {
                    let (major, minor) = wanted.split_once('.').unwrap_or((wanted, "0"));
                    (major.parse(), minor.parse()) == (Ok(version.major()), Ok(version.minor()))
                }
                _ => false,
            };
            if token.token_initialized() {
                if filter.iter().all(matches) { &mut matching } else { &mut others }.push((slot, token));
            }
        }
        let list = |tokens: &[(Slot, TokenInfo)]| {
            let name = |(_, token): &(_, TokenInfo)| {
                text::printable(&format!("token={};serial={}", token.label(), token.serial_number()))
            };
            text::list(tokens.iter().map(name), ", ")
        };
        match matching.len() {
            1 => Ok(matching.remove(0)),
            0 if others.is_empty() => {
                Err(Failure::Token("the module has no token that this user can reach".into()))
            }
            0 => Err(Failure::Token(format!("no token matches; the module has {}", list(&others)))),
            _ => Err(Failure::Lasting(format!("several tokens match; choose one of {}", list(&matching)))),
        }
    }
}
