//! Key exchange. Its keys cannot be imported, so OpenSSL holds the other end.

use der::Decode;
use der::asn1::AnyRef;
use kemward_crypto::{Error, Group};

use crate::support::*;

/// Each group's halves, in the order of their shares and secrets.
const HALVES: [(Group, &[Half]); 12] = [
    (Group::X25519_MLKEM768, &[ML_KEM_768, X25519]),
    (Group::SECP256R1_MLKEM768, &[P256, ML_KEM_768]),
    (Group::SECP384R1_MLKEM1024, &[P384, ML_KEM_1024]),
    (Group::MLKEM768, &[ML_KEM_768]),
    (Group::MLKEM1024, &[ML_KEM_1024]),
    (Group::MLKEM512, &[ML_KEM_512]),
    (Group::X25519, &[X25519]),
    (Group::P256, &[P256]),
    (Group::P384, &[P384]),
    (Group::SECP256R1_MLKEM512, &[P256, ML_KEM_512]),
    (Group::SECP384R1_MLKEM768, &[P384, ML_KEM_768]),
    (Group::SECP521R1_MLKEM1024, &[P521, ML_KEM_1024]),
];

struct Half {
    /// As `openssl genpkey -algorithm` takes it.
    name: &'static str,
    key_len: usize,
    ciphertext_len: usize,
}

const ML_KEM_512: Half = Half { name: "ML-KEM-512", key_len: 800, ciphertext_len: 768 };
const ML_KEM_768: Half = Half { name: "ML-KEM-768", key_len: 1184, ciphertext_len: 1088 };
const ML_KEM_1024: Half = Half { name: "ML-KEM-1024", key_len: 1568, ciphertext_len: 1568 };
const X25519: Half = Half { name: "X25519", key_len: 32, ciphertext_len: 32 };
const P256: Half = Half { name: "EC -pkeyopt group:P-256", key_len: 65, ciphertext_len: 65 };
const P384: Half = Half { name: "EC -pkeyopt group:P-384", key_len: 97, ciphertext_len: 97 };
const P521: Half = Half { name: "EC -pkeyopt group:P-521", key_len: 133, ciphertext_len: 133 };

/// A key pair that OpenSSL holds.
struct Peer {
    openssl: OpenSsl,
    is_kem: bool,
    id: Vec<u8>,
    public_key: Vec<u8>,
}

impl Peer {
    fn new(half: &Half) -> Option<Self> {
        let openssl = OpenSsl::new()?;
        openssl.run(&format!("genpkey -algorithm {} -out key", half.name));
        let info = openssl.output("pkey -in key -pubout -outform DER");
        let fields = Vec::<AnyRef<'_>>::from_der(&info).unwrap();
        let (id, public_key) = (fields[0].value().to_vec(), fields[1].value()[1..].to_vec());
        Some(Self { openssl, is_kem: half.name.contains("KEM"), id, public_key })
    }

    fn encapsulate(&self, public_key: &[u8]) -> (Vec<u8>, Vec<u8>) {
        if !self.is_kem {
            return (self.public_key.clone(), self.decapsulate(public_key));
        }
        self.openssl.write("ours", &spki(&self.id, public_key));
        (self.openssl.output("pkeyutl -encap -pubin -inkey ours -secret secret"), self.openssl.read("secret"))
    }

    fn decapsulate(&self, ciphertext: &[u8]) -> Vec<u8> {
        if !self.is_kem {
            self.openssl.write("ours", &spki(&self.id, ciphertext));
            return self.openssl.output("pkeyutl -derive -inkey key -peerkey ours");
        }
        self.openssl.write("ours", ciphertext);
        self.openssl.run("pkeyutl -decap -inkey key -in ours -secret secret");
        self.openssl.read("secret")
    }
}

/// A FIPS build has fewer groups.
fn offered() -> impl Iterator<Item = (Group, &'static [Half])> {
    HALVES.into_iter().filter(|(group, _)| !kemward_crypto::is_fips() || Group::all().contains(group))
}

#[test]
fn every_group_agrees_with_openssl_in_both_roles() {
    // OpenSSL has none of the KEMs with private code points.
    assert!(
        Group::all()
            .iter()
            .copied()
            .filter(|group| group.code() < 0xfe00)
            .eq(offered().map(|(group, _)| group))
    );
    for (group, halves) in offered() {
        let Some(peers) = halves.iter().map(Peer::new).collect::<Option<Vec<_>>>() else { return };
        let key = group.generate().unwrap();
        let their_key: Vec<_> = peers.iter().flat_map(|peer| peer.public_key.clone()).collect();
        let (our_ciphertext, our_secret) = group.encapsulate(&their_key).unwrap();

        let (mut key_left, mut ciphertext_left) = (key.public_key(), &our_ciphertext[..]);
        let (mut their_ciphertext, mut sent, mut received) = (Vec::new(), Vec::new(), Vec::new());
        for (half, peer) in halves.iter().zip(&peers) {
            let (ciphertext, secret) = peer.encapsulate(key_left.split_off(..half.key_len).unwrap());
            their_ciphertext.extend(ciphertext);
            sent.extend(secret);
            received.extend(peer.decapsulate(ciphertext_left.split_off(..half.ciphertext_len).unwrap()));
        }
        assert!(key_left.is_empty() && ciphertext_left.is_empty());
        assert_eq!(key.decapsulate(&their_ciphertext).unwrap().expose(), sent, "{group}");
        assert_eq!(our_secret.expose(), received, "{group}");
        assert_ne!(group.generate().unwrap().public_key(), key.public_key());
    }
}

#[test]
fn acvp_encapsulation_key_checks() {
    let Some(file) = json("acvp-ml-kem/encapDecap.json") else { return };
    let mut counts = [0, 0];
    for (set, case) in cases(&file).filter(|(set, _)| set["function"] == "encapsulationKeyCheck") {
        let group: Group = set["parameterSet"].as_str().unwrap().parse().unwrap();
        let accepted = group.encapsulate(&bytes(&case["ek"])).is_ok();
        assert_eq!(accepted, case["testPassed"], "case {}", case["tcId"]);
        counts[usize::from(accepted)] += 1;
    }
    assert_eq!(counts, [15, 15]);
}

#[test]
fn shares_of_the_wrong_length_are_refused() {
    for &group in Group::all() {
        let key = group.generate().unwrap();
        let (ciphertext, _) = group.encapsulate(key.public_key()).unwrap();
        let resized = |good: &[u8]| [vec![], good[..1].to_vec(), good[1..].to_vec(), [good, &[0]].concat()];
        for bad in resized(key.public_key()) {
            assert_eq!(group.encapsulate(&bad), Err(Error::InvalidPublicKey), "{group}");
        }
        for bad in resized(&ciphertext) {
            assert_eq!(key.decapsulate(&bad), Err(Error::InvalidCiphertext), "{group}");
        }
    }
}

/// Shares of the right length that `half` must refuse, made from a good one.
fn bad_shares(half: &Half, good: &[u8]) -> Vec<Vec<u8>> {
    let last = good.len() - 1;
    let starting = |start: &[u8]| [start, &good[start.len()..]].concat();
    match half.name {
        // Points of small order: 0, 1 and p - 1.
        "X25519" => vec![vec![0; 32], flip(&[0; 32], 0), [&[0xec][..], &[0xff; 30], &[0x7f]].concat()],
        // A coefficient equal to the modulus, 3329.
        name if name.contains("KEM") => vec![starting(&[0x01, 0x0d])],
        // Off the curve, all zero, and X9.62's hybrid form of a good point.
        _ => vec![flip(good, last), vec![0; good.len()], starting(&[6 | good[last] & 1])],
    }
}

#[test]
fn a_bad_half_spoils_the_whole_share() {
    for (group, halves) in offered() {
        let key = group.generate().unwrap();
        let (ciphertext, secret) = group.encapsulate(key.public_key()).unwrap();
        let splice = |whole: &[u8], at, part: &[u8]| [&whole[..at], part, &whole[at + part.len()..]].concat();
        let (mut key_at, mut ciphertext_at) = (0, 0);
        for half in halves {
            for bad in bad_shares(half, &key.public_key()[key_at..][..half.key_len]) {
                let refusal = group.encapsulate(&splice(key.public_key(), key_at, &bad));
                assert_eq!(refusal, Err(Error::InvalidPublicKey), "{group}, {}", half.name);
                if !half.name.contains("KEM") {
                    let refusal = key.decapsulate(&splice(&ciphertext, ciphertext_at, &bad));
                    assert_eq!(refusal, Err(Error::InvalidCiphertext), "{group}, {}", half.name);
                }
            }
            if half.name.contains("KEM") {
                // FIPS 203 rejects implicitly, with an unrelated secret.
                assert_ne!(key.decapsulate(&flip(&ciphertext, ciphertext_at)).unwrap(), secret);
            }
            (key_at, ciphertext_at) = (key_at + half.key_len, ciphertext_at + half.ciphertext_len);
        }
    }
}
