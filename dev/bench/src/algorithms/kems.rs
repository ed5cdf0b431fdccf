//! KEMs. A long-term key is loaded off the clock.

use std::hint::black_box;

use aws_lc_rs::agreement::{self, UnparsedPublicKey};
use aws_lc_rs::digest::{Context, SHA3_256};
use aws_lc_rs::kem::{DecapsulationKey, EncapsulationKey, ML_KEM_768};
use kemward_crypto::{Group, KeyAlgorithm, KeyForm, PrivateKey};

use super::repeat;
use crate::Result;
use crate::rows::Workload;
use crate::setup::{Setup, Side};

const EXPANDED_LEN: usize = 2400;
const CIPHERTEXT_LEN: usize = 1088;

/// A key pair for one connection, with its public key as bytes.
pub fn ml_kem_generate(_: &Setup, side: Side) -> Result<Workload> {
    match side {
        Side::Kemward => repeat(|| Ok(Group::MLKEM768.generate()?)),
        _ => repeat(|| Ok(DecapsulationKey::generate(&ML_KEM_768)?.encapsulation_key()?.key_bytes()?)),
    }
}

/// To a public key that is given as bytes.
pub fn ml_kem_encapsulate(_: &Setup, side: Side) -> Result<Workload> {
    let key = PrivateKey::generate(KeyAlgorithm::ML_KEM_768)?.public_key().clone();
    match side {
        Side::Kemward => repeat(move || Ok(key.encapsulate()?)),
        _ => repeat(move || Ok(EncapsulationKey::new(&ML_KEM_768, key.as_bytes())?.encapsulate()?)),
    }
}

pub fn ml_kem_decapsulate(_: &Setup, side: Side) -> Result<Workload> {
    decapsulate(KeyAlgorithm::ML_KEM_768, side, |seed, _| {
        let key = from_seed(seed)?;
        Ok(move |ciphertext: &[u8]| Ok(key.decapsulate(ciphertext.into())?))
    })
}

pub fn x25519(_: &Setup, side: Side) -> Result<Workload> {
    decapsulate(KeyAlgorithm::X25519, side, |scalar, _| agreement_with(scalar))
}

pub fn x448(_: &Setup, side: Side) -> Result<Workload> {
    decapsulate(KeyAlgorithm::X448, side, |scalar, _| {
        let scalar: [u8; 56] = scalar.try_into()?;
        Ok(move |point: &[u8]| Ok(crrl::x448::x448(point.try_into()?, &scalar)))
    })
}

pub fn concatenated(_: &Setup, side: Side) -> Result<Workload> {
    decapsulate(KeyAlgorithm::X25519_MLKEM768, side, |private_key, _| {
        let (expanded, scalar) = private_key.split_at(EXPANDED_LEN);
        let (key, agree) = (DecapsulationKey::new(&ML_KEM_768, expanded)?, agreement_with(scalar)?);
        Ok(move |ciphertext: &[u8]| {
            let (sealed, point) = ciphertext.split_at(CIPHERTEXT_LEN);
            Ok([key.decapsulate(sealed.into())?.as_ref(), &agree(point)?].concat())
        })
    })
}

pub fn composite(_: &Setup, side: Side) -> Result<Workload> {
    decapsulate(KeyAlgorithm::MLKEM768_X25519, side, |private_key, public_key| {
        let (seed, scalar) = private_key.split_at(64);
        let (key, agree) = (from_seed(seed)?, agreement_with(scalar)?);
        let suffix = [&public_key[public_key.len() - 32..], br"\.//^\"].concat();
        Ok(move |ciphertext: &[u8]| {
            let (sealed, point) = ciphertext.split_at(CIPHERTEXT_LEN);
            let mut hash = Context::new(&SHA3_256);
            for part in [key.decapsulate(sealed.into())?.as_ref(), &agree(point)?, point, &suffix] {
                hash.update(part);
            }
            Ok(hash.finish())
        })
    })
}

/// `library` takes the raw private and public keys, and must then find the secret that Kemward sent.
fn decapsulate<F: Fn(&[u8]) -> Result<S> + 'static, S: AsRef<[u8]>>(
    algorithm: KeyAlgorithm,
    side: Side,
    library: impl FnOnce(&[u8], &[u8]) -> Result<F>,
) -> Result<Workload> {
    let key = PrivateKey::generate(algorithm)?;
    let (ciphertext, secret) = key.public_key().encapsulate()?;
    if side == Side::Kemward {
        return repeat(move || Ok(key.decapsulate(black_box(&ciphertext))?));
    }
    let direct = library(key.to_raw()?.expose(), key.public_key().as_bytes())?;
    if direct(&ciphertext)?.as_ref() != secret.expose() {
        return Err("the library found another secret".into());
    }
    repeat(move || direct(black_box(&ciphertext)))
}

fn from_seed(seed: &[u8]) -> Result<DecapsulationKey> {
    let der = PrivateKey::from_raw(KeyAlgorithm::ML_KEM_768, seed)?.to_pkcs8_as(KeyForm::Expanded)?;
    Ok(DecapsulationKey::new(&ML_KEM_768, &der.expose()[der.expose().len() - EXPANDED_LEN..])?)
}

fn agreement_with(scalar: &[u8]) -> Result<impl Fn(&[u8]) -> Result<[u8; 32]> + use<>> {
    let key = agreement::PrivateKey::from_private_key(&agreement::X25519, scalar)?;
    Ok(move |point: &[u8]| {
        let point = UnparsedPublicKey::new(&agreement::X25519, point);
        Ok(agreement::agree(&key, point, "bad point", |shared| shared.try_into().map_err(|_| "bad length"))?)
    })
}
