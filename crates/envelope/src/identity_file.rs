//! Files of identities, which age may have put under a passphrase.

use std::io::Read;
use std::path::Path;

use kemward_pki::files::{KeyFile, PassphraseSource};
use zeroize::Zeroizing;

use crate::{Error, Format, Identity, age, detect};

impl Identity {
    /// Like [`from_file`](Self::from_file), and also opens identities that `age --passphrase` has encrypted.
    ///
    /// Errors and the request for a passphrase name `path`.
    pub fn from_reader(
        path: &Path,
        mut source: impl Read,
        passphrase: Option<&dyn PassphraseSource>,
    ) -> Result<Vec<Self>, Error> {
        let shown = path.to_string_lossy().replace(char::is_control, "?");
        let named = |cause: Error| Error::Key(format!("{shown}: {cause}"));
        let mut start = Zeroizing::new(Vec::with_capacity(2 * detect::START_LEN as usize));
        let read = source.by_ref().take(detect::START_LEN).read_to_end(&mut start);
        read.map_err(|error| Error::Key(format!("cannot read {shown}: {error}")))?;
        let source = start.as_slice().chain(source);
        let file = match detect::format_of(&start) {
            Ok(format @ (Format::Age | Format::ArmoredAge)) => {
                let ask = || passphrase.ok_or("a passphrase protects it")?.passphrase(path);
                let file = age::File::read(format, source.take(KeyFile::MAX_SIZE));
                KeyFile::from_reader(path, file.and_then(|file| file.unlock(ask)).map_err(named)?, None)?
            }
            Err(error @ Error::Mangled) => return Err(named(error)),
            _ => KeyFile::from_reader(path, source, None)?,
        };
        Self::from_file(&file, passphrase)
    }
}
