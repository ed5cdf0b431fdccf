//! Sessions, ticket keys and the session file, as read from storage.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use kemward_net::session_file::SessionFile;
use kemward_tls::ticket::{MemorySessions, Session, SessionStore, TicketKeys, TicketSealer};

use crate::Seeds;
use crate::input::{Input, field, pem, shown, temporary_file};
use crate::support::modes::{MODES, Mode};
use crate::support::reference::{message, sha256};
use crate::support::{NAME, Pair, Side};

/// Where a session names the roots and credentials that it rests on. Each process makes new ones.
const SCOPE: Range<usize> = 14..30;

static SESSIONS: LazyLock<Seeds> = LazyLock::new(|| MODES.iter().filter_map(stored_session).collect());

fn stored_session(mode: &Mode) -> Option<Vec<u8>> {
    let store = Arc::new(MemorySessions::default());
    Pair::connect((mode.client)().sessions(Some(store.clone())), (mode.server)());
    Some(store.take(NAME, &|_| true)?.to_bytes().expose().into())
}

/// A mode, then a session, which that mode's client is given to resume with.
pub fn session(input: &[u8]) -> bool {
    let mut input = Input(input);
    let (mode, mut bytes) = (input.choose(MODES), input.0.to_vec());
    if let Some(scope) = bytes.get_mut(SCOPE) {
        scope.copy_from_slice(&SESSIONS[0][SCOPE]);
    }
    let Some(session) = shown(Session::from_bytes(&bytes)) else { return false };
    let written = session.to_bytes();
    assert_eq!(Session::from_bytes(written.expose()).unwrap().to_bytes(), written);

    let (store, now) = (Arc::new(MemorySessions::default()), session.expires() - Duration::from_secs(1));
    store.put(session);
    Side::client((mode.client)().sessions(Some(store.clone())), Some(b"early"), now);
    store.take(NAME, &|_| true).is_none()
}

pub fn session_seeds() -> Seeds {
    let seed = |(row, mode)| Some([vec![row], stored_session(mode)?].concat());
    (0..).zip(MODES).filter_map(seed).collect()
}

/// A ring of keys, then a ticket to open with it.
pub fn ticket_keys(input: &[u8]) -> bool {
    let mut input = Input(input);
    let bytes = input.field();
    let Some(keys) = shown(TicketKeys::from_bytes(bytes)) else { return false };
    assert_eq!(keys.to_bytes().expose(), bytes);
    let opened = keys.open(input.0, SystemTime::now());
    opened.inspect(|contents| assert_eq!(contents.expose(), b"contents")).is_some()
}

pub fn ticket_key_seeds() -> Seeds {
    let keys = TicketKeys::generate().unwrap();
    vec![[field(keys.to_bytes().expose()), keys.seal(b"contents", SystemTime::now()).unwrap()].concat()]
}

/// After an even byte, a whole file. After an odd one, contents that get their checksum and armour here.
pub fn session_file(input: &[u8]) -> bool {
    let mut input = Input(input);
    let file = temporary_file(&if input.byte() % 2 == 1 { armoured(input.0) } else { input.0.into() });
    let store = SessionFile::new(file.path().into());
    let is_taken = store.take(NAME, &|_| true).is_some();
    store.put(Session::from_bytes(&SESSIONS[0]).unwrap());
    store.forget(NAME);
    assert!(store.take(NAME, &|_| true).is_none());
    is_taken
}

fn armoured(contents: &[u8]) -> Vec<u8> {
    pem("KEMWARD SESSIONS", &[contents, &sha256(contents)[..8]].concat())
}

pub fn session_file_seeds() -> Seeds {
    let contents = |session: &Vec<u8>| [vec![1], message(1, session), message(9, b"a later kind")].concat();
    let both = |contents: Vec<u8>| [[vec![0], armoured(&contents)].concat(), [vec![1], contents].concat()];
    SESSIONS.iter().map(contents).flat_map(both).collect()
}
