//! Random bytes from the cryptographic library's generator.

use crate::Error;

/// Fills `bytes` with random values.
pub fn fill(bytes: &mut [u8]) -> Result<(), Error> {
    aws_lc_rs::rand::fill(bytes).map_err(|_| Error::Library("draw random bytes"))
}

/// An array of random values.
pub fn array<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    fill(&mut bytes)?;
    Ok(bytes)
}

/// Seeds the generator, which takes tens of milliseconds, so that no connection has to wait for it.
pub fn warm_up() {
    // A failure will show again, with its error, at the first real use.
    let _ = array::<1>();
}
