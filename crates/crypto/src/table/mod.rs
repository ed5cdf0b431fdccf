//! The table of algorithms. Rows stand in order of preference.

/// Declares a handle's constants, and what all handles share. A row must have a unique `name`,
/// and `aliases`.
macro_rules! table {
    ($handle:ident, $kind:literal; $($(#[$doc:meta])* $constant:ident = $row:expr;)+) => {
        impl $handle {
            $($(#[$doc])* pub const $constant: Self = Self(&$row);)+

            /// Every row of the table, most preferred first.
            pub fn all() -> &'static [Self] {
                const ALL: &[$handle] = &[$($handle::$constant),+];
                ALL
            }

            /// The usual name.
            pub fn name(self) -> &'static str {
                self.0.name
            }

            /// Finds a row by its name or an alias, in any letter case.
            pub fn from_name(name: &str) -> Result<Self, crate::Error> {
                let matches = |known: &&str| known.eq_ignore_ascii_case(name.trim());
                let found = Self::all().iter().find(|row| matches(&row.0.name) || row.0.aliases.iter().any(matches));
                found.copied().ok_or_else(|| crate::Error::UnknownName {
                    kind: $kind,
                    name: name.to_owned(),
                    known: Self::all().iter().map(|row| row.name()).collect::<Vec<_>>().join(", "),
                })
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

mod groups;
mod keys;
mod schemes;
mod suites;

pub use groups::Group;
pub use keys::KeyAlgorithm;
pub use schemes::SignatureScheme;
pub use suites::CipherSuite;
