//! Properties of the contents, around the boundaries of chunks.

use std::io::{self, Read, Write};

use kemward_crypto::{Aead, AeadKey, Hash};
use kemward_envelope::{Error, Writer};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::{ALICE, CHUNK, HEADER_LEN, attempt, decrypt, encrypt, identities, pattern};

const SEALED: usize = CHUNK + 16;

fn near_a_boundary() -> impl Strategy<Value = usize> {
    (0..4_usize, -17..=17_isize).prop_map(|(chunks, offset)| (chunks * CHUNK).saturating_add_signed(offset))
}

fn piece() -> impl Strategy<Value = usize> {
    prop_oneof![1..9000_usize, CHUNK - 1..SEALED + 2, Just(3 * CHUNK)]
}

/// Gives at most so much in a read.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

/// Only whole, genuine chunks that come before `damage` may be released.
fn assert_refused(file: &[u8], contents: &[u8], damage: usize) {
    let (released, outcome) = attempt(&ALICE, file);
    assert!(matches!(outcome, Err(Error::Damaged(_))), "{outcome:?}");
    assert!(contents.starts_with(&released) && released.len() <= damage / SEALED * CHUNK);
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_way_of_writing_and_reading_gives_the_contents(len in near_a_boundary(), written in piece(), read in piece()) {
        let (contents, mut writer) = (pattern(len), Writer::new(&[ALICE.recipient()], Vec::new()).unwrap());
        contents.chunks(written).try_for_each(|piece| writer.write_all(piece).and_then(|()| writer.flush())).unwrap();
        let file = writer.finish().unwrap();
        assert_eq!(file.len(), HEADER_LEN + len + 16 * (len / CHUNK + 1));
        let (released, outcome) = attempt(&ALICE, Trickle(&file, read));
        assert!(outcome.is_ok() && released == contents);
    }

    #[test]
    fn a_cut_a_change_or_an_addition_is_found(len in near_a_boundary(), at in near_a_boundary(), more in piece()) {
        let contents = pattern(len);
        let mut file = encrypt(&[ALICE.recipient()], &contents);
        let payload_len = file.len() - HEADER_LEN;
        let at = (at + at / CHUNK * 16).min(payload_len - 1);
        assert_refused(&file[..HEADER_LEN + at], &contents, at);
        assert_refused(&[&file[..], &vec![0; more]].concat(), &contents, payload_len);
        file[HEADER_LEN + at] ^= 1;
        assert_refused(&file, &contents, at);
    }
}

#[test]
fn chunks_cannot_be_dropped_repeated_swapped_or_taken_from_another_file() {
    let contents = pattern(3 * CHUNK);
    let [file, other] = [(); 2].map(|()| encrypt(&[ALICE.recipient()], &contents));
    let chunks: Vec<_> =
        file[HEADER_LEN..].chunks(SEALED).chain(other[HEADER_LEN..].chunks(SEALED)).collect();
    let orders: [(&[usize], usize); 7] = [
        (&[], 0),
        (&[3], 0),
        (&[0, 1, 2], 3),
        (&[0, 1, 3], 2),
        (&[0, 2, 1, 3], 1),
        (&[0, 0, 1, 2, 3], 1),
        (&[0, 5, 2, 3], 1),
    ];
    for (order, sound) in orders {
        let payload = order.iter().map(|&index| chunks[index]).collect::<Vec<_>>().concat();
        assert_refused(&[&file[..HEADER_LEN], &payload].concat(), &contents, sound * SEALED);
    }
}

#[test]
fn a_writer_whose_destination_failed_cannot_be_finished() {
    struct FailsOnce(usize);

    impl Write for FailsOnce {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += 1;
            if self.0 == 2 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut writer = Writer::new(&[ALICE.recipient()], FailsOnce(0)).unwrap();
    assert_eq!(writer.write_all(&pattern(CHUNK)).unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert!(writer.write_all(b"more").is_err() && writer.finish().is_err());
}

#[test]
fn the_published_vectors_open() {
    let vectors: Value =
        serde_json::from_str(include_str!("../../../../docs/reference/encryption-vectors.json")).unwrap();
    let bytes = |value: &Value| hex::decode(value.as_str().unwrap()).unwrap();
    let identity = identities(vectors["identity"].as_str().unwrap()).unwrap().remove(0);
    let key = AeadKey::new(Aead::Aes256Gcm, &bytes(&vectors["payload_key"])).unwrap();
    assert_eq!(vectors["cases"].as_array().unwrap().len(), 6);
    for case in vectors["cases"].as_array().unwrap() {
        let (contents, mut payload) = (pattern(case["length"].as_u64().unwrap() as usize), Vec::new());
        for index in 0..=contents.len() / CHUNK {
            let chunk = &contents[index * CHUNK..contents.len().min((index + 1) * CHUNK)];
            let nonce = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, index as u8, (chunk.len() < CHUNK).into()];
            key.seal(nonce, &[], chunk, &[], &mut payload).unwrap();
        }
        assert_eq!(*Hash::Sha256.digest(&payload), bytes(&case["payload_sha256"]));
        assert!(decrypt(&identity, &[bytes(&vectors["header"]), payload].concat()) == contents);
    }
}
