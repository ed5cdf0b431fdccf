//! What an operator can try after each TLS error.

use kemward_tls::{Alert, ChainError, Error, Incompatible, Shortfall};

/// Alerts with which a peer turns down our certificate.
pub(super) fn concerns_our_certificate(alert: Alert) -> bool {
    [
        Alert::BAD_CERTIFICATE,
        Alert::UNSUPPORTED_CERTIFICATE,
        Alert::CERTIFICATE_EXPIRED,
        Alert::CERTIFICATE_REVOKED,
        Alert::CERTIFICATE_UNKNOWN,
        Alert::UNKNOWN_CA,
    ]
    .contains(&alert)
}

const NO_QKD_KEY: &str =
    "check both sides' --qkd-config with `kemward qkd status`, or settle for --qkd prefer";

pub(super) fn client_hint(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::Refused(refusal) => match refusal.cause {
            Shortfall::KeyExchange => {
                "enable X25519MLKEM768 on the server, or accept a classical key exchange with --require none"
            }
            Shortfall::QkdKey => NO_QKD_KEY,
            Shortfall::ServerAuthentication => {
                "give the server an ML-DSA chain, root included, or settle for --require key-exchange"
            }
            _ => "present an ML-DSA chain with --cert and --key, or settle for --require key-exchange",
        },
        Error::Certificate(ChainError::UnknownIssuer { .. } | ChainError::BadSignature) => {
            "pass the server's root certificate with --ca, and check that the server sends its intermediates"
        }
        Error::Certificate(ChainError::WrongName { .. }) => {
            "connect by a name that the certificate holds, or give that name with --name"
        }
        Error::Certificate(ChainError::Expired { .. } | ChainError::NotYetValid { .. }) => {
            "renew the server's certificate, or correct this machine's clock"
        }
        Error::Certificate(ChainError::Revoked { .. }) => "the server needs a new certificate",
        Error::Certificate(ChainError::RevocationUnknown { .. }) => {
            "add the CRL of the server's issuer with --crl"
        }
        Error::MissingExtension(name) if name.eq_ignore_ascii_case("hqrt") => {
            "the server has no HQRT, or none of --hqrt-kems: settle for --hqrt prefer"
        }
        Error::PeerAlert(Alert::MISSING_EXTENSION) => {
            "the server may require HQRT: pass --hqrt prefer, and compare --hqrt-kems"
        }
        Error::StaleServerKey => {
            "get the server's current key for --server-key, or pass --ca to fall back on its certificate; if it \
             has --client-ca, pass a KEM --cert"
        }
        Error::TicketDowngrade => "the tickets were dropped, so try again; --resume-with-kem avoids this",
        Error::EarlyDataProtocolChanged => {
            "the data was not sent again: name the one protocol that it is for with --alpn"
        }
        Error::NotTls => "check the port: something other than TLS answers there",
        Error::Incompatible(Incompatible::Version) | Error::PeerAlert(Alert::PROTOCOL_VERSION) => {
            "enable TLS 1.3 on the server: older versions cannot be made quantum-safe"
        }
        Error::PeerAlert(Alert::CERTIFICATE_REQUIRED) => {
            "the server wants a client certificate that it can verify: pass --cert and --key"
        }
        Error::PeerAlert(Alert::UNRECOGNIZED_NAME) => "the server has no route for this --name and --alpn",
        Error::PeerAlert(Alert::ACCESS_DENIED) => "the server does not allow the name in your --cert",
        Error::PeerAlert(Alert::INSUFFICIENT_SECURITY) => {
            "the server demands more: offer a post-quantum group in --groups and, if it asks, an ML-DSA --cert"
        }
        Error::PeerAlert(Alert::NO_APPLICATION_PROTOCOL) => {
            "the server takes none of the protocols in --alpn"
        }
        Error::PeerAlert(alert) if concerns_our_certificate(*alert) => {
            "the server turned down your --cert: check its dates, and that the server trusts its root"
        }
        Error::PeerAlert(Alert::HANDSHAKE_FAILURE) | Error::Incompatible(_) => {
            "compare --groups, --cipher-suites and --cert with what the server takes; a server with no \
             post-quantum group needs --require none, and one with only a KEM certificate needs --kemtls prefer"
        }
        _ => return None,
    })
}

pub(super) fn server_hint(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::Refused(refusal) => match refusal.cause {
            Shortfall::QkdKey => NO_QKD_KEY,
            Shortfall::NotAllowed => "to let this client in, add its name with --allow",
            Shortfall::KeyExchange => "upgrade the client to one with X25519MLKEM768, or lower --require",
            _ => "both sides need ML-DSA chains, roots included; or lower --require to key-exchange",
        },
        Error::Certificate(ChainError::UnknownIssuer { .. }) => {
            "to trust this client, add its root to --client-ca"
        }
        Error::Certificate(ChainError::Expired { .. } | ChainError::NotYetValid { .. }) => {
            "renew the client's certificate, or correct this machine's clock"
        }
        Error::Certificate(ChainError::Revoked { .. }) => "the client needs a new certificate",
        Error::Certificate(ChainError::RevocationUnknown { .. }) => {
            "add the CRL of the client's issuer with --crl"
        }
        Error::PadExhausted => {
            "the client must keep its own direction open for as long as the reply needs pad"
        }
        Error::CertificateRequired => {
            "with --client-ca, each client needs a certificate under one of those roots"
        }
        Error::MissingExtension(name) if name.eq_ignore_ascii_case("hqrt") => {
            "the client needs --hqrt prefer and one of --hqrt-kems; or lower --hqrt here to prefer"
        }
        Error::BadBinder => "the client's saved ticket is damaged, or someone else is offering it",
        Error::NotTls => "the client must speak TLS: https://, not http://",
        Error::Incompatible(Incompatible::Version) => "the client must speak TLS 1.3",
        Error::Incompatible(Incompatible::Group) => "compare --groups with the client's",
        Error::Incompatible(Incompatible::CipherSuite) => "compare --cipher-suites with the client's",
        Error::Incompatible(Incompatible::ServerName) => {
            "add a route for it, or give the listener a backend of its own"
        }
        Error::Incompatible(Incompatible::Alpn) => "compare --alpn with the client's",
        Error::Incompatible(Incompatible::SignatureScheme) => {
            "for clients without ML-DSA, add a P-256 chain as a second --cert and --key; a client without \
             --kemtls needs a signing chain, and one that requires KEMTLS an ML-KEM-768 chain or its pinned key"
        }
        Error::PeerAlert(alert) if concerns_our_certificate(*alert) => {
            "the client turned down the certificate: it needs this server's root, and a name that --cert holds"
        }
        _ => return None,
    })
}
