//! Early data in both kinds of stream.

use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

use kemward_net::blocking::{Accepted, accept, accept_early};
use kemward_net::tls::EarlyData;
use kemward_net::{MAX_WRITE, ServerConfig, tokio as streams};
use rustls::ClientConnection;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use crate::support::{CREDENTIAL, NAME, Wire, client_config, pattern, rustls_client_config};

fn server(limit: u32) -> ServerConfig {
    ServerConfig::builder().credential(CREDENTIAL.clone()).early_data(limit).build().unwrap()
}

/// A rustls client that has a ticket from `server`, and has sent `data` with it.
fn resuming(server: &ServerConfig, data: &[u8], piece: usize) -> Wire {
    let config = Arc::new(rustls_client_config());
    let client = || ClientConnection::new(config.clone(), NAME.try_into().unwrap()).unwrap();
    accept(server, Wire::new(client().into(), piece)).unwrap().flush().unwrap();
    let mut second = client();
    second.set_buffer_limit(None);
    second.early_data().unwrap().write_all(data).unwrap();
    Wire::new(second.into(), piece)
}

#[test]
fn plain_accept_delivers_early_data_after_finished_and_before_the_rest() {
    let (server, data) = (server(200_000), pattern(200_000));
    for piece in [700, usize::MAX] {
        let mut stream = accept(&server, resuming(&server, &data, piece)).unwrap();
        assert_eq!(stream.protection().early_data, EarlyData::Accepted);
        stream.get_mut().send(b"rest");
        let mut got = Vec::new();
        assert_eq!(stream.read_to_end(&mut got).unwrap_err().kind(), ErrorKind::WouldBlock);
        assert!(got == [&data[..], b"rest"].concat());
    }
}

#[test]
fn a_server_reads_and_replies_before_finished_and_unread_data_is_kept() {
    let server = server(100);
    let mut wire = resuming(&server, b"request", usize::MAX);
    let Accepted::Early(mut early) = accept_early(&server, &mut wire).unwrap() else { panic!("rejected") };
    let mut start = [0; 3];
    assert_eq!((early.read_early_data(&mut start).unwrap(), &start), (3, b"req"));
    early.write_all(b"reply").unwrap();
    drop(early);
    assert_eq!((&wire.received[..], wire.reads), (&b"reply"[..], 1));

    let wire = resuming(&server, b"request", usize::MAX);
    let Accepted::Early(mut early) = accept_early(&server, wire).unwrap() else { panic!("rejected") };
    early.read_early_data(&mut start).unwrap();
    let mut rest = [0; 4];
    early.finish().unwrap().read_exact(&mut rest).unwrap();
    assert_eq!(&rest, b"uest");
}

#[tokio::test]
async fn each_byte_arrives_once_by_one_way_or_the_other_and_shutdown_waits_for_tickets() {
    let one_ticket = || ServerConfig::builder().credential(CREDENTIAL.clone()).early_data(4).tickets(1);
    let (client, issuer, stranger) = (client_config(), one_ticket().build().unwrap(), server(4));
    let steps = [
        (&issuer, EarlyData::None, ""),
        (&issuer, EarlyData::Accepted, "requ"),
        (&issuer, EarlyData::Accepted, "requ"),
        (&stranger, EarlyData::Rejected, ""),
    ];
    for (server, fate, expected_early) in steps {
        let (near, far) = duplex(1 << 16);
        let asking = async {
            let mut stream = streams::connect_with_early_data(&client, NAME, b"request", near).await.unwrap();
            stream.shutdown().await.unwrap();
            stream.read_to_end(&mut Vec::new()).await.unwrap();
            stream.protection().early_data
        };
        let answering = async {
            let (mut early, mut rest) = (Vec::new(), Vec::new());
            let mut stream = match streams::accept_early(server, far).await.unwrap() {
                streams::Accepted::Established(stream) => stream,
                streams::Accepted::Early(mut stream) => {
                    stream.shutdown().await.unwrap();
                    let mut byte = [0];
                    while stream.read_early_data(&mut byte).await.unwrap() > 0 {
                        early.extend(byte);
                    }
                    stream.finish().await.unwrap()
                }
            };
            stream.read_to_end(&mut rest).await.unwrap();
            stream.shutdown().await.unwrap();
            (early, rest)
        };
        let (reported, (early, rest)) = tokio::join!(asking, answering);
        assert_eq!((reported, &early[..]), (fate, expected_early.as_bytes()));
        assert_eq!([early, rest].concat(), b"request");
    }
    let too_long =
        streams::connect_with_early_data(&client, NAME, &pattern(MAX_WRITE + 1), duplex(1).0).await;
    assert_eq!(too_long.unwrap_err().kind(), ErrorKind::InvalidInput);
}
