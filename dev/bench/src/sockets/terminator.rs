//! The peer of `kemward serve`: a bare tokio-rustls terminator, with no timers, limits or log.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use kemward_pki::Credential;
use tokio::io::{BufReader, copy_bidirectional, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::Result;
use crate::setup::rustls_server;

const BULK_BUFFER: usize = 64 * 1024;

#[derive(Args)]
pub struct Terminator {
    #[arg(long)]
    cert: PathBuf,
    #[arg(long)]
    key: PathBuf,
    #[arg(long)]
    to: SocketAddr,
    /// Use large buffers, which help long transfers and cost short connections
    #[arg(long)]
    bulk: bool,
    /// Run Kemward's engine in lock step instead
    #[arg(long)]
    lockstep: bool,
}

impl Terminator {
    pub fn run(self) -> Result {
        let credential = Credential::load(&self.cert, &self.key)?;
        if self.lockstep { super::lockstep::run(credential, self.to) } else { self.run_rustls(&credential) }
    }

    /// One worker, on the scheduler that costs least.
    #[tokio::main(flavor = "current_thread")]
    async fn run_rustls(self, credential: &Credential) -> Result {
        let acceptor = TlsAcceptor::from(rustls_server(credential)?);
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        eprintln!("listening on {}", listener.local_addr()?);
        loop {
            let (client, _) = listener.accept().await?;
            tokio::spawn(relay(acceptor.clone(), client, self.to, self.bulk));
        }
    }
}

async fn relay(
    acceptor: TlsAcceptor,
    client: TcpStream,
    to: SocketAddr,
    bulk: bool,
) -> io::Result<(u64, u64)> {
    client.set_nodelay(true)?;
    if bulk {
        // Left alone, rustls reads 4 KiB with each system call.
        let mut client = acceptor.accept(BufReader::with_capacity(BULK_BUFFER, client)).await?;
        copy_bidirectional_with_sizes(&mut client, &mut dial(to).await?, BULK_BUFFER, BULK_BUFFER).await
    } else {
        let mut client = acceptor.accept(client).await?;
        copy_bidirectional(&mut client, &mut dial(to).await?).await
    }
}

pub async fn dial(to: SocketAddr) -> io::Result<TcpStream> {
    let backend = TcpStream::connect(to).await?;
    backend.set_nodelay(true)?;
    Ok(backend)
}
