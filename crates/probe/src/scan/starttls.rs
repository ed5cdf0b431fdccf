//! What a client says in the clear before a server of another protocol starts TLS.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::socket::{Failure, Socket};

/// For all that a server says before TLS.
const MAX_REPLIES: usize = 32 * 1024;
const MAX_QUOTED: usize = 120;

/// A protocol that starts in the clear and then turns to TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartTls {
    /// PostgreSQL's SSLRequest.
    Postgres,
    /// The SSLRequest of MySQL and MariaDB.
    Mysql,
    /// RFC 3207.
    Smtp,
    /// RFC 9051, section 6.2.1.
    Imap,
    /// RFC 2595, section 4.
    Pop3,
    /// RFC 4511, section 4.14.
    Ldap,
}

impl StartTls {
    const ALL: [Self; 6] = [Self::Postgres, Self::Mysql, Self::Smtp, Self::Imap, Self::Pop3, Self::Ldap];

    fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Smtp => "smtp",
            Self::Imap => "imap",
            Self::Pop3 => "pop3",
            Self::Ldap => "ldap",
        }
    }

    /// The protocol's usual port.
    pub fn port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Mysql => 3306,
            Self::Smtp => 25,
            Self::Imap => 143,
            Self::Pop3 => 110,
            Self::Ldap => 389,
        }
    }

    /// Brings `socket` to the point where the hello is due. No failure here is an answer to a hello.
    pub(super) fn negotiate(self, socket: &mut Socket) -> Result<(), Failure> {
        let mut dialogue = Dialogue { socket, input: Vec::new(), read: 0 };
        let outcome = match self {
            Self::Postgres => dialogue.postgres(),
            Self::Mysql => dialogue.mysql(),
            Self::Smtp => dialogue.smtp(),
            Self::Imap => dialogue.imap(),
            Self::Pop3 => dialogue.pop3(),
            Self::Ldap => dialogue.ldap(),
        };
        let cause = match outcome {
            Ok(()) if dialogue.read == dialogue.input.len() => return Ok(()),
            Ok(()) => "the server sent more in the clear after it agreed to TLS".into(),
            Err(failure @ Failure::NoStartTls(_)) => return Err(failure),
            Err(Failure::TimedOut) => "the server did not answer in time".into(),
            Err(failure) => failure.to_string(),
        };
        Err(Failure::BeforeTls(format!("in the {self} dialogue before TLS, {cause}")))
    }
}

impl FromStr for StartTls {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl fmt::Display for StartTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for StartTls {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn quoted(reply: &[u8]) -> String {
    format!("\"{}\"", reply[..reply.len().min(MAX_QUOTED)].trim_ascii_end().escape_ascii())
}

fn unexpected(reply: &[u8]) -> Failure {
    Failure::Unclear(format!("the server said {}", quoted(reply)))
}

fn declined(reply: &[u8]) -> Failure {
    Failure::NoStartTls(format!("asked to start TLS, the server said {}", quoted(reply)))
}

fn starts_with(line: &[u8], word: &str) -> bool {
    line.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

struct Dialogue<'a> {
    socket: &'a mut Socket,
    input: Vec<u8>,
    read: usize,
}

impl Dialogue<'_> {
    fn bytes(&mut self, count: usize) -> Result<Vec<u8>, Failure> {
        if count > MAX_REPLIES - self.read {
            return Err(Failure::Unclear(format!("the server's replies are over {MAX_REPLIES} bytes")));
        }
        while self.input.len() < self.read + count {
            self.socket.receive(&mut self.input)?;
        }
        self.read += count;
        Ok(self.input[self.read - count..self.read].to_vec())
    }

    fn line(&mut self) -> Result<Vec<u8>, Failure> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            line.extend(self.bytes(1)?);
        }
        Ok(line)
    }

    /// Returns the first line that is not one of several in a reply.
    fn last_line(&mut self, has_more: fn(&[u8]) -> bool) -> Result<Vec<u8>, Failure> {
        loop {
            let line = self.line()?;
            if !has_more(&line) {
                return Ok(line);
            }
        }
    }

    fn postgres(&mut self) -> Result<(), Failure> {
        const SSL_REQUEST: u32 = 80_877_103;
        self.socket.send(&[8, SSL_REQUEST].map(u32::to_be_bytes).concat())?;
        match &self.bytes(1)?[..] {
            b"S" => Ok(()),
            b"N" => Err(declined(b"N")),
            _ => Err(unexpected(&self.input)),
        }
    }

    fn mysql(&mut self) -> Result<(), Failure> {
        const SSL: u16 = 0x800;
        /// CLIENT_LONG_PASSWORD, CLIENT_PROTOCOL_41 and CLIENT_SECURE_CONNECTION.
        const BASICS: u16 = 0x8201;
        const UTF8: u8 = 33;
        let [low, high, 0, 0] = self.bytes(4)?[..] else { return Err(unexpected(&self.input)) };
        let greeting = self.bytes(u16::from_le_bytes([low, high]).into())?;
        // HandshakeV10 has a version that ends in a zero, then 13 other bytes, then the capabilities.
        let capabilities = greeting.strip_prefix(&[10]).and_then(|rest| {
            let version_end = rest.iter().position(|&byte| byte == 0)?;
            Some(u16::from_le_bytes(*rest.get(version_end + 14..)?.first_chunk()?))
        });
        if capabilities.ok_or_else(|| unexpected(&greeting))? & SSL == 0 {
            return Err(Failure::NoStartTls("the server's greeting does not offer TLS".into()));
        }
        let fields = [u32::from(BASICS | SSL), 1 << 24].map(u32::to_le_bytes).concat();
        self.socket.send(&[&[32, 0, 0, 1][..], &fields, &[UTF8], &[0; 23]].concat())
    }

    fn smtp(&mut self) -> Result<(), Failure> {
        let has_more = |line: &[u8]| line.get(3) == Some(&b'-');
        let hello = match self.socket.local_address()? {
            IpAddr::V4(address) => format!("EHLO [{address}]\r\n"),
            IpAddr::V6(address) => format!("EHLO [IPv6:{address}]\r\n"),
        };
        for (code, command) in [("220", hello.as_str()), ("250", "STARTTLS\r\n")] {
            match self.last_line(has_more)? {
                reply if starts_with(&reply, code) => self.socket.send(command.as_bytes())?,
                reply => return Err(unexpected(&reply)),
            }
        }
        let reply = self.last_line(has_more)?;
        if starts_with(&reply, "220") { Ok(()) } else { Err(declined(&reply)) }
    }

    fn imap(&mut self) -> Result<(), Failure> {
        self.ask("* OK", "a STARTTLS\r\n", |line| line.starts_with(b"* "), "a OK")
    }

    fn pop3(&mut self) -> Result<(), Failure> {
        self.ask("+OK", "STLS\r\n", |_| false, "+OK")
    }

    fn ask(
        &mut self,
        greeting: &str,
        command: &str,
        has_more: fn(&[u8]) -> bool,
        yes: &str,
    ) -> Result<(), Failure> {
        match self.line()? {
            line if starts_with(&line, greeting) => self.socket.send(command.as_bytes())?,
            line => return Err(unexpected(&line)),
        }
        let reply = self.last_line(has_more)?;
        if starts_with(&reply, yes) { Ok(()) } else { Err(declined(&reply)) }
    }

    fn ldap(&mut self) -> Result<(), Failure> {
        const SEQUENCE: u8 = 0x30;
        const INTEGER: u8 = 2;
        const EXTENDED_RESPONSE: u8 = 0x78;
        const ENUMERATED: u8 = 10;
        self.socket.send(b"\x30\x1d\x02\x01\x01\x77\x18\x80\x161.3.6.1.4.1.1466.20037")?;
        let end = self.ber_length(SEQUENCE)?.saturating_add(self.read);
        let length = self.ber_length(INTEGER)?;
        let message_id = self.bytes(length)?;
        self.ber_length(EXTENDED_RESPONSE)?;
        let length = self.ber_length(ENUMERATED)?;
        let result = self.bytes(length)?;
        let rest = self.bytes(end.checked_sub(self.read).ok_or_else(|| unexpected(&self.input))?)?;
        match (&message_id[..], &result[..]) {
            ([1], [0]) => Ok(()),
            ([1], [code]) => Err(Failure::NoStartTls(format!(
                "asked to start TLS, the server gave the result code {code}"
            ))),
            _ => Err(unexpected(&rest)),
        }
    }

    /// Reads a tag and its length. Active Directory writes even short lengths in four bytes, which DER forbids.
    fn ber_length(&mut self, tag: u8) -> Result<usize, Failure> {
        match self.bytes(2)?[..] {
            [found, length @ 0..=0x7f] if found == tag => Ok(length.into()),
            [found, width @ 0x81..=0x84] if found == tag => {
                let digits = self.bytes(usize::from(width - 0x80))?;
                Ok(digits.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
            }
            _ => Err(unexpected(&self.input)),
        }
    }
}
