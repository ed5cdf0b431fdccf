//! Thousands of connections, with the process watched through /proc.
#![cfg(target_os = "linux")]

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use kemward_net::blocking;
use kemward_testkit::{allow_descriptors, eventually};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::{assert_alive, client, open};
use crate::support::backend::{Backend, dial};
use crate::support::{Listener, Scene};

impl Listener {
    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count()
    }

    pub(super) fn resident_kib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    fn limit_descriptors(&self, count: u64) {
        let limit = Rlimit { current: Some(count), ..rustix::process::getrlimit(Resource::Nofile) };
        prlimit(Pid::from_raw(self.process.id() as i32), Resource::Nofile, limit).unwrap();
    }
}

#[test]
fn five_thousand_idle_connections_cost_under_10_kib_each() {
    const COUNT: usize = 5000;
    let Some(()) = allow_descriptors(19_000) else { return };
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = scene.serve(&format!("{} --to {} --quiet", chain.present(), backend.local_addr().unwrap()));
    let (config, before) = (client(&scene, &chain), server.resident_kib());
    let connect = |_| {
        let mut near = blocking::connect(&config, "localhost", dial(server.address)).unwrap();
        let (mut far, _) = backend.accept().unwrap();
        near.write_all(b"?").and_then(|()| far.read_exact(&mut [0])).unwrap();
        far.write_all(b"!").and_then(|()| near.read_exact(&mut [0])).unwrap();
        (near, far)
    };
    let _open: Vec<_> = (0..COUNT).map(connect).collect();
    let each = (server.resident_kib() - before) as f64 / COUNT as f64;
    println!("{each:.1} KiB for each idle connection");
    assert!(each < 10.0);
}

/// Serves a few connections, vanishes and comes back, until told to stop.
fn keep_restarting(path: &std::path::Path, is_over: &AtomicBool) {
    while !is_over.load(SeqCst) {
        let socket = UnixListener::bind(path).unwrap();
        socket.set_nonblocking(true).unwrap();
        for _ in 0..20 {
            let _ = socket.accept().and_then(|(mut stream, _)| stream.write_all(b"up"));
            thread::sleep(Duration::from_millis(5));
        }
        fs::remove_file(path).unwrap();
        thread::sleep(Duration::from_millis(50));
    }
}

/// Stops the other threads of a scope, even after a panic.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn a_thousand_streams_outlive_reloads_backend_restarts_and_a_lack_of_descriptors() {
    let Some(()) = allow_descriptors(19_000) else { return };
    let scene = Scene::new();
    let (authority, steady) = (scene.authority("--algorithm P-256"), Backend::echo());
    let renew = || {
        let chain = scene.issue(&authority, "localhost flaky.example");
        scene.write("both.pem", scene.read(&chain.certificates) + &scene.read(&chain.key));
        chain
    };
    let config = client(&scene, &renew());
    let routes = format!(
        "[listener]\nto = '{}'\n[[listener.route]]\nserver-name = 'flaky.example'\nto = 'unix:flaky.sock'",
        steady.address
    );
    scene.write("serve.toml", routes);
    let server = scene.serve("--config serve.toml --cert both.pem --key both.pem --quiet --workers 2");
    let (baseline, flaky, mut resident) = (server.descriptors(), scene.path("flaky.sock"), Vec::new());

    for _ in 0..3 {
        let mut streams: Vec<_> = (0..1000).map(|_| open(&config, server.address)).collect();
        let (is_over, served, address) = (&AtomicBool::new(false), &AtomicUsize::new(0), server.address);
        thread::scope(|scope| {
            let _stop = Stop(is_over);
            scope.spawn(|| keep_restarting(&flaky, is_over));
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    let reply = blocking::connect(&config, "flaky.example", dial(address))
                        .and_then(io::read_to_string);
                    served.fetch_add(reply.is_ok_and(|reply| reply == "up").into(), SeqCst);
                }
            });
            for part in streams.chunks_mut(500) {
                scope.spawn(move || {
                    for (turn, is_last) in (0u8..=255).cycle().map(|turn| (turn, is_over.load(SeqCst))) {
                        for (index, stream) in part.iter_mut().enumerate() {
                            assert_alive(stream, &[turn, index as u8].repeat(1 + 5 * index));
                        }
                        if is_last {
                            break;
                        }
                    }
                });
            }
            server.reloaded("both.pem", "ok", || drop(renew()));
            server.reloaded("both.pem", "failed", || server.limit_descriptors(3));
            eventually(|| server.log().into_iter().find(|line| line["event"] == "accept")).unwrap();
            server.reloaded("both.pem", "ok", || server.limit_descriptors(19_000));
            server.reloaded("serve.toml", "ok", || server.signal("HUP"));
            let so_far = served.load(SeqCst);
            eventually(|| (served.load(SeqCst) > so_far).then_some(())).unwrap();
        });
        streams.into_iter().for_each(|mut stream| stream.close().unwrap());
        assert!(
            eventually(|| (server.descriptors() == baseline).then_some(())).is_some(),
            "{}",
            server.descriptors()
        );
        resident.push(server.resident_kib());
    }
    // The allocator keeps what the first round freed, so that is the baseline. Leaking the connections would add 7 MiB.
    println!("KiB resident after each round: {resident:?}");
    assert!(resident[2] < resident[0] + 3072);
}
