//! Both ends of a QKD link, in memory.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};

use kemward_tls::Secret;
use kemward_tls::qkd::{KeyId, KeyManager, Keys, PeerKeys, Purpose, Settings, Unavailable};
use kemward_tls::ticket::StoreFuture;

use super::{CLIENT_NAME, NAME};

#[derive(Default)]
pub struct State {
    /// At the client's end, then at the server's.
    pub is_down: [bool; 2],
    /// How many of the next keys differ at the server, in their last byte.
    pub mismatches: usize,
    /// How many of the next keys the server's end lacks.
    pub losses: usize,
    pub wants_reserve: bool,
    /// Whether the client's end, then the server's, says that its keys were stored.
    pub gives_stored: [bool; 2],
    pub drawn: Vec<(Purpose, KeyId)>,
    pub fetched: usize,
    pub kept: [Vec<KeyId>; 2],
    waiting: HashMap<KeyId, Vec<u8>>,
}

impl State {
    pub fn draw(&mut self, purpose: Purpose) -> (KeyId, Vec<u8>) {
        let bytes =
            Secret::random(if purpose == Purpose::Pad { 1024 } else { 32 }).unwrap().expose().to_vec();
        let id = (self.drawn.len() as u128).to_be_bytes();
        self.waiting.insert(id, bytes.clone());
        self.drawn.push((purpose, id));
        (id, bytes)
    }
}

#[derive(Clone, Default)]
pub struct KeyLink(Arc<Mutex<State>>);

#[derive(Clone)]
struct End(KeyLink, usize);

impl KeyLink {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn client(&self) -> Settings {
        Settings::new(Arc::new(End(self.clone(), 0)))
    }

    pub fn server(&self) -> Settings {
        Settings::new(Arc::new(End(self.clone(), 1)))
    }
}

impl KeyManager for End {
    fn peer(&self, names: &[String]) -> Option<Arc<dyn PeerKeys>> {
        (names == [[NAME, CLIENT_NAME][self.1]]).then(|| Arc::new(self.clone()) as _)
    }
}

impl End {
    fn keys(&self, state: &State, ids: Vec<KeyId>, bytes: Vec<u8>) -> Keys {
        let new = if state.gives_stored[self.1] { Keys::from_reserve } else { Keys::new };
        new(ids, bytes.into())
    }

    fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut State) -> Result<T, Unavailable>,
    ) -> StoreFuture<'_, Result<T, Unavailable>> {
        let mut state = self.0.state();
        let is_down = state.is_down[self.1];
        Box::pin(ready(if is_down {
            Err(Unavailable::Failed("it is down".into()))
        } else {
            call(&mut state)
        }))
    }
}

/// Counts a fault down, and says whether it strikes.
fn strikes(count: &mut usize) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}

impl PeerKeys for End {
    fn sae_ids(&self) -> [&str; 2] {
        [["alice", "bob"], ["bob", "alice"]][self.1]
    }

    fn draw(&self, purpose: Purpose) -> StoreFuture<'_, Result<Keys, Unavailable>> {
        self.call(|state| {
            let (id, bytes) = state.draw(purpose);
            Ok(self.keys(state, vec![id], bytes))
        })
    }

    fn fetch(&self, _: Purpose, ids: Vec<KeyId>) -> StoreFuture<'_, Result<Keys, Unavailable>> {
        self.call(|state| {
            state.fetched += 1;
            let found = state.waiting.remove(&ids[0]).filter(|_| !strikes(&mut state.losses));
            let mut bytes = found.ok_or(Unavailable::Missing("no such key".into()))?;
            *bytes.last_mut().unwrap() ^= u8::from(strikes(&mut state.mismatches));
            Ok(self.keys(state, ids, bytes))
        })
    }

    fn wants_reserve(&self) -> bool {
        self.0.state().wants_reserve
    }

    fn keep(&self, keys: Keys) -> StoreFuture<'_, Result<(), Unavailable>> {
        self.call(|state| {
            state.kept[self.1].extend(keys.ids);
            Ok(())
        })
    }
}
