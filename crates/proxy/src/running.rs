//! The life of the process: its threads, its signals, and draining at the end.

use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::admin::Admin;
use crate::chores::QUIET;
use crate::event::Event;
use crate::pending::Pending;
use crate::worker::Worker;
use crate::{Listener, Log, Reloaded, reload, systemd};

const MAX_PENDING_HANDSHAKES: usize = 4096;
/// For name look-ups and slow signatures.
const BLOCKING_THREADS_PER_WORKER: usize = 8;
const DRAIN_CHECK: Duration = Duration::from_millis(20);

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
    runtime: Runtime,
    signals: [Signal; 3],
    reloader: Option<mpsc::SyncSender<()>>,
    workers: Vec<Thread>,
    /// Each accept loop holds a receiver.
    closing: watch::Sender<bool>,
    admin: Arc<Admin>,
}

impl Running {
    /// Starts the workers, takes over SIGINT, SIGTERM and SIGHUP, and raises the process's limit on descriptors.
    pub fn start(mut listeners: Vec<Listener>, options: Options, log: Log) -> io::Result<Self> {
        let capacity = options.max_connections.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        // The other half is kept for established connections.
        let usual = MAX_PENDING_HANDSHAKES.min(raise_descriptor_limit().div_ceil(2));
        let pending = Arc::new(Pending::new(options.max_handshakes.unwrap_or(usual)));
        let threads = listeners.iter().map(|listener| listener.sockets.len()).max().unwrap_or(0);
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (log, room) = (Arc::new(log), Arc::new(Semaphore::new(capacity)));
        let admin = Arc::new(Admin::new(log.clone(), (room.clone(), capacity)));
        let signals = {
            let _context = runtime.enter();
            options.admin.map(|socket| admin.clone().spawn(socket)).transpose()?;
            [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(SignalKind::hangup())?,
            ]
        };
        let mut running = Self {
            runtime,
            signals,
            reloader: None,
            workers: Vec::new(),
            closing: watch::Sender::new(false),
            admin,
        };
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

    /// Calls `reload` twice a second on a thread of its own, and logs what it returns. Its argument is true after SIGHUP.
    pub fn reloading(
        mut self,
        reload: impl FnMut(bool) -> Vec<Reloaded> + Send + 'static,
    ) -> io::Result<Self> {
        self.reloader = Some(reload::spawn(reload, self.admin.log.clone())?);
        Ok(self)
    }

    /// Tells systemd that it is ready, and serves until SIGINT or SIGTERM.
    ///
    /// Open connections then have `drain` to end, or until a second signal.
    pub fn until_signal(mut self, drain: Duration) {
        let Self { runtime, signals: [interrupt, terminate, hangup], reloader, closing, admin, .. } =
            &mut self;
        let mut stop = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        let pass_on_hangups = async {
            while hangup.recv().await.is_some() {
                // If the channel is full, a reload is due already.
                reloader.as_ref().map(|reloader| reloader.try_send(()));
            }
            std::future::pending().await
        };
        systemd::notify("READY=1");
        runtime.block_on(async {
            tokio::select! { () = stop() => {}, () = pass_on_hangups => {} }
            systemd::notify("STOPPING=1");
            admin.start_draining();
            closing.send_replace(true);
            if admin.connections() > 0 {
                admin.log.record(&Event::drain(admin.connections()));
            }
            let drained = async {
                closing.closed().await;
                while admin.connections() > 0 {
                    sleep(DRAIN_CHECK).await;
                }
            };
            tokio::select! { () = stop() => {}, _ = timeout(drain, drained) => {} }
        });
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

fn raise_descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let current = if raised.is_ok() { limit.maximum } else { limit.current };
    current.and_then(|current| current.try_into().ok()).unwrap_or(usize::MAX)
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
    let (stop, stopped) = oneshot::channel();
    let (ready, warmed_up) = oneshot::channel();
    let thread = thread::Builder::new().name("worker".into()).spawn(move || {
        // Each thread has a random generator of its own to seed.
        kemward_net::warm_up();
        let _ = ready.send(());
        let _ = runtime.block_on(stopped);
        runtime.shutdown_background();
    })?;
    warmed_up.blocking_recv().map_err(io::Error::other)?;
    Ok((stop, thread))
}

/// Tokio wakes its own thread, at two system calls, whenever a new timer is the earliest. With this one
/// ahead of them, a connection's timers never are.
async fn keep_a_timer_near() {
    loop {
        sleep(QUIET / 2).await;
    }
}
