//! Who may use a file once it has been written.

use std::fs::{File, Metadata};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// Who may use a file once it has been written.
///
/// A file's permissions are its owner, its group, its mode and, on Linux, its access control list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// A new file gets mode 0644, less the umask. One that replaces another keeps its permissions.
    Public,
    /// A new file gets mode 0600. One that replaces another keeps its permissions, unless they were open to
    /// everyone: such a file was not set up for a secret, so the new one keeps the owner and gets 0600.
    Secret,
    /// The file gets mode 0600, whatever it replaces.
    OwnerOnly,
    /// The file is a new version of the same data, and keeps its permissions whatever they are.
    Unchanged,
}

#[cfg(unix)]
impl Access {
    /// Gives `new`, which is still empty and private, the permissions due to the successor of `old`.
    ///
    /// The mode comes last, so that it never applies to another group or list than the one it was meant for.
    pub(super) fn inherit(self, place: &Path, old: &Metadata, new: &File) -> io::Result<()> {
        let fresh = new.metadata()?;
        let group = if fresh.gid() == old.gid() { Ok(()) } else { fchown(new, None, Some(old.gid())) };
        let owner = if fresh.uid() == old.uid() { Ok(()) } else { fchown(new, Some(old.uid()), None) };
        let mut mode = old.mode() & 0o777;
        if self == Self::OwnerOnly || (self == Self::Secret && mode & 0o007 != 0) {
            return super::system::copy_attributes(place, new, false);
        }

        // Only root can give a file away. That is an error where it could lock a reader out or let one in.
        let lost = |what, error: io::Error| {
            io::Error::new(error.kind(), format!("its {what} cannot be kept: {error}"))
        };
        let is_open = self == Self::Public && mode & 0o044 == 0o044;
        match owner {
            Err(error) if self != Self::Public || mode & 0o040 == 0 => return Err(lost("owner", error)),
            _ => {}
        }
        match group {
            Err(error) if !is_open && (mode >> 3) & 0o007 != mode & 0o007 => {
                return Err(lost("group", error));
            }
            Err(_) => mode = mode & 0o707 | (mode & 0o007) << 3,
            Ok(()) => {}
        }
        super::system::copy_attributes(place, new, true)?;
        // File systems with one mode for all files refuse even a change to that mode.
        if new.metadata()?.mode() & 0o777 != mode {
            new.set_permissions(PermissionsExt::from_mode(mode))?;
        }
        Ok(())
    }
}

/// Whether a stranger may have put the file there, in a folder such as /tmp, to be handed what replaces it.
///
/// Linux's `fs.protected_regular` has the same rule.
#[cfg(unix)]
pub(super) fn is_planted(file: &Metadata, place: &Path) -> bool {
    const STICKY: u32 = 0o1000;
    file.uid() != rustix::process::geteuid().as_raw()
        && (super::folder_of(place).metadata())
            .is_ok_and(|folder| folder.mode() & STICKY != 0 && folder.uid() != file.uid())
}

#[cfg(not(unix))]
impl Access {
    pub(super) fn inherit(self, _: &Path, _: &Metadata, _: &File) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(not(unix))]
pub(super) fn is_planted(_: &Metadata, _: &Path) -> bool {
    false
}
