//! The accept loop, under clients that stall or fail.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kemward_net::StreamError;
use kemward_net::tokio::{Listener, connect};
use kemward_testkit::PATIENCE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use crate::support::{NAME, client_config, server_config};

type Failures = UnboundedReceiver<(SocketAddr, String)>;

/// Runs a listener that says "hi" to each client. No handshake times out unless `adjust` says so.
async fn start(adjust: impl FnOnce(Listener) -> Listener) -> (SocketAddr, Failures) {
    let (report, failures) = unbounded_channel();
    let listener = Listener::new(server_config(), TcpListener::bind("127.0.0.1:0").await.unwrap())
        .handshake_timeout(10 * PATIENCE)
        .on_error(move |client, error| drop(report.send((client.unwrap(), error.to_string()))));
    let mut listener = adjust(listener);
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            // This cancels `accept` over and over, which must lose nothing.
            if let Ok((mut stream, _)) = timeout(Duration::from_millis(1), listener.accept()).await {
                stream.write_all(b"hi").await.unwrap();
                stream.shutdown().await.unwrap();
            }
        }
    });
    (address, failures)
}

async fn assert_served(address: SocketAddr) {
    let mut greeting = String::new();
    let visit = async {
        let socket = TcpStream::connect(address).await?;
        connect(&client_config(), NAME, socket).await?.read_to_string(&mut greeting).await
    };
    timeout(PATIENCE, visit).await.unwrap().unwrap();
    assert_eq!(greeting, "hi");
}

async fn assert_ended(mut client: TcpStream, failures: &mut Failures, cause: impl ToString) {
    let failure = timeout(PATIENCE, failures.recv()).await.unwrap().unwrap();
    assert_eq!(failure, (client.local_addr().unwrap(), cause.to_string()));
    let _ = timeout(PATIENCE, client.read_to_end(&mut Vec::new())).await.expect("the socket is closed");
}

#[tokio::test]
async fn clients_that_stall_or_fail_hold_up_no_other() {
    let (address, mut failures) = start(|listener| listener).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    let mut slow = TcpStream::connect(address).await.unwrap();
    slow.write_all(&[22, 3, 1]).await.unwrap();
    let mut plain = TcpStream::connect(address).await.unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();

    assert_served(address).await;
    assert_ended(plain, &mut failures, kemward_net::Error::NotTls).await;
    assert!(failures.is_empty());
}

#[tokio::test]
async fn a_handshake_is_ended_at_its_timeout() {
    let limit = Duration::from_millis(50);
    let (address, mut failures) = start(|listener| listener.handshake_timeout(limit)).await;
    let silent = TcpStream::connect(address).await.unwrap();
    assert_ended(silent, &mut failures, StreamError::HandshakeTimedOut(limit)).await;
}

#[tokio::test]
async fn at_the_limit_only_the_oldest_handshake_gives_way_and_not_in_its_first_second() {
    let (address, mut failures) = start(|listener| listener.max_pending(2)).await;
    let started = Instant::now();
    let oldest = TcpStream::connect(address).await.unwrap();
    let _younger = TcpStream::connect(address).await.unwrap();

    assert_served(address).await;
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_ended(oldest, &mut failures, StreamError::TooManyHandshakes(2)).await;
    // The client that was served has freed its place.
    assert_served(address).await;
    assert!(failures.is_empty());
}
