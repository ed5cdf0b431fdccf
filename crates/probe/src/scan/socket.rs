//! One TCP connection under one deadline, and the ways in which an attempt can come to nothing.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use kemward_tls::{Alert, Error, Incompatible};

#[derive(Clone, Debug)]
pub enum Miss {
    /// The server speaks TLS, and said no.
    Declined(String),
    /// It closed or reset the connection. That is a no only if it speaks TLS at other times.
    HungUp,
    TimedOut,
    Unclear(String),
}

impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::TimedOut,
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof => Self::HungUp,
            _ => Self::Unclear(error.to_string()),
        }
    }
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        match error {
            // Other alerts, such as unrecognized_name and internal_error, say nothing about what was offered.
            Error::PeerAlert(
                Alert::HANDSHAKE_FAILURE
                | Alert::PROTOCOL_VERSION
                | Alert::INSUFFICIENT_SECURITY
                | Alert::ILLEGAL_PARAMETER,
            )
            | Error::Incompatible(Incompatible::Version) => Self::Declined(error.to_string()),
            _ => Self::Unclear(error.to_string()),
        }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Declined(cause) | Self::Unclear(cause) => cause,
            Self::HungUp => "the server closed the connection without an answer",
            Self::TimedOut => "the handshake timed out",
        })
    }
}

pub struct Link {
    socket: TcpStream,
    pub deadline: Instant,
}

impl Link {
    pub fn open(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let deadline = Instant::now() + timeout;
        let socket = TcpStream::connect_timeout(&address, timeout)?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, deadline })
    }

    fn time_left(&self) -> Result<Option<Duration>, Miss> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(Miss::TimedOut) } else { Ok(Some(left)) }
    }

    pub fn send(&mut self, mut bytes: &[u8]) -> Result<(), Miss> {
        while !bytes.is_empty() {
            self.socket.set_write_timeout(self.time_left()?)?;
            bytes = &bytes[self.socket.write(bytes)?..];
        }
        Ok(())
    }

    /// Appends at least one byte.
    pub fn receive(&mut self, input: &mut Vec<u8>) -> Result<(), Miss> {
        let mut buffer = [0; 16 * 1024];
        self.socket.set_read_timeout(self.time_left()?)?;
        match self.socket.read(&mut buffer)? {
            0 => Err(Miss::HungUp),
            length => {
                input.extend_from_slice(&buffer[..length]);
                Ok(())
            }
        }
    }
}
