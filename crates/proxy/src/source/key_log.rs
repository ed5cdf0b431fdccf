//! `--key-log`: traffic secrets in the format of `SSLKEYLOGFILE`.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use kemward_tls::KeyLog;
use zeroize::Zeroizing;

use crate::config::{Error, Result};

const OWNER_ONLY: u32 = 0o600;

struct KeyLogFile(File);

pub(super) fn open(path: &Path) -> Result<Arc<dyn KeyLog>> {
    let open = || -> io::Result<File> {
        // A pipe that nobody reads must hold up neither a reload nor a worker.
        let never_waits = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let file = File::options()
            .append(true)
            .create(true)
            .mode(OWNER_ONLY)
            .custom_flags(never_waits)
            .open(path)?;
        // A file that was already there keeps its mode unless it is set. A terminal's mode is not ours to set.
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        }
        Ok(file)
    };
    let file = open().map_err(|error| {
        Error::file(format_args!("cannot open the key log {} for its owner alone: {error}", path.display()))
    })?;
    tracing::warn!("whoever reads {} can decrypt this traffic", path.display());
    Ok(Arc::new(KeyLogFile(file)))
}

impl KeyLog for KeyLogFile {
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]) {
        let secret = Zeroizing::new(hex::encode(secret));
        let line = Zeroizing::new([label, " ", &hex::encode(client_random), " ", &secret, "\n"].concat());
        // One appending write keeps the workers' lines apart. A debugging aid must not end a connection.
        let _ = (&self.0).write_all(line.as_bytes());
    }
}
