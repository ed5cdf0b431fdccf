//! The file of ticket keys. docs/guide/resumption.md gives its format.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use kemward_pki::files::{FileLock, IfExists};
use kemward_pki::{Error, files};
use kemward_proxy::TICKET_KEYS_LABEL as LABEL;
use kemward_proxy::read_ticket_keys;
use kemward_tls::ticket::TicketKeys;

use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};

const HOW_TO_MAKE: &str = "`kemward key generate --algorithm ticket --out FILE` makes ticket keys";

pub fn generate(path: &Path, force: bool) -> Result {
    // A rotation that is under way would otherwise bring the old keys back.
    let _lock = FileLock::take(path);
    files::write_labelled(
        path,
        LABEL,
        TicketKeys::generate()?.to_bytes().expose(),
        IfExists::replace_if(force),
    )
    .map_err(|error| match error {
        Error::Exists { .. } => {
            Failure::new(error).hint("`kemward key rotate` keeps tickets working; --force replaces the file")
        }
        _ => error.into(),
    })?;
    say(format_args!("Wrote ticket keys to {0}. Use them with: kemward serve --ticket-keys {0}", word(path)));
    Ok(())
}

pub fn rotate(path: &Path) -> Result {
    let lock = FileLock::take(path).map_err(|error| {
        Failure::new(format_args!("cannot rotate {}: {error}", word(path))).hint(HOW_TO_MAKE)
    })?;
    let keys = read_ticket_keys(path).map_err(Failure::of_proxy)?;
    if holds_other_blocks(&lock) {
        return Err(Failure::new(format_args!(
            "{} holds other PEM blocks, which rotating would drop",
            word(path)
        ))
        .hint("keep the ticket keys in a file of their own"));
    }
    keys.rotate()?;
    files::replace_labelled(&lock.path, LABEL, keys.to_bytes().expose(), files::Access::Unchanged)?;
    if lock.metadata.mode() & 0o006 != 0 {
        warn(format_args!(
            "{0} is open to every user; give it the server's group and `chmod 640 {0}`",
            word(path)
        ));
    }
    say(format_args!("Rotated {}. Copy it to every server before the next rotation.", word(path)));
    Ok(())
}

fn holds_other_blocks(lock: &FileLock) -> bool {
    files::labels(&lock.path).is_ok_and(|labels| labels.iter().any(|label| label != LABEL))
}
