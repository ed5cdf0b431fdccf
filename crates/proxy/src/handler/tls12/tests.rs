//! What the command cannot reach: a key outside the process, and a key at the end of its life.

use std::io::{ErrorKind, Read};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use kemward_net::tokio::accept_observed;
use kemward_testkit::PATIENCE;
use kemward_tls::{Credential, KeyHandle, PrivateKey, PublicKey, SignatureScheme, Signer};
use rustls::crypto::aws_lc_rs;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::*;
use crate::handler::client_stream::ClientStream;
use crate::handler::relay::relay;

/// A device that signs only once another task of the same worker has let it.
struct Device {
    key: PrivateKey,
    asked: Arc<Notify>,
    allowed: Arc<Notify>,
    /// It closes when the last handle on the key is gone.
    _alive: mpsc::Sender<()>,
}

impl Signer for Device {
    fn public_key(&self) -> &PublicKey {
        self.key.public_key()
    }

    fn is_blocking(&self) -> bool {
        false
    }

    async fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        self.asked.notify_one();
        self.allowed.notified().await;
        Ok(self.key.sign(scheme, message)?)
    }
}

/// A client that has sent its hello, and reads to the end.
struct Site {
    config: ServerConfig,
    socket: Socket,
    hello: Arc<[u8]>,
    client: JoinHandle<(Vec<u8>, Option<ErrorKind>)>,
}

async fn site(key: impl FnOnce(PrivateKey) -> KeyHandle) -> Site {
    let home = tempfile::tempdir().unwrap();
    let local = kemward_pki::ca::local(home.path()).unwrap();
    let own = local.credentials.iter().find(|own| !own.is_quantum_safe()).unwrap();
    let credential = Credential::new(own.chain().to_vec(), key(own.private_key().unwrap().clone())).unwrap();
    let config = ServerConfig::builder().credential(credential).tls12(true).build().unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(kemward_pki::files::read_certificates(&local.roots).unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let client = thread::spawn(move || {
        let builder = rustls::ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_protocol_versions(&[&rustls::version::TLS12]).unwrap();
        let config = builder.with_root_certificates(roots).with_no_client_auth();
        let connection = rustls::ClientConnection::new(config.into(), "localhost".try_into().unwrap());
        let (socket, mut data) = (std::net::TcpStream::connect(address).unwrap(), Vec::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let end = rustls::StreamOwned::new(connection.unwrap(), socket).read_to_end(&mut data);
        (data, end.err().map(|error| error.kind()))
    });
    let mut socket = Socket::new(listener.accept().await.unwrap().0);
    let Err((error, _)) = accept_observed(&config, &mut socket, |_| {}).await else { panic!("TLS 1.3") };
    let Some(Error::Tls12Hello(hello)) = tls_error(&error).cloned() else { panic!("{error}") };
    Site { config, socket, hello, client }
}

#[tokio::test]
async fn an_external_key_signs_while_the_worker_runs_on_and_is_let_go_with_its_handshake() {
    for signs in [true, false] {
        let (asked, allowed, (_alive, is_alive)) = (Arc::default(), Arc::default(), mpsc::channel());
        let device = |key| Device { key, asked: Arc::clone(&asked), allowed: Arc::clone(&allowed), _alive };
        let Site { config, mut socket, hello, client } =
            site(|key| KeyHandle::from_signer(device(key)).unwrap()).await;
        let mut accepting = Box::pin(accept(&hello, &mut socket, |_| Ok((config, ()))));
        tokio::select! {
            _ = &mut accepting => panic!("the handshake ended with no signature"),
            () = asked.notified() => {}
        }
        if signs {
            allowed.notify_one();
            let (mut tls, ()) = (&mut accepting).await.unwrap();
            poll_fn(|cx| tls.poll_shutdown(cx)).await.unwrap();
            assert_eq!(client.join().unwrap(), (Vec::new(), None));
        }
        drop(accepting);
        assert_eq!(is_alive.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    }
}

#[tokio::test]
async fn a_key_at_its_limit_aborts_the_connection() {
    let Site { config, mut socket, hello, client } = site(KeyHandle::from).await;
    let (mut tls, ()) = accept(&hello, &mut socket, |_| Ok((config, ()))).await.unwrap();
    tls.limit_records(2);
    let mut backend = tokio::io::join(&[0; 2 * MAX_FRAGMENT + 1][..], tokio::io::sink());
    let end = relay(&mut ClientStream::Tls12(tls), &mut backend, PATIENCE, None, |_| {}).await;
    let reason = end.err().unwrap().explain(crate::telemetry::error::Side::Server).to_string();
    assert!(reason.contains("as many records"), "{reason}");
    socket.close();
    assert_eq!(client.join().unwrap().1, Some(ErrorKind::UnexpectedEof));
}
