//! The algorithms, checked against published vectors and OpenSSL.

#[cfg(not(feature = "fips"))]
mod composite_signatures;
#[cfg(all(feature = "research", not(feature = "fips")))]
mod falcon;
#[cfg(feature = "fips")]
mod fips;
mod groups;
#[cfg(not(feature = "fips"))]
mod kem_keys;
#[cfg(not(feature = "fips"))]
mod kem_openssl;
#[cfg(all(feature = "research", not(feature = "fips")))]
mod kem_research;
#[cfg(not(feature = "fips"))]
mod kem_vectors;
#[cfg(not(feature = "fips"))]
mod lms;
mod ml_dsa;
mod signatures;
#[cfg(not(feature = "fips"))]
mod slh_dsa;
mod support;
mod symmetric;
mod table;
