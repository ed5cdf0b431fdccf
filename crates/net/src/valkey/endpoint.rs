//! Where a Valkey server is, and how to log in to it.

use std::fmt;

use kemward_crypto::Secret;
use kemward_tls::CertificateDer;
use pem_rfc7468::LineEnding;
use redis::io::tcp::TcpSettings;
use redis::{Client, ConnectionAddr, IntoConnectionInfo, TlsCertificates};

use super::StartError;

#[derive(Clone)]
pub struct Endpoint(Client);

impl Endpoint {
    pub fn new(
        url: &Secret,
        password: Option<&Secret>,
        roots: Option<&[CertificateDer<'_>]>,
    ) -> Result<Self, StartError> {
        let url = redis::parse_redis_url(&String::from_utf8_lossy(url.expose())).ok_or(StartError::Url)?;
        // After an unescaped `#` or `?` in a password, its start would pass for the port and be printed.
        let has_stray_password = url.has_host() && url.query().is_some_and(|query| query.contains('@'));
        if url.fragment().is_some() || has_stray_password {
            return Err(StartError::Url);
        }
        let info = url.into_connection_info().map_err(|_| StartError::Url)?;
        let mut login = info.redis_settings().clone().set_skip_set_lib_name();
        if let Some(password) = password {
            login = login.set_password(String::from_utf8_lossy(password.expose()));
        }
        if login.username().is_some() && login.password().is_none() {
            return Err(StartError::UserWithoutPassword);
        }
        let info = info.set_redis_settings(login).set_tcp_settings(TcpSettings::default().set_nodelay(true));

        let uses_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        if uses_tls {
            // The redis crate takes the process's provider. An error means that the program chose one.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        let client = match roots {
            None => Client::open(info).map_err(|_| StartError::Url),
            Some(_) if !uses_tls => Err(StartError::RootsWithoutTls),
            Some(roots) => {
                let encode = |root: &CertificateDer<'_>| {
                    pem_rfc7468::encode_string("CERTIFICATE", LineEnding::LF, root)
                        .map_err(|_| StartError::Roots)
                };
                let pem = roots.iter().map(encode).collect::<Result<String, _>>()?;
                let certificates = TlsCertificates { client_tls: None, root_cert: Some(pem.into_bytes()) };
                Client::build_with_tls(info, certificates).map_err(|_| StartError::Roots)
            }
        };
        client.map(Self)
    }

    pub fn client(&self) -> &Client {
        &self.0
    }

    /// Another node of the same cluster, with the same login and TLS. An empty host means this one's.
    pub fn sibling(&self, host: &str, port: u16) -> Option<Self> {
        let info = self.0.get_connection_info().clone();
        let mut address = info.addr().clone();
        match &mut address {
            ConnectionAddr::Tcp(own_host, own_port)
            | ConnectionAddr::TcpTls { host: own_host, port: own_port, .. } => {
                *own_port = port;
                if !host.is_empty() {
                    *own_host = host.into();
                }
            }
            _ if host.is_empty() => {}
            _ => address = ConnectionAddr::Tcp(host.into(), port),
        }
        Client::open(info.set_addr(address)).ok().map(Self)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.get_connection_info().addr().to_string().replace(char::is_control, "?"))
    }
}
