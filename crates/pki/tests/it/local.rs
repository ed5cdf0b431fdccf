//! The authorities of a server that was given no certificate.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{fs, thread};

use kemward_crypto::{KeyAlgorithm, Secret};
use kemward_pki::ca::{self, Authority, Local, Options, Registry};
use kemward_pki::{CertificateDer, Trust, files};
use kemward_testkit::{Process, peers, run, succeed};
use tempfile::tempdir;

use crate::support::*;

const FOLDERS: [&str; 2] = ["ml-dsa-65", "p-256"];
const NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// Checks that each chain is good for each name and for a month, and returns the leaves.
#[track_caller]
fn leaves(local: &Local) -> Vec<CertificateDer<'static>> {
    let trust = Trust::load(&local.roots).unwrap();
    let verdicts: Vec<_> =
        local.credentials.iter().map(|one| (one.key().algorithm(), one.is_quantum_safe())).collect();
    assert_eq!(verdicts, [(KeyAlgorithm::ML_DSA_65, true), (KeyAlgorithm::P256, false)]);
    for credential in &local.credentials {
        for name in NAMES {
            assert!(
                verify(&trust, credential.chain(), name).unwrap().expires() > SystemTime::now() + 29 * DAY
            );
        }
    }
    local.credentials.iter().map(|credential| credential.chain()[0].clone()).collect()
}

/// Version 1 as release 0.1.0 wrote it, but with authorities that last for some 7,900 years.
fn copy_version_1(to: &Path) {
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/local-ca-1"), to);
}

fn files_with(folder: &Path, label: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = |path: PathBuf| match path.is_dir() {
        true => files_with(&path, label),
        false => Vec::from_iter(fs::read_to_string(&path).unwrap().contains(label).then_some(path)),
    };
    paths.flat_map(found).collect()
}

/// Checks that the only private keys in `dir` are those of the leaves.
#[track_caller]
fn assert_keeps_no_ca_key(dir: &Path, local: &Local) {
    for path in files_with(dir, "PRIVATE KEY") {
        let key = files::read_private_key(&path).unwrap();
        assert!(local.credentials.iter().any(|leaf| leaf.key().public_key() == key.public_key()), "{path:?}");
    }
}

#[test]
fn racing_and_later_callers_get_the_same_credentials() {
    let dir = tempdir().unwrap();
    copy_version_1(&dir.path().join("old"));
    for folder in ["new/local", "old"] {
        let call = || leaves(&ca::local(dir.path().join(folder)).unwrap());
        let results =
            thread::scope(|scope| [(); 4].map(|()| scope.spawn(call)).map(|racer| racer.join().unwrap()));
        assert_eq!(results.to_vec(), vec![call(); 4]);
    }
}

#[test]
fn restores_its_copies_but_does_not_replace_a_damaged_authority() {
    let dir = tempdir().unwrap();
    let first = leaves(&ca::local(&dir).unwrap());
    for copy in ["roots.pem", "p-256/root.pem", "p-256/localhost.pem", "p-256/localhost.key", "p-256/format"]
    {
        let before = fs::read(dir.path().join(copy)).unwrap();
        fs::remove_file(dir.path().join(copy)).unwrap();
        assert_eq!(leaves(&ca::local(&dir).unwrap()), first);
        assert_eq!(fs::read(dir.path().join(copy)).unwrap(), before);
    }
    let stock = dir.path().join("p-256/stock.pem");
    let whole = fs::read_to_string(&stock).unwrap();
    for length in [0, whole.rfind("-----BEGIN").unwrap(), whole.len() - 100] {
        fs::write(&stock, &whole[..length]).unwrap();
        assert_refused(ca::local(&dir), "stock.pem");
    }
    fs::write(dir.path().join("p-256/format"), "kemward-local-ca 3").unwrap();
    assert_refused(ca::local(&dir), "this Kemward reads");
}

#[test]
fn version_1_keeps_its_roots_and_loses_every_key() {
    let (dir, unused) = (tempdir().unwrap(), Secret::new(b"unused"));
    let (folder, options) = (dir.path().join("p-256"), Options::new(KeyAlgorithm::P256));
    // Whatever else a folder could hold: a replaced authority, retired keys, and what a kill left behind.
    Authority::init(&folder, &options).unwrap();
    Registry::open(&folder).unwrap().renew(None, None, &unused).unwrap();
    Authority::init(&folder, &options.force(true)).unwrap();
    copy_version_1(dir.path());
    Registry::open(&folder).unwrap().renew(None, Some(DAY), &unused).unwrap();
    for copy in ["renewal.key", ".kemward-Ab12Cd", "retired/.kemward-Ef34Gh"] {
        fs::copy(folder.join("root.key"), folder.join(copy)).unwrap();
    }
    // Someone took this one offline.
    fs::remove_file(dir.path().join("ml-dsa-65/root.key")).unwrap();

    let roots = fs::read(dir.path().join("roots.pem")).unwrap();
    let local = ca::local(&dir).unwrap();
    leaves(&local);
    assert_eq!(fs::read(&local.roots).unwrap(), roots);
    assert_keeps_no_ca_key(dir.path(), &local);
    assert_refused(Authority::open(&folder), "kemward-local-ca 2");
}

#[test]
fn an_expiring_authority_of_version_1_is_replaced_and_a_damaged_one_holds_up_no_other() {
    let dir = tempdir().unwrap();
    Authority::init(dir.path().join("p-256"), &Options::new(KeyAlgorithm::P256).lifetime(DAY)).unwrap();
    let local = ca::local(&dir).unwrap();
    leaves(&local);
    assert_keeps_no_ca_key(dir.path(), &local);

    let dir = tempdir().unwrap();
    copy_version_1(dir.path());
    fs::write(dir.path().join("ml-dsa-65/root.pem"), "").unwrap();
    assert_refused(ca::local(&dir), "root.pem");
    assert_eq!(FOLDERS.map(|folder| dir.path().join(folder).join("root.key").exists()), [true, false]);
}

#[test]
fn a_migration_that_was_cut_short_is_finished() {
    let done = tempdir().unwrap();
    copy_version_1(done.path());
    let expected = ca::local(&done).unwrap();
    // Each is written or deleted whole, in this order.
    let steps = ["stock.pem", "format", "root.key", "intermediate.key", "localhost.pem", "localhost.key"];
    for count in 1..=steps.len() {
        let dir = tempdir().unwrap();
        copy_version_1(dir.path());
        fs::copy(done.path().join("p-256/stock.pem"), dir.path().join("p-256/.kemward-Ab12Cd")).unwrap();
        for step in &steps[..count] {
            let [from, to] = [&done, &dir].map(|dir| dir.path().join("p-256").join(step));
            if from.exists() { fs::copy(from, to).map(drop) } else { fs::remove_file(to) }.unwrap();
        }
        let local = ca::local(&dir).unwrap();
        assert_eq!(leaves(&local)[1], leaves(&expected)[1]);
        assert_eq!(fs::read(&local.roots).unwrap(), fs::read(&expected.roots).unwrap());
        assert_keeps_no_ca_key(dir.path(), &local);
    }
}

/// How many certificates for other sites OpenSSL accepts, when each key in `ca` signs as each certificate there.
fn forgeries(mint: &Mint) -> usize {
    let found = |label| files_with(&mint.path("ca"), label);
    let all: String = found("CERTIFICATE").iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    mint.write("all.pem", all);
    mint.make("thief", "thief", &[P256]);
    let (mut signed, mut accepted) = (0, 0);
    for key in found("PRIVATE KEY") {
        for issuer in found("CERTIFICATE") {
            for (host, name) in [
                ("bank.example", "-subj /CN=a -addext subjectAltName=DNS:bank.example"),
                // No name constraint stops OpenSSL from accepting this one.
                ("www.bank.example", "-subj /CN=*.bank.example"),
            ] {
                let forge = format!("req -config /dev/null -x509 -key thief.key -out forged.pem {name}");
                let mut forge = mint.command(peers::openssl().unwrap(), &forge);
                if !run(forge.arg("-CA").arg(&issuer).arg("-CAkey").arg(&key), b"").status.success() {
                    break;
                }
                let verify = format!(
                    "verify -CAfile ca/roots.pem -untrusted all.pem -purpose sslserver -verify_hostname {host} forged.pem"
                );
                signed += 1;
                accepted += usize::from(
                    run(&mut mint.command(peers::openssl().unwrap(), &verify), b"").status.success(),
                );
            }
        }
    }
    assert!(signed >= 8, "{signed}");
    accepted
}

#[test]
fn no_key_on_disk_can_vouch_for_another_site() {
    let Some(mint) = Mint::new() else { return };
    copy_version_1(&mint.path("ca"));
    // Both names pass under each of the four CAs, and once more under the first in `roots.pem`.
    assert_eq!(forgeries(&mint), 10);
    ca::local(mint.path("ca")).unwrap();
    assert_eq!(forgeries(&mint), 0);
    fs::remove_dir_all(mint.path("ca")).unwrap();
    ca::local(mint.path("ca")).unwrap();
    assert_eq!(forgeries(&mint), 0);
}

#[test]
fn new_roots_and_intermediates_are_constrained() {
    let Some(mint) = Mint::new() else { return };
    copy_version_1(&mint.path("old"));
    let (old, new) = (ca::local(mint.path("old")).unwrap(), ca::local(mint.path("new")).unwrap());
    let intermediates = old.credentials.iter().chain(&new.credentials).map(|one| one.chain()[1].clone());
    for authority in intermediates.chain(files::read_certificates(&new.roots).unwrap()) {
        mint.write("authority", authority);
        let text = mint.openssl("x509 -in authority -noout -ext extendedKeyUsage,nameConstraints");
        assert_eq!(
            text.split_whitespace().collect::<Vec<_>>().join(" "),
            "X509v3 Extended Key Usage: TLS Web Server Authentication X509v3 Name Constraints: critical Permitted: \
             DNS:localhost IP:127.0.0.0/255.0.0.0 IP:0:0:0:0:0:0:0:1/FFFF:FFFF:FFFF:FFFF:FFFF:FFFF:FFFF:FFFF \
             email:localhost URI:localhost"
        );
    }
}

#[test]
fn curl_and_go_reach_each_name_under_old_and_new_roots() {
    let (Some(mint), Some(go)) = (Mint::new(), peers::go()) else { return };
    let mut build = mint.command(go, "build -buildvcs=false -o");
    succeed(
        build.arg(mint.path("goclient")).current_dir(peers::go_client_source()).env("GOTOOLCHAIN", "local"),
    );
    copy_version_1(&mint.path("old"));
    fs::copy(mint.path("old/roots.pem"), mint.path("installed.pem")).unwrap();
    for (dir, roots) in [("old", "installed.pem"), ("new", "new/roots.pem")] {
        ca::local(mint.path(dir)).unwrap();
        for folder in FOLDERS {
            let leaf = format!("{dir}/{folder}/localhost");
            let serve = format!(
                "s_server -accept 127.0.0.1:0 -www -cert {leaf}.pem -key {leaf}.key -cert_chain {leaf}.pem"
            );
            let server = Process::spawn(&mut mint.command(peers::openssl().unwrap(), &serve));
            let address = server.wait_for_address("ACCEPT ");
            let is_classical = folder == "p-256";
            for host in ["localhost", "127.0.0.1", "[::1]"] {
                let fetch = format!("-sS --cacert {roots} --connect-to ::{address} https://{host}/");
                for curl in peers::curl().into_iter().chain(peers::system_curl().filter(|_| is_classical)) {
                    assert!(succeed(&mut mint.command(curl, &fetch)).contains("TLSv1.3"));
                }
            }
            if is_classical {
                let mut client =
                    mint.command(Command::new(mint.path("goclient")), &format!("-ca {roots} {address}"));
                let finished = run(&mut client, b"GET / HTTP/1.0\r\n\r\n");
                assert!(finished.stderr.contains("signature=ECDSA-SHA256"), "{finished:#?}");
            }
        }
    }
}
