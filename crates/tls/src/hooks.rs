//! What each role lends to an extension that takes over authentication.
//!
//! The roles implement these traits and `experimental` is generic over them, so it never imports a role.
//! A plain handshake calls the same methods directly.

use kemward_crypto::CipherSuite;

use crate::config::Common;
use crate::error::Result;
use crate::handshake::{
    Authenticated, Context, Established, FinishedKeys, Keys, Negotiated, Next, SecretLog,
};
use crate::record::Role;
use crate::schedule::{EarlySecret, ExporterSecret, MainSecret, Transcript};
use crate::wire::Message;

/// A handshake after EncryptedExtensions.
pub trait Handshake: Send + Sync + 'static {
    const ROLE: Role;

    fn parts(&mut self) -> (&Common, &Negotiated, &mut Keys);

    fn keys(&mut self) -> &mut Keys {
        self.parts().2
    }

    /// Ends the handshake. The transcript must hold both Finished messages.
    fn conclude(self, main: &MainSecret, established: Box<Established>, cx: &mut Context<'_>)
    -> Result<Next>;
}

pub trait Client: Handshake {
    /// Checks the server's Finished, changes to the server's application key, and applies policy.
    fn receive_finished(
        &mut self,
        finished: &FinishedKeys,
        server: Authenticated,
        message: Message<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Box<Established>>;
}

pub trait Server: Handshake {
    /// Whether a client that was asked for a certificate may show none.
    fn admits_anonymous(&self) -> bool;

    /// Sends the server's Finished, and changes to the server's application key.
    fn send_finished(&mut self, finished: &FinishedKeys, cx: &mut Context<'_>) -> Result<ExporterSecret>;

    /// Sends the server's Finished, and then waits for the client's.
    fn finish(
        self: Box<Self>,
        finished: Box<FinishedKeys>,
        client: Authenticated,
        cx: &mut Context<'_>,
    ) -> Result<Next>;
}

/// A ServerHello that is ready, and waits for the early secret.
pub trait UnsentHello: Send + Sync + 'static {
    type Server: Server;

    fn parts(&mut self) -> (CipherSuite, &mut Transcript, &SecretLog);

    /// Sends the ServerHello and EncryptedExtensions.
    fn send(
        self: Box<Self>,
        early: Option<&EarlySecret>,
        records: EarlyRecords,
        cx: &mut Context<'_>,
    ) -> Result<Box<Self::Server>>;
}

/// What a server does with the protected records that follow a ClientHello.
#[derive(Clone, Copy, PartialEq)]
pub enum EarlyRecords {
    Skip,
    AlreadyRead,
    /// They are accepted as early data, and the caller sets the key that reads them.
    Accept,
}
