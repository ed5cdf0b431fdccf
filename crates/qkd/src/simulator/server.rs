//! One simulated key manager's connections.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kemward_pki::CertificateDer;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::SAES;
use super::faults::Control;
use super::routes::{Answer, Refusal};
use super::stock::Stock;
use crate::http::{self, Reader, Request};
use crate::worker::lock;

const MAX_CONNECTIONS: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Manager {
    pub side: usize,
    pub tls: Arc<rustls::ServerConfig>,
    pub sae_certificate: CertificateDer<'static>,
    pub stock: Arc<Mutex<Stock>>,
    pub control: Arc<Mutex<Control>>,
}

impl Manager {
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let Ok((socket, _)) = listener.accept().await else {
                // Out of descriptors, most likely.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let manager = self.clone();
            tokio::spawn(async move {
                let _ = manager.converse(socket).await;
                drop(permit);
            });
        }
    }

    async fn converse(&self, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut stream =
            timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(self.tls.clone()).accept(socket)).await??;
        let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let is_own_sae = leaf == Some(&self.sae_certificate);
        loop {
            let (answer, keeps_alive) = match timeout(IDLE_TIMEOUT, Reader::new(&mut stream).request())
                .await?
            {
                Ok(request) => (self.answer(&request, is_own_sae).await, request.keeps_alive),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => (Err(Refusal::bad(error)), false),
                Err(error) => return Err(error),
            };
            let (status, body) = match answer {
                Ok(body) => (200, body),
                Err(Refusal(status, message)) => (status, json!({ "message": message })),
            };
            let (body, close) = (body.to_string(), if keeps_alive { "" } else { "Connection: close\r\n" });
            let head = format!(
                "HTTP/1.1 {status} {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n{close}\r\n",
                if status == 200 { "OK" } else { "Error" },
                body.len(),
            );
            timeout(IDLE_TIMEOUT, http::send(&mut stream, &head, body.as_bytes())).await??;
            if !keeps_alive {
                return timeout(IDLE_TIMEOUT, stream.shutdown()).await?;
            }
        }
    }

    async fn answer(&self, request: &Request, is_own_sae: bool) -> Answer {
        let faults = {
            let mut control = lock(&self.control);
            // The time so far passed at the rate so far.
            lock(&self.stock).produce(control.rate());
            control.refresh();
            control.faults(self.side)
        };
        if !faults.delay.is_zero() {
            sleep(faults.delay).await;
        }
        if faults.outage {
            return Err(Refusal(503, "simulated outage".into()));
        }
        if !is_own_sae {
            return Err(Refusal(401, format!("this key manager serves only sae-{}.pem", SAES[self.side])));
        }
        self.route(request)
    }
}
