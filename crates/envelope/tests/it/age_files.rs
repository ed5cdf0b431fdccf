use std::fs;
use std::io::{self, Read};

use kemward_crypto::Hash;
use kemward_envelope::{Error, Identity, Recipient, Writer, describe};

use crate::{ALICE, CHUNK, attempt, decrypt, encrypt, identities, pattern, refusal, utf16};

struct Case {
    fields: Vec<(String, String)>,
    file: Vec<u8>,
}

impl Case {
    fn read(name: &str) -> Option<Self> {
        let bytes = fs::read(kemward_testkit::vectors("age-testkit/testdata")?.join(name)).unwrap();
        let end = bytes.windows(2).position(|pair| pair == b"\n\n").unwrap();
        let lines = str::from_utf8(&bytes[..end]).unwrap().lines().map(|line| line.split_once(": ").unwrap());
        let mut case = Self {
            fields: lines.map(|(name, value)| (name.into(), value.into())).collect(),
            file: bytes[end + 2..].into(),
        };
        if case.values("compressed").next().is_some() {
            case.file = miniz_oxide::inflate::decompress_to_vec_zlib(&case.file).unwrap();
        }
        Some(case)
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(move |(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    fn identity(&self) -> Identity {
        self.values("identity").next().unwrap().parse().unwrap()
    }
}

#[test]
fn the_test_kit_opens_but_for_its_passphrases() {
    let Some(folder) = kemward_testkit::vectors("age-testkit/testdata") else { return };
    let (mut opened, mut refused) = (0, 0);
    for entry in fs::read_dir(folder).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let case = Case::read(&name).unwrap();
        if case.values("passphrase").next().is_some() {
            assert!(refusal(&ALICE, &case.file).to_string().contains("passphrase"));
            refused += 1;
            continue;
        }
        let hash = hex::encode(&*Hash::Sha256.digest(&decrypt(&case.identity(), &case.file)));
        assert_eq!(Some(hash.as_str()), case.values("payload").next(), "{name}");
        opened += 1;
    }
    assert_eq!((opened, refused), (24, 2));
}

#[test]
fn a_file_is_as_safe_as_its_weakest_stanza() {
    let cases = [
        ("hybrid", Some(true)),
        ("armor_hybrid", Some(true)),
        ("scrypt", Some(true)),
        ("x25519", Some(false)),
        ("hybrid_and_x25519", Some(false)),
    ];
    for (name, verdict) in cases {
        let Some(case) = Case::read(name) else { return };
        assert_eq!(describe(&case.file[..]).unwrap().quantum_safe, verdict, "{name}");
    }
    let ours = encrypt(&[Identity::generate_age().unwrap().recipient()], b"");
    assert_eq!(describe(&ours[..]).unwrap().recipients, ["mlkem768x25519"]);
    let foreign = [&ours[..22], b"-> some-plugin\n\n", &ours[22..]].concat();
    assert_eq!(describe(&foreign[..]).unwrap().quantum_safe, None);
}

#[test]
fn armor_opens_as_people_save_it() {
    let Some(case) = Case::read("armor_hybrid") else { return };
    let (text, expected) = (str::from_utf8(&case.file).unwrap(), decrypt(&case.identity(), &case.file));
    for saved in [
        utf16(text),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{text}").into(),
        text.replace('\n', " \n\n    ").into(),
    ] {
        assert_eq!(decrypt(&case.identity(), &saved), expected);
    }
}

#[test]
fn damage_releases_only_whole_genuine_chunks() {
    let (identity, contents) = (Identity::generate_age().unwrap(), pattern(CHUNK + 100));
    let file = encrypt(&[identity.recipient()], &contents);
    assert!(decrypt(&identity, &file) == contents);
    assert!(matches!(refusal(&ALICE, &file), Error::WrongKey));
    let mut changed = file.clone();
    *changed.last_mut().unwrap() ^= 1;
    for damaged in [
        &changed,
        &file[..file.len() - 116],
        &file[..file.len() - 1],
        &file[..99],
        &[&file[..], b"\n"].concat(),
    ] {
        let (released, outcome) = attempt(&identity, damaged);
        assert!(matches!(outcome, Err(Error::Damaged(_))), "{outcome:?}");
        assert!(released.is_empty() || released == contents[..CHUNK]);
    }
}

#[test]
fn an_endless_header_or_line_is_refused() {
    let starts = ["age-encryption.org/v1\n-> X25519 ", "-----BEGIN AGE ENCRYPTED FILE-----\n"];
    for (start, byte, cause) in
        [(starts[0], b'a', "limit"), (starts[0], b'\n', "limit"), (starts[1], b'a', "too long")]
    {
        let error = attempt(&ALICE, start.as_bytes().chain(io::repeat(byte))).1.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn recipients_that_cannot_share_a_file_or_cannot_be_used_are_refused() {
    let encode = |prefix, point: &[u8]| {
        bech32::encode::<bech32::Bech32>(bech32::Hrp::parse(prefix).unwrap(), point).unwrap()
    };
    let classical = identities(encode("AGE-SECRET-KEY-", &[7; 32])).unwrap()[0].recipient();
    let hybrid = Identity::generate_age().unwrap().recipient();
    let error = |recipients: &[Recipient]| Writer::new(recipients, Vec::new()).unwrap_err();
    assert!(matches!(error(&[hybrid.clone(), classical.clone()]), Error::MixedStrength));
    assert!(matches!(error(&[classical, ALICE.recipient()]), Error::MixedStrength));
    assert!(matches!(error(&[hybrid, ALICE.recipient()]), Error::MixedFormats));

    let cases = [
        (encode("age", &[0; 32]), "usable"),
        (encode("age1yubikey", &[2; 33]), "plugins"),
        ("age1qq".into(), "character"),
    ];
    for (text, cause) in cases {
        assert!(text.parse::<Recipient>().unwrap_err().to_string().contains(cause), "{text}");
    }
}
