//! Single operations, beside the libraries under them and beside OpenSSL.

mod kems;
mod openssl;
mod signatures;

use std::hint::black_box;

use kemward_crypto::KeyAlgorithm as A;
use rustls::HandshakeKind;

use crate::Result;
use crate::clock::Stopwatch;
use crate::rows::{Row, Workload};
use crate::setup::{Setup, Side};

type Start = fn(&Setup, Side) -> Result<Workload>;

pub const ROWS: &[Row] = &[
    library("lib-mlkem768-generate", A::P256, kems::ml_kem_generate, 200),
    library("lib-mlkem768-encaps", A::P256, kems::ml_kem_encapsulate, 200),
    library("lib-mlkem768-decaps", A::P256, kems::ml_kem_decapsulate, 200),
    library("lib-x25519-decaps", A::P256, kems::x25519, 100),
    library("lib-x448-decaps", A::P256, kems::x448, 30),
    library("lib-hybrid-decaps", A::P256, kems::concatenated, 100),
    library("lib-composite-decaps", A::P256, kems::composite, 100),
    library("lib-mldsa65-sign", A::ML_DSA_65, signatures::sign, 200),
    library("lib-mldsa65-verify", A::ML_DSA_65, signatures::verify, 100),
    library("lib-slhdsa-sign", A::SLH_DSA_SHA2_128F, signatures::sign, 1),
    library("lib-slhdsa-verify", A::SLH_DSA_SHA2_128F, signatures::verify, 10),
    library("lib-p256-sign", A::P256, signatures::sign, 200),
    library("lib-p256-verify", A::P256, signatures::verify, 100),
    library("lib-ed25519-sign", A::ED25519, signatures::sign, 200),
    library("lib-ed25519-verify", A::ED25519, signatures::verify, 100),
    library("lib-rsa2048-sign", A::RSA_2048, signatures::sign, 10),
    library("lib-rsa2048-verify", A::RSA_2048, signatures::verify, 200),
    speed("ossl-mlkem768-generate", |setup, side| openssl::speed(setup, side, kems::ml_kem_generate, KEM, 0)),
    speed("ossl-mlkem768-encaps", |setup, side| {
        openssl::speed(setup, side, kems::ml_kem_encapsulate, KEM, 1)
    }),
    speed("ossl-mlkem768-decaps", |setup, side| {
        openssl::speed(setup, side, kems::ml_kem_decapsulate, KEM, 2)
    }),
    speed("ossl-mldsa65-generate", |setup, side| openssl::speed(setup, side, signatures::generate, DSA, 0)),
    speed("ossl-mldsa65-sign", |setup, side| openssl::speed(setup, side, signatures::sign, DSA, 1)),
    speed("ossl-mldsa65-verify", |setup, side| openssl::speed(setup, side, signatures::verify, DSA, 2)),
    Row {
        peer: Side::Openssl,
        unit: "hierarchy",
        thinning: 3,
        ..library("ossl-hierarchy", A::ML_DSA_65, openssl::hierarchy, 3)
    },
];

const KEM: A = A::ML_KEM_768;
const DSA: A = A::ML_DSA_65;

/// A signing row uses the leaf key of the setup, which is of `algorithm`.
const fn library(name: &'static str, algorithm: A, start: Start, units_per_turn: usize) -> Row {
    let (kind, peer) = (HandshakeKind::Full, Side::Library);
    Row { name, algorithm, kind, peer, start, unit: "operation", units_per_turn, thinning: 1 }
}

/// A turn of `openssl speed` takes three seconds.
const fn speed(name: &'static str, start: Start) -> Row {
    Row { peer: Side::Openssl, thinning: 9, ..library(name, DSA, start, 1000) }
}

/// One unit is one call of `operation`, and dropping its result.
pub fn repeat<T>(operation: impl Fn() -> Result<T> + 'static) -> Result<Workload> {
    Ok(Box::new(move |count| {
        let mut watch = Stopwatch::default();
        watch.time(|| (0..count).try_for_each(|_| black_box(operation()).map(drop)))?;
        Ok(watch.total())
    }))
}
