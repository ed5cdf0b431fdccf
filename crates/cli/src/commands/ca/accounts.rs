//! `kemward ca invite`, `accounts` and `withdraw`: who may order certificates from `ca serve`.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use kemward_acme::server::{self, Error, Grant, Role, State, Summary};
use kemward_pki::ca::Reason;
use serde_json::json;

use super::service::explain;
use super::{Folder, days, lifetime};
use crate::commands::cert::date;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};

#[derive(Args)]
#[command(after_help = "Examples:
  kemward ca invite ca db.example 10.0.0.5 --out db.invite
  kemward ca invite ca app.example --client --days 1 --out app.invite")]
pub struct Invite {
    #[command(flatten)]
    folder: Folder,
    /// The DNS names, wildcards such as '*.example.com', IP addresses and URIs that the account may order
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Where to write the invitation, which is a secret; the file must be new
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Grant a client's certificates instead of a server's
    #[arg(long)]
    client: bool,
    /// How long each certificate is valid [default: 7]
    #[arg(long, value_name = "N", value_parser = days(), group = "lifetime")]
    days: Option<u32>,
    /// The same in hours
    #[arg(long, value_name = "N", value_parser = days(), group = "lifetime")]
    hours: Option<u32>,
    /// The same in seconds
    #[arg(long, value_name = "N", value_parser = days(), group = "lifetime")]
    seconds: Option<u32>,
    /// How long the invitation can wait to be used, such as 30min or 7days
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "24h")]
    expires_in: Duration,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca accounts ca")]
pub struct Accounts {
    #[command(flatten)]
    folder: Folder,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca withdraw ca 5f0c6c1e8a7d4b39b1f2a60d9c3e7a84 --reason key-compromise")]
pub struct Withdraw {
    #[command(flatten)]
    folder: Folder,
    /// The ID from `kemward ca accounts`, which is the invitation's key_id
    id: String,
    /// Why its certificates are revoked: key-compromise, superseded or cessation-of-operation
    #[arg(long, default_value_t = Reason::CESSATION)]
    reason: Reason,
    /// Leave its certificates valid until they expire
    #[arg(long, conflicts_with = "reason")]
    keep_certificates: bool,
}

fn open(folder: &Folder) -> Result<server::Accounts> {
    server::Accounts::open(&folder.dir).map_err(|error| explain(folder, error))
}

pub fn invite(invite: Invite) -> Result {
    let (folder, out) = (&invite.folder, &invite.out);
    let mut grant = Grant::new(invite.names, if invite.client { Role::Client } else { Role::Server });
    let asked = invite.days.map(lifetime).or(invite.hours.map(|hours| lifetime(hours) / 24));
    grant.seconds =
        asked.map(|time| time.as_secs()).or(invite.seconds.map(u64::from)).unwrap_or(grant.seconds);
    let made = open(folder)?.invite(grant, invite.expires_in, out).map_err(|error| match error {
        Error::Pki(kemward_pki::Error::Exists { .. }) => {
            Failure::new(error).hint("choose another name for --out")
        }
        other => explain(folder, other),
    })?;

    let Summary { id, grant, .. } = &made;
    say(format_args!(
        "Invited account {id} to order {} certificates for {}, each valid for {}.",
        grant.role.name(),
        grant.names.join(", "),
        span(grant)
    ));
    if let State::Invited(until) = made.state {
        say(format_args!("  {}  secret; it makes one account, until {}", word(out), date(until)));
    }
    let names = Vec::from_iter(grant.names.iter().map(|name| word(name.as_ref()))).join(" ");
    say(format_args!(
        "\nNext, on the machine that needs the certificate, with the URL that `kemward ca serve` prints:\n  \
         kemward cert enroll URL {names} --ca {} --invite {} --out {}",
        word(&folder.dir.join("root.pem")),
        word(out),
        if grant.role == Role::Client { "client" } else { "server" }
    ));
    Ok(())
}

pub fn list(Accounts { folder, json }: Accounts) -> Result {
    let (accounts, damaged) = open(&folder)?.list()?;
    let text = match json {
        true => serde_json::to_string_pretty(&Vec::from_iter(accounts.iter().map(object)))? + "\n",
        false => {
            let heading = row(["ID", "STATE", "ROLE", "LIFETIME", "NAMES"]);
            accounts.iter().fold(heading, |table, account @ Summary { id, grant, .. }| {
                table + &row([id, state(account), grant.role.name(), &span(grant), &grant.names.join(", ")])
            })
        }
    };
    let written = std::io::stdout().write_all(text.as_bytes());
    damaged.iter().for_each(warn);
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn withdraw(Withdraw { folder, id, reason, keep_certificates }: Withdraw) -> Result {
    let (accounts, id) = (open(&folder)?, id.trim().to_ascii_lowercase());
    let withdrawn = accounts.withdraw(&id).map_err(|error| match error {
        Error::Setting(_) => {
            Failure::new(error).hint(format!("see `kemward ca accounts {}`", word(&folder.dir)))
        }
        other => explain(&folder, other),
    })?;
    say(format_args!("Withdrew {id} ({}).", withdrawn.grant.names.join(", ")));
    if keep_certificates {
        say("Its certificates stay valid until they expire.");
        return Ok(());
    }
    let revoked = accounts.revoke_certificates(&id, reason).map_err(|error| {
        Failure::new(error)
            .hint("some of its certificates may still be valid; mend the fault and run this again")
    })?;
    say(format_args!("Revoked {} of its certificates.", revoked.len()));
    if !revoked.is_empty() {
        say(
            "`kemward ca serve` lists them at /crl at once. A file from `kemward ca crl` must be written again.",
        );
    }
    Ok(())
}

fn row([id, state, role, lifetime, names]: [&str; 5]) -> String {
    format!("{id:32}  {state:11}  {role:6}  {lifetime:8}  {names}\n")
}

fn object(account: &Summary) -> serde_json::Value {
    json!({
        "id": account.id,
        "state": state(account),
        "names": account.grant.names,
        "role": account.grant.role.name(),
        "seconds": account.grant.seconds,
        "invited_at": date(account.invited),
        "expires": if let State::Invited(until) = account.state { Some(date(until)) } else { None },
        "contact": account.contact,
    })
}

fn span(grant: &Grant) -> String {
    match grant.seconds / lifetime(1).as_secs() {
        // The library would count months of 30.44 days.
        days @ 2.. if grant.seconds.is_multiple_of(lifetime(1).as_secs()) => format!("{days} days"),
        _ => humantime::format_duration(Duration::from_secs(grant.seconds)).to_string(),
    }
}

fn state(account: &Summary) -> &'static str {
    match account.state {
        State::Invited(_) => "invited",
        State::Expired => "expired",
        State::Active => "active",
        State::Deactivated => "deactivated",
        State::Withdrawn => "withdrawn",
        _ => "unknown",
    }
}
