//! KEMTLS handshakes, under ML-DSA-65 issuers. No peer speaks them, so both ends are Kemward.

use kemward_crypto::{Group, KeyAlgorithm};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_tls::{
    Authentication, Builder, ClientConfig, ClientSide, HandshakeKind, Preference, Protection, ServerConfig,
};

use super::endpoint::{Endpoint, Kemward};
use crate::Result;
use crate::clock::Stopwatch;
use crate::rows::Workload;
use crate::setup::{GROUP, NAME, SUITE, Setup, Side, TICKETS};

/// A group and a leaf's key, pure and then hybrid, as the paper pairs them at each level.
pub type Level = [(&'static str, &'static str); 2];
pub const LEVEL_1: Level = [("MLKEM512", "ML-KEM-512"), ("P-256+ML-KEM-512", "P-256+ML-KEM-512")];
pub const LEVEL_3: Level = [("MLKEM768", "ML-KEM-768"), ("P-384+ML-KEM-768", "P-384+ML-KEM-768")];
pub const LEVEL_5: Level = [("MLKEM1024", "ML-KEM-1024"), ("P-521+ML-KEM-1024", "P-521+ML-KEM-1024")];

/// The server's cost with an ML-KEM-768 leaf, beside rustls's with the setup's signing leaf.
pub fn server_handshakes(setup: &Setup, side: Side) -> Result<Workload> {
    match side {
        Side::Kemward => handshakes(GROUP, KeyAlgorithm::ML_KEM_768, false),
        _ => super::server_handshakes(setup, side),
    }
}

/// The cost of both ends. They take turns, so that is also the handshake's time on a link with no delay.
pub fn hybrid_handshakes(level: Level, side: Side) -> Result<Workload> {
    let (group, key) = level[usize::from(side == Side::Kemward)];
    handshakes(group.parse()?, key.parse()?, true)
}

/// Prints the length of the server's first flight in each kind of handshake.
pub fn print_sizes() -> Result {
    println!("{:<12}{:<12}{:>7}{:>12}", "leaf", "then", "first", "remembered");
    for (key, then) in [(KeyAlgorithm::ML_DSA_65, "cached"), (KeyAlgorithm::ML_KEM_768, "PDK")] {
        let (client, server) = configs(GROUP, key, 0)?;
        let client = client.build()?;
        let connect = || exchange(&client, &server, &mut Default::default());
        let [(_, first), (report, second)] = [connect()?, connect()?];
        if (report.cached_certificate, report.authentication == Authentication::KemPdk)
            != (then == "cached", then == "PDK")
        {
            return Err(format!("another kind of handshake: {report:?}").into());
        }
        println!("{:<12}{then:<12}{first:>7}{second:>12}", key.name());
    }
    Ok(())
}

fn configs(group: Group, key: KeyAlgorithm, tickets: u8) -> Result<(Builder<ClientSide>, ServerConfig)> {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::ML_DSA_65))?;
    let server = ServerConfig::builder().credential(authority.issue(&Leaf::server([NAME]).algorithm(key))?);
    let client = ClientConfig::builder(authority.trust().forgetful()).kemtls(Preference::Prefer);
    Ok((
        client.groups([group]).cipher_suites([SUITE]),
        server.groups([group]).cipher_suites([SUITE]).tickets(tickets).build()?,
    ))
}

fn handshakes(group: Group, key: KeyAlgorithm, counts_client: bool) -> Result<Workload> {
    let (client, server) = configs(group, key, TICKETS)?;
    let client = client.sessions(None).build()?;
    Ok(Box::new(move |count| {
        let mut watches = Default::default();
        for _ in 0..count {
            let (report, _) = exchange(&client, &server, &mut watches)?;
            let agreed = (report.handshake, report.authentication, report.authentication_kem, report.group);
            if agreed != (HandshakeKind::Full, Authentication::Kem, Some(key), group) || report.retry {
                return Err(format!("another kind of handshake: {report:?}").into());
            }
        }
        let [client, server] = watches.map(|watch| watch.total());
        Ok(if counts_client { client + server } else { server })
    }))
}

/// Times the client and the server. Gives the client's report, and the length of the server's first flight.
fn exchange(
    client: &ClientConfig,
    server: &ServerConfig,
    [client_watch, server_watch]: &mut [Stopwatch; 2],
) -> Result<(Protection, usize)> {
    let mut client = client_watch.time(|| Kemward::client(client))?;
    let mut server = server_watch.time(|| Ok(Kemward::server(server)))?;
    let (mut flight, mut reply, mut lengths) = (Vec::new(), Vec::with_capacity(32 * 1024), Vec::new());
    while !(client.connection.is_established() && server.connection.is_established()) {
        if lengths.len() == 3 {
            return Err("the handshake is unfinished".into());
        }
        client_watch.time(|| client.flush(&mut flight))?;
        server_watch.time(|| server.receive(&flight).and_then(|_| server.flush(&mut reply)))?;
        client_watch.time(|| client.receive(&reply))?;
        lengths.push(reply.len());
        flight.clear();
        reply.clear();
    }
    let report = client.connection.protection().ok_or("the handshake has no report")?.clone();
    for (end, watch) in [(client, client_watch), (server, server_watch)] {
        watch.time(|| {
            drop(end);
            Ok(())
        })?;
    }
    Ok((report, lengths[0]))
}
