//! Socket activation, the shutdown delay, and a new process beside one that drains.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fs, thread};

use kemward_net::blocking;
use kemward_testkit::{PATIENCE, Process, eventually, peers, run};
use socket2::{Domain, Socket, Type};

use super::{assert_alive, client, fetch, named, open};
use crate::support::backend::{Backend, dial};
use crate::support::desk::assert_misused;
use crate::support::{Listener, Scene, assert_fails_saying};

/// Starts `kemward` with `socket` as descriptor 3, as a service manager does.
fn activate(scene: &Scene, socket: impl Into<OwnedFd>, arguments: &str) -> Process {
    let mut shell = scene.command(Command::new("sh"), "-c");
    shell.arg(format!("LISTEN_PID=$$ LISTEN_FDS=1 exec \"$0\" {arguments} 3<&0 </dev/null"));
    Process::spawn_reading(shell.arg(env!("CARGO_BIN_EXE_kemward")), socket.into())
}

fn started(scene: &Scene, process: Process) -> Listener {
    Listener { address: process.wait_for_address("listening on "), process, log: scene.path("log") }
}

/// A port that a server can bind, and that the system gives to no other test meanwhile.
fn reserve() -> (SocketAddr, Socket) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    (socket.local_addr().unwrap().as_socket().unwrap(), socket)
}

#[test]
fn three_restarts_on_a_passed_socket_fail_no_client() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, config) = (socket.local_addr().unwrap(), client(&scene, &chain));
    let arguments = format!(
        "serve --listen {address} --to {} {} --workers 2 --drain-timeout 60 --quiet",
        backend.address,
        chain.present()
    );
    let start = || started(&scene, activate(&scene, socket.try_clone().unwrap(), &arguments));
    let (served, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let serve_some = || {
        let before = served.load(SeqCst);
        eventually(|| (served.load(SeqCst) > before + 10).then_some(())).unwrap();
    };
    let mut server = start();
    thread::scope(|scope| {
        let clients = [(); 4].map(|()| {
            scope.spawn(|| {
                for _ in (0..20_000).take_while(|_| !is_over.load(SeqCst)) {
                    open(&config, address).close().unwrap();
                    served.fetch_add(1, SeqCst);
                }
            })
        });
        for _ in 0..3 {
            serve_some();
            server.signal("TERM");
            assert!(server.process.finish().status.success());
            server = start();
        }
        serve_some();
        is_over.store(true, SeqCst);
        clients.into_iter().for_each(|client| client.join().unwrap());
    });
}

#[test]
fn clients_that_come_during_a_drain_wait_for_the_next_process_and_not_for_long() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, config) = (socket.local_addr().unwrap(), client(&scene, &chain));
    let start = |flags: &str| {
        let arguments =
            format!("serve --listen {address} --to {} {} {flags}", backend.address, chain.present());
        started(&scene, activate(&scene, socket.try_clone().unwrap(), &arguments))
    };
    let old = start("");
    let mut held = open(&config, address);
    old.signal("TERM");
    old.process.wait_for_line("stopping once");
    let queued = [(); 3].map(|()| dial(address));
    let new = start("--log log");
    for socket in queued {
        assert_alive(&mut blocking::connect(&config, "localhost", socket).unwrap(), b"kept");
    }
    new.handshake(2);
    let waiting = Instant::now();
    assert!(held.read(&mut [0]).is_err() && old.process.finish().status.success());
    assert!(waiting.elapsed() < Duration::from_secs(15), "the drain had the 20 seconds of a bound socket");
}

#[test]
fn a_passed_unix_socket_is_matched_by_its_file_and_must_not_be_open_to_more_callers() {
    let scene = Scene::new();
    let (chain, path) = (scene.chain("P-256"), scene.path("db.sock"));
    let (server, socket) = (scene.serve_echo(&chain, ""), UnixListener::bind(&path).unwrap());
    let start = |listen: &str| {
        let arguments = format!("tunnel --listen unix:{listen} --to {} {}", server.address, chain.trust());
        activate(&scene, socket.try_clone().unwrap(), &arguments)
    };
    fs::set_permissions(&path, PermissionsExt::from_mode(0o666)).unwrap();
    assert_misused(&start("other.sock").finish(), "db.sock was passed in");
    let refused = start("db.sock --socket-mode 660").finish();
    assert!(!refused.status.success() && refused.stderr.contains("mode 666"), "{refused:#?}");

    fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    for _ in 0..2 {
        let mut caller = UnixStream::connect(&path).unwrap();
        caller.set_read_timeout(Some(PATIENCE)).unwrap();
        let tunnel =
            Listener { process: start("./db.sock"), address: server.address, log: scene.path("log") };
        tunnel.process.wait_for_line("listening on ");
        assert_alive(&mut caller, b"queued");
        drop(caller);
        tunnel.signal("TERM");
        assert!(tunnel.process.finish().status.success());
    }
}

#[test]
fn systemd_passes_sockets_in_any_order_and_a_reload_keeps_them() {
    let Some(systemd) = peers::systemd("socket-activate") else { return };
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let [one, two, three] = ["one", "two", "three"].map(named);
    let [(first, _a), (second, _b), (admin, _c), (own, _d)] = [(); 4].map(|()| reserve());
    let write = |backends: [&Backend; 3]| {
        let listeners = [first, second, own].into_iter().zip(backends).map(|(listen, backend)| {
            format!("[[listener]]\nlisten = '{listen}'\nto = '{}'\n", backend.address)
        });
        scene.write("serve.toml", format!("admin = '{admin}'\n{}", String::from_iter(listeners)));
    };
    write([&one, &two, &three]);
    let mut systemd = scene.command(systemd, &format!("-l {admin} -l {second} -l {first}"));
    systemd.arg(env!("CARGO_BIN_EXE_kemward"));
    let arguments = format!("serve --config serve.toml --log log {}", chain.present());
    let process = Process::spawn(&mut scene.command(systemd, &arguments));
    process.wait_for_line(&format!("Listening on {first}"));

    // The first client is what starts the server.
    let answers = || [first, second, own].map(|address| scene.connect(address, &chain.trust()).0.stdout);
    assert_eq!(answers(), ["one", "two", "three"]);
    assert!(fetch(admin, "/readyz").starts_with("HTTP/1.1 200"));
    let server = started(&scene, process);
    server.reloaded("serve.toml", "ok", || {
        write([&two, &three, &one]);
        server.signal("HUP");
    });
    assert_eq!(answers(), ["two", "three", "one"]);
}

#[test]
fn a_tunnel_takes_a_passed_socket_too() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let (server, socket) = (scene.serve_echo(&chain, ""), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = socket.local_addr().unwrap();
    let mut early = dial(address);
    let _tunnel = activate(
        &scene,
        socket,
        &format!("tunnel --listen {address} --to {} {}", server.address, chain.trust()),
    );
    assert_alive(&mut early, b"before the start");
}

#[test]
fn a_passed_socket_that_cannot_be_served_stops_the_start() {
    let scene = Scene::new();
    let arguments = format!("serve --listen 127.0.0.1:0 {}", scene.chain("P-256").present());
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    assert_misused(&activate(&scene, dial(address), &arguments).finish(), "Accept=no");
    assert_misused(&activate(&scene, socket, &arguments).finish(), &format!("a socket on {address}"));
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    assert_fails_saying(&activate(&scene, datagrams, &arguments).finish(), &["ListenStream"]);

    // These variables were meant for another process.
    let mut inherited = scene.kemward(&arguments);
    started(&scene, Process::spawn(inherited.env("LISTEN_FDS", "1").env("LISTEN_PID", "1")));
}

#[test]
fn a_new_process_takes_the_ports_of_one_that_drains_and_of_no_other() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    let [(address, _a), (admin, _b)] = [(); 2].map(|()| reserve());
    let flags = format!("--admin {admin} --to {} {} --drain-timeout 3600", backend.address, chain.present());
    let start =
        || started(&scene, Process::spawn(&mut scene.kemward(&format!("serve --listen {address} {flags}"))));
    let (old, config) = (start(), client(&scene, &chain));
    let mut stream = open(&config, address);
    assert_fails_saying(
        &scene.run(&format!("serve --listen 127.0.0.1:0 {flags}")),
        &["cannot listen", "--admin"],
    );

    old.signal("TERM");
    let _new = start();
    assert!((0..10).all(|_| fetch(admin, "/readyz").starts_with("HTTP/1.1 200")));
    open(&config, address);
    assert_alive(&mut stream, b"while draining");
    stream.close().unwrap();
    assert!(old.process.finish().status.success());
}

#[test]
fn the_shutdown_delay_fails_readiness_and_goes_on_accepting() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    let start = |delay: &str| {
        let flags = format!("--admin 127.0.0.1:0 --drain-timeout 3600 --shutdown-delay {delay}");
        scene.serve(&format!("--to {} {} {flags}", backend.address, chain.present()))
    };
    let (server, config) = (start("3600"), client(&scene, &chain));
    server.signal("TERM");
    server.process.wait_for_line("no longer ready");
    assert!(fetch(server.admin(), "/readyz").starts_with("HTTP/1.1 503"));
    assert!(fetch(server.admin(), "/healthz").starts_with("HTTP/1.1 200"));
    let mut stream = open(&config, server.address);
    server.signal("TERM");
    assert!(stream.read(&mut [0]).is_err() && server.process.finish().status.success());

    let server = start("0.2");
    let mut stream = open(&config, server.address);
    server.signal("TERM");
    eventually(|| TcpStream::connect(server.address).err()).unwrap();
    assert_alive(&mut stream, b"the drain follows");
}

#[test]
fn systemd_accepts_the_units_and_their_reload_needs_only_a_shell() {
    let Some(systemd) = peers::systemd("analyze") else { return };
    let scene = Scene::new();
    for kind in ["service", "socket"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../packaging/kemward@.{kind}"));
        let unit =
            fs::read_to_string(path).unwrap().replace("/usr/bin/kemward", env!("CARGO_BIN_EXE_kemward"));
        scene.write(&format!("kemward@serve.{kind}"), unit);
    }
    let arguments = "verify --man=no ./kemward@serve.service ./kemward@serve.socket";
    let verified = run(&mut scene.command(systemd, arguments), b"");
    assert!(verified.status.success() && !verified.stderr.contains("kemward@"), "{verified:#?}");

    let unit = scene.read("kemward@serve.service");
    let reload = unit.lines().find_map(|line| line.strip_prefix("ExecReload=")).unwrap().replace("$$", "$");
    assert!(reload.starts_with("/bin/sh "));
    let chain = scene.chain("P-256");
    let server = scene.serve(&chain.present());
    server.reloaded(&chain.certificates, "ok", || {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &reload]).env("PATH", "/nowhere").env("MAINPID", server.process.id().to_string());
        kemward_testkit::succeed(&mut shell);
    });
}
