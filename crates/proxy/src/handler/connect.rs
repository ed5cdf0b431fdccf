//! `connect`: standard input and output, carried to a TLS server.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use kemward_net::{Error, MAX_WRITE, Protection, tls_error};
use kemward_tls::qkd::Status;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf, Stdin, Stdout};
use tokio::runtime::Builder;

use crate::accept::pending::Pending;
use crate::handler::relay::{Break, relay};
use crate::telemetry::error::{Fault, Role};
use crate::telemetry::event::Event;
use crate::{Client, Limits};

/// Copies standard input to the server and its reply to standard output, until both have ended.
///
/// `early` goes before standard input, as 0-RTT data as far as a ticket allows.
///
/// `report` gets the handshake's JSON object as soon as the handshake ends, with its protection if it
/// succeeded. A server can turn a client down only after that, and then `report` gets a corrected object.
/// If `report` fails, no more is sent. Only under KEMTLS can any of standard input leave before that.
pub fn connect(
    client: &Client,
    limits: Limits,
    early: &[u8],
    report: impl FnMut(&[u8], Option<&Protection>) -> io::Result<()>,
) -> Result<(), Fault> {
    // Before the connection, whose handshake has a deadline on both sides.
    kemward_net::warm_up();
    let runtime = Builder::new_current_thread().enable_all().build().map_err(Fault::new)?;
    let result = runtime.block_on(run(client, limits, early, report));
    // A read of standard input cannot be cancelled, and must not keep the process.
    runtime.shutdown_background();
    result
}

/// The object that [`connect`] would report for a failure that comes before any connection.
pub fn failure_report(reason: &str) -> Vec<u8> {
    Event::handshake(None, Err(&Fault::new(reason))).json()
}

async fn run(
    client: &Client,
    limits: Limits,
    early: &[u8],
    mut report: impl FnMut(&[u8], Option<&Protection>) -> io::Result<()>,
) -> Result<(), Fault> {
    let (early, backlog) = early.split_at(early.len().min(MAX_WRITE));
    let (mut stdio, pending) = (Stdio::new(backlog), Pending::new(1));
    let dialled =
        client.dial((early, &mut stdio), &mut pending.admit().await, limits.handshake_timeout, None).await;
    let reported =
        report(&Event::dialled(&dialled).json(), dialled.as_ref().ok().map(|(tls, _)| tls.protection()));
    let (mut tls, server) = dialled.map_err(|(fault, server)| match server {
        Some(_) => fault.about(client.target()),
        None => fault,
    })?;
    reported.map_err(Fault::new)?;

    let mut had_key = true;
    let on_rekey = |status: &Status| {
        // Of a long transfer's rekeys, a person needs to see only the losses and the recoveries.
        if std::mem::replace(&mut had_key, status.reason.is_none()) != status.reason.is_none() {
            let _ = io::Write::write_all(
                &mut io::stderr(),
                format!("{}\n", Event::rekey(server, status)).as_bytes(),
            );
        }
    };
    let end = relay(&mut tls, &mut stdio, limits.idle_timeout, on_rekey).await;
    let flushed = stdio.flush().await;
    let cause = match end {
        Ok(()) => {
            tls.into_inner().close();
            return flushed.map_err(Fault::new);
        }
        Err(Break::Plain(error)) => return Err(Fault::new(error)),
        Err(cause) => cause,
    };
    let fault = Fault::broken(&cause, Role::Client);
    if let Break::Tls(error) = &cause
        && matches!(tls_error(error), Some(Error::PeerAlert(_)))
        && !stdio.has_written
    {
        let _ = report(&Event::failed_late(server, tls.protection(), &fault).json(), None);
    }
    Err(fault.about(client.target()))
}

struct Stdio<'a> {
    /// What is read before standard input.
    backlog: &'a [u8],
    input: Stdin,
    output: Stdout,
    has_written: bool,
    /// There is no point in waiting for more input.
    input_is_over: bool,
    /// Of either stream. Every later read gives it.
    failure: Option<String>,
}

impl<'a> Stdio<'a> {
    fn new(backlog: &'a [u8]) -> Self {
        let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
        Self { backlog, input, output, has_written: false, input_is_over: false, failure: None }
    }

    fn check<R>(&mut self, written: io::Result<R>) -> Poll<io::Result<R>> {
        Poll::Ready(written.map_err(|error| {
            let message = format!("cannot write to standard output: {error}");
            io::Error::other(self.failure.insert(message).clone())
        }))
    }
}

impl AsyncRead for Stdio<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(message) = &self.failure {
            return Poll::Ready(Err(io::Error::other(message.clone())));
        }
        if !self.backlog.is_empty() {
            return Pin::new(&mut self.backlog).poll_read(cx, buffer);
        }
        if self.input_is_over {
            return Poll::Ready(Ok(()));
        }
        let room = buffer.remaining();
        if let Err(error) = ready!(Pin::new(&mut self.input).poll_read(cx, buffer)) {
            let message = format!("cannot read standard input: {error}");
            return Poll::Ready(Err(io::Error::other(self.failure.insert(message).clone())));
        }
        // A terminal reports its end only once.
        self.input_is_over = buffer.remaining() == room;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stdio<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.has_written = true;
        let written = ready!(Pin::new(&mut self.output).poll_write(cx, bytes));
        self.check(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.output).poll_flush(cx));
        self.check(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A pipe may hold more for a server that has only half-closed. A person expects the prompt back.
        self.input_is_over |= io::stdin().is_terminal();
        ready!(self.as_mut().poll_flush(cx))?;
        end_output();
        Poll::Ready(Ok(()))
    }
}

/// Lets a parent that holds standard input open see the end of the reply. At worst it sees it at exit.
fn end_output() {
    let _ = rustix::net::shutdown(io::stdout(), rustix::net::Shutdown::Write);
    if let Ok(nowhere) = File::options().write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdout(nowhere);
    }
}
