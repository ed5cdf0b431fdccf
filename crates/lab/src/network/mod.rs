//! Two hosts and the link between them: real TCP through a TUN link, or else a relay on loopback.

mod check;
#[cfg(target_os = "linux")]
mod link;
mod relay;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod tun;

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

pub use check::{LinkCheck, check};
use serde::Serialize;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Emulation {
    Namespaces,
    Relay,
}

/// The link has these settings in each direction.
#[derive(Clone, Copy)]
pub struct LinkSettings {
    pub delay: Duration,
    pub loss: f64,
    /// Bits a second.
    pub rate: f64,
    pub seed: u64,
}

/// A thread with a runtime. The sockets that it makes, and the programs that it starts, are in its namespace.
pub struct Host {
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
    pub address: Ipv4Addr,
}

pub struct Network {
    pub client: Host,
    pub server: Host,
    /// The delay that the relay must add, which is zero between namespaces.
    delay: Duration,
    is_stopped: Arc<AtomicBool>,
}

impl Host {
    /// Runs `prepare` on the new thread, before anything else.
    fn start<T: Send + 'static>(
        address: Ipv4Addr,
        prepare: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<(Self, T)> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped), (ready, prepared)) =
            (runtime.handle().clone(), oneshot::channel(), oneshot::channel());
        let thread = thread::Builder::new().name("lab-host".into()).spawn(move || {
            kemward_tls::warm_up();
            let _ = ready.send(prepare());
            let _ = runtime.block_on(stopped);
        })?;
        let host = Self { runtime: handle, thread: Some((stop, thread)), address };
        Ok((host, prepared.blocking_recv().map_err(io::Error::other)??))
    }

    pub fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        self.runtime.spawn(work);
    }

    /// Runs `work`, which must not block, on the host's thread.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.runtime.block_on(self.runtime.spawn(async { work() }))?
    }

    pub fn listen(&self, address: Ipv4Addr) -> io::Result<TcpListener> {
        self.run(move || {
            let socket = socket()?;
            socket.bind((address, 0).into())?;
            socket.listen(4096)
        })
    }

    /// The child does not outlive this host, even if the lab is killed.
    pub fn start_program(&self, mut command: Command) -> io::Result<std::process::Child> {
        #[cfg(target_os = "linux")]
        tun::end_with_this_thread(&mut command);
        self.run(move || command.spawn())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Network {
    /// The namespaces have no names, so the kernel removes them with their last thread and socket.
    pub fn new(emulation: Emulation, settings: LinkSettings) -> Result<Self> {
        let is_stopped = Arc::new(AtomicBool::new(false));
        match emulation {
            Emulation::Relay => {
                let [client, server] = [(); 2].map(|()| Host::start(Ipv4Addr::LOCALHOST, || Ok(())));
                Ok(Self { client: client?.0, server: server?.0, delay: settings.delay, is_stopped })
            }
            #[cfg(target_os = "linux")]
            Emulation::Namespaces => {
                let (near, far) = (Ipv4Addr::new(192, 0, 2, 1), Ipv4Addr::new(192, 0, 2, 2));
                let (client, client_end) = Host::start(near, move || tun::isolate(near, far))?;
                let (server, server_end) = Host::start(far, move || tun::isolate(far, near))?;
                let network = Self { client, server, delay: Duration::ZERO, is_stopped };
                link::join([client_end, server_end], settings, &network.is_stopped)?;
                Ok(network)
            }
            #[cfg(not(target_os = "linux"))]
            Emulation::Namespaces => Err("network namespaces need Linux".into()),
        }
    }

    /// What a client must dial to reach `server` over the link.
    pub fn route_to(&self, server: SocketAddr) -> io::Result<SocketAddr> {
        if self.delay.is_zero() {
            Ok(server)
        } else {
            relay::start(server, self.delay, self.is_stopped.clone())
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

fn socket() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

pub async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    socket()?.connect(address).await
}
