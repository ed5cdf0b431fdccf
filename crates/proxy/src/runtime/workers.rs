//! The threads that accept and serve connections.

use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use tokio::runtime::Builder;
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use crate::accept::AcceptLoop;
use crate::handler::Listener;
use crate::handler::admin::Admin;
use crate::handler::relay::TICKET_PAUSE;
use crate::sync::JOIN_TIMEOUT;

/// These threads do DNS look-ups and slow signatures.
const BLOCKING_THREADS_PER_WORKER: usize = 8;

/// Dropping it stops the threads, which resets their connections.
#[derive(Default)]
pub(super) struct Workers {
    /// A thread stops when its sender is dropped.
    stops: Vec<oneshot::Sender<()>>,
    threads: Vec<thread::JoinHandle<()>>,
    /// Each accept loop holds a receiver until it is over.
    pub(super) closing: watch::Sender<bool>,
    /// The same for the admin port, whose requests hold a receiver too.
    pub(super) admin_closing: watch::Sender<bool>,
}

impl Workers {
    pub(super) fn add_admin(&mut self, admin: Arc<Admin>, sockets: Vec<TcpListener>) -> io::Result<()> {
        let closing = self.admin_closing.subscribe();
        self.spawn("admin", move || {
            for socket in sockets {
                tokio::spawn(admin.clone().serve(socket.try_into()?, closing.clone()));
            }
            tokio::spawn(admin.retry_backends());
            Ok(())
        })
    }

    /// Starts a worker that accepts from each of `sockets` for the listener beside it. The flag marks a passed socket.
    pub(super) fn add(
        &mut self,
        admin: &Admin,
        sockets: Vec<(Arc<Listener>, TcpListener, bool)>,
    ) -> io::Result<()> {
        let (log, capacity, closing) = (admin.log.clone(), admin.capacity.clone(), self.closing.subscribe());
        self.spawn("worker", move || {
            for (listener, socket, is_passed) in sockets {
                let (address, log, capacity) = (listener.address, log.clone(), capacity.clone());
                tokio::spawn(AcceptLoop { address, log, capacity, handler: listener }.run(
                    socket.try_into()?,
                    is_passed,
                    closing.clone(),
                ));
            }
            tokio::spawn(keep_a_timer_near());
            Ok(())
        })
    }

    /// Each thread has its own runtime, so that a connection stays on one thread and never wakes another.
    ///
    /// The runtime is built and dropped on that thread, since Tokio forbids dropping one inside the caller's runtime.
    fn spawn(
        &mut self,
        name: &str,
        start_tasks: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let ((stop, stopped), (ready, started)) = (oneshot::channel(), mpsc::channel());
        let run = move || {
            // Each thread has a random generator of its own to seed.
            kemward_net::warm_up();
            let mut builder = Builder::new_current_thread();
            match builder.enable_all().max_blocking_threads(BLOCKING_THREADS_PER_WORKER).build() {
                Ok(runtime) => {
                    let _ = ready.send(runtime.block_on(async { start_tasks() }));
                    let _ = runtime.block_on(stopped);
                    runtime.shutdown_timeout(JOIN_TIMEOUT);
                }
                Err(error) => drop(ready.send(Err(error))),
            }
        };
        self.stops.push(stop);
        self.threads.push(thread::Builder::new().name(name.into()).spawn(run)?);
        started.recv().map_err(io::Error::other)?
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.stops.clear();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// Tokio wakes its own thread, at two system calls, whenever a new timer is the earliest. With this one
/// ahead of them, a connection's timers never are.
async fn keep_a_timer_near() {
    loop {
        sleep(TICKET_PAUSE / 2).await;
    }
}
