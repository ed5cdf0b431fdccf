//! A transport with rustls at its far end.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, LazyLock};

use kemward_crypto::KeyAlgorithm;
use kemward_net::blocking::{TlsStream, accept, connect};
use kemward_net::{ClientConfig, Credential, ServerConfig};
use kemward_pki::ca::{Authority, Leaf, Options};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConnection, Connection, RootCertStore, ServerConnection};

pub const NAME: &str = "localhost";

static AUTHORITY: LazyLock<Authority> =
    LazyLock::new(|| Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap());
pub static CREDENTIAL: LazyLock<Credential> =
    LazyLock::new(|| AUTHORITY.issue(&Leaf::server([NAME])).unwrap());

pub fn client_config() -> ClientConfig {
    ClientConfig::builder(AUTHORITY.trust()).build().unwrap()
}

pub fn server_config() -> ServerConfig {
    ServerConfig::builder().credential(CREDENTIAL.clone()).build().unwrap()
}

pub fn rustls_client_config() -> rustls::ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.root().clone()).unwrap();
    let mut config = rustls::ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.enable_early_data = true;
    config
}

/// Bytes in which a loss, a repeat or a swap shows.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..length as u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

/// What is written here goes to rustls at once. A read that rustls has nothing for would block.
pub struct Wire {
    pub rustls: Connection,
    /// The plaintext that rustls got, and how that ended.
    pub received: Vec<u8>,
    pub closed: bool,
    pub failure: Option<rustls::Error>,
    /// Records on their way from rustls.
    pub in_flight: VecDeque<u8>,
    /// The most that one call moves.
    pub piece: usize,
    /// The stream ends after `in_flight`.
    pub cut: bool,
    pub write_error: Option<ErrorKind>,
    pub reads: usize,
    pub writes: usize,
}

impl Wire {
    pub fn new(mut rustls: Connection, piece: usize) -> Self {
        rustls.set_buffer_limit(None);
        let (received, in_flight) = Default::default();
        let (closed, cut, failure, write_error) = Default::default();
        Self { rustls, received, closed, failure, in_flight, piece, cut, write_error, reads: 0, writes: 0 }
    }

    pub fn to_server(piece: usize) -> Self {
        let key = PrivatePkcs8KeyDer::from(CREDENTIAL.private_key().unwrap().to_pkcs8().expose().to_vec());
        let config = rustls::ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(CREDENTIAL.chain().to_vec(), key.into()).unwrap();
        Self::new(ServerConnection::new(Arc::new(config)).unwrap().into(), piece)
    }

    pub fn to_client(piece: usize) -> Self {
        let config = rustls_client_config();
        Self::new(ClientConnection::new(Arc::new(config), NAME.try_into().unwrap()).unwrap().into(), piece)
    }

    /// Has rustls send `data`.
    pub fn send(&mut self, data: &[u8]) {
        self.rustls.writer().write_all(data).unwrap();
        self.collect();
    }

    fn collect(&mut self) {
        while self.rustls.wants_write() {
            self.rustls.write_tls(&mut self.in_flight).unwrap();
        }
    }
}

/// An established client, then an established server.
pub fn both_roles(piece: usize) -> [TlsStream<Wire>; 2] {
    [
        connect(&client_config(), NAME, Wire::to_server(piece)).unwrap(),
        accept(&server_config(), Wire::to_client(piece)).unwrap(),
    ]
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads += 1;
        if !self.cut {
            self.collect();
            if self.in_flight.is_empty() {
                return Err(ErrorKind::WouldBlock.into());
            }
        }
        let length = buffer.len().min(self.piece).min(self.in_flight.len());
        self.in_flight.read_exact(&mut buffer[..length]).map(|()| length)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(kind) = self.write_error {
            return Err(kind.into());
        }
        self.writes += 1;
        let length = bytes.len().min(self.piece);
        let mut rest = &bytes[..length];
        while !rest.is_empty() && self.rustls.read_tls(&mut rest)? > 0 {
            self.failure = self.rustls.process_new_packets().err();
            self.closed = self.rustls.reader().read_to_end(&mut self.received).is_ok();
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
