//! A backend on a Unix socket, which has no reset, must not take an abort for the end of an upload.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use kemward_net::blocking::{self, TlsStream};
use kemward_net::{ClientConfig, Credential, Trust};
use kemward_testkit::{PATIENCE, eventually};

use crate::support::backend::{dial, drain, reset};
use crate::support::chains::Chain;
use crate::support::resumption::REQUEST;
use crate::support::{Listener, Scene, assert_mentions};

struct Site {
    scene: Scene,
    chain: Chain,
    backend: UnixListener,
    server: Listener,
}

impl Site {
    fn new(prepare: impl FnOnce(&Scene) -> String) -> Self {
        let scene = Scene::new();
        let (chain, backend) = (scene.chain("P-256"), UnixListener::bind(scene.path("app.sock")).unwrap());
        backend.set_nonblocking(true).unwrap();
        let server = scene.serve(&format!("--to unix:app.sock {} {}", chain.present(), prepare(&scene)));
        Self { scene, chain, backend, server }
    }

    fn accept(&self) -> UnixStream {
        let (stream, _) = eventually(|| self.backend.accept().ok()).unwrap();
        stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(PATIENCE))).unwrap();
        stream
    }

    fn connect(&self, credential: Option<Credential>) -> TlsStream<TcpStream> {
        let builder = ClientConfig::builder(Trust::load(self.scene.path(&self.chain.root)).unwrap());
        let config =
            credential.into_iter().fold(builder, |builder, own| builder.credential(own)).build().unwrap();
        blocking::connect(&config, "localhost", dial(self.server.address)).unwrap()
    }

    /// Starts an upload, and gives both of its ends once the backend has read the first part.
    fn upload(&self, credential: Option<Credential>) -> (TlsStream<TcpStream>, UnixStream) {
        let mut client = self.connect(credential);
        client.write_all(b"half").and_then(|()| client.flush()).unwrap();
        let mut backend = self.accept();
        backend.read_exact(&mut [0; 4]).unwrap();
        (client, backend)
    }

    /// Waits for the `index`th abort, and checks that `backend` gets no end after it.
    #[track_caller]
    fn assert_withheld(&self, index: usize, mut backend: &UnixStream) {
        let abort =
            eventually(|| self.server.log().into_iter().filter(|line| line["event"] == "abort").nth(index));
        assert_mentions(abort.unwrap()["reason"].as_str().unwrap(), &["withheld", "unframed uploads", "TCP"]);
        backend.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
        assert_eq!(backend.read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    }
}

#[test]
fn a_clean_end_passes_at_once_and_an_abort_is_withheld_until_the_backend_closes() {
    let site = Site::new(|_| "--max-connections 1".into());
    let (mut client, backend) = site.upload(None);
    client.close().unwrap();
    assert_eq!(drain(backend), (Vec::new(), None));
    drain(client);

    let truncate = |stream: TcpStream| stream.shutdown(Shutdown::Both).unwrap();
    for (index, abort) in [truncate, reset].into_iter().enumerate() {
        // The last backend's close has freed the one place, well before the 30 seconds were over.
        let started = Instant::now();
        let (client, mut backend) = site.upload(None);
        assert!(started.elapsed() < Duration::from_secs(20));
        abort(client.into_inner());
        site.assert_withheld(index, &backend);
        eventually(|| backend.write(b"reply").err()).expect("the backend's writes go on working");
    }
}

#[test]
fn a_backend_that_has_half_closed_gets_no_end_either() {
    let site = Site::new(|_| String::new());
    let (mut client, backend) = site.upload(None);
    backend.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    reset(client.into_inner());
    site.assert_withheld(0, &backend);
}

#[test]
fn after_an_idle_timeout_the_end_is_withheld_for_a_bounded_time() {
    let site = Site::new(|_| "--idle-timeout 2".into());
    let started = Instant::now();
    let (client, backend) = site.upload(None);
    assert_eq!(drain(client).1, Some(ErrorKind::ConnectionReset));
    assert_eq!(drain(backend), (Vec::new(), None));
    assert!(started.elapsed() >= Duration::from_secs(4));
}

#[test]
fn the_end_is_withheld_when_a_client_loses_its_root() {
    let mut credential = None;
    let site = Site::new(|scene| {
        let user = scene.client_chain("P-256");
        credential = Credential::load(scene.path(&user.certificates), scene.path(&user.key)).ok();
        scene.write("roots.pem", scene.read(&user.root));
        "--client-ca roots.pem".into()
    });
    let (client, backend) = site.upload(credential);
    site.scene.write("roots.pem", site.scene.read(&site.chain.root));
    assert_eq!(drain(client).1, Some(ErrorKind::ConnectionReset));
    site.assert_withheld(0, &backend);
}

#[test]
fn the_end_is_withheld_when_a_handshake_fails_or_times_out_after_its_early_data() {
    let site = Site::new(|_| "--early-data --handshake-timeout 5".into());
    let flags = format!("{} --session session", site.chain.trust());
    std::thread::scope(|scope| {
        let backend = &site.backend;
        scope.spawn(move || {
            let (stream, _) = eventually(|| backend.accept().ok()).unwrap();
            stream.set_nonblocking(false).and_then(|()| std::io::copy(&mut &stream, &mut &stream)).unwrap();
        });
        site.scene.echo(site.server.address, &flags);
    });
    for (index, stalls) in [false, true].into_iter().enumerate() {
        let flight = site.scene.first_flight(&site.chain);
        let mut client = dial(site.server.address);
        client.write_all(&flight).unwrap();
        let mut backend = site.accept();
        backend.read_exact(&mut [0; REQUEST.len()]).unwrap();
        let _still_open = stalls.then_some(client);
        site.assert_withheld(index, &backend);
    }
}
