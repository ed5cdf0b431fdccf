//! `kemward ca`: a certificate authority in a folder.

use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand, value_parser};
use kemward_crypto::KeyAlgorithm;
use kemward_pki::Error;
use kemward_pki::ca::{Authority, Leaf, Options};

use crate::failure::{Failure, Result};
use crate::message::{say, word};

#[derive(Subcommand)]
pub enum Command {
    /// Create a root and an intermediate in a folder
    Init(Init),
    /// Make a key and a certificate for a server or a client
    Issue(Issue),
}

#[derive(Args)]
pub struct Init {
    /// The folder to create; DIR/root.pem is the trust anchor
    dir: PathBuf,
    /// ML-DSA-44, ML-DSA-65, ML-DSA-87, or a classical one such as P-256, Ed25519 or RSA
    #[arg(long, value_name = "ALG", default_value_t = KeyAlgorithm::ML_DSA_65)]
    algorithm: KeyAlgorithm,
    /// Another algorithm for the root alone
    #[arg(long, value_name = "ALG")]
    root_algorithm: Option<KeyAlgorithm>,
    /// How long the root and the intermediate are valid [default: 3650]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    days: Option<u32>,
    /// Replace an authority that is already there; its files move to DIR/replaced-N
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub struct Issue {
    /// The folder that `kemward ca init` made
    dir: PathBuf,
    /// DNS names, wildcards such as '*.example.com', and IP addresses
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Write the chain to PREFIX.pem and the key to PREFIX.key
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    /// The new key's algorithm [default: the intermediate's]
    #[arg(long, value_name = "ALG")]
    algorithm: Option<KeyAlgorithm>,
    /// Issue a client's certificate instead of a server's
    #[arg(long)]
    client: bool,
    /// How long the certificate is valid [default: 365, or until the authority expires]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    days: Option<u32>,
    /// Replace PREFIX.pem and PREFIX.key if they exist
    #[arg(long)]
    force: bool,
}

pub fn run(command: Command) -> Result {
    match command {
        Command::Init(arguments) => init(arguments),
        Command::Issue(arguments) => issue(arguments),
    }
}

fn init(Init { dir, algorithm, root_algorithm, days, force }: Init) -> Result {
    let root_algorithm = root_algorithm.unwrap_or(algorithm);
    let mut options = Options::new(algorithm).root_algorithm(root_algorithm).force(force);
    if let Some(days) = days {
        options = options.lifetime(lifetime(days));
    }
    let authority = Authority::init(&dir, &options).map_err(|error| match error {
        Error::Exists { .. } => Failure::new(error)
            .hint("choose another folder, or pass --force to start a new authority in this one"),
        other => other.into(),
    })?;

    say(format_args!("Created a certificate authority: {root_algorithm} root, {algorithm} intermediate."));
    list_files([
        (&dir.join("root.pem"), "the trust anchor: give it to peers"),
        (&dir.join("root.key"), "secret; issuing does not need it, so keep it offline"),
        (&dir.join("intermediate.pem"), "sent with every certificate"),
        (&dir.join("intermediate.key"), "secret; it signs certificates"),
    ]);
    if let Some(replaced) = authority.replaced() {
        say(format_args!("The files that were there are now in {}.", word(replaced)));
    }
    if let Some(classical) = [root_algorithm, algorithm].iter().find(|tier| !tier.is_quantum_safe()) {
        say(format_args!(
            "warning: {classical} is classical, so no chain from this authority is quantum-safe"
        ));
    }
    say(format_args!(
        "\nNext, issue a certificate:\n  kemward ca issue {} localhost --out server",
        word(&dir)
    ));
    Ok(())
}

fn issue(Issue { dir, names, out, algorithm, client, days, force }: Issue) -> Result {
    let (chain, key) = (with_suffix(&out, ".pem")?, with_suffix(&out, ".key")?);
    let mut leaf = if client { Leaf::client(names) } else { Leaf::server(names) };
    if let Some(algorithm) = algorithm {
        leaf = leaf.algorithm(algorithm);
    }
    if let Some(days) = days {
        leaf = leaf.lifetime(lifetime(days));
    }
    let issued = Authority::open(&dir).and_then(|authority| authority.issue_to(&leaf, &chain, &key, force));
    let credential = issued.map_err(|error| match error {
        Error::Name { .. } => Failure::usage(error),
        Error::Exists { .. } => {
            Failure::new(error).hint("choose another --out, or pass --force to replace it")
        }
        Error::NoAuthority { .. } => {
            Failure::new(error).hint(format_args!("create one with `kemward ca init {}`", word(&dir)))
        }
        Error::Chain { .. } => Failure::new(error)
            .hint("check this machine's clock, or make a new authority with `kemward ca init`"),
        other => other.into(),
    })?;

    let (role, algorithm) = (if client { "client" } else { "server" }, credential.key().algorithm());
    say(format_args!("Issued a {role} certificate ({algorithm}) for {}.", credential.names().join(", ")));
    list_files([(&chain, "the certificate and the intermediate"), (&key, "secret; its key")]);
    for warning in credential.warnings(SystemTime::now()) {
        say(format_args!("warning: {warning}"));
    }
    let files = format!("--cert {} --key {}", word(&chain), word(&key));
    let root = word(&dir.join("root.pem"));
    if client {
        say(format_args!("\nNext, have a server ask for it:\n  kemward serve --client-ca {root}"));
        say(format_args!("and present it:\n  kemward connect HOST:PORT --ca SERVER_ROOT {files}"));
    } else {
        let name = credential.names().first().map(|name| name.replace('*', "www")).unwrap_or_default();
        say(format_args!("\nNext, serve it:\n  kemward serve {files}"));
        say(format_args!("and connect:\n  kemward connect 127.0.0.1:8443 --ca {root} --name {name}"));
    }
    Ok(())
}

fn lifetime(days: u32) -> Duration {
    days * Duration::from_secs(24 * 60 * 60)
}

/// Appends, since a prefix such as `db.example` has no extension to replace.
fn with_suffix(prefix: &Path, suffix: &str) -> Result<PathBuf> {
    let text = prefix.to_string_lossy();
    if matches!(text.rsplit(path::is_separator).next(), Some("" | "." | "..")) {
        return Err(Failure::usage(format_args!(
            "--out {} names a folder, not the start of a file name",
            word(prefix)
        ))
        .hint(format_args!("try --out {}", word(&prefix.join("server")))));
    }
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    Ok(path.into())
}

fn list_files<const N: usize>(files: [(&PathBuf, &str); N]) {
    let files = files.map(|(path, purpose)| (word(path), purpose));
    let width = files.iter().map(|(path, _)| path.chars().count()).max().unwrap_or_default();
    for (path, purpose) in files {
        say(format_args!("  {path:width$}  {purpose}"));
    }
}
