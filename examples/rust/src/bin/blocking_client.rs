//! Fetches a page over a blocking stream: `blocking_client ROOTS HOST PORT`.

use std::io::{self, Write};
use std::net::TcpStream;

use kemward_net::{ClientConfig, Trust, blocking};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, roots, host, port] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: blocking_client ROOTS HOST PORT".into());
    };
    let config = ClientConfig::builder(Trust::load(roots)?).build()?;
    let mut stream = blocking::connect(&config, host, TcpStream::connect((host.as_str(), port.parse()?))?)?;
    eprintln!("{:?}", stream.protection().quantum_safe);

    stream.write_all(format!("GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())?;
    io::copy(&mut stream, &mut io::stdout())?;
    Ok(stream.close()?)
}
