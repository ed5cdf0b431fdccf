//! Fetches a page over a blocking stream: `blocking_client ROOTS HOST PORT`.

use std::error::Error;
use std::io::{Read, Write};
use std::net::TcpStream;

use kemward_net::{ClientConfig, Trust, blocking};

/// Returns the whole HTTP response.
pub fn fetch(roots: &str, host: &str, port: u16) -> Result<String, Box<dyn Error>> {
    let config = ClientConfig::builder(Trust::load(roots)?).build()?;
    let mut stream = blocking::connect(&config, host, TcpStream::connect((host, port))?)?;
    eprintln!("{:?}", stream.protection().quantum_safe);

    stream.write_all(format!("GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    stream.close()?;
    Ok(response)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [roots, host, port] = &arguments[..] else {
        return Err("usage: blocking_client ROOTS HOST PORT".into());
    };
    print!("{}", fetch(roots, host, port.parse()?)?);
    Ok(())
}
