//! Deadlines that a stream meets by itself.

use std::time::{Duration, SystemTime};

use kemward_net::tls::{HandshakeKind, KeyAlgorithm, Preference};
use kemward_net::tokio::{TlsStream, accept, connect};
use kemward_net::{ClientConfig, ServerConfig};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_testkit::{PATIENCE, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{sleep, timeout};

use crate::support::{NAME, client_config, server_config};

async fn pair(client: &ClientConfig, server: &ServerConfig) -> [TlsStream<DuplexStream>; 2] {
    let (near, far) = duplex(1 << 16);
    tokio::try_join!(connect(client, NAME, near), accept(server, far)).unwrap().into()
}

async fn send_a_byte(from: &mut TlsStream<DuplexStream>, to: &mut TlsStream<DuplexStream>) {
    from.write_u8(7).await.unwrap();
    assert_eq!(to.read_u8().await.unwrap(), 7);
}

#[test]
fn an_unpolled_client_erases_the_key_for_tickets_that_never_come() {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap();
    let credential = authority.issue(&Leaf::server([NAME])).unwrap();
    let server = ServerConfig::builder().credential(credential).build().unwrap();
    let client = ClientConfig::builder(authority.trust()).hqrt(Preference::Require).build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let [mut near, mut far] = runtime.block_on(pair(&client, &server));

    // The engine reports a deadline for as long as it holds the key, whatever the time.
    let deadline = near.deadline().unwrap();
    eventually(|| near.deadline().is_none().then_some(())).expect("the key is still there");
    assert!(SystemTime::now() + Duration::from_secs(1) > deadline);

    runtime.block_on(send_a_byte(&mut far, &mut near));
    assert_eq!(runtime.block_on(pair(&client, &server))[0].protection().handshake, HandshakeKind::Full);
}

#[test]
fn plain_tls_needs_no_time_driver() {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let [mut client, mut server] = pair(&client_config(), &server_config()).await;
        send_a_byte(&mut client, &mut server).await;
        send_a_byte(&mut server, &mut client).await;
        client.shutdown().await.unwrap();
    });
}

#[tokio::test]
async fn a_reading_server_sends_its_tickets_after_a_pause_only_if_asked() {
    let [mut client, mut server] = pair(&client_config(), &server_config()).await;
    timeout(Duration::from_millis(300), server.read_u8()).await.unwrap_err();
    assert!(server.holds_tickets());

    // Unread data means that the client has not paused.
    server.send_tickets_after(Duration::from_millis(10));
    client.write_all(&[1, 2]).await.unwrap();
    server.read_u8().await.unwrap();
    for _ in 0..2 {
        std::future::poll_fn(|cx| server.poll_room(cx)).await.unwrap();
        sleep(Duration::from_millis(30)).await;
    }
    assert!(server.holds_tickets());

    server.read_u8().await.unwrap();
    tokio::spawn(async move { server.read_u8().await });
    timeout(PATIENCE, client.get_mut().read_u8()).await.unwrap().unwrap();
}
