//! `kemward encrypt` and `decrypt` beside `age`, each with one post-quantum recipient. These rows count elapsed time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use kemward_testkit::{peers, succeed};
use tempfile::TempDir;

use crate::Result;
use crate::rows::Workload;
use crate::setup::{MIB, Side};
use crate::sockets::kemward_program;

/// The arguments of Kemward and of age.
type Operation = [&'static str; 2];

pub const ENCRYPT: Operation = ["encrypt -r public plain", "-R public plain"];
pub const DECRYPT: Operation = ["decrypt -i key sealed", "-d -i key sealed"];

/// Without `out`, the result is thrown away.
pub fn workload(side: Side, operation: Operation, out: Option<&'static str>) -> Result<Workload> {
    // The build folder is on a disk, while /tmp may be in memory.
    let folder = TempDir::new_in(kemward_program()?.with_file_name(""))?;
    let kind = if side == Side::Age { "age" } else { "hkem" };
    for step in [&format!("key generate --algorithm {kind} --out key"), "key public key --out public"] {
        succeed(&mut command(Side::Kemward, [step; 2], None, folder.path())?);
    }
    let mut prepared = 0;
    Ok(Box::new(move |mebibytes| {
        let path = folder.path();
        if std::mem::replace(&mut prepared, mebibytes) != mebibytes {
            let (mut plain, mut block) = (File::create(path.join("plain"))?, vec![0; MIB]);
            kemward_crypto::random::fill(&mut block)?;
            (0..mebibytes).try_for_each(|_| plain.write_all(&block))?;
            succeed(&mut command(side, ENCRYPT, Some("sealed"), path)?);
            // The inputs stay in the page cache, and their write-back must not fall into a turn.
            ["plain", "sealed"].iter().try_for_each(|name| File::open(path.join(name))?.sync_all())?;
        }
        // Kemward lets go of the pages that it has written, so the input is read once before the clock starts.
        let input = operation[0].rsplit(' ').next().unwrap_or_default();
        io::copy(&mut File::open(path.join(input))?, &mut io::sink())?;
        let (mut command, start) = (command(side, operation, out, path)?, Instant::now());
        let is_done = command.stdout(Stdio::null()).status()?.success();
        // Kemward syncs its output before it ends. This is what `sync FILE` does for age's, less a process.
        if let Some(out) = out.filter(|_| is_done && side == Side::Age) {
            File::open(path.join(out))?.sync_all()?;
        }
        let elapsed = start.elapsed();
        let is_whole =
            |out| fs::metadata(path.join(out)).is_ok_and(|about| about.len() >= (mebibytes * MIB) as u64);
        if !is_done || !out.is_none_or(is_whole) {
            return Err("the command failed".into());
        }
        out.map(|out| fs::remove_file(path.join(out))).transpose()?;
        // Freeing the blocks must not fall into the other side's turn.
        File::open(path)?.sync_all()?;
        Ok(elapsed)
    }))
}

fn command(side: Side, operation: [&str; 2], out: Option<&str>, folder: &Path) -> Result<Command> {
    let mut command = match side {
        Side::Age => peers::age().ok_or("age is missing; scripts/test installs it")?,
        _ => Command::new(kemward_program()?),
    };
    let mut arguments: Vec<_> = operation[usize::from(side == Side::Age)].split(' ').collect();
    // age takes no flag after its input.
    let last = arguments.pop();
    command.current_dir(folder).args(arguments).args(out.iter().flat_map(|out| ["-o", out])).args(last);
    Ok(command)
}
