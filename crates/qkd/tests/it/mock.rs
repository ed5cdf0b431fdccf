//! A scripted key manager. It shares no code with the client or the simulator, and speaks only TLS 1.2.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use base64ct::{Base64, Encoding};
use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::{self, IfExists};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{End, PATIENT};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub route: String,
    pub body: Value,
}

pub enum Reply {
    Send(String),
    SendAndClose(String),
    Never,
}

#[derive(Default)]
pub struct Seen {
    calls: Mutex<Vec<Call>>,
    pub opened: AtomicUsize,
    pub closed: AtomicUsize,
}

pub struct Mock {
    pub seen: Arc<Seen>,
    address: SocketAddr,
    folder: TempDir,
}

pub fn http(status: u16, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {status} Whatever\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub fn ok(body: Value) -> Reply {
    Reply::Send(http(200, body))
}

pub fn id(number: u8) -> [u8; 16] {
    u128::from(number).to_be_bytes()
}

/// Each key is its number, repeated.
pub fn keys(numbers: impl IntoIterator<Item = u8>, bytes: usize) -> Value {
    let key = |number| {
        let id = format!("00000000-0000-0000-0000-{number:012X}");
        json!({ "key_ID": id, "key": Base64::encode_string(&vec![number; bytes]), "key_extension": null })
    };
    json!({ "keys": numbers.into_iter().map(key).collect::<Vec<_>>() })
}

impl Mock {
    /// Has no status, and otherwise lets `script` answer, with the count of earlier calls for keys.
    pub fn new(script: impl Fn(&Call, u8) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_status(|| Reply::Send(http(404, "<html>")), script)
    }

    pub fn with_status(
        status: impl Fn() -> Reply + Send + Sync + 'static,
        script: impl Fn(&Call, u8) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let folder = TempDir::new().unwrap();
        let (tls, listener) = (tls(&folder), TcpListener::bind("127.0.0.1:0").unwrap());
        let mock = Self { seen: Arc::default(), address: listener.local_addr().unwrap(), folder };
        let seen = mock.seen.clone();
        let answer = Arc::new(move |call: Call| {
            if call.route == "status" {
                return status();
            }
            let mut calls = seen.calls.lock().unwrap();
            calls.push(call.clone());
            script(&call, calls.len() as u8 - 1)
        });
        let seen = mock.seen.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
                let (seen, answer) = (seen.clone(), answer.clone());
                seen.opened.fetch_add(1, Ordering::SeqCst);
                thread::spawn(move || {
                    converse(BufReader::new(stream), &*answer);
                    seen.closed.fetch_add(1, Ordering::SeqCst);
                });
            }
        });
        mock
    }

    pub fn calls(&self) -> Vec<Call> {
        self.seen.calls.lock().unwrap().clone()
    }

    pub fn end(&self) -> End {
        self.end_with(PATIENT, "ca = 'ca.pem'")
    }

    pub fn end_with(&self, top: &str, key_manager: &str) -> End {
        let (path, address) = (self.folder.path().join("qkd.toml"), self.address);
        let text = format!(
            "version = 1\nsae_id = 'a'\n{top}\n[[peer]]\nnames = ['localhost']\nsae_id = 'b/1 x'\n\
             [key_manager]\nurl = 'https://{address}/kms/api/v1/'\ncert = 'sae.pem'\nkey = 'sae.key'\n{key_manager}"
        );
        fs::write(&path, text).unwrap();
        End::open(&path)
    }
}

fn tls(folder: &TempDir) -> Arc<ServerConfig> {
    let path = |name| folder.path().join(name);
    let [authority, stranger] =
        [(); 2].map(|()| Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap());
    files::write_labelled(path("ca.pem"), "CERTIFICATE", authority.root(), IfExists::Replace).unwrap();
    files::write_labelled(path("stranger.pem"), "CERTIFICATE", stranger.root(), IfExists::Replace).unwrap();
    authority.issue_to(&Leaf::client(["a"]), path("sae.pem"), path("sae.key"), IfExists::Replace).unwrap();
    let own = authority.issue(&Leaf::server(["127.0.0.1", "kme.example"])).unwrap();
    files::write_labelled(path("kme.pem"), "CERTIFICATE", &own.chain()[0], IfExists::Replace).unwrap();

    let (provider, mut roots) =
        (Arc::new(rustls::crypto::aws_lc_rs::default_provider()), RootCertStore::empty());
    roots.add(authority.root().clone()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let key = PrivateKeyDer::Pkcs8(own.private_key().unwrap().to_pkcs8().expose().to_vec().into());
    let builder =
        ServerConfig::builder_with_provider(provider).with_protocol_versions(&[&rustls::version::TLS12]);
    Arc::new(
        builder
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(own.chain().to_vec(), key)
            .unwrap(),
    )
}

fn converse(
    mut stream: BufReader<StreamOwned<ServerConnection, TcpStream>>,
    answer: &dyn Fn(Call) -> Reply,
) -> Option<()> {
    loop {
        let head: Vec<_> =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first()?.split(' ');
        let (method, route) = (words.next()?, words.next()?.strip_prefix("/kms/api/v1/keys/b%2F1%20x/")?);
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body).ok()?;
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let mut send = |text: String| stream.get_mut().write_all(text.as_bytes()).ok();
        match answer(Call { method: method.into(), route: route.into(), body }) {
            Reply::Send(text) => send(text)?,
            Reply::SendAndClose(text) => return send(text),
            Reply::Never => {}
        }
    }
}
