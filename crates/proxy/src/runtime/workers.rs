//! The threads that accept and serve connections.

use std::net::TcpListener;
use std::sync::Arc;
use std::{io, thread};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::sleep;

use crate::accept::pending::Pending;
use crate::handler::admin::Admin;
use crate::handler::context::Worker;
use crate::handler::relay::TICKET_PAUSE;
use crate::telemetry::event::Event;
use crate::{Listener, Log, runtime::descriptors};

const MAX_PENDING_HANDSHAKES: usize = 4096;
/// For name look-ups and slow signatures.
const BLOCKING_THREADS_PER_WORKER: usize = 8;
/// What a runtime opens to wait for its sockets and to be woken.
const DESCRIPTORS_PER_RUNTIME: usize = 4;

/// What holds for all of a process's listeners.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Past this many open connections, newcomers wait. By default only descriptors limit them.
    pub max_connections: Option<usize>,
    /// Past this many unfinished handshakes, the oldest gives way.
    pub max_handshakes: Option<usize>,
    /// Where to serve health, readiness and the log's [`Metrics`](crate::Metrics).
    pub admin: Option<TcpListener>,
}

/// A worker stops when its sender is dropped.
type Thread = (oneshot::Sender<()>, thread::JoinHandle<()>);

/// Workers at work. Dropping it stops them, resets open connections and writes out the log.
pub struct Running {
    workers: Vec<Thread>,
    /// Each accept loop holds a receiver.
    closing: watch::Sender<bool>,
    admin: Arc<Admin>,
}

impl Running {
    /// Starts the workers.
    pub fn start(mut listeners: Vec<Listener>, options: Options, log: Log) -> io::Result<Self> {
        let threads = listeners.iter().map(|listener| listener.sockets.len()).max().unwrap_or(0);
        // Each accept loop also holds one connection while it waits for room.
        let planned = (threads + 1) * DESCRIPTORS_PER_RUNTIME + threads * listeners.len();
        let capacity = descriptors::connection_capacity(planned).min(Semaphore::MAX_PERMITS);
        let capacity = options.max_connections.map_or(capacity, |most| most.min(capacity));
        let pending = Arc::new(Pending::new(options.max_handshakes.unwrap_or(MAX_PENDING_HANDSHAKES)));
        let (log, room) = (Arc::new(log), Arc::new(Semaphore::new(capacity)));
        let admin = Arc::new(Admin::new(log.clone(), (room.clone(), capacity)));
        let mut running = Self { workers: Vec::new(), closing: watch::Sender::new(false), admin };
        if let Some(socket) = options.admin {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let context = runtime.enter();
            running.admin.clone().spawn(socket)?;
            drop(context);
            running.workers.push(run("admin", runtime)?);
        }
        for _ in 0..threads {
            let loops = listeners.iter_mut().filter_map(|Listener { address, current, sockets }| {
                let (log, pending, room) = (log.clone(), pending.clone(), room.clone());
                Some((
                    Worker { address: *address, current: current.clone(), log, pending, room, capacity },
                    sockets.pop()?,
                ))
            });
            running.workers.push(spawn(loops, &running.closing)?);
        }
        Ok(running)
    }

    pub(crate) fn log(&self) -> Arc<Log> {
        self.admin.log.clone()
    }

    /// Closes the ports and fails `/readyz`. Open connections go on.
    pub(crate) fn stop_accepting(&self) {
        self.admin.start_draining();
        self.closing.send_replace(true);
        if self.admin.connections() > 0 {
            self.admin.log.record(&Event::drain(self.admin.connections()));
        }
    }

    pub(crate) fn is_drained(&self) -> bool {
        self.closing.is_closed() && self.admin.connections() == 0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let threads: Vec<_> = self.workers.drain(..).map(|(_stop, thread)| thread).collect();
        for thread in threads {
            let _ = thread.join();
        }
        self.admin.log.flush();
    }
}

/// Gives the thread a runtime of its own: a connection stays on one thread and never wakes another.
fn spawn(
    loops: impl Iterator<Item = (Worker, TcpListener)>,
    closing: &watch::Sender<bool>,
) -> io::Result<Thread> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS_PER_WORKER)
        .build()?;
    for (worker, socket) in loops {
        let _context = runtime.enter();
        runtime.spawn(worker.accept_from(tokio::net::TcpListener::from_std(socket)?, closing.subscribe()));
    }
    runtime.spawn(keep_a_timer_near());
    run("worker", runtime)
}

fn run(name: &str, runtime: Runtime) -> io::Result<Thread> {
    let (stop, stopped) = oneshot::channel();
    let (ready, warmed_up) = std::sync::mpsc::channel();
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        // Each thread has a random generator of its own to seed.
        kemward_net::warm_up();
        let _ = ready.send(());
        let _ = runtime.block_on(stopped);
        runtime.shutdown_background();
    })?;
    warmed_up.recv().map_err(io::Error::other)?;
    Ok((stop, thread))
}

/// Tokio wakes its own thread, at two system calls, whenever a new timer is the earliest. With this one
/// ahead of them, a connection's timers never are.
async fn keep_a_timer_near() {
    loop {
        sleep(TICKET_PAUSE / 2).await;
    }
}
