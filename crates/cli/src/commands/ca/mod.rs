//! `kemward ca`: a certificate authority in a folder.

mod accounts;
mod import;
mod ocsp;
mod service;
mod upkeep;

use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::builder::RangedI64ValueParser;
use clap::{Args, Subcommand, value_parser};
use kemward_crypto::{KeyAlgorithm, PublicKey, Secret};
use kemward_pki::ca::{Authority, Leaf, Options, Record, Registry, SigningRequest};
use kemward_pki::files::{self, IfExists, PassphraseSource};
use kemward_pki::{CertificateDer, Error, ServerName, pkcs11};

use crate::args::passphrase::PassphraseFlags;
use crate::commands::cert;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};
use crate::ui::progress::spin;

#[derive(Subcommand)]
pub enum Command {
    /// Create a root and an intermediate in a folder
    Init(Init),
    /// Run the CA under a root that you have, from an issuing CA's chain and key
    Import(import::Import),
    /// Make a key and a certificate for a server or a client
    Issue(Issue),
    /// Certify someone else's key, from a signing request or a public key
    Sign(Sign),
    /// Record that a certificate must no longer be accepted
    Revoke(upkeep::Revoke),
    /// Write the revocation lists that peers load with --crl
    Crl(upkeep::Crl),
    /// Write an OCSP response for a server to staple with --ocsp
    Ocsp(ocsp::Ocsp),
    /// Show every certificate, with its state and expiry date
    List(upkeep::List),
    /// Replace the intermediate, with the root's key
    Renew(upkeep::Renew),
    /// Run an ACME server, from which invited clients get and renew their certificates
    Serve(service::Serve),
    /// Let one ACME account order certificates for some names
    Invite(accounts::Invite),
    /// Show every invitation and ACME account
    Accounts(accounts::Accounts),
    /// Close an invitation or an ACME account, and revoke its certificates
    Withdraw(accounts::Withdraw),
}

#[derive(Args)]
#[command(after_help = "Examples:
  kemward ca init ca
  kemward ca init ca --root-algorithm SLH-DSA-SHA2-128s --permit example.com --encrypt")]
pub struct Init {
    /// The folder to create; DIR/root.pem is the trust anchor
    dir: PathBuf,
    /// Any signature algorithm from `kemward algorithms`, such as ML-DSA-87 or SLH-DSA-SHA2-128s
    #[arg(long, value_name = "ALG", default_value_t = KeyAlgorithm::ML_DSA_65)]
    #[arg(value_parser = signing_algorithm)]
    algorithm: KeyAlgorithm,
    /// Another algorithm for the root alone
    #[arg(long, value_name = "ALG", value_parser = signing_algorithm)]
    root_algorithm: Option<KeyAlgorithm>,
    /// How long the root is valid [default: 3650]
    #[arg(long, value_name = "N", value_parser = days())]
    days: Option<u32>,
    /// How long the intermediate is valid [default: as long as the root]
    #[arg(long, value_name = "N", value_parser = days())]
    intermediate_days: Option<u32>,
    /// Certify only names in this domain or network, such as example.com or 10.0.0.0/8; repeat it for more
    #[arg(long, value_name = "SUBTREE")]
    permit: Vec<String>,
    /// Never certify names in this domain or network; repeat it for more
    #[arg(long, value_name = "SUBTREE")]
    exclude: Vec<String>,
    /// Put this CRL distribution point in certificates; end it with / for a file for each intermediate
    #[arg(long, value_name = "URL")]
    crl_url: Option<String>,
    /// Protect both keys with a passphrase; --passphrase-file implies it
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    /// Replace an authority that is already there; its files move to DIR/replaced-N
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub struct Folder {
    /// The folder that `kemward ca init` or `kemward ca import` made
    pub dir: PathBuf,
}

#[derive(Args)]
#[command(after_help = "Examples:
  kemward ca issue ca db.example 10.0.0.5 --out server
  kemward ca issue ca app.example --client --days 30 --out app
  kemward ca issue ca node1.example --server --client --subject CN=node1,O=Example --pkcs12 node1.p12")]
pub struct Issue {
    #[command(flatten)]
    folder: Folder,
    /// DNS names, wildcards such as '*.example.com', IP addresses, and URIs such as spiffe://example.org/db
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Write the chain to PREFIX.pem and the key to PREFIX.key
    #[arg(long, value_name = "PREFIX", required_unless_present = "pkcs12")]
    out: Option<PathBuf>,
    /// Write the chain and the key to one PKCS#12 file (.p12 or .pfx), under a passphrase
    #[arg(long, value_name = "FILE")]
    pkcs12: Option<PathBuf>,
    /// A file whose first line is that passphrase [default: as for --passphrase-file]
    #[arg(long, value_name = "FILE", requires = "pkcs12")]
    pkcs12_passphrase_file: Option<PathBuf>,
    /// The new key's algorithm, which may be a KEM [default: the intermediate's]
    #[arg(long, value_name = "ALG")]
    algorithm: Option<KeyAlgorithm>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca sign ca web.csr --out web.pem")]
pub struct Sign {
    #[command(flatten)]
    folder: Folder,
    /// A signing request; or, with --name, a public key, since a KEM key cannot sign a request
    csr: PathBuf,
    /// Where to write the certificate and the intermediate
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Certify this name instead of those in the request; repeat it for more
    #[arg(long)]
    name: Vec<String>,
    #[command(flatten)]
    terms: Terms,
}

/// What `issue` and `sign` share.
#[derive(Args)]
struct Terms {
    /// Issue a server's certificate, which is the default; with --client, one for both roles
    #[arg(long)]
    server: bool,
    /// Issue a client's certificate
    #[arg(long)]
    client: bool,
    /// The subject, as CN=web,O=Example or /O=Example/CN=web [default: the first host as CN]
    #[arg(long, value_name = "DN")]
    subject: Option<String>,
    /// How long the certificate is valid [default: 365, or until the authority expires]
    #[arg(long, value_name = "N", value_parser = days())]
    days: Option<u32>,
    /// How long it is valid, for a short-lived one
    #[arg(long, value_name = "N", value_parser = days(), conflicts_with = "days")]
    hours: Option<u32>,
    /// Replace the files to be written if they exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

impl Terms {
    fn leaf(&self, names: &[String]) -> Leaf {
        let leaf = match (self.server, self.client) {
            (true, true) => Leaf::server_and_client(names),
            (false, true) => Leaf::client(names),
            (_, false) => Leaf::server(names),
        };
        let leaf = self.subject.iter().fold(leaf, Leaf::subject);
        match self.days.map(lifetime).or(self.hours.map(|hours| lifetime(hours) / 24)) {
            Some(lifetime) => leaf.lifetime(lifetime),
            None => leaf,
        }
    }

    fn role(&self) -> &'static str {
        match (self.server, self.client) {
            (true, true) => "server and client",
            (false, true) => "client",
            (_, false) => "server",
        }
    }
}

impl Folder {
    /// Runs `work` on the authority, with a spinner.
    fn with<T>(
        &self,
        flags: &PassphraseFlags,
        work: impl FnOnce(Authority) -> std::result::Result<T, Error>,
    ) -> Result<T> {
        self.with_known(&self.ask(flags)?, work)
    }

    fn ask<'a>(&self, flags: &'a PassphraseFlags) -> Result<Passphrase<'a>> {
        Passphrase::ask(flags, [self.dir.join("intermediate.key")])
    }

    fn with_known<T>(
        &self,
        passphrase: &Passphrase<'_>,
        work: impl FnOnce(Authority) -> std::result::Result<T, Error>,
    ) -> Result<T> {
        spin("Issuing", || work(Authority::open_with(&self.dir, passphrase)?))
            .map_err(|error| self.explain(error))
    }

    pub fn explain(&self, error: Error) -> Failure {
        let dir = word(&self.dir);
        let hint = match error {
            Error::NoAuthority { .. } => format!("create one with `kemward ca init {dir}`"),
            Error::RootKeyAbsent { .. } => "bring it back, and name it with --root-key".into(),
            Error::Chain { .. } if Registry::open(&self.dir).is_ok_and(|registry| registry.is_imported()) => {
                format!(
                    "check this machine's clock; `kemward ca import {dir} --renew` takes a new issuing CA"
                )
            }
            Error::Chain { .. } => format!(
                "check this machine's clock; `kemward ca renew {dir}` replaces an intermediate, \
                 and `kemward ca init` makes a new root"
            ),
            other => return cert::explain(other),
        };
        Failure::new(error).hint(hint)
    }
}

/// A passphrase that was asked for before the folder is locked and the spinner starts.
pub struct Passphrase<'a> {
    known: Option<Secret>,
    pin: Option<Secret>,
    flags: &'a PassphraseFlags,
}

impl<'a> Passphrase<'a> {
    /// Asks once, if any of `keys` is protected, and once if any is in a token.
    pub fn ask<const N: usize>(flags: &'a PassphraseFlags, keys: [PathBuf; N]) -> Result<Self> {
        let ask = |key: &PathBuf| {
            flags.passphrase(key).map_err(|cause| Failure::new(format_args!("{}: {cause}", word(key))))
        };
        let known = keys.iter().find(|key| has_block(key, "ENCRYPTED PRIVATE KEY")).map(ask).transpose()?;
        let in_token = keys.iter().find_map(|key| pkcs11::asks_for_pin(key).transpose()).transpose()?;
        Ok(Self { known, pin: in_token.as_ref().map(ask).transpose()?, flags })
    }
}

impl PassphraseSource for Passphrase<'_> {
    fn passphrase(&self, path: &Path) -> std::result::Result<Secret, String> {
        let known = if pkcs11::is_uri(path) { &self.pin } else { &self.known };
        known.clone().map_or_else(|| self.flags.passphrase(path), Ok)
    }
}

/// A pipe is left unread, since it can be read only once.
fn has_block(path: &Path, label: &str) -> bool {
    path.is_file()
        && files::labels(path).is_ok_and(|labels| labels.iter().any(|found| found.ends_with(label)))
}

pub fn run(command: Command) -> Result {
    match command {
        Command::Init(arguments) => init(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Issue(arguments) => issue(arguments),
        Command::Sign(arguments) => sign(arguments),
        Command::Revoke(arguments) => upkeep::revoke(arguments),
        Command::Crl(arguments) => upkeep::crl(arguments),
        Command::Ocsp(arguments) => ocsp::run(arguments),
        Command::List(arguments) => upkeep::list(arguments),
        Command::Renew(arguments) => upkeep::renew(arguments),
        Command::Serve(arguments) => service::serve(arguments),
        Command::Invite(arguments) => accounts::invite(arguments),
        Command::Accounts(arguments) => accounts::list(arguments),
        Command::Withdraw(arguments) => accounts::withdraw(arguments),
    }
}

fn init(init: Init) -> Result {
    let Init { dir, algorithm, .. } = init;
    let root_algorithm = init.root_algorithm.unwrap_or(algorithm);
    let mut options = Options::new(algorithm).root_algorithm(root_algorithm).force(init.force);
    if let Some(days) = init.days {
        options = options.lifetime(lifetime(days));
    }
    if let Some(days) = init.intermediate_days {
        options = options.intermediate_lifetime(lifetime(days));
    }
    options = init.permit.into_iter().fold(options, Options::permit);
    options = init.exclude.into_iter().fold(options, Options::exclude);
    options = init.crl_url.into_iter().fold(options, Options::crl_url);
    if init.encrypt || init.passphrase.has_file() {
        options = options.passphrase(init.passphrase.choose(&dir)?);
    }
    let made = spin("Making keys and signing", || Authority::init(&dir, &options));
    let authority = made.map_err(|error| match error {
        Error::Exists { .. } => Failure::new(error)
            .hint("choose another folder, or pass --force to start a new authority in this one"),
        other => cert::explain(other),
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

fn issue(Issue { folder, names, out, pkcs12, pkcs12_passphrase_file, algorithm, terms }: Issue) -> Result {
    let pair = out
        .map(|out| Ok::<_, Failure>((with_suffix(&out, ".pem")?, with_suffix(&out, ".key")?)))
        .transpose()?;
    let leaf = algorithm.into_iter().fold(terms.leaf(&names), Leaf::algorithm);
    let (passphrase, if_exists) = (folder.ask(&terms.passphrase)?, IfExists::replace_if(terms.force));
    let store = match pkcs12 {
        Some(path) => Some((store_passphrase(&path, pkcs12_passphrase_file, &passphrase)?, path)),
        None => None,
    };
    let credential = folder.with_known(&passphrase, |authority| {
        let Some((secret, path)) = &store else {
            let (chain, key) = pair.as_ref().expect("clap requires --out or --pkcs12");
            return authority.issue_to(&leaf, chain, key, if_exists);
        };
        pair.iter()
            .flat_map(|(chain, key)| [chain, key])
            .try_for_each(|path| authority.check_destination(path, if_exists))?;
        let credential = authority.issue_to_pkcs12(&leaf, path, secret, if_exists)?;
        pair.iter().try_for_each(|(chain, key)| credential.save(chain, key, if_exists))?;
        Ok(credential)
    })?;

    let algorithm = credential.key().algorithm();
    announce(&terms, algorithm, &credential.chain()[0])?;
    let (mut files, mut chain_file) = (String::new(), "CHAIN".to_string());
    if let Some((_, path)) = &store {
        list_files([(path, "secret; the key and its chain, as PKCS#12")]);
        files = format!("--cert {}", word(path));
    }
    if let Some((chain, key)) = &pair {
        list_files([(chain, "the certificate and the intermediate"), (key, "secret; its key")]);
        (files, chain_file) =
            (format!("--cert {} --key {}", word(chain), word(key)), word(chain).to_string());
    }
    credential.warnings(SystemTime::now()).into_iter().for_each(warn);
    let root = word(&folder.dir.join("root.pem"));
    let host = credential
        .names()
        .iter()
        .map(|name| name.replace('*', "www"))
        .find(|name| ServerName::try_from(name.as_str()).is_ok());
    if algorithm.is_kem() {
        say(format_args!("\nNext, check it:\n  kemward cert verify {chain_file} --ca {root}"));
    } else if terms.client && !terms.server {
        say(format_args!("\nNext, have a server ask for it:\n  kemward serve --client-ca {root}"));
        say(format_args!("and present it:\n  kemward connect HOST:PORT --ca SERVER_ROOT {files}"));
    } else if let Some(name) = host {
        say(format_args!("\nNext, serve it:\n  kemward serve {files}"));
        say(format_args!("and connect:\n  kemward connect 127.0.0.1:8443 --ca {root} --name {name}"));
    } else {
        warn("TLS clients know a server by a DNS name or an IP address, and this certificate has neither");
    }
    Ok(())
}

/// A PKCS#12 file goes to its holder with its passphrase, so that must not also open the CA's key.
fn store_passphrase(store: &Path, file: Option<PathBuf>, of_ca: &Passphrase<'_>) -> Result<Secret> {
    let secret = match file {
        Some(file) => PassphraseFlags::from_file(file).choose(store)?,
        None => of_ca.flags.choose(store)?,
    };
    if [&of_ca.known, &of_ca.pin].into_iter().flatten().any(|known| *known == secret) {
        return Err(Failure::usage(format_args!("{} would get the passphrase of the CA's key", word(store)))
            .hint("give it another with --pkcs12-passphrase-file"));
    }
    Ok(secret)
}

fn sign(Sign { folder, csr, out, name, terms }: Sign) -> Result {
    let (key, asked) = applicant(&csr)?;
    let names = if name.is_empty() { asked } else { name };
    if names.is_empty() {
        return Err(Failure::usage(format_args!("{} holds no DNS name, IP address or URI", word(&csr)))
            .hint("give each name to certify with --name"));
    }
    let leaf = terms.leaf(&names);
    let chain = folder.with(&terms.passphrase, |authority| {
        authority.certify_to(&leaf, &key, &out, IfExists::replace_if(terms.force))
    })?;
    announce(&terms, key.algorithm(), &chain[0])?;
    list_files([(&out, "the certificate and the intermediate")]);
    kemward_pki::ca::size_warning(&chain).into_iter().for_each(warn);
    Ok(())
}

/// Says what was certified, from the certificate itself and not from what was asked.
fn announce(terms: &Terms, algorithm: KeyAlgorithm, leaf: &CertificateDer<'_>) -> Result {
    let Record { names, serial, not_after, .. } = Record::of_leaf(leaf)?;
    say(format_args!("Issued a {} certificate ({algorithm}) for {}.", terms.role(), names.join(", ")));
    say(format_args!("Its serial number is {serial}, and it is valid until {}.", cert::date(not_after)));
    kemward_pki::ca::lifetime_warning(leaf).into_iter().for_each(warn);
    Ok(())
}

/// The key to certify, and the names that are asked for.
fn applicant(path: &Path) -> Result<(PublicKey, Vec<String>)> {
    // A request whose signature fails must not pass for a bare key.
    if has_block(path, "PUBLIC KEY") && !has_block(path, "REQUEST") {
        return Ok((files::read_public_key(path)?, Vec::new()));
    }
    let request = SigningRequest::load(path)?;
    if !request.left_out().is_empty() {
        warn(format_args!(
            "{} also asks for what is left out: {}",
            word(path),
            request.left_out().join("; ")
        ));
    }
    Ok((request.public_key().clone(), request.names().into()))
}

pub fn signing_algorithm(name: &str) -> std::result::Result<KeyAlgorithm, String> {
    match name.parse::<KeyAlgorithm>().map_err(|error| error.to_string())? {
        algorithm if algorithm.signs() && algorithm.can_generate() => Ok(algorithm),
        algorithm if algorithm.signs() => Err(format!("Kemward only verifies {algorithm} signatures")),
        algorithm => {
            Err(format!("{algorithm} cannot sign; it is for a leaf, with `kemward ca issue --algorithm`"))
        }
    }
}

pub fn days() -> RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..)
}

pub fn lifetime(days: u32) -> Duration {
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
