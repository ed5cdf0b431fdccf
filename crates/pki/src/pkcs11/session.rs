//! One thread's session with a token: opening it, finding keys in it, and starting over when it breaks.

use std::sync::{Arc, Weak};
use std::time::Instant;

use cryptoki::object::{Attribute, AttributeType, ObjectClass, ObjectHandle};
use cryptoki::session::Session;
use cryptoki::slot::TokenInfo;
use kemward_crypto::Secret;

use super::failure::Failure;
use super::module::{Module, State};
use super::uri::{KeyFilter, TokenFilter};
use crate::text;

/// How many keys a message may name.
const MAX_LISTED: usize = 16;

/// All that it takes to find a key again.
pub(super) struct Key {
    pub filter: KeyFilter,
    pub pin: Option<Secret>,
}

pub(super) struct Worker {
    module: Arc<Module>,
    filter: TokenFilter,
    open: Option<Open>,
}

struct Open {
    session: Session,
    module_started: Option<Instant>,
    handles: Vec<(Weak<Key>, ObjectHandle)>,
}

impl Worker {
    pub fn new(module: Arc<Module>, filter: TokenFilter) -> Self {
        Self { module, filter, open: None }
    }

    pub fn token_info(&self) -> Result<TokenInfo, Failure> {
        let find = || self.module.state().find_token(&self.filter).map(|(_, token)| token);
        match find() {
            Err(Failure::Token(_)) => {
                self.module.restart();
                find()
            }
            found => found,
        }
    }

    /// Runs `work`. If that fails, it tries a new session, and then a fresh start of the module.
    ///
    /// A key that `has_worked` and is now missing counts as a failure of its token, and not as a mistake in the URI.
    pub fn with_key<T>(
        &mut self,
        key: &Arc<Key>,
        has_worked: bool,
        work: impl Fn(&Session, ObjectHandle) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let had_session = self.open.is_some();
        let mut outcome = self.attempt(key, &work);
        if had_session && matches!(outcome, Err(Failure::Token(_))) {
            outcome = self.attempt(key, &work);
        }
        if matches!(outcome, Err(Failure::Token(_)))
            || has_worked && matches!(outcome, Err(Failure::NoKey(_)))
        {
            self.module.restart();
            outcome = self.attempt(key, &work);
        }
        outcome
    }

    fn attempt<T>(
        &mut self,
        key: &Arc<Key>,
        work: &impl Fn(&Session, ObjectHandle) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let state = self.module.state();
        if let Some(stale) = self.open.take_if(|open| open.module_started != state.started) {
            // C_Finalize has closed it, and its number may be another session's by now.
            std::mem::forget(stale.session);
        }
        let mut open = self.open.take().map_or_else(|| self.open_session(&state), Ok)?;
        let outcome = self.handle(&state, &mut open, key).and_then(|handle| work(&open.session, handle));
        if !matches!(outcome, Err(Failure::Token(_))) {
            self.open = Some(open);
        }
        outcome
    }

    fn open_session(&self, state: &State) -> Result<Open, Failure> {
        let session = state.library()?.open_ro_session(state.find_token(&self.filter)?.0)?;
        Ok(Open { session, module_started: state.started, handles: Vec::new() })
    }

    fn handle(&self, state: &State, open: &mut Open, key: &Arc<Key>) -> Result<ObjectHandle, Failure> {
        if let Some((_, handle)) = open.handles.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(key)) {
            return Ok(*handle);
        }
        let token = state.library()?.get_token_info(open.session.get_session_info()?.slot_id())?;
        self.module.log_in(&open.session, &token, key.pin.as_ref())?;
        let handle = find_key(&open.session, &key.filter)?;
        open.handles.retain(|(known, _)| known.strong_count() > 0);
        open.handles.push((Arc::downgrade(key), handle));
        Ok(handle)
    }
}

fn find_key(session: &Session, filter: &KeyFilter) -> Result<ObjectHandle, Failure> {
    let find = |wanted: &[Attribute]| -> Result<Vec<_>, cryptoki::error::Error> {
        let template = [&[Attribute::Class(ObjectClass::PRIVATE_KEY)], wanted].concat();
        session.iter_objects(&template)?.take(MAX_LISTED).collect()
    };
    let list = |keys: &[ObjectHandle]| text::list(keys.iter().map(|&key| describe(session, key)), ", ");
    let wanted = [filter.label.clone().map(Attribute::Label), filter.id.clone().map(Attribute::Id)];
    match find(&Vec::from_iter(wanted.into_iter().flatten()))?[..] {
        [key] => Ok(key),
        [] => Err(Failure::NoKey(match find(&[])?[..] {
            [] => "the token shows no private key".into(),
            ref others => format!("no private key matches; the token has {}", list(others)),
        })),
        ref keys => {
            Err(Failure::Lasting(format!("several private keys match; choose one of {}", list(keys))))
        }
    }
}

/// The attributes that choose this key, as a URI writes them.
fn describe(session: &Session, key: ObjectHandle) -> String {
    let attributes =
        session.get_attributes(key, &[AttributeType::Label, AttributeType::Id]).unwrap_or_default();
    let written = attributes.iter().filter_map(|attribute| match attribute {
        Attribute::Label(label) => Some(format!("object={}", String::from_utf8_lossy(label))),
        Attribute::Id(id) => Some(id.iter().fold("id=".into(), |text, byte| format!("{text}%{byte:02X}"))),
        _ => None,
    });
    text::printable(&Vec::from_iter(written).join(";"))
}
