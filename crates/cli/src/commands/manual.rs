//! `kemward manual` and `kemward completions`: the help, in the forms that a package installs.

use std::path::{Path, PathBuf};

use clap::{Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use kemward_pki::files;

use crate::args::raw;
use crate::ui::failure::Result;

#[derive(Args)]
#[command(after_help = "Example:
  kemward completions bash > ~/.local/share/bash-completion/completions/kemward")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward manual --out ~/.local/share/man/man1")]
pub struct Manual {
    /// The folder for kemward.1, kemward-serve.1 and the rest
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Completions {
    pub fn run(self, mut root: Command) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "kemward", &mut script);
        raw::print(&String::from_utf8_lossy(&script))
    }
}

impl Manual {
    pub fn run(self, root: Command) -> Result {
        let mut root = root.disable_help_subcommand(true);
        root.build();
        files::create_folder(&self.out)?;
        write_pages(&root, &self.out)
    }
}

fn write_pages(command: &Command, folder: &Path) -> Result {
    let man =
        Man::new(command.clone().after_help(None)).source(concat!("Kemward ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render(&mut page)?;
    // The library would fill these lines, which runs the examples together.
    let mut examples = Roff::new();
    examples.control("SH", ["EXAMPLES"]);
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        if line.starts_with("  ") {
            examples.control("nf", []).text([roman(line.trim())]).control("fi", []);
        } else if !line.starts_with("Example") {
            examples.text([roman(line)]);
        }
    }
    examples.to_writer(&mut page)?;
    files::write_public(folder.join(man.get_filename()), &page)?;
    command.get_subcommands().try_for_each(|child| write_pages(child, folder))
}
