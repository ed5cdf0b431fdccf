//! The private key forms that ML-DSA (RFC 9881, section 6) and ML-KEM share.

use der::asn1::AnyRef;
use der::{Decode, Tag, TagNumber, Tagged};

use crate::secret::encode_secret;
use crate::{Error, Secret};

/// The forms of an ML-DSA or ML-KEM private key (RFC 9881, section 6).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyForm {
    /// The seed alone.
    Seed,
    /// The expanded key alone, from which the seed cannot be recovered.
    Expanded,
    /// The seed and the expanded key.
    Both,
}

const SEED_TAG: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(0) };

/// The lengths of an algorithm's seed, expanded key and public key.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) seed: usize,
    pub(crate) expanded: usize,
    pub(crate) public: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum SeededKey<'a> {
    Seed(&'a [u8]),
    /// With the public key that liboqs stored after it, if any.
    Expanded(&'a [u8], Option<&'a [u8]>),
    Both(&'a [u8], &'a [u8]),
}

impl<'a> SeededKey<'a> {
    /// Reads the standard forms, and those written before the standard: raw bytes, with or without
    /// an OCTET STRING around them. Their lengths tell them apart.
    pub(crate) fn decode(field: &'a [u8], layout: Layout) -> Result<Self, Error> {
        Self::raw(field, layout).or_else(|| Self::tagged(field, layout)).ok_or(Error::InvalidPrivateKey(
            "it holds neither a seed nor an expanded key of the right length",
        ))
    }

    fn raw(bytes: &'a [u8], layout: Layout) -> Option<Self> {
        match bytes.len() {
            len if len == layout.seed => Some(Self::Seed(bytes)),
            len if len == layout.expanded => Some(Self::Expanded(bytes, None)),
            len if len == layout.expanded + layout.public => {
                let (expanded, public) = bytes.split_at(layout.expanded);
                Some(Self::Expanded(expanded, Some(public)))
            }
            _ => None,
        }
    }

    fn tagged(field: &'a [u8], layout: Layout) -> Option<Self> {
        let outer = AnyRef::from_der(field).ok()?;
        let holds = |item: AnyRef<'_>, len| item.tag() == Tag::OctetString && item.value().len() == len;
        match outer.tag() {
            SEED_TAG if outer.value().len() == layout.seed => Some(Self::Seed(outer.value())),
            Tag::OctetString => Self::raw(outer.value(), layout),
            Tag::Sequence => match Vec::<AnyRef<'a>>::from_der(field).ok()?[..] {
                [seed, expanded] if holds(seed, layout.seed) && holds(expanded, layout.expanded) => {
                    Some(Self::Both(seed.value(), expanded.value()))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The seed alone, where there is one.
    pub(crate) fn shortest(self) -> Self {
        match self {
            Self::Both(seed, _) => Self::Seed(seed),
            other => other,
        }
    }

    /// Writes the key in `form`. `expand` makes the expanded key from a seed.
    pub(crate) fn encode_as(
        self,
        form: KeyForm,
        expand: impl FnOnce(&[u8]) -> Result<Secret, Error>,
    ) -> Result<Secret, Error> {
        match (self, form) {
            (Self::Expanded(..), KeyForm::Expanded) => self.encode(),
            (Self::Expanded(..), _) => {
                Err(Error::NoSuchForm("its seed cannot be recovered from the expanded key"))
            }
            (Self::Seed(seed) | Self::Both(seed, _), form) => match form {
                KeyForm::Seed => Self::Seed(seed).encode(),
                KeyForm::Expanded => SeededKey::Expanded(expand(seed)?.expose(), None).encode(),
                KeyForm::Both => SeededKey::Both(seed, expand(seed)?.expose()).encode(),
            },
        }
    }

    pub(crate) fn encode(self) -> Result<Secret, Error> {
        let octets = |bytes| AnyRef::new(Tag::OctetString, bytes);
        let encode = || match self {
            Self::Seed(seed) => encode_secret(&AnyRef::new(SEED_TAG, seed)?),
            Self::Expanded(expanded, _) => encode_secret(&octets(expanded)?),
            Self::Both(seed, expanded) => encode_secret(&[octets(seed)?, octets(expanded)?]),
        };
        encode().map_err(|_| Error::Library("encode a key"))
    }
}
