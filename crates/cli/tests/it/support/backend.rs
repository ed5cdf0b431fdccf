//! Plain TCP servers for `serve` to forward to, and other help with sockets.

use std::io::{self, Read};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use kemward_testkit::PATIENCE;
use socket2::{Domain, SockRef, Socket, Type};

/// Handles each connection on a thread of its own, until dropped.
pub struct Backend {
    pub address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    connections: AtomicUsize,
    stopped: AtomicBool,
}

impl Backend {
    pub fn new(handle: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), handle)
    }

    /// Sends back what it gets, and closes when the client has.
    pub fn echo() -> Self {
        Self::new(echo)
    }

    fn on(listener: TcpListener, handle: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let backend = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (state, handle) = (Arc::clone(&backend.state), Arc::new(handle));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.stopped.load(SeqCst)) {
                state.connections.fetch_add(1, SeqCst);
                let handle = Arc::clone(&handle);
                thread::spawn(move || handle(patient(stream)));
            }
        });
        backend
    }

    /// How many connections have come. They are accepted in order, so once a later one has been
    /// answered, every earlier one is counted.
    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        let _wakes_the_acceptor = TcpStream::connect(self.address);
    }
}

/// A port that refuses connections, held so that no other test takes it.
pub struct DeadPort {
    pub address: SocketAddr,
    socket: Socket,
}

impl DeadPort {
    pub fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self { address: socket.local_addr().unwrap().as_socket().unwrap(), socket }
    }

    /// Starts an echoing backend on the port.
    pub fn revive(self) -> Backend {
        self.socket.listen(16).unwrap();
        Backend::on(self.socket.into(), echo)
    }
}

fn echo(stream: TcpStream) {
    pass_on(&stream, &stream);
}

/// Copies until `from` ends, then half-closes `to`.
pub fn pass_on(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Write);
}

/// Connects, with a limit on every wait.
pub fn dial(address: SocketAddr) -> TcpStream {
    patient(TcpStream::connect(address).unwrap())
}

fn patient(stream: TcpStream) -> TcpStream {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Closes with a TCP reset.
pub fn reset(stream: TcpStream) {
    SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
}

/// Reads to the end: the bytes that came, and the error that ended them if the end was not clean.
pub fn drain(mut stream: impl Read) -> (Vec<u8>, Option<io::ErrorKind>) {
    let mut bytes = Vec::new();
    let error = stream.read_to_end(&mut bytes).err().map(|error| error.kind());
    (bytes, error)
}
