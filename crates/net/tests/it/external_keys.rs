//! Keys that live in a device or behind a service.

use std::sync::{Arc, Mutex, mpsc};
use std::time::SystemTime;

use kemward_crypto::Error::{ExternalKeyFailed, SignerMismatch};
use kemward_net::tls::{
    Alert, Connection, Decapsulator, Event, KeyAlgorithm, KeyError, KeyHandle, Preference, PrivateKey,
    PublicKey, Request, Secret, SignatureScheme, Signer,
};
use kemward_net::tokio::{accept, connect};
use kemward_net::{ClientConfig, Credential, Error, ServerConfig, blocking, tls_error};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::IfExists;
use kemward_testkit::PATIENCE;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::support::{CREDENTIAL, NAME, Wire, client_config, server_config};

enum Behaviour {
    Works,
    Fails,
    SignsSomethingElse,
    Awaits { started: Arc<Notify>, release: Arc<Notify> },
    Blocks { started: Arc<Notify>, release: Mutex<mpsc::Receiver<()>> },
}

struct Device(PrivateKey, Behaviour);

impl Signer for Device {
    fn public_key(&self) -> &PublicKey {
        self.0.public_key()
    }

    fn is_blocking(&self) -> bool {
        matches!(self.1, Behaviour::Blocks { .. })
    }

    async fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        match &self.1 {
            Behaviour::Works => {}
            Behaviour::Fails => return Err("the token\nis gone".into()),
            Behaviour::SignsSomethingElse => return Ok(self.0.sign(scheme, b"something else")?),
            Behaviour::Awaits { started, release } => {
                started.notify_one();
                release.notified().await;
            }
            Behaviour::Blocks { started, release } => {
                started.notify_one();
                release.lock().unwrap().recv_timeout(PATIENCE)?;
            }
        }
        Ok(self.0.sign(scheme, message)?)
    }
}

impl Decapsulator for Device {
    fn public_key(&self) -> &PublicKey {
        self.0.public_key()
    }

    fn is_blocking(&self) -> bool {
        true
    }

    async fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, KeyError> {
        Ok(self.0.decapsulate(ciphertext)?)
    }
}

fn in_device(credential: &Credential, behaviour: Behaviour) -> Credential {
    let device = Device(credential.private_key().unwrap().clone(), behaviour);
    let key = match credential.key().algorithm().is_kem() {
        true => KeyHandle::from_decapsulator(device),
        false => KeyHandle::from_signer(device),
    };
    Credential::new(credential.chain().to_vec(), key.unwrap()).unwrap()
}

fn server_with(behaviour: Behaviour) -> ServerConfig {
    ServerConfig::builder().credential(in_device(&CREDENTIAL, behaviour)).build().unwrap()
}

async fn exchange_a_byte(client: ClientConfig, server: ServerConfig) {
    let (near, far) = duplex(1 << 16);
    let (mut client, mut server) =
        tokio::try_join!(connect(&client, NAME, near), accept(&server, far)).unwrap();
    client.write_u8(7).await.unwrap();
    assert_eq!(server.read_u8().await.unwrap(), 7);
}

/// The runtime has one thread, and the signer is released only after another connection has done its work.
#[tokio::test]
async fn other_connections_go_on_while_a_signer_waits_or_blocks() {
    for blocks in [false, true] {
        let (started, release, (unblock, blocked)) =
            (Arc::new(Notify::new()), Arc::new(Notify::new()), mpsc::channel());
        let behaviour = match blocks {
            true => Behaviour::Blocks { started: started.clone(), release: blocked.into() },
            false => Behaviour::Awaits { started: started.clone(), release: release.clone() },
        };
        let slow = tokio::spawn(exchange_a_byte(client_config(), server_with(behaviour)));
        timeout(PATIENCE, started.notified()).await.unwrap();
        exchange_a_byte(client_config(), server_config()).await;
        assert!(!slow.is_finished());
        release.notify_one();
        let _ = unblock.send(());
        timeout(PATIENCE, slow).await.unwrap().unwrap();
    }
}

#[test]
fn rustls_accepts_a_signer_that_a_blocking_stream_waits_for() {
    let (started, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let server = server_with(Behaviour::Awaits { started: started.clone(), release: release.clone() });
    std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(started.notified());
        release.notify_one();
    });
    let wire = blocking::accept(&server, Wire::to_client(usize::MAX)).unwrap().into_inner();
    assert!(wire.failure.is_none() && !wire.rustls.is_handshaking());
}

#[test]
fn a_failure_or_a_wrong_signature_ends_the_handshake_with_an_internal_error() {
    let failed = ExternalKeyFailed("the token\nis gone".into());
    for (behaviour, cause) in [(Behaviour::Fails, failed), (Behaviour::SignsSomethingElse, SignerMismatch)] {
        let mut wire = Wire::to_client(usize::MAX);
        let error = blocking::accept(&server_with(behaviour), &mut wire).map(drop).unwrap_err();
        assert_eq!(tls_error(&error), Some(&Error::Crypto(cause)));
        assert!(!error.to_string().contains('\n'));
        assert_eq!(wire.failure, Some(rustls::Error::AlertReceived(rustls::AlertDescription::InternalError)));
    }
}

#[tokio::test]
async fn both_roles_sign_or_decapsulate_in_a_device() {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap();
    for (algorithm, kemtls) in
        [(KeyAlgorithm::ML_DSA_65, Preference::Off), (KeyAlgorithm::ML_KEM_768, Preference::Require)]
    {
        let issue =
            |leaf: Leaf| in_device(&authority.issue(&leaf.algorithm(algorithm)).unwrap(), Behaviour::Works);
        let client = ClientConfig::builder(authority.trust())
            .kemtls(kemtls)
            .credential(issue(Leaf::client(["alice"])));
        let server =
            ServerConfig::builder().client_trust(authority.trust()).credential(issue(Leaf::server([NAME])));
        exchange_a_byte(client.build().unwrap(), server.build().unwrap()).await;
    }
    let key = PrivateKey::generate(KeyAlgorithm::ML_KEM_768).unwrap();
    let client = ClientConfig::pinned(key.public_key().clone()).build().unwrap();
    let key = KeyHandle::from_decapsulator(Device(key, Behaviour::Works)).unwrap();
    exchange_a_byte(client, ServerConfig::builder().kem_key(key).build().unwrap()).await;
}

#[test]
fn an_external_key_must_match_its_leaf_and_its_trait_and_cannot_be_saved() {
    let device = |algorithm| Device(PrivateKey::generate(algorithm).unwrap(), Behaviour::Works);
    assert!(KeyHandle::from_signer(device(KeyAlgorithm::ML_KEM_768)).is_err());
    assert!(KeyHandle::from_decapsulator(device(KeyAlgorithm::P256)).is_err());
    let stranger = KeyHandle::from_signer(device(KeyAlgorithm::P256)).unwrap();
    let error = Credential::new(CREDENTIAL.chain().to_vec(), stranger).unwrap_err();
    assert!(matches!(error, kemward_pki::Error::KeyMismatch { .. }), "{error}");

    let folder = tempfile::tempdir().unwrap();
    let saved = in_device(&CREDENTIAL, Behaviour::Works).save(
        folder.path().join("a"),
        folder.path().join("b"),
        IfExists::Fail,
    );
    assert!(matches!(saved, Err(kemward_pki::Error::KeyIsExternal)));
}

#[test]
fn a_caller_who_drives_the_engine_answers_with_bytes_or_an_error() {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap();
    let kinds = [(KeyAlgorithm::P256, Preference::Off), (KeyAlgorithm::ML_KEM_768, Preference::Require)];
    for ((algorithm, kemtls), works) in kinds.into_iter().flat_map(|kind| [(kind, true), (kind, false)]) {
        let issued = authority.issue(&Leaf::server([NAME]).algorithm(algorithm)).unwrap();
        let key = issued.private_key().unwrap();
        let public =
            Credential::new(issued.chain().to_vec(), KeyHandle::public_only(key.public_key().clone()));
        let server = ServerConfig::builder().credential(public.unwrap()).build().unwrap();
        let client = ClientConfig::builder(authority.trust()).kemtls(kemtls).build().unwrap();
        let (now, mut flight) = (SystemTime::now(), Vec::new());
        let client = Connection::client(&client, NAME.try_into().unwrap(), now, &mut flight).unwrap();
        let (mut ends, mut errors) =
            ([Connection::server(&server), client].map(kemward_net::Driver::new), Vec::new());
        for turn in 0..6 {
            let (end, mut input) = (&mut ends[turn % 2], std::mem::take(&mut flight));
            while let Ok((consumed, event)) =
                end.receive(&mut input, &mut flight).map_err(|error| errors.push(error))
            {
                input.drain(..consumed);
                let answer = match event {
                    Event::NeedInput => break,
                    Event::Request(Request::Sign(request)) => {
                        assert_eq!(request.public_key(), key.public_key());
                        let signature = key.sign(request.scheme(), request.message()).unwrap();
                        request.answer(if works { Ok(signature) } else { Err("refused".into()) })
                    }
                    Event::Request(Request::Decapsulate(request)) => {
                        assert_eq!(request.public_key(), key.public_key());
                        let secret = key.decapsulate(request.ciphertext()).unwrap();
                        request.answer(if works { Ok(secret) } else { Err("refused".into()) })
                    }
                    Event::Request(request) => {
                        end.perform(request, &mut flight).unwrap();
                        continue;
                    }
                    _ => continue,
                };
                assert_eq!(end.connection.answer(answer, now, &mut flight).is_ok(), works);
            }
        }
        assert_eq!(ends.map(|end| end.connection.is_established()), [works; 2], "{errors:?}");
        if !works {
            let refused = Error::Crypto(ExternalKeyFailed("refused".into()));
            assert_eq!(errors[0], refused);
            assert_eq!(refused.alert(), Some(Alert::INTERNAL_ERROR));
        }
    }
}
