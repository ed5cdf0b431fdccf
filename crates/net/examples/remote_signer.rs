//! A server on one thread whose key takes 50 ms to sign: `remote_signer CHAIN KEY ADDRESS`.

use std::time::Duration;

use kemward_net::tls::{KeyError, KeyHandle, PrivateKey, PublicKey, SignatureScheme, Signer};
use kemward_net::{Credential, ServerConfig};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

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
pub async fn serve(chain: String, key: String, listener: TcpListener) -> Result {
    let files = Credential::load(chain, key)?;
    let key = KeyHandle::from_signer(KeyService(files.private_key()?.clone()))?;
    let config = ServerConfig::builder().credential(Credential::new(files.chain().to_vec(), key)?).build()?;
    loop {
        tokio::spawn(greet(config.clone(), listener.accept().await?.0));
    }
}

async fn greet(config: ServerConfig, socket: TcpStream) -> Result {
    let mut stream = timeout(Duration::from_secs(10), kemward_net::tokio::accept(&config, socket)).await??;
    stream.write_all(b"Signed elsewhere\n").await?;
    Ok(stream.shutdown().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [chain, key, address] = &arguments[..] else {
        return Err("usage: remote_signer CHAIN KEY ADDRESS".into());
    };
    serve(chain.clone(), key.clone(), TcpListener::bind(address).await?).await
}
