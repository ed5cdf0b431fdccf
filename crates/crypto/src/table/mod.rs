//! The table of algorithms. Rows stand in order of preference.

/// Declares constants of a handle, and `$list`, which holds them. A row's `#[cfg]` follows its
/// documentation.
macro_rules! rows {
    ($handle:ident, $list:ident;
     $($(#[doc = $doc:literal])* $(#[cfg($cfg:meta)])? $constant:ident = $row:expr;)*) => {
        impl $handle {
            $($(#[doc = $doc])* $(#[cfg($cfg)])? pub const $constant: Self = Self(&$row);)*
        }

        pub(super) const $list: &[$handle] = &[$($(#[cfg($cfg)])? $handle::$constant),*];
    };
}

/// Declares a handle's rows, and what all handles share. A row must have a unique `name`, and
/// `aliases`. Lists that [`rows!`] made in other files follow the kind.
macro_rules! table {
    ($handle:ident, $kind:literal $(, $more:path)*; $($rows:tt)+) => {
        rows! { $handle, ROWS; $($rows)+ }

        impl $handle {
            /// Every row that this build offers, most preferred first.
            pub fn all() -> &'static [Self] {
                static ALL: std::sync::LazyLock<Vec<$handle>> =
                    std::sync::LazyLock::new(|| $handle::declared().filter(|row| row.offered().is_ok()).collect());
                &ALL
            }

            fn declared() -> impl Iterator<Item = Self> {
                [ROWS $(, $more)*].into_iter().flatten().copied()
            }

            /// Refuses a row that has a constant and is withheld from this build.
            pub(crate) fn offered(self) -> Result<Self, crate::Error> {
                crate::fips::allow(self.0.name).map(|()| self)
            }

            /// The usual name.
            pub fn name(self) -> &'static str {
                self.0.name
            }

            /// Finds a row by its name or an alias, in any letter case.
            pub fn from_name(name: &str) -> Result<Self, crate::Error> {
                let matches = |known: &&str| known.eq_ignore_ascii_case(name.trim());
                if let Some(row) = Self::declared().find(|row| matches(&row.0.name) || row.0.aliases.iter().any(matches)) {
                    return row.offered();
                }
                Err(crate::table::left_out::by_name(name).unwrap_or_else(|| crate::Error::UnknownName {
                    kind: $kind,
                    name: name.to_owned(),
                    known: Self::all().iter().map(|row| row.name()).collect::<Vec<_>>().join(", "),
                }))
            }
        }

        impl std::str::FromStr for $handle {
            type Err = crate::Error;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                Self::from_name(name)
            }
        }

        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                self.0.name == other.0.name
            }
        }

        impl Eq for $handle {}

        impl std::hash::Hash for $handle {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.0.name.hash(state);
            }
        }

        impl std::fmt::Display for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.0.name)
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.0.name)
            }
        }
    };
}

/// Adds look-up by TLS code point to a handle whose rows have a `code`.
macro_rules! code_points {
    ($handle:ident) => {
        impl $handle {
            /// The TLS code point.
            pub fn code(self) -> u16 {
                self.0.code
            }

            /// Finds a row by its TLS code point.
            pub fn from_code(code: u16) -> Option<Self> {
                Self::all().iter().copied().find(|row| row.0.code == code)
            }
        }
    };
}

mod certificate;
mod groups;
mod kem_keys;
mod keys;
pub(crate) mod left_out;
#[cfg(feature = "research")]
mod research;
#[cfg(not(feature = "research"))]
mod research {
    pub const GROUPS: &[crate::Group] = &[];
    pub const KEYS: &[crate::KeyAlgorithm] = &[];
    pub const AUTHENTICATION_CODES: &[(u16, crate::KeyAlgorithm)] = &[];
}
mod schemes;
mod signature_algorithm;
mod signatures;
mod suites;

pub use certificate::certificate_verifiers;
pub use groups::Group;
pub use keys::{KeyAlgorithm, KeySizes, Standing};
pub use schemes::SignatureScheme;
pub use signature_algorithm::SignatureAlgorithm;
pub use suites::CipherSuite;
