//! The listening sockets, and the life of the threads that serve them.

use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use crate::pending::Pending;
use crate::worker::Worker;
use crate::{Limits, Log, Service, Watch, reload};

const BACKLOG: i32 = 4096;
const MAX_PENDING_HANDSHAKES: usize = 4096;
/// For name look-ups and slow signatures.
const BLOCKING_THREADS_PER_WORKER: usize = 8;

/// A bound address, with a socket for each worker.
pub struct Listener {
    address: SocketAddr,
    sockets: Vec<TcpListener>,
}

impl Listener {
    /// Binds `address`. Connections queue up until [`Self::start`].
    pub fn bind(address: SocketAddr, workers: NonZeroUsize) -> io::Result<Self> {
        // Linux spreads connections over sockets that share a port, and wakes one worker for each.
        let share_port = cfg!(target_os = "linux") && workers.get() > 1;
        let first = new_socket(address)?;
        // Sharing starts after this bind, so that a port which another process holds is still an error.
        first.bind(&address.into())?;
        first.set_reuse_port(share_port)?;
        first.listen(BACKLOG)?;
        let first = TcpListener::from(first);
        let address = first.local_addr()?;

        let another = |_| {
            if !share_port {
                return first.try_clone();
            }
            let socket = new_socket(address)?;
            socket.set_reuse_port(true)?;
            socket.bind(&address.into())?;
            socket.listen(BACKLOG)?;
            Ok(socket.into())
        };
        let mut sockets = (1..workers.get()).map(another).collect::<io::Result<Vec<_>>>()?;
        sockets.push(first);
        Ok(Self { address, sockets })
    }

    /// The address, with the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Starts the workers, takes over SIGINT and SIGTERM, and raises the process's limit on descriptors.
    pub fn start(self, service: Service, limits: Limits, log: Log) -> io::Result<Running> {
        // The other half of the descriptors is kept for established connections.
        let pending = MAX_PENDING_HANDSHAKES.min(raise_descriptor_limit() / 2) / self.sockets.len();
        let runtime = Builder::new_current_thread().enable_io().build()?;
        let signals = {
            let _context = runtime.enter();
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
        };
        let (service, log) = (Arc::new(service), Arc::new(log));
        let mut running = Running { runtime, signals, reloader: None, workers: Vec::new(), log: log.clone() };
        for socket in self.sockets {
            let worker =
                Worker { service: service.clone(), limits, log: log.clone(), pending: Pending::new(pending) };
            running.workers.push(spawn(worker, socket)?);
        }
        Ok(running)
    }
}

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit this, which saves each a system call.
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

fn raise_descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let current = if raised.is_ok() { limit.maximum } else { limit.current };
    current.and_then(|current| current.try_into().ok()).unwrap_or(usize::MAX)
}

/// A worker stops when its sender is dropped.
type Thread = (oneshot::Sender<()>, thread::JoinHandle<()>);

/// Gives the worker a runtime of its own: a connection stays on one thread and never wakes another.
fn spawn(worker: Worker, socket: TcpListener) -> io::Result<Thread> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS_PER_WORKER)
        .build()?;
    let socket = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(socket)?
    };
    let (stop, stopped) = oneshot::channel();
    let (ready, warmed_up) = oneshot::channel();
    let thread = thread::Builder::new().name("worker".into()).spawn(move || {
        // Each thread has a random generator of its own to seed.
        kemward_net::warm_up();
        let _ = ready.send(());
        runtime.spawn(worker.accept_from(socket));
        let _ = runtime.block_on(stopped);
        runtime.shutdown_background();
    })?;
    warmed_up.blocking_recv().map_err(io::Error::other)?;
    Ok((stop, thread))
}

/// Workers at work. Dropping it stops them, resets open connections and writes out the log.
pub struct Running {
    runtime: Runtime,
    signals: [Signal; 2],
    reloader: Option<(Signal, mpsc::SyncSender<()>)>,
    workers: Vec<Thread>,
    log: Arc<Log>,
}

impl Running {
    /// Reloads each of `watches` when its file changes, and on SIGHUP. With none, SIGHUP is left alone.
    pub fn watching(mut self, watches: Vec<Watch>) -> io::Result<Self> {
        if !watches.is_empty() {
            let _context = self.runtime.enter();
            self.reloader = Some((signal(SignalKind::hangup())?, reload::spawn(watches, self.log.clone())?));
        }
        Ok(self)
    }

    /// Serves until SIGINT or SIGTERM.
    pub fn until_signal(mut self) {
        let [interrupt, terminate] = &mut self.signals;
        let pass_on_hangups = async {
            if let Some((hangup, reloader)) = &mut self.reloader {
                while hangup.recv().await.is_some() {
                    // If the channel is full, a reload is due already.
                    let _ = reloader.try_send(());
                }
            }
            std::future::pending().await
        };
        self.runtime.block_on(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, () = pass_on_hangups => {} }
        });
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let threads: Vec<_> = self.workers.drain(..).map(|(_stop, thread)| thread).collect();
        for thread in threads {
            let _ = thread.join();
        }
        self.log.flush();
    }
}
