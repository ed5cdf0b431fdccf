//! Benchmarks of Kemward beside its peers.
