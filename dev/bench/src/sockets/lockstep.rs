//! The least that a terminator can do with Kemward's engine: one thread, one client at a time, and calls that block.
//!
//! It has no event loop, timers or limits, and knows who speaks next.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use kemward_net::{ServerConfig, blocking};
use kemward_pki::Credential;
use socket2::SockRef;

use crate::Result;
use crate::setup::kemward_server;

pub fn run(credential: Credential, to: SocketAddr) -> Result {
    let (config, listener) = (kemward_server(credential)?, TcpListener::bind("127.0.0.1:0")?);
    SockRef::from(&listener).set_tcp_nodelay(true)?;
    eprintln!("listening on {}", listener.local_addr()?);
    loop {
        relay(&config, listener.accept()?.0, to)?;
    }
}

fn relay(config: &ServerConfig, client: TcpStream, to: SocketAddr) -> Result {
    let (mut client, mut buffer) = (blocking::accept(config, client)?, [0; 2048]);
    let mut backend = TcpStream::connect(to)?;
    while let request @ 1.. = client.read(&mut buffer)? {
        backend.write_all(&buffer[..request])?;
        let reply = backend.read(&mut buffer)?;
        client.write_all(&buffer[..reply])?;
    }
    backend.shutdown(Shutdown::Write)?;
    match backend.read(&mut buffer)? {
        0 => Ok(client.close()?),
        _ => Err("the reply came in parts".into()),
    }
}
