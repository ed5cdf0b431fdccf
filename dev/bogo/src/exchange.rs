//! One connection: a handshake, the checks that the flags ask for, then each byte echoed inverted.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use kemward_pki::VerifiedChain;
use kemward_tls::{Answer, ChainError, Connection, EarlyData, Event, HandshakeKind, Request, ServerName};

use crate::flags::Flags;
use crate::setup::Endpoint;
use crate::{Result, Stop, other};

struct Exchange<'a> {
    flags: &'a Flags,
    tls: Connection,
    socket: TcpStream,
    out: Vec<u8>,
    now: SystemTime,
    is_resume: bool,
    greeting: Vec<u8>,
}

pub fn run(
    flags: &Flags,
    endpoint: &Endpoint,
    socket: TcpStream,
    (is_resume, now): (bool, SystemTime),
) -> Result {
    let repeats =
        flags.number("-repeat-shim-initial-write").unwrap_or(1) * u64::from(flags.has("-shim-writes-first"));
    let greeting = flags.value("-shim-initial-write").unwrap_or(b"hello").repeat(repeats as usize);
    let mut out = Vec::new();
    let tls = match endpoint {
        Endpoint::Server(config) => Connection::server(config),
        Endpoint::Client(config) => {
            let name = flags.texts("-host-name").last().unwrap_or("127.0.0.1");
            let name = ServerName::try_from(name.to_owned()).map_err(other)?;
            match flags.has("-enable-early-data") {
                true => Connection::client_with_early_data(config, name, &greeting, now, &mut out)?,
                false => Connection::client(config, name, now, &mut out)?,
            }
        }
    };
    let mut exchange = Exchange { flags, tls, socket, out, now, is_resume, greeting };
    let outcome = exchange.talk();
    // Unread input would turn the close into a reset, which can overtake the last alert.
    let _ = exchange.flush();
    let _ = exchange.socket.shutdown(Shutdown::Write);
    let _ = std::io::copy(&mut exchange.socket, &mut std::io::sink());
    outcome
}

impl Exchange<'_> {
    fn talk(&mut self) -> Result {
        let mut input = Vec::new();
        let mut chunk = vec![0; if self.flags.has("-async") { 1 } else { 4096 }];
        loop {
            let (consumed, event) = self.tls.receive(&mut input, self.now, &mut self.out)?;
            match event {
                Event::NeedInput => {
                    self.flush()?;
                    match self.socket.read(&mut chunk).map_err(other)? {
                        0 if self.tls.is_established() && !self.flags.has("-check-close-notify") => {
                            return Ok(());
                        }
                        0 => return Err(other("the transport ended without close_notify")),
                        len => input.extend_from_slice(&chunk[..len]),
                    }
                }
                Event::Request(request) => {
                    self.tls.answer(self.perform(request)?, self.now, &mut self.out)?
                }
                Event::Established => {
                    self.check()?;
                    self.greet()?;
                    if self.flags.has("-shim-shuts-down") {
                        self.tls.close(&mut self.out);
                    }
                }
                Event::Data(range) | Event::EarlyData(range) if self.tls.may_send() => {
                    self.echo(&input[range])?
                }
                Event::Closed => {
                    self.tls.close(&mut self.out);
                    return Ok(());
                }
                _ => {}
            }
            input.drain(..consumed);
        }
    }

    fn flush(&mut self) -> Result {
        self.socket.write_all(&std::mem::take(&mut self.out)).map_err(other)
    }

    fn perform(&self, request: Request) -> Result<Answer> {
        if let Request::CheckChain(check) = request {
            let outcome = match self.flags.has("-verify-fail") {
                true => Err(ChainError::Rejected),
                false => VerifiedChain::vouch_for(check.chain().to_vec()),
            };
            return Ok(check.answer(outcome));
        }
        match pin!(request.perform()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => Ok(answer),
            Poll::Pending => Err(Stop::Broken("a request waited".into())),
        }
    }

    fn greet(&mut self) -> Result {
        if let Some(len) = self.flags.number("-export-keying-material") {
            let [label, context] =
                ["-export-label", "-export-context"].map(|name| self.flags.value(name).unwrap_or_default());
            let mut material = vec![0; len as usize];
            self.tls.export(label, context, &mut material)?;
            self.tls.send(&material, &mut self.out)?;
        }
        if self.flags.has("-write-different-record-sizes") {
            for len in [0, 1, 255, 256, 257, 16_383, 16_384, 16_385, 32_767, 32_768, 32_769] {
                self.tls.send(&vec![0x42; len], &mut self.out)?;
            }
        }
        // A greeting that the runner wants rejected is not to be sent again.
        if !self.flags.has("-expect-reject-early-data") {
            self.tls.send(&self.greeting[self.tls.early_data_accepted()?..], &mut self.out)?;
        }
        self.update_keys_on("-key-update-before-read")
    }

    fn echo(&mut self, data: &[u8]) -> Result {
        self.update_keys_on("-key-update")?;
        self.tls.send(&data.iter().map(|byte| !byte).collect::<Vec<_>>(), &mut self.out)?;
        self.update_keys_on("-key-update-before-read")
    }

    fn update_keys_on(&mut self, flag: &str) -> Result {
        if self.flags.has(flag) { Ok(self.tls.update_keys(&mut self.out)?) } else { Ok(()) }
    }

    fn check(&self) -> Result {
        let (flags, report) = (self.flags, self.tls.protection().ok_or(Stop::Broken("no report".into()))?);
        let is_resumed = report.handshake == HandshakeKind::Resumed;
        let given = |flag, holds: bool| !flags.has(flag) || holds;
        let code = |flag, code: u16| flags.number(flag).is_none_or(|expected| expected == u64::from(code));
        let text = |flag, text: Option<&[u8]>| {
            flags.value(flag).is_none_or(|expected| expected == text.unwrap_or_default())
        };
        // The report has the server's scheme only, and a resumed connection has no chain.
        let server_scheme = report.signature_scheme.filter(|_| !flags.has("-server"));
        let chain = flags.texts("-expect-peer-cert-file").last().filter(|_| !is_resumed);
        let chain = chain.map(kemward_pki::files::read_certificates).transpose().map_err(other)?;
        let checks = [
            ("resumption", is_resumed == (self.is_resume && !flags.has("-expect-session-miss"))),
            ("retry", given("-expect-hrr", report.retry) && given("-expect-no-hrr", !report.retry)),
            (
                "accepted early data",
                given("-expect-accept-early-data", report.early_data == EarlyData::Accepted),
            ),
            (
                "rejected early data",
                given("-expect-reject-early-data", report.early_data != EarlyData::Accepted),
            ),
            ("no early data", given("-expect-no-offer-early-data", report.early_data == EarlyData::None)),
            ("group", code("-expect-curve-id", report.group.code())),
            ("suite", code("-expect-cipher", report.cipher_suite.code())),
            (
                "scheme",
                server_scheme.is_none_or(|scheme| code("-expect-peer-signature-algorithm", scheme.code())),
            ),
            ("protocol", text("-expect-alpn", report.alpn.as_deref())),
            ("server name", text("-expect-server-name", report.server_name.as_deref().map(str::as_bytes))),
            ("no server name", given("-expect-no-server-name", report.server_name.is_none())),
            ("chain", chain.is_none_or(|chain| chain == self.tls.peer_certificates())),
            ("no chain", given("-expect-no-peer-cert", self.tls.peer_certificates().is_empty())),
        ];
        match checks.iter().find(|(_, holds)| !holds) {
            Some((what, _)) => Err(Stop::Broken(format!("not as expected: {what}, in {report:?}"))),
            None => Ok(()),
        }
    }
}
