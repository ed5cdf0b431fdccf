//! How a setting is declared, so that one line makes its flag, its key in the file and its field.

use std::path::Path;

use serde::de::DeserializeOwned;

/// The name of a setting's field. Its flag and its key in the file have `-` for each `_`.
pub type Key = &'static str;

/// A group of settings, any of which may be left out: a single one is then `None`, and a list is empty.
pub trait Settings: Clone + Default + PartialEq + DeserializeOwned + Send + Sync + 'static {
    /// Every setting of the group.
    fn keys() -> Vec<Key>;

    /// The settings that are not left out.
    fn written(&self) -> Vec<Key>;

    /// Takes one setting from `other`.
    fn copy(&mut self, key: Key, other: &Self);

    /// Makes each relative path start from `folder`.
    fn relative_to(&mut self, folder: &Path);

    /// Takes every setting that `other` does not leave out. A list replaces the one that was there.
    fn overlay(&mut self, other: &Self) {
        other.written().into_iter().for_each(|key| self.copy(key, other));
    }
}

/// A key as the user writes it.
pub(crate) fn spelled(key: &str) -> String {
    key.replace('_', "-")
}

/// Declares a group of [`Settings`]. Each field is an `Option` or a `Vec` of a [`Value`](super::value::Value), and
/// its comment is the flag's help. A group that is included must include none itself, or serde misses unknown keys.
macro_rules! settings {
    (
        $(#[doc = $doc:literal])+
        $(#[command($($command:tt)*)])?
        pub struct $name:ident {
            $($(#[doc = $help:literal])+ #[arg($($arg:tt)*)] pub $field:ident: $type:ty,)*
        }
        $(includes {
            $(#[doc = $group_doc:literal] pub $group:ident: $group_type:ty,)*
        })?
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Default, PartialEq, serde::Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        #[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(long_about = None, $($($command)*)?))]
        #[non_exhaustive]
        pub struct $name {
            $(
                $(#[doc = $help])+
                #[serde(deserialize_with = "crate::config::value::deserialize")]
                #[cfg_attr(feature = "clap", arg(long, $($arg)*))]
                #[cfg_attr(feature = "clap", arg(value_parser = crate::config::value::parser::<$type>()))]
                #[cfg_attr(feature = "clap", arg(value_delimiter = crate::config::value::delimiter::<$type>()))]
                pub $field: $type,
            )*
            $($(
                #[doc = $group_doc]
                #[serde(flatten)]
                #[cfg_attr(feature = "clap", command(flatten))]
                pub $group: $group_type,
            )*)?
        }

        impl crate::config::Settings for $name {
            fn keys() -> Vec<crate::config::Key> {
                [vec![$(stringify!($field)),*] $($(, <$group_type>::keys())*)?].concat()
            }

            fn written(&self) -> Vec<crate::config::Key> {
                use crate::config::value::Setting;
                let own = [$((!self.$field.is_left_out()).then_some(stringify!($field))),*];
                own.into_iter().flatten() $($(.chain(self.$group.written()))*)? .collect()
            }

            fn copy(&mut self, key: crate::config::Key, other: &Self) {
                match key {
                    $(stringify!($field) => self.$field.clone_from(&other.$field),)*
                    _ => { $($(self.$group.copy(key, &other.$group);)*)? }
                }
            }

            fn relative_to(&mut self, folder: &std::path::Path) {
                use crate::config::value::Setting;
                $(self.$field.relative_to(folder);)*
                $($(self.$group.relative_to(folder);)*)?
            }
        }
    };
}

pub(super) use settings;
