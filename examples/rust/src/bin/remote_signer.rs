//! A server on one thread whose key takes 50 ms to sign: `remote_signer CHAIN KEY ADDRESS`.

use std::time::Duration;

use kemward_net::tls::{KeyError, KeyHandle, PrivateKey, PublicKey, SignatureScheme, Signer};
use kemward_net::{Credential, ServerConfig, tokio::Listener};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::time::sleep;

type Result<T = ()> = std::result::Result<T, KeyError>;

/// Stands for the client of a key management service. A real one would hold only the public key.
struct KeyService(PrivateKey);

impl Signer for KeyService {
    fn public_key(&self) -> &PublicKey {
        self.0.public_key()
    }

    fn is_blocking(&self) -> bool {
        false
    }

    async fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>> {
        sleep(Duration::from_millis(50)).await;
        Ok(self.0.sign(scheme, message)?)
    }
}

/// Greets each client. While one handshake waits for its signature, the others go on.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let [_, chain, key, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: remote_signer CHAIN KEY ADDRESS".into());
    };
    let files = Credential::load(chain, key)?;
    let key = KeyHandle::from_signer(KeyService(files.private_key()?.clone()))?;
    let config = ServerConfig::builder().credential(Credential::new(files.chain().to_vec(), key)?).build()?;
    let mut listener = Listener::new(config, TcpListener::bind(address).await?);
    eprintln!("listening on {}", listener.local_addr()?);
    loop {
        let (mut stream, _) = listener.accept().await;
        tokio::spawn(async move {
            stream.write_all(b"Signed elsewhere\n").await?;
            stream.shutdown().await
        });
    }
}
