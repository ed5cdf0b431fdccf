//! What Linux offers beyond the standard library, and what other systems do without it.

pub(super) use self::calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use std::fs::File;
    use std::io;
    use std::num::NonZeroU64;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{self, Advice, AtFlags, CWD, FallocateFlags, Mode, OFlags, XattrFlags};
    use rustix::io::Errno;

    const ACCESS_LIST: &str = "system.posix_acl_access";
    /// The kernel's limit on a value, and on the list of names.
    const ATTRIBUTE_LEN: usize = 64 << 10;
    const BTRFS_SUPER_MAGIC: u32 = 0x9123_683e;

    /// Gives `None` if the file system has no unnamed files, or if /proc is not there to name one.
    pub fn create_unnamed(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(fs::openat(CWD, folder, flags, Mode::from_raw_mode(mode)).ok()?);
        Path::new(&alias(&file)).exists().then_some(file)
    }

    fn alias(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(fs::linkat(CWD, alias(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// Takes space for the range, and leaves the file's length as it is.
    pub fn reserve(file: &File, offset: u64, len: u64) -> io::Result<()> {
        // Btrfs never compresses what is written to reserved space.
        if fs::fstatfs(file)?.f_type as u32 == BTRFS_SUPER_MAGIC {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(fs::fallocate(file, FallocateFlags::KEEP_SIZE, offset, len)?)
    }

    /// This advice makes Linux start writing the range's dirty pages, without waiting for them.
    pub fn start_writeback(file: &File, offset: u64, len: u64) {
        let _ = fs::fadvise(file, offset, NonZeroU64::new(len), Advice::DontNeed);
    }

    pub fn sync_file_system(file: &File) -> io::Result<()> {
        Ok(fs::syncfs(file)?)
    }

    /// An access control list that is asked for must carry over. Other attributes do if this user may set them.
    pub fn copy_attributes(from: &Path, to: &File, with_access_list: bool) -> io::Result<()> {
        let [mut names, mut value] = [(); 2].map(|()| vec![0; ATTRIBUTE_LEN]);
        let mut copy = |name: &[u8]| {
            let len = fs::getxattr(from, name, &mut value[..])?;
            fs::fsetxattr(to, name, &value[..len], XattrFlags::empty())
        };
        // These attributes vouch for the old contents or give them privileges, so they are not copied.
        let of_contents: [&[u8]; 3] = [b"security.capability", b"security.evm", b"security.ima"];
        let len = fs::listxattr(from, &mut names[..]).unwrap_or(0);
        for name in names[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            // Access control lists, NFS's included, are in the `system` namespace.
            let is_unwanted =
                of_contents.contains(&name) || (!with_access_list && name.starts_with(b"system."));
            if !is_unwanted && name != ACCESS_LIST.as_bytes() {
                let _ = copy(name);
            }
        }
        let unless_absent = |result| match result {
            Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
            other => other,
        };
        // The folder's default list may have given the new file one.
        unless_absent(fs::fremovexattr(to, ACCESS_LIST))?;
        if with_access_list {
            unless_absent(copy(ACCESS_LIST.as_bytes()))?;
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create_unnamed(_: &Path, _: u32) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn reserve(_: &File, _: u64, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn start_writeback(_: &File, _: u64, _: u64) {}

    pub fn sync_file_system(file: &File) -> io::Result<()> {
        file.sync_all()
    }

    pub fn copy_attributes(_: &Path, _: &File, _: bool) -> io::Result<()> {
        Ok(())
    }
}
