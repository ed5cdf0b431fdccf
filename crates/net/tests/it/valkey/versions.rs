//! Servers that are too old for the store.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use kemward_net::valkey::StartError;

use super::patient;

#[test]
fn a_server_before_redis_7_is_refused_at_the_start() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("valkey://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (stream, info) = (listener.accept().unwrap().0, "redis_version:6.2.14\r\ncluster_enabled:0\r\n");
        // Each command is an array, and gets the same reply.
        for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(|line| line.starts_with('*')) {
            let _ = write!(&stream, "${}\r\n{info}\r\n", info.len());
        }
    });
    let error = patient(&url).start().unwrap_err();
    assert!(matches!(error, StartError::TooOld(_)), "{error}");
    assert!(["6.2.14", "Redis 7.0"].iter().all(|part| error.to_string().contains(part)), "{error}");
}
