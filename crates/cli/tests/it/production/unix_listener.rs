//! `tunnel --listen unix:PATH`.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::Duration;

use kemward_testkit::{PATIENCE, Process, eventually, succeed};

use super::assert_alive;
use crate::support::backend::{Backend, drain, reset};
use crate::support::desk::assert_misused;
use crate::support::{Scene, assert_fails_saying, assert_mentions};

fn start(scene: &Scene, arguments: &str) -> Process {
    let process = Process::spawn(&mut scene.kemward(&format!("tunnel --listen unix:db.sock {arguments}")));
    process.wait_for_line("listening on unix:db.sock");
    process
}

fn call(scene: &Scene) -> UnixStream {
    let stream = UnixStream::connect(scene.path("db.sock")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn terminate(process: &Process) {
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", process.id())]));
}

#[test]
fn callers_are_carried_and_only_the_owner_may_connect_unless_a_mode_is_given() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    for (flag, mode) in [("", 0o600), ("--socket-mode 660", 0o660)] {
        let tunnel = start(&scene, &format!("--to {} {} --log log {flag}", server.address, chain.trust()));
        assert_eq!(fs::metadata(scene.path("db.sock")).unwrap().permissions().mode() & 0o777, mode);
        let mut caller = call(&scene);
        caller.write_all(b"hello").and_then(|()| caller.shutdown(Shutdown::Write)).unwrap();
        assert_eq!(drain(caller), (b"hello".into(), None));
        terminate(&tunnel);
        assert!(tunnel.finish().status.success() && !scene.path("db.sock").exists());
    }
    let log = scene.read("log");
    assert!(log.contains(r#""listener":"unix:db.sock""#) && !log.contains("caller_address"), "{log}");
    assert!(!log.contains("abort"), "{log}");
    assert_mentions(&scene.run("report log --json").stdout, &["localhost"]);
}

#[test]
fn a_stale_socket_is_replaced_and_nothing_else_is() {
    let scene = Scene::new();
    let arguments = format!("--to localhost:1 {}", scene.chain("P-256").trust());
    let attempt = |name: &str| scene.run(&format!("tunnel --listen unix:{name} {arguments}"));
    let live = UnixListener::bind(scene.path("db.sock")).unwrap();
    assert_fails_saying(&attempt("db.sock"), &["in use", "stop the program"]);
    live.set_nonblocking(true).unwrap();
    assert_eq!(live.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    drop(live);

    scene.write("notes", "mine");
    symlink("db.sock", scene.path("link")).unwrap();
    for name in ["notes", "link"] {
        assert_fails_saying(&attempt(name), &["is not a socket"]);
    }
    assert!(scene.read("notes") == "mine" && scene.path("link").is_symlink());
    assert_fails_saying(&attempt("absent/db.sock"), &["create its folder"]);
    assert_fails_saying(&attempt(&"x".repeat(200)), &["shorter"]);

    let _tunnel = start(&scene, &arguments);
    call(&scene);
}

#[test]
fn a_process_that_drains_leaves_its_successors_socket_alone() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    let arguments = format!("--to {} {} --drain-timeout 600", server.address, chain.trust());
    let (old, mut open) = (start(&scene, &arguments), call(&scene));
    assert_alive(&mut open, b"before");
    terminate(&old);
    eventually(|| UnixStream::connect(scene.path("db.sock")).err()).unwrap();
    let _new = start(&scene, &arguments);
    assert_alive(&mut open, b"during");
    drop(open);
    assert!(old.finish().status.success());
    assert_alive(&mut call(&scene), b"after");
}

#[test]
fn a_guard_that_would_guard_nothing_is_refused() {
    let scene = Scene::new();
    for (arguments, cause) in [
        ("unix:db.sock --allow-from 10.0.0.0/8", "no IP address"),
        ("127.0.0.1:0 --socket-mode 600", "only a --listen unix:"),
        ("unix:db.sock --socket-mode 999", "octal"),
        ("unix:@db", "abstract"),
    ] {
        assert_misused(&scene.run(&format!("tunnel --check --to localhost:1 --listen {arguments}")), cause);
    }
}

#[test]
fn the_end_of_a_download_that_was_cut_is_withheld() {
    let backend = Backend::new(|mut stream| {
        stream.read_exact(&mut [0]).and_then(|()| stream.write_all(b"half")).unwrap();
        reset(stream);
    });
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve(&format!("--to {} {}", backend.address, chain.present()));
    let tunnel = start(&scene, &format!("--to {} {}", server.address, chain.trust()));
    let mut caller = call(&scene);
    caller.write_all(b"?").and_then(|()| caller.read_exact(&mut [0; 4])).unwrap();
    tunnel.wait_for_line("the caller's Unix socket has no reset");
    caller.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert_eq!(caller.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}
