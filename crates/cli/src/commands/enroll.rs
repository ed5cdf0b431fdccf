//! `kemward cert enroll`: getting a certificate from an ACME CA, and renewing it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;
use kemward_acme::client::{Enrolment, Error, Request};
use kemward_crypto::KeyAlgorithm;

use super::ca::signing_algorithm;
use super::cert::date;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};

#[derive(Args)]
#[command(after_help = "Run it again to renew, if that is due. A flag that is left out keeps its last value.

Example:
  kemward cert enroll https://ca.example:8443/directory db.example --ca root.pem --invite db.invite --out db
  kemward cert enroll https://acme.example/directory www.example --http-listen '[::]:80' --agree-tos --out www")]
pub struct Enroll {
    /// The CA's ACME directory
    url: String,
    /// DNS names, wildcards, IP addresses and, from `kemward ca serve`, URIs
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Write PREFIX.pem and PREFIX.key, and keep the account and these settings in PREFIX.acme
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    /// The roots to trust for HTTPS to the CA, in a file or a folder [default: the system's]
    #[arg(long, value_name = "PATH")]
    ca: Option<PathBuf>,
    /// An invitation from `kemward ca invite`, or any CA's external account binding (EAB) in that form
    #[arg(long, value_name = "FILE")]
    invite: Option<PathBuf>,
    /// The algorithm of each new key [default: ML-DSA-65 with an invitation, else P-256]
    #[arg(long, value_name = "ALG", value_parser = signing_algorithm)]
    algorithm: Option<KeyAlgorithm>,
    /// Answer the CA's http-01 challenges here, such as [::]:80, while it validates the names
    #[allow(rustdoc::broken_intra_doc_links, reason = "the brackets belong to an address in the help")]
    #[arg(long, value_name = "ADDR", value_parser = kemward_proxy::config::parse_address)]
    http_listen: Option<SocketAddr>,
    /// Agree to the CA's terms of service
    #[arg(long)]
    agree_tos: bool,
    /// Renew even if that is not due, and replace files that came from elsewhere
    #[arg(long)]
    force: bool,
    /// Run this in a shell once both files are written, until it succeeds; '' removes it
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
}

pub fn run(
    Enroll { url, names, out, ca, invite, algorithm, http_listen, agree_tos, force, exec }: Enroll,
) -> Result {
    if out.file_name().is_none() || out.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Failure::usage(format_args!("--out {} is a folder", word(&out))).hint(format_args!(
            "add the start of the files' names, as in --out {}",
            word(&out.join("web"))
        )));
    }
    let mut request = Request::new(url, names);
    (request.ca, request.invite, request.algorithm, request.http_listen) =
        (ca, invite, algorithm, http_listen);
    (request.agree_tos, request.force, request.exec) = (agree_tos, force, exec);
    let files = Enrolment::new(out);
    let is_first = !files.chain().exists();
    let report = files.enroll(&request).map_err(explain)?;

    let (credential, chain, key) = (&report.credential, word(files.chain()), word(files.key()));
    let (expires, due) = (date(credential.expires()), date(report.due));
    if report.is_new {
        let (algorithm, names) = (credential.key().algorithm(), credential.names().join(", "));
        say(format_args!("Wrote {chain} and {key}: a certificate ({algorithm}) for {names}."));
        say(format_args!(
            "It is valid until {expires}, and due for renewal at {due} unless the CA advises otherwise."
        ));
        credential.warnings(SystemTime::now()).into_iter().for_each(warn);
    } else {
        say(format_args!("{chain} is not due for renewal until {due}. It is valid until {expires}."));
    }
    if let Some(error) = &report.advice_error {
        warn(format_args!("there is no advice on when to renew: {error}"));
    }
    if report.exec.map_err(explain)? {
        say("The --exec command succeeded.");
    }
    if is_first {
        let verb = if credential.server_usage_warning().is_none() { "serve" } else { "tunnel" };
        say(format_args!(
            "\nTo keep it renewed, run this command from a timer, or pass --renew:\n  \
             kemward {verb} --cert {chain} --key {key} --renew ..."
        ));
    }
    Ok(())
}

fn explain(error: Error) -> Failure {
    let failure = if error.is_usage() { Failure::usage(&error) } else { Failure::new(&error) };
    error.hint().into_iter().fold(failure, Failure::hint)
}
