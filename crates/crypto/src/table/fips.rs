//! What a build with the `fips` feature offers.

use crate::Error;

/// Whether this build runs on AWS-LC's FIPS module, and offers only what that module provides.
pub const fn is_fips() -> bool {
    cfg!(feature = "fips")
}

pub(super) fn allow(_name: &str) -> Result<(), Error> {
    Ok(())
}
