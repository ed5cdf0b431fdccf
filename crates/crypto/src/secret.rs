use std::fmt;

use der::Encode;
use zeroize::Zeroize;

/// Secret bytes: wiped on drop, redacted in `Debug` and compared in constant time.
///
/// They live on the heap and never grow, so moving a `Secret` leaves no copy behind.
#[derive(Clone)]
pub struct Secret(Box<[u8]>);

impl Secret {
    /// Copies `bytes`. Wiping the original is up to the caller.
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    /// `len` zero bytes, to be filled through [`Secret::expose_mut`].
    pub fn zeroed(len: usize) -> Self {
        Self(vec![0; len].into_boxed_slice())
    }

    /// `len` bytes that the caller overwrites. Zeros would come from `calloc`, which in glibc skips the thread's cache.
    pub(crate) fn unfilled(len: usize) -> Self {
        Self(vec![0xff; len].into_boxed_slice())
    }

    /// `len` random bytes.
    pub fn random(len: usize) -> Result<Self, crate::Error> {
        let mut secret = Self::unfilled(len);
        crate::random::fill(secret.expose_mut())?;
        Ok(secret)
    }

    /// The bytes.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }

    /// The bytes, for writing.
    pub fn expose_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// Takes the bytes and wipes the vector.
impl From<Vec<u8>> for Secret {
    fn from(mut bytes: Vec<u8>) -> Self {
        let secret = Self::new(&bytes);
        bytes.zeroize();
        secret
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        constant_time_eq(&self.0, &other.0)
    }
}

impl Eq for Secret {}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({} bytes)", self.0.len())
    }
}

/// Whether two byte strings are equal, in time that depends only on their lengths.
pub fn constant_time_eq(a: &[u8], b: &[u8]) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(a, b).is_ok()
}

/// Encodes `value` straight into wiped memory.
pub(crate) fn encode_secret(value: &impl Encode) -> der::Result<Secret> {
    let mut secret = Secret::zeroed(value.encoded_len()?.try_into()?);
    value.encode_to_slice(secret.expose_mut())?;
    Ok(secret)
}

/// Concatenates straight into wiped memory.
pub(crate) fn join(parts: &[&[u8]]) -> Secret {
    let mut joined = Secret::zeroed(parts.iter().map(|part| part.len()).sum());
    joined.expose_mut().iter_mut().zip(parts.iter().copied().flatten()).for_each(|(to, from)| *to = *from);
    joined
}
