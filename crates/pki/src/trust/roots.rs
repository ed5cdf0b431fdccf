//! The trusted certificates, sorted by what each may do.

use kemward_crypto::KeyAlgorithm;
use rustls_pki_types::{CertificateDer, TrustAnchor};

use crate::ChainError;
use crate::cert::Cert;

#[derive(Default)]
pub(super) struct Roots {
    pub anchors: Vec<TrustAnchor<'static>>,
    /// The certificate of each of `anchors`, in the same order, for what webpki drops from them.
    pub issuers: Vec<CertificateDer<'static>>,
    /// Each of these may be presented as a leaf, whether or not it is also an anchor.
    pub self_signed: Vec<CertificateDer<'static>>,
    pub subjects: Vec<Vec<u8>>,
    pub algorithms: Vec<KeyAlgorithm>,
}

impl Roots {
    pub fn add(&mut self, der: &CertificateDer<'_>) -> Result<(), String> {
        let cert = Cert::parse(der).map_err(|error| error.to_string())?;
        let algorithm = cert.public_key().map_err(|error| error.to_string())?.algorithm();
        // Trusting a server's own certificate must not let its key certify other names.
        let issues = match cert.is_ca() {
            true => cert.check_signs_certificates().map_err(|error| error.to_string()),
            false => Err(format!("\"{}\" is neither a CA nor self-signed", cert.describe())),
        };
        match issues {
            Ok(()) => {
                let anchor = webpki::anchor_from_trusted_cert(der)
                    .map_err(|error| ChainError::explain(error, &[], "").to_string())?;
                self.anchors.push(anchor.to_owned());
                self.issuers.push(der.clone().into_owned());
            }
            Err(_) if cert.is_self_issued() => {}
            Err(reason) => return Err(reason),
        }
        if cert.is_self_issued() {
            self.self_signed.push(der.clone().into_owned());
        }
        if !self.subjects.iter().any(|subject| subject == cert.subject) {
            self.subjects.push(cert.subject.to_vec());
        }
        if !self.algorithms.contains(&algorithm) {
            self.algorithms.push(algorithm);
        }
        Ok(())
    }

    pub fn issuers(&self) -> impl Iterator<Item = Cert<'_>> {
        self.issuers.iter().filter_map(|der| Cert::parse(der).ok())
    }
}
