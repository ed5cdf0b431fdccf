//! Algorithms that we know of and this build lacks, so that an error can name them.

use crate::Error;

/// A name and a dotted OID, which is empty where there is none.
type Entry = (&'static str, &'static str);

const NEVER: &[Entry] = &[("Ed448", "1.3.101.113")];

/// Looked up only after the table, so a build with the feature never gets here.
const RESEARCH: &[Entry] = &[];

fn find(matches: impl Fn(&Entry) -> bool) -> Option<Error> {
    let never = NEVER.iter().find(|entry| matches(entry)).map(|(name, _)| (*name).to_owned());
    let research = || {
        let (name, _) = RESEARCH.iter().find(|entry| matches(entry))?;
        (!cfg!(feature = "research"))
            .then(|| format!("{name} (it needs a build with the `research` feature)"))
    };
    never.or_else(research).map(Error::UnsupportedAlgorithm)
}

pub(crate) fn by_name(name: &str) -> Option<Error> {
    find(|(known, _)| known.eq_ignore_ascii_case(name.trim()))
}

pub(crate) fn by_oid(oid: &str) -> Option<Error> {
    find(|(_, known)| *known == oid)
}
