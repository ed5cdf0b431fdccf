//! 0-RTT resumption with an HQRT ticket, beside the same with a classical one. The client is Kemward.

use kemward_tls::{ClientConfig, Group, Preference, Require, ServerConfig};

use super::endpoint::{Endpoint, Kemward};
use crate::Result;
use crate::clock::Stopwatch;
use crate::rows::Workload;
use crate::setup::{SUITE, Setup, Side};

const REQUEST: [u8; 100] = [7; _];
const LONGEST_HELLO: usize = 700;

pub fn server_handshakes(setup: &Setup, side: Side) -> Result<Workload> {
    let is_hqrt = side == Side::Kemward;
    let client = ClientConfig::builder(setup.trust()?).cipher_suites([SUITE]);
    let client = match is_hqrt {
        true => client.hqrt(Preference::Require).build()?,
        false => client.groups([Group::X25519]).require(Require::None).build()?,
    };
    let server = ServerConfig::builder().credential(setup.credential.clone()).early_data(1000).build()?;
    exchange(&client, &server, &mut Stopwatch::default())?;

    Ok(Box::new(move |count| {
        let mut watch = Stopwatch::default();
        for _ in 0..count {
            let (client, hello_len) = exchange(&client, &server, &mut watch)?;
            let report = client.connection.protection().ok_or("the handshake is unfinished")?;
            let agreed = (report.group, report.retry, report.hqrt, report.quantum_safe.early_data);
            if agreed != (Group::X25519, false, is_hqrt, Some(is_hqrt)) || hello_len >= LONGEST_HELLO {
                return Err(format!(
                    "another kind of handshake, from a hello of {hello_len} bytes: {report:?}"
                )
                .into());
            }
        }
        Ok(watch.total())
    }))
}

/// Times the server's side of a connection. Gives the client, and the length of its hello.
fn exchange(client: &ClientConfig, server: &ServerConfig, watch: &mut Stopwatch) -> Result<(Kemward, usize)> {
    let mut client = Kemward::client_with_early_data(client, &REQUEST)?;
    let mut server = watch.time(|| Ok(Kemward::server(server)))?;
    let mut flights = [Vec::new(), Vec::new()];
    for flight in &mut flights {
        let mut reply = Vec::with_capacity(8192);
        client.flush(flight)?;
        watch.time(|| server.receive(flight).and_then(|_| server.flush(&mut reply)))?;
        client.receive(&reply)?;
    }
    watch.time(|| {
        drop(server);
        Ok(())
    })?;
    Ok((client, 5 + usize::from(u16::from_be_bytes([flights[0][3], flights[0][4]]))))
}
