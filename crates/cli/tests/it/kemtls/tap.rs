//! A relay that measures a server's first flight, and can hold back its later ones.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use kemward_testkit::eventually;

use crate::support::backend::{Backend, dial};

pub struct Tap {
    relay: Backend,
    state: Arc<State>,
}

struct State {
    server: Mutex<SocketAddr>,
    is_released: AtomicBool,
    /// Of the newest connection.
    first_flight: AtomicUsize,
}

impl Tap {
    pub fn new(server: SocketAddr) -> Self {
        Self::holding_after(server, usize::MAX)
    }

    /// Passes on only so many of the server's flights, until [`Self::release`].
    pub fn holding_after(server: SocketAddr, flights: usize) -> Self {
        let state =
            Arc::new(State { server: server.into(), is_released: false.into(), first_flight: 0.into() });
        let shared = state.clone();
        Self { relay: Backend::new(move |client| shared.carry(&client, flights)), state }
    }

    pub fn address(&self) -> SocketAddr {
        self.relay.address
    }

    pub fn release(&self) {
        self.state.is_released.store(true, SeqCst);
    }

    /// As if the server had restarted on the same port.
    pub fn switch_to(&self, server: SocketAddr) {
        *self.state.server.lock().unwrap() = server;
    }

    pub fn first_flight(&self) -> usize {
        self.state.first_flight.load(SeqCst)
    }
}

impl State {
    fn carry(&self, client: &TcpStream, passed_flights: usize) {
        let (server, client_spoke) = (dial(*self.server.lock().unwrap()), AtomicBool::new(false));
        self.first_flight.store(0, SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| copy(client, &server, |_| client_spoke.store(true, SeqCst)));
            // A flight is what the server says after the client has spoken.
            let mut flights = 0;
            copy(&server, client, |length| {
                flights += usize::from(client_spoke.swap(false, SeqCst));
                if flights == 1 {
                    self.first_flight.fetch_add(length, SeqCst);
                } else if flights > passed_flights {
                    eventually(|| self.is_released.load(SeqCst).then_some(()));
                }
            });
        });
    }
}

/// Tells `before` the length of each piece, before that is passed on.
fn copy(mut from: &TcpStream, mut to: &TcpStream, mut before: impl FnMut(usize)) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        before(length);
        let _ = to.write_all(&buffer[..length]);
    }
    let _ = to.shutdown(Shutdown::Write);
}
