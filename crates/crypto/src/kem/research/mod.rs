//! KEMs that are not standards, for comparison with the KEMTLS paper.

pub(crate) mod hqc;
pub(crate) mod mceliece;
pub(crate) mod pqclean;
