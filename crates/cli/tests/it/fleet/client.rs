//! A rustls client whose first flight can be recorded, and the backend that it talks to.
//!
//! Request N is the line `early N` in a first flight and `resent N` after a handshake, so the backend knows
//! which way it came.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use kemward_testkit::PATIENCE;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, Stream};

use crate::support::backend::Backend;

const REPLY: &[u8; 3] = b"ok\n";

/// Notes each line in `requests`, and then answers it.
pub fn backend(requests: Arc<Mutex<Vec<String>>>) -> Backend {
    Backend::new(move |stream| {
        for line in BufReader::new(&stream).lines().map_while(Result::ok) {
            requests.lock().unwrap().push(line);
            let _ = (&stream).write_all(REPLY);
        }
    })
}

pub struct Client(Arc<ClientConfig>);

impl Client {
    #[track_caller]
    pub fn with_ticket(root: &Path, issuer: SocketAddr) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(root).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.enable_early_data = true;
        let client = Self(Arc::new(config));
        let (mut connection, mut socket) = (client.connection(), dial(issuer).unwrap());
        let mut stream = Stream::new(&mut connection, &mut socket);
        stream.write_all(b"hello\n").and_then(|()| read_reply(stream)).unwrap();
        client
    }

    /// Makes the first flight of request `number`, with early data if the ticket allows it.
    pub fn record(self, number: usize) -> Flight {
        let (mut connection, mut bytes) = (self.connection(), Vec::new());
        if let Some(mut early) = connection.early_data() {
            early.write_all(format!("early {number}\n").as_bytes()).unwrap();
        }
        while connection.wants_write() {
            connection.write_tls(&mut bytes).unwrap();
        }
        Flight { number, bytes, connection }
    }

    fn connection(&self) -> ClientConnection {
        ClientConnection::new(self.0.clone(), "localhost".try_into().unwrap()).unwrap()
    }
}

pub struct Flight {
    pub number: usize,
    pub bytes: Vec<u8>,
    connection: ClientConnection,
}

/// What the client saw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Early,
    Resent,
    Failed,
}

impl Flight {
    pub fn send(mut self, node: SocketAddr) -> Outcome {
        let mut exchange = || {
            let mut socket = dial(node)?;
            socket.write_all(&self.bytes)?;
            self.connection.complete_io(&mut socket)?;
            let is_early = self.connection.is_early_data_accepted();
            let mut stream = Stream::new(&mut self.connection, &mut socket);
            if !is_early {
                stream.write_all(format!("resent {}\n", self.number).as_bytes())?;
            }
            read_reply(stream).map(|()| if is_early { Outcome::Early } else { Outcome::Resent })
        };
        exchange().unwrap_or(Outcome::Failed)
    }
}

/// Sends a copy of a first flight. Gives the socket if the node answered with a ServerHello.
pub fn replay(bytes: &[u8], node: SocketAddr) -> Option<TcpStream> {
    let (mut socket, mut start) = (dial(node).ok()?, [0; 6]);
    socket.write_all(bytes).and_then(|()| socket.read_exact(&mut start)).ok()?;
    matches!(start, [22, .., 2]).then_some(socket)
}

fn read_reply(mut stream: impl Read) -> io::Result<()> {
    let mut reply = [0; 3];
    stream.read_exact(&mut reply).map(|()| assert_eq!(&reply, REPLY))
}

fn dial(node: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(node)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}
