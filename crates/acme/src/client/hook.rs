//! Runs `--exec`.

use std::path::{Path, absolute};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use kemward_pki::files::PASSPHRASE_VARIABLE;
use rustix::fs::{Access, access};

use super::error::{Error, Result};
use super::state::Hook;

const TIMEOUT: Duration = Duration::from_secs(5 * 60);

impl Hook {
    pub fn run(&self, chain: &Path, key: &Path) -> Result {
        self.try_run(chain, key).map_err(|cause| {
            Error::new(format_args!("{} is in place, but its --exec command failed: {cause}", chain.display()))
                .with_hint("it is tried again at each run until it succeeds; `kemward cert enroll` with --exec replaces it")
        })
    }

    fn try_run(&self, chain: &Path, key: &Path) -> io::Result<()> {
        let (chain, key) = (absolute(chain)?, absolute(key)?);
        // A service's user often cannot enter the folder that the operator enrolled from.
        let folder = chain.parent().filter(|_| access(&self.folder, Access::EXEC_OK).is_err());
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(&self.command).current_dir(folder.unwrap_or(&self.folder));
        shell.env("KEMWARD_CERT", &chain).env("KEMWARD_KEY", key);
        shell.env_remove(PASSPHRASE_VARIABLE).env_remove("NOTIFY_SOCKET");
        // Standard output may be the JSON log.
        let mut child = shell.stdin(Stdio::null()).stdout(io::stderr()).spawn()?;
        let deadline = Instant::now() + TIMEOUT;
        while Instant::now() < deadline {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(io::Error::other(status.to_string())),
                None => thread::sleep(Duration::from_millis(10)),
            }
        }
        child.kill().and_then(|()| child.wait())?;
        Err(io::Error::other("it was killed after 5 minutes"))
    }
}
