//! Verification of HSS/LMS signatures (RFC 8554), with the parameter sets of SP 800-208 and keys as
//! in RFC 9708 and RFC 9802. Everything here is public, so nothing needs to take constant time.

use aws_lc_rs::digest;
use shake::{ExtendableOutput, Shake256, Update, XofReader};

use crate::Error;
use crate::traits::{KeyType, Loaded, Verifier};

// Domain separators (RFC 8554, section 7.1).
const D_PBLC: &[u8] = &[0x80, 0x80];
const D_MESG: &[u8] = &[0x81, 0x81];
const D_LEAF: &[u8] = &[0x82, 0x82];
const D_INTR: &[u8] = &[0x83, 0x83];

/// Holds a hash value in its first `n` bytes.
type Value = [u8; 32];

#[derive(Clone, Copy)]
struct Function {
    shake: bool,
    n: usize,
}

/// In the order of the type codes, both of LMS and of LM-OTS (SP 800-208, section 4).
const FUNCTIONS: [Function; 4] = [
    Function { shake: false, n: 32 },
    Function { shake: false, n: 24 },
    Function { shake: true, n: 32 },
    Function { shake: true, n: 24 },
];

impl Function {
    fn hash(self, parts: &[&[u8]]) -> Value {
        let mut value = Value::default();
        if self.shake {
            let mut state = Shake256::default();
            parts.iter().for_each(|part| state.update(part));
            state.finalize_xof().read(&mut value);
        } else {
            let mut state = digest::Context::new(&digest::SHA256);
            parts.iter().for_each(|part| state.update(part));
            value.copy_from_slice(state.finish().as_ref());
        }
        value
    }
}

fn take_u32(input: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?))
}

/// The public key of one tree (section 5.3).
struct Tree<'a> {
    encoded: &'a [u8],
    lms_type: u32,
    ots_type: u32,
    function: Function,
    height: u32,
    /// The Winternitz parameter: the bits in a digit.
    w: usize,
    identifier: &'a [u8],
    root: &'a [u8],
}

impl<'a> Tree<'a> {
    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let start = *input;
        let (lms_type, ots_type) = (take_u32(input)?, take_u32(input)?);
        // Each function has five heights from code 5 on, and four widths from code 1 on.
        let (lms_index, ots_index) = (lms_type.checked_sub(5)?, ots_type.checked_sub(1)?);
        // SP 800-208, section 4: a tree and its one-time keys use the same function.
        let function = *FUNCTIONS.get((lms_index / 5) as usize).filter(|_| lms_index / 5 == ots_index / 4)?;
        let (identifier, root) = (input.split_off(..16)?, input.split_off(..function.n)?);
        Some(Self {
            encoded: &start[..start.len() - input.len()],
            lms_type,
            ots_type,
            function,
            height: 5 * (lms_index % 5 + 1),
            w: 1 << (ots_index % 4),
            identifier,
            root,
        })
    }

    /// How many digits the hash has, and how many its checksum (appendix B).
    fn digit_counts(&self) -> (usize, usize) {
        let of_hash = 8 * self.function.n / self.w;
        let checksum_bits = (of_hash * ((1 << self.w) - 1)).ilog2() as usize + 1;
        (of_hash, checksum_bits.div_ceil(self.w))
    }

    /// Section 5.4.
    fn take_signature<'s>(&self, input: &mut &'s [u8]) -> Option<TreeSignature<'s>> {
        let (n, (of_hash, of_checksum)) = (self.function.n, self.digit_counts());
        let leaf = take_u32(input).filter(|leaf| *leaf < 1 << self.height)?;
        take_u32(input).filter(|code| *code == self.ots_type)?;
        let (randomizer, chains) = (input.split_off(..n)?, input.split_off(..n * (of_hash + of_checksum))?);
        take_u32(input).filter(|code| *code == self.lms_type)?;
        Some(TreeSignature { leaf, randomizer, chains, path: input.split_off(..n * self.height as usize)? })
    }

    /// The one-time public key under which `signature` would be valid (algorithm 4b).
    fn candidate(&self, message: &[u8], signature: &TreeSignature<'_>) -> Value {
        let (n, w, (of_hash, of_checksum)) = (self.function.n, self.w, self.digit_counts());
        let largest = (1 << w) - 1;
        let prefix = [self.identifier, &signature.leaf.to_be_bytes()].concat();
        let hash = self.function.hash(&[&prefix, D_MESG, signature.randomizer, message]);
        let digits = (0..of_hash).map(|i| usize::from(hash[i * w / 8] >> (8 - w - i * w % 8)) & largest);
        let checksum: usize = digits.clone().map(|digit| largest - digit).sum();
        let digits = digits.chain((0..of_checksum).rev().map(|i| (checksum >> (i * w)) & largest));

        let mut ends = signature.chains.to_vec();
        for ((chain, digit), value) in (0u16..).zip(digits).zip(ends.chunks_exact_mut(n)) {
            for step in digit..largest {
                let next = self.function.hash(&[&prefix, &chain.to_be_bytes(), &[step as u8], value]);
                value.copy_from_slice(&next[..n]);
            }
        }
        self.function.hash(&[&prefix, D_PBLC, &ends])
    }

    /// Algorithm 6a.
    fn signed(&self, message: &[u8], signature: &TreeSignature<'_>) -> bool {
        let n = self.function.n;
        let mut node = (1 << self.height) + signature.leaf;
        let candidate = self.candidate(message, signature);
        let mut value = self.function.hash(&[self.identifier, &node.to_be_bytes(), D_LEAF, &candidate[..n]]);
        for sibling in signature.path.chunks_exact(n) {
            let (left, right) = if node % 2 == 1 { (sibling, &value[..n]) } else { (&value[..n], sibling) };
            node /= 2;
            value = self.function.hash(&[self.identifier, &node.to_be_bytes(), D_INTR, left, right]);
        }
        value[..n] == *self.root
    }
}

struct TreeSignature<'a> {
    leaf: u32,
    randomizer: &'a [u8],
    chains: &'a [u8],
    path: &'a [u8],
}

/// The number of levels and the top tree (section 6.1).
fn read_public_key(bytes: &[u8]) -> Result<(u32, Tree<'_>), Error> {
    // Writers that follow RFC 8708 put an OCTET STRING around the key, which itself starts with zero.
    let mut input = match bytes {
        [0x04, len, key @ ..] if usize::from(*len) == key.len() => key,
        key => key,
    };
    let levels = take_u32(&mut input).filter(|levels| (1..=8).contains(levels));
    levels.zip(Tree::take(&mut input)).filter(|_| input.is_empty()).ok_or(Error::InvalidPublicKey)
}

/// Section 6.3.
fn verify_levels<'a>(levels: u32, mut tree: Tree<'a>, message: &[u8], mut input: &'a [u8]) -> Option<()> {
    take_u32(&mut input).filter(|signed_keys| *signed_keys == levels - 1)?;
    for _ in 1..levels {
        let signature = tree.take_signature(&mut input)?;
        tree = Tree::take(&mut input).filter(|child| tree.signed(child.encoded, &signature))?;
    }
    let signature = tree.take_signature(&mut input)?;
    (input.is_empty() && tree.signed(message, &signature)).then_some(())
}

pub(crate) struct Hss;

impl Verifier for Hss {
    fn verify(&self, public_key: &[u8], message: &[u8], _: &[u8], signature: &[u8]) -> Result<(), Error> {
        let (levels, tree) = read_public_key(public_key)?;
        verify_levels(levels, tree, message, signature).ok_or(Error::BadSignature)
    }
}

/// A private key changes with each signature, and restoring it from a backup breaks it.
const STATEFUL: Error = Error::VerifyOnly("LMS");

impl KeyType for Hss {
    fn generate(&self) -> Result<Loaded, Error> {
        Err(STATEFUL)
    }

    fn load(&self, _: &[u8]) -> Result<Loaded, Error> {
        Err(STATEFUL)
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        read_public_key(public_key).map(drop)
    }

    fn can_generate(&self) -> bool {
        false
    }
}
