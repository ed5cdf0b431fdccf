//! What only the Tokio stream can get wrong: wake-ups, flushing and shutdown.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use kemward_net::tokio::{TlsStream, accept, connect};
use kemward_testkit::PATIENCE;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter, DuplexStream, duplex, split};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::support::{NAME, Wire, client_config, pattern, server_config};

/// Over a pipe that holds `capacity` bytes, and passes on nothing small until it is flushed.
async fn pair(capacity: usize) -> [TlsStream<BufWriter<DuplexStream>>; 2] {
    let (near, far) = duplex(capacity);
    let (client, server) = (client_config(), server_config());
    let both = async {
        tokio::try_join!(connect(&client, NAME, BufWriter::new(near)), accept(&server, BufWriter::new(far)))
    };
    timeout(PATIENCE, both).await.unwrap().unwrap().into()
}

#[tokio::test]
async fn halves_in_separate_tasks_move_data_both_ways_through_any_pipe() {
    for (capacity, length) in [(1, 20_000), (7, 40_000), (4096, 600_000), (1 << 20, 3_000_000)] {
        let ends = pair(capacity).await.map(|stream| {
            let (mut reader, mut writer) = split(stream);
            tokio::spawn(async move {
                writer.write_all(&pattern(length)).await.unwrap();
                writer.shutdown().await.unwrap();
            });
            tokio::spawn(async move {
                let mut received = Vec::new();
                reader.read_to_end(&mut received).await.map(|_| received)
            })
        });
        for end in ends {
            assert!(timeout(PATIENCE, end).await.unwrap().unwrap().unwrap() == pattern(length), "{capacity}");
        }
    }
}

#[tokio::test]
async fn a_request_that_was_never_flushed_goes_out_while_its_reply_is_awaited() {
    for gives_up_a_flush in [false, true] {
        let [mut client, mut server] = pair(64).await;
        client.write_all(&[0; 10_000]).await.unwrap();
        if gives_up_a_flush {
            timeout(Duration::ZERO, client.flush()).await.unwrap_err();
        }
        tokio::spawn(async move {
            server.read_exact(&mut [0; 10_000]).await.unwrap();
            server.write_u8(7).await.unwrap();
            server.flush().await.unwrap();
        });
        assert_eq!(timeout(PATIENCE, client.read_u8()).await.unwrap().unwrap(), 7);
    }
}

#[tokio::test]
async fn a_dropped_stream_reads_as_truncated() {
    let [mut client, mut server] = pair(4096).await;
    client.write_all(b"partial").await.unwrap();
    drop(client);
    let mut received = Vec::new();
    assert_eq!(server.read_to_end(&mut received).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(received, b"partial");
}

#[tokio::test]
async fn rustls_echoes_after_a_half_close_in_either_role() {
    fn echo<S: rustls::SideData>(
        connection: &mut rustls::ConnectionCommon<S>,
        socket: &mut std::net::TcpStream,
    ) {
        let mut connection = connection;
        let mut stream = rustls::Stream::new(&mut connection, socket);
        let mut request = Vec::new();
        stream.read_to_end(&mut request).unwrap();
        stream.write_all(&request).unwrap();
        stream.conn.send_close_notify();
        stream.flush().unwrap();
    }

    for (wire, we_connect) in [(Wire::to_server(0), true), (Wire::to_client(0), false)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut far = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let near: TcpStream = listener.accept().await.unwrap().0;
        std::thread::spawn(move || match wire.rustls {
            rustls::Connection::Client(mut connection) => echo(&mut connection, &mut far),
            rustls::Connection::Server(mut connection) => echo(&mut connection, &mut far),
        });
        let established = if we_connect {
            connect(&client_config(), NAME, near).await
        } else {
            accept(&server_config(), near).await
        };
        let (mut stream, data, mut reply) = (established.unwrap(), pattern(2_000_000), Vec::new());
        stream.write_all(&data).await.unwrap();
        stream.update_keys().await.unwrap();
        stream.shutdown().await.unwrap();
        stream.read_to_end(&mut reply).await.unwrap();
        assert!(reply == data);
    }
}
