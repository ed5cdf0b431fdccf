//! A listener's open connections, which each reload judges anew.
//!
//! The thread that reloads does the judging and wakes only the connections that must end, so the others pay nothing
//! and their idle timers run on.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use kemward_tls::Peer;
use tokio::sync::oneshot;

use crate::telemetry::error::{Fault, Role};
use crate::{Current, Service};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The connections whose peer is known.
#[derive(Default)]
pub(crate) struct Admitted(Mutex<Table>);

#[derive(Default)]
struct Table {
    next_id: u64,
    members: BTreeMap<u64, Arc<Mutex<Member>>>,
}

struct Member {
    peer: Peer,
    standing: Standing,
    verdict: Option<oneshot::Sender<Box<Fault>>>,
}

/// What a connection's peer is to this process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// A client whose latest route asks for certificates.
    GuardedClient,
    UnguardedClient,
    /// A tunnel's server.
    Server,
}

impl Member {
    fn judge(&mut self, service: &Service) -> Result<(), Fault> {
        let Self { peer, standing, .. } = self;
        let route = match (service, *standing) {
            (Service::Tunnel(client), Standing::Server) => {
                let verdict = client.config().still_trusts(peer);
                return verdict.map_err(|lapse| Fault::withdrawn(peer, lapse, Role::Client));
            }
            (Service::Serve(_), Standing::Server) => return Ok(()),
            (Service::Serve(server), _) => server.route_for(peer),
            (Service::Tunnel(_), _) => None,
        };
        match route {
            Some(route) => {
                *standing = route.standing();
                route.config.still_admits(peer).map_err(|lapse| Fault::withdrawn(peer, lapse, Role::Server))
            }
            // No rule is left by which this client could ever be revoked.
            None if *standing == Standing::GuardedClient => {
                Err(Fault::withdrawn(peer, "its route is gone, and no other takes it", Role::Server))
            }
            None => Ok(()),
        }
    }
}

impl Admitted {
    /// Tells each connection that `service` does not admit to end.
    pub(crate) fn review(&self, service: &Service) {
        // The table is not locked while they are judged, so that handshakes go on.
        let members: Vec<_> = lock(&self.0).members.values().cloned().collect();
        for member in members {
            let mut member = lock(&member);
            if let Err(fault) = member.judge(service) {
                member.verdict.take().map(|verdict| verdict.send(Box::new(fault)));
            }
        }
    }
}

/// One connection's entry among the [`Admitted`]. Dropping it takes the entry out.
pub(crate) struct Admission<'a> {
    current: &'a Current,
    /// That of the settings which the handshake runs under.
    generation: u64,
    id: Option<u64>,
    verdict: Option<oneshot::Receiver<Box<Fault>>>,
}

impl<'a> Admission<'a> {
    pub(crate) fn new(current: &'a Current, generation: u64) -> Self {
        Self { current, generation, id: None, verdict: None }
    }

    /// Enters the connection, unless it is there. Fails if a reload during its handshake has shut the peer out.
    pub(crate) fn enter(&mut self, peer: impl FnOnce() -> Peer, standing: Standing) -> Result<(), Fault> {
        if self.id.is_some() {
            return Ok(());
        }
        let (sender, receiver) = oneshot::channel();
        let member = Arc::new(Mutex::new(Member { peer: peer(), standing, verdict: Some(sender) }));
        let mut table = lock(&self.current.admitted().0);
        let id = table.next_id;
        table.next_id += 1;
        table.members.insert(id, member.clone());
        drop(table);
        (self.id, self.verdict) = (Some(id), Some(receiver));
        // A reload stores its settings before it reads the table, so either it sees this entry or this sees it.
        let newer = self.current.replaced_since(self.generation);
        newer.map_or(Ok(()), |service| lock(&member).judge(&service))
    }

    /// Runs `work` until a reload shuts the peer out.
    pub(crate) fn unless_withdrawn<F: Future + Unpin>(
        &mut self,
        mut work: F,
    ) -> impl Future<Output = Result<F::Output, Fault>> {
        let slot = &mut self.verdict;
        poll_fn(move |cx| {
            if let Some(Poll::Ready(verdict)) = slot.as_mut().map(|verdict| Pin::new(verdict).poll(cx)) {
                *slot = None;
                if let Ok(fault) = verdict {
                    return Poll::Ready(Err(*fault));
                }
            }
            Pin::new(&mut work).poll(cx).map(Ok)
        })
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            lock(&self.current.admitted().0).members.remove(&id);
        }
    }
}
