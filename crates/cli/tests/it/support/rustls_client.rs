//! A blocking rustls client, for tests that decide exactly when and how a connection ends.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::Scene;
use super::backend::dial;
use super::chains::Chain;

pub type RustlsClient = StreamOwned<ClientConnection, TcpStream>;

impl Scene {
    /// Connects and completes the handshake.
    pub fn rustls_client(&self, to: SocketAddr, chain: &Chain) -> RustlsClient {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.path(&chain.root)).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let connection = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        let mut client = StreamOwned::new(connection, dial(to));
        client.conn.complete_io(&mut client.sock).unwrap();
        client
    }
}

/// Sends close_notify.
pub fn half_close(client: &mut RustlsClient) {
    client.conn.send_close_notify();
    client.flush().unwrap();
}
