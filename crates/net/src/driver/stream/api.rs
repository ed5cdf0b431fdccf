//! The part of the public API that is the same for blocking and Tokio streams.

/// Defines the shared types and methods around a `TlsStream` with the fields `inner` and `transport`.
macro_rules! shared_api {
    () => {
        /// How far [`connect_implicit`] got.
        #[derive(Debug)]
        pub enum Connected<T> {
            /// The server is implicitly authenticated, and its Finished is still to come.
            Implicit(ImplicitStream<T>),
            /// The server is confirmed, and the handshake is complete.
            Established(TlsStream<T>),
        }

        /// How far [`accept_early`] got.
        #[derive(Debug)]
        pub enum Accepted<T> {
            /// Early data was accepted, and the client's Finished may still be on its way.
            Early(EarlyStream<T>),
            /// No early data was offered, or it was rejected. The handshake is complete.
            Established(TlsStream<T>),
        }

        /// A client's connection to a server that is only implicitly authenticated.
        ///
        /// Only the holder of the certificate's key can read what is written, but that holder has not shown that
        /// it is there. So there is nothing to read, no identity and no exporter until [`Self::confirm`].
        #[derive(Debug)]
        pub struct ImplicitStream<T>(TlsStream<T>);

        /// A server's connection before the client has proved that it is live. Writing starts the reply.
        ///
        /// Its data may be a replay, so it comes only from [`Self::read_early_data`].
        #[derive(Debug)]
        pub struct EarlyStream<T>(TlsStream<T>);

        impl<T> EarlyStream<T> {
            /// What protects this connection. Policy has been applied.
            pub fn protection(&self) -> &crate::Protection {
                self.0.protection()
            }
        }

        impl<T> TlsStream<T> {
            /// What protects this connection.
            pub fn protection(&self) -> &crate::Protection {
                self.inner.protection()
            }

            /// The peer's validated chain, leaf first. It is empty after resumption, or if a client sent none.
            pub fn peer_certificates(&self) -> &[crate::CertificateDer<'static>] {
                self.inner.driver.connection.peer_certificates()
            }

            /// Frees the [peer's chain](Self::peer_certificates), which can be most of an idle stream's memory.
            pub fn forget_peer_certificates(&mut self) {
                self.inner.driver.connection.forget_peer_certificates();
            }

            /// What later settings need to judge the peer by, also after resumption.
            pub fn peer(&self) -> crate::tls::Peer {
                self.inner.driver.connection.peer().expect("a stream is made only once policy has passed")
            }

            /// Fills `secret` with keying material that the peer can derive too (RFC 8446, section 7.5).
            pub fn export(&self, label: &[u8], context: &[u8], secret: &mut [u8]) -> std::io::Result<()> {
                self.inner.driver.connection.export(label, context, secret).map_err(crate::error::from_engine)
            }

            /// Whether a server's tickets still wait for its first write, flush or close.
            pub fn holds_tickets(&self) -> bool {
                self.inner.holds_tickets()
            }

            /// Where QKD keying stands, if both sides use it.
            pub fn qkd_status(&self) -> Option<&crate::tls::qkd::Status> {
                self.inner.driver.connection.qkd_status()
            }

            /// When the next QKD rekey is due, or an HQRT key whose tickets never came is erased.
            pub fn deadline(&self) -> Option<std::time::SystemTime> {
                self.inner.driver.connection.deadline()
            }

            /// Starts what the [`Self::deadline`] was for, as every read does. Only an idle blocking QKD stream needs it.
            pub fn expire(&mut self) {
                self.inner.expire();
            }

            /// The transport.
            pub fn get_ref(&self) -> &T {
                &self.transport
            }

            /// The transport. Reading or writing it breaks the stream.
            pub fn get_mut(&mut self) -> &mut T {
                &mut self.transport
            }

            /// Gives up the transport, and drops whatever is buffered.
            pub fn into_inner(self) -> T {
                self.transport
            }
        }

        impl<T: std::fmt::Debug> std::fmt::Debug for TlsStream<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct("TlsStream")
                    .field("transport", &self.transport)
                    .field("protection", self.protection())
                    .finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use shared_api;
