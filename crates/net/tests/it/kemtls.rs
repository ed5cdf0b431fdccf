//! Writing to a server that is only implicitly authenticated.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;

use kemward_net::tls::{KeyAlgorithm, Preference};
use kemward_net::{ClientConfig, ServerConfig, blocking, should_reconnect};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_testkit::PATIENCE;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::time::timeout;

use crate::support::{NAME, pattern};

fn configs(opts_in: bool) -> (ClientConfig, ServerConfig) {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap();
    let credential = authority.issue(&Leaf::server([NAME]).algorithm(KeyAlgorithm::ML_KEM_768)).unwrap();
    let client = ClientConfig::builder(authority.trust()).kemtls(Preference::Require);
    (
        client.write_before_confirmation(opts_in).build().unwrap(),
        ServerConfig::builder().credential(credential).tickets(0).build().unwrap(),
    )
}

fn sockets() -> [UnixStream; 2] {
    let ends: [UnixStream; 2] = UnixStream::pair().unwrap().into();
    ends.iter().for_each(|end| end.set_read_timeout(Some(PATIENCE)).unwrap());
    ends
}

#[test]
fn only_a_client_that_opted_in_gets_an_implicit_stream() {
    for opts_in in [true, false] {
        let ((client, server), [near, far], (got, received)) = (configs(opts_in), sockets(), mpsc::channel());
        thread::spawn(move || {
            let mut data = String::new();
            blocking::accept(&server, far).unwrap().read_to_string(&mut data).unwrap();
            got.send(data).unwrap();
        });
        let mut stream = match blocking::connect_implicit(&client, NAME, b"one ", near).unwrap() {
            blocking::Connected::Implicit(mut stream) => {
                stream.write_all(b"two ").unwrap();
                stream.confirm().unwrap()
            }
            blocking::Connected::Established(stream) => stream,
        };
        assert_eq!(stream.protection().peer_names, [NAME]);
        stream.write_all(b"three").unwrap();
        stream.close().unwrap();
        assert_eq!(received.recv().unwrap(), if opts_in { "one two three" } else { "one three" });
    }
}

#[tokio::test]
async fn connect_gives_a_confirmed_server_and_sends_all_its_data_through_any_pipe() {
    for capacity in [7, 1 << 20] {
        let ((client, server), (near, far), data) = (configs(true), duplex(capacity), pattern(50_000));
        let send = async {
            let mut stream = kemward_net::tokio::connect_with_early_data(&client, NAME, &data, near).await?;
            stream.export(b"label", b"", &mut [0; 8])?;
            stream.shutdown().await.map(|()| stream)
        };
        let receive = async {
            let mut received = Vec::new();
            kemward_net::tokio::accept(&server, far).await?.read_to_end(&mut received).await.map(|_| received)
        };
        let (_, received) =
            timeout(PATIENCE, async { tokio::try_join!(send, receive) }).await.unwrap().unwrap();
        assert!(received == data);
    }
}

#[test]
fn a_transport_that_ends_is_worth_a_reconnect_only_with_a_remembered_key() {
    let ((client, server), [near, far]) = (configs(false), sockets());
    let server = thread::spawn(move || blocking::accept(&server, far).unwrap());
    blocking::connect(&client, NAME, near).unwrap();
    server.join().unwrap();
    for is_remembered in [true, false] {
        let [near, far] = sockets();
        far.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(should_reconnect(&blocking::connect(&client, NAME, near).unwrap_err()), is_remembered);
    }
}
