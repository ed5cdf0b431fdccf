//! `--key-log`: traffic secrets in the format of `SSLKEYLOGFILE`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use kemward_tls::KeyLog;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result};
use crate::message::{warn, word};

struct KeyLogFile(File);

pub fn open(path: &Path) -> Result<Arc<dyn KeyLog>> {
    let file = (File::options().append(true).create(true).mode(0o600).open(path))
        .map_err(|error| Failure::new(format_args!("cannot open the key log {}: {error}", word(path))))?;
    warn(format_args!("whoever reads {} can decrypt this traffic", word(path)));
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
