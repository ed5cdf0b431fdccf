//! The `openssl` command as the peer.

use std::path::Path;
use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_testkit::peers;
use tempfile::TempDir;

use super::{Start, repeat};
use crate::rows::Workload;
use crate::setup::{NAME, Setup, Side};
use crate::{Result, clock};

fn run(folder: &Path, arguments: &str) -> Result<String> {
    let mut command = peers::openssl().ok_or("OpenSSL 3.6 is missing; scripts/test installs it")?;
    let output = command.current_dir(folder).args(arguments.split_whitespace()).output()?;
    if !output.status.success() {
        return Err(format!("openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// `openssl speed` times key generation and then the algorithm's two operations. `column` picks one.
pub fn speed(
    setup: &Setup,
    side: Side,
    ours: Start,
    algorithm: KeyAlgorithm,
    column: usize,
) -> Result<Workload> {
    if side == Side::Kemward {
        return ours(setup, side);
    }
    Ok(Box::new(move |count| {
        let report = run(Path::new("."), &format!("speed -mr -seconds 1 {algorithm}"))?;
        // The line is "+F9:index:rate:rate:rate", in operations per second of user CPU time.
        let rate = report
            .lines()
            .find(|line| line.starts_with("+F"))
            .and_then(|line| line.split(':').nth(2 + column));
        let rate: f64 = rate.ok_or_else(|| format!("openssl speed gave no rate: {report}"))?.parse()?;
        Ok(Duration::try_from_secs_f64(count as f64 / rate)?)
    }))
}

/// Makes a root, an intermediate and a leaf, each with a new key, and validates the chain.
pub fn hierarchy(setup: &Setup, side: Side) -> Result<Workload> {
    let algorithm = setup.credential.key().algorithm();
    if side == Side::Kemward {
        return repeat(move || {
            let authority = Authority::generate(&Options::new(algorithm).root_algorithm(algorithm))?;
            let chain = authority.issue(&Leaf::server([NAME]).algorithm(algorithm))?.chain().to_vec();
            Ok(authority.trust().verify_server(chain, &NAME.try_into()?, SystemTime::now())?)
        });
    }
    // The fewest commands that do it: each `req` makes a key and has it certified.
    let tier = |name: &str, rest: &str| {
        format!(
            "req -x509 -newkey {algorithm} -noenc -keyout {name}.key -out {name}.pem -subj /CN={name} {rest}"
        )
    };
    let authority = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign,cRLSign";
    let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{NAME}");
    let steps = [
        tier("root", authority),
        tier("middle", &format!("-CA root.pem -CAkey root.key {authority}")),
        tier("leaf", &format!("-CA middle.pem -CAkey middle.key {leaf}")),
        format!("verify -trusted root.pem -untrusted middle.pem -verify_hostname {NAME} leaf.pem"),
    ];
    let folder = TempDir::new()?;
    run(folder.path(), "version")?;
    Ok(Box::new(move |count| {
        let start = clock::of_children()?;
        for step in steps.iter().cycle().take(count * steps.len()) {
            run(folder.path(), step)?;
        }
        Ok(clock::of_children()? - start)
    }))
}
