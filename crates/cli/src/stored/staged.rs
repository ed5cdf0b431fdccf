//! A file that gets its name only once it is whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

const PREFIX: &str = ".kemward-";

/// Dropping it removes it. On Linux it has no name meanwhile, so that even a kill leaves nothing behind.
pub struct Staged {
    pub file: File,
    name: Option<TempPath>,
    destination: PathBuf,
}

impl Staged {
    /// A link is followed, so that its target is what gets replaced.
    pub fn new(destination: &Path, mode: u32) -> io::Result<Self> {
        let destination = destination.canonicalize().or_else(|_| std::path::absolute(destination))?;
        if let Some(file) = system::create_unnamed(folder_of(&destination), mode) {
            return Ok(Self { file, name: None, destination });
        }
        let create = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let (file, name) =
            Builder::new().prefix(PREFIX).make_in(folder_of(&destination), create)?.into_parts();
        Ok(Self { file, name: Some(name), destination })
    }

    /// Takes the owner, the group, the mode and any access control list of `old`.
    pub fn inherit(&self, old: &File) -> io::Result<()> {
        let (theirs, ours) = (old.metadata()?, self.file.metadata()?);
        if (theirs.uid(), theirs.gid()) != (ours.uid(), ours.gid()) {
            fchown(&self.file, Some(theirs.uid()), Some(theirs.gid())).map_err(|error| {
                io::Error::new(error.kind(), format!("its owner cannot be kept: {error}"))
            })?;
        }
        system::copy_attributes(old, &self.file)?;
        self.file.set_permissions(Permissions::clone(&theirs.permissions()))
    }

    pub fn commit(self) -> io::Result<()> {
        let folder = folder_of(&self.destination);
        // After a crash, an old file must not have given way to one that never reached the disk.
        let replaces = self.destination.exists();
        if replaces {
            self.file.sync_all()?;
        }
        let name = match self.name {
            Some(name) => name,
            None => Builder::new()
                .prefix(PREFIX)
                .make_in(folder, |path| system::link(&self.file, path))?
                .into_temp_path(),
        };
        name.persist(&self.destination)?;
        if replaces {
            // Not every file system can sync a folder.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, XattrFlags};

    const ACCESS_LIST: &str = "system.posix_acl_access";
    /// The kernel's limit on a value, and on the list of names.
    const ATTRIBUTE_LEN: usize = 64 << 10;

    pub fn create_unnamed(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?);
        Path::new(&alias(&file)).exists().then_some(file)
    }

    fn alias(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(fs::linkat(CWD, alias(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// The access control list must carry over. Other attributes do if this user may set them.
    pub fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
        // The folder's default list may have given the new file one.
        let _ = fs::fremovexattr(to, ACCESS_LIST);
        let [mut names, mut value] = [(); 2].map(|()| vec![0; ATTRIBUTE_LEN]);
        let len = fs::flistxattr(from, &mut names[..]).unwrap_or(0);
        for name in names[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            let copied = fs::fgetxattr(from, name, &mut value[..])
                .and_then(|len| fs::fsetxattr(to, name, &value[..len], XattrFlags::empty()));
            if name == ACCESS_LIST.as_bytes() {
                copied?;
            }
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create_unnamed(_: &Path, _: u32) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn copy_attributes(_: &File, _: &File) -> io::Result<()> {
        Ok(())
    }
}
