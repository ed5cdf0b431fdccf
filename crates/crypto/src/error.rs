/// Why an operation of this crate failed. No variant carries secret material.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name that the table does not hold.
    #[error("unknown {kind} {name:?}; choose from {known}")]
    #[non_exhaustive]
    UnknownName {
        /// What was being named, such as "group".
        kind: &'static str,
        /// The name as it was given.
        name: String,
        /// The valid names, separated by commas.
        known: String,
    },
    /// An algorithm that this build lacks, by its name where we know it and else by its OID.
    #[error("the key's algorithm, {0}, is not supported")]
    UnsupportedAlgorithm(String),
    /// A private key that cannot be used.
    #[error("invalid private key: {0}")]
    InvalidPrivateKey(&'static str),
    /// A public key with the wrong length or encoding, or a point that is not on its curve.
    #[error("invalid public key")]
    InvalidPublicKey,
    /// A KEM ciphertext with the wrong length, or with a point that is not on its curve.
    #[error("invalid KEM ciphertext")]
    InvalidCiphertext,
    /// A key was used with a signature scheme of another algorithm.
    #[error("the signature scheme does not fit the key")]
    WrongScheme,
    /// A KEM key was asked to sign.
    #[error("the key is a KEM key, which cannot sign")]
    CannotSign,
    /// A signing key was asked to encapsulate or decapsulate.
    #[error("the key is a signing key, not a KEM key")]
    NotKem,
    /// The named algorithm has private keys that change as they sign, and we hold none.
    #[error(
        "{0} signatures are only verified: its private keys change as they sign, and belong in a hardware module"
    )]
    VerifyOnly(&'static str),
    /// A context was given to the named algorithm, which has none in this build.
    #[error("{0} signatures take no context{build}", build = if cfg!(feature = "fips") { " in a FIPS build" } else { "" })]
    NoContexts(&'static str),
    /// A signature's context has more than 255 bytes.
    #[error("the context is longer than 255 bytes")]
    ContextTooLong,
    /// A private key cannot be written in the form that was asked for.
    #[error("the key cannot be written in that form: {0}")]
    NoSuchForm(&'static str),
    /// A signature did not verify.
    #[error("the signature is not valid")]
    BadSignature,
    /// The work takes the private key itself, which lives in a device or behind a service.
    #[error("the private key is not held in this process")]
    KeyIsExternal,
    /// The device or service that holds a key failed, for the reason that it gave.
    #[error("the external key failed: {0:?}")]
    ExternalKeyFailed(String),
    /// An external signer returned a signature that its public key does not verify.
    #[error("the external signer returned a signature that does not match its public key")]
    SignerMismatch,
    /// Sealed data did not authenticate.
    #[error("decryption failed")]
    Decrypt,
    /// The cryptographic library refused the named operation.
    #[error("the cryptographic library failed to {0}")]
    Library(&'static str),
}
