//! How connections end. No accepted byte is lost, and an abort never passes for a clean close.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kemward_testkit::{PATIENCE, Process};

use crate::support::backend::{Backend, dial, drain, reset};
use crate::support::chains::Chain;
use crate::support::rustls_client::half_close;
use crate::support::{Listener, MESSAGE, Scene, assert_mentions};

fn serve(scene: &Scene, backend: &Backend, flags: &str) -> (Listener, Chain) {
    let chain = scene.chain("P-256");
    (scene.serve(&format!("{} --to {} {flags}", chain.present(), backend.address)), chain)
}

/// A backend that reads each connection to its end, and a way to wait for what it got.
fn recorder() -> (Backend, impl Fn() -> (Vec<u8>, Option<ErrorKind>)) {
    let (sender, receiver) = mpsc::channel();
    let backend = Backend::new(move |stream| sender.send(drain(stream)).unwrap());
    (backend, move || receiver.recv_timeout(PATIENCE).unwrap())
}

fn send_and_half_close(to: SocketAddr) -> (Vec<u8>, Option<ErrorKind>) {
    let mut caller = dial(to);
    caller.write_all(MESSAGE.as_bytes()).unwrap();
    caller.shutdown(Shutdown::Write).unwrap();
    drain(caller)
}

#[test]
fn a_reply_that_streams_long_after_a_half_close_arrives_whole() {
    const LINES: usize = 40;
    let backend = Backend::new(|mut stream| {
        let (request, _) = drain(&stream);
        for _ in 0..LINES {
            thread::sleep(Duration::from_millis(100));
            stream.write_all(&request).unwrap();
        }
    });
    let (scene, timers) = (Scene::new(), "--idle-timeout 3 --handshake-timeout 3");
    let (server, chain) = serve(&scene, &backend, timers);
    let flags = format!("{} {timers}", chain.trust());
    let tunnel = scene.tunnel(server.address, &flags);
    let entrance = tunnel.address;
    let through_tunnel = thread::spawn(move || send_and_half_close(entrance));

    let (client, _) = scene.connect(server.address, &flags);
    assert!(client.status.success() && client.stdout == MESSAGE.repeat(LINES), "{client:#?}");
    assert_eq!(through_tunnel.join().unwrap(), (MESSAGE.repeat(LINES).into_bytes(), None));
}

#[test]
fn a_backend_that_half_closes_first_still_gets_the_rest() {
    let (sender, receiver) = mpsc::channel();
    let backend = Backend::new(move |stream| {
        stream.shutdown(Shutdown::Write).unwrap();
        sender.send(drain(stream)).unwrap();
    });
    let scene = Scene::new();
    let (server, chain) = serve(&scene, &backend, "");
    let tunnel = scene.tunnel(server.address, &chain.trust());
    let mut caller = dial(tunnel.address);
    assert_eq!(drain(&caller), (vec![], None));
    caller.write_all(MESSAGE.as_bytes()).unwrap();
    drop(caller);
    assert_eq!(receiver.recv_timeout(PATIENCE).unwrap(), (MESSAGE.into(), None));
}

#[test]
fn an_idle_connection_is_aborted() {
    let (scene, backend) = (Scene::new(), Backend::echo());
    let (server, chain) = serve(&scene, &backend, "--idle-timeout 1");
    let (bytes, error) = drain(scene.rustls_client(server.address, &chain));
    let aborted = matches!(error, Some(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset));
    assert!(bytes.is_empty() && aborted, "{error:?}");
    server.process.wait_for_line("idle");
}

#[test]
fn a_client_that_vanishes_is_passed_on_as_an_abort_after_its_bytes() {
    let (scene, (backend, received)) = (Scene::new(), recorder());
    let (server, chain) = serve(&scene, &backend, "");
    for size in [10, 3_000_000] {
        let mut client = scene.rustls_client(server.address, &chain);
        client.write_all(&vec![7; size]).unwrap();
        client.flush().unwrap();
        client.sock.shutdown(Shutdown::Write).unwrap();
        let (bytes, error) = received();
        assert_eq!((bytes.len(), error), (size, Some(ErrorKind::ConnectionReset)));
    }
    server.process.wait_for_line("close_notify");
}

#[test]
fn a_backend_that_resets_is_passed_on_as_an_abort_after_its_bytes() {
    let backend = Backend::new(|mut stream| {
        let mut request = [0; MESSAGE.len()];
        stream.read_exact(&mut request).unwrap();
        stream.write_all(&request).unwrap();
        reset(stream);
    });
    let scene = Scene::new();
    let (server, chain) = serve(&scene, &backend, "");
    let (client, _) = scene.connect(server.address, &chain.trust());
    assert_eq!((client.status.code(), client.stdout.as_str()), (Some(1), MESSAGE), "{client:#?}");

    let tunnel = scene.tunnel(server.address, &chain.trust());
    assert_eq!(send_and_half_close(tunnel.address), (MESSAGE.into(), Some(ErrorKind::ConnectionReset)));
}

#[test]
fn connect_tells_a_truncated_reply_from_a_whole_one() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let Some((mut server, address)) = scene.s_server(&chain, "") else { return };
    let mut client = Process::spawn(&mut scene.kemward(&format!("connect {address} {}", chain.trust())));
    client.send("a request\n");
    server.wait_for_line("a request");
    server.send(MESSAGE);
    client.wait_for_line(MESSAGE);
    drop(server);
    assert_mentions(&client.wait_for_line("error:"), &["close_notify"]);
    let client = client.finish();
    assert_eq!((client.status.code(), client.stdout.as_str()), (Some(1), MESSAGE));
}

#[test]
fn connect_ends_its_output_with_the_reply_while_its_input_stays_open() {
    let scene = Scene::new();
    let backend = Backend::new(|mut stream| stream.write_all(MESSAGE.as_bytes()).unwrap());
    let (server, chain) = serve(&scene, &backend, "");
    let mut command =
        scene.kemward(&format!("connect {} --idle-timeout 30 {}", server.address, chain.trust()));
    let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(drain(client.stdout.take().unwrap()), (MESSAGE.into(), None));
    assert!(client.wait().unwrap().success(), "the output ended only with the idle timeout");
}

#[test]
fn a_client_that_writes_and_closes_without_reading_loses_nothing() {
    let (scene, (backend, received)) = (Scene::new(), recorder());
    let (server, chain) = serve(&scene, &backend, "");
    for size in [0, 10, 3_000_000] {
        let mut client = scene.rustls_client(server.address, &chain);
        client.write_all(&vec![7; size]).unwrap();
        half_close(&mut client);
        drop(client);
        let (bytes, error) = received();
        assert_eq!((bytes.len(), error), (size, None));
    }
}

#[test]
fn tickets_that_arrive_late_cost_the_client_no_data() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let Some((server, address)) = scene.s_server(&chain, "-num_tickets 8") else { return };
    let tunnel = scene.tunnel(address, &chain.trust());
    let request = MESSAGE.repeat(100_000);
    dial(tunnel.address).write_all(request.as_bytes()).unwrap();
    server.wait_for_line("DONE");
    assert!(server.stdout().contains(&request), "{} bytes came", server.stdout().len());
}
