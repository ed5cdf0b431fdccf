//! The files that the Debian package installs are enough to build a client.

use std::process::Command;
use std::{env, fs};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::IfExists;
use kemward_testkit::{peers, run, succeed};

use crate::CRATE;

#[test]
fn a_client_built_with_pkg_config_fetches_from_openssl_and_refuses_a_classical_or_unknown_server() {
    let Some(mut pkg_config) = peers::patchelf().and_then(|_| peers::pkg_config()) else { return };
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let built = env::current_exe().unwrap().with_file_name("libkemward_ffi.so");
    succeed(Command::new(format!("{CRATE}/../../scripts/install-c")).arg(built).arg(at("usr")));
    let wanted = format!("kemward = {}", env!("CARGO_PKG_VERSION"));
    let flags = succeed(
        pkg_config.env("PKG_CONFIG_LIBDIR", at("usr/lib/pkgconfig")).args(["--cflags", "--libs", &wanted]),
    );
    let mut cc = Command::new("cc");
    cc.args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-pedantic", &format!("{CRATE}/examples/fetch.c")]);
    succeed(cc.args(flags.split_whitespace()).arg("-o").arg(at("fetch")));
    // From here on, the program can find the library only by its SONAME.
    fs::remove_file(at("usr/lib/libkemward.so")).unwrap();
    assert!(at("usr/lib/libkemward.so.0").is_file());

    let options = Options::new(KeyAlgorithm::ML_DSA_65);
    let [authority, _] = ["ca", "other"].map(|name| Authority::init(at(name), &options).unwrap());
    authority.issue_to(&Leaf::server(["127.0.0.1"]), at("web.pem"), at("web.key"), IfExists::Fail).unwrap();
    let fetch = |roots, group| {
        let (_server, address) = peers::openssl_www(&at("web.pem"), &at("web.key"), group)?;
        let mut fetch = Command::new(at("fetch"));
        fetch.env("LD_LIBRARY_PATH", at("usr/lib")).arg(at(roots));
        Some(run(fetch.args(["127.0.0.1", &address.port().to_string()]), b""))
    };

    let Some(fetched) = fetch("ca/root.pem", "X25519MLKEM768") else { return };
    assert!(fetched.status.success() && fetched.stdout.contains("</HTML>"), "{fetched:?}");
    assert!(fetched.stderr.contains(r#""verdict":"quantum-safe""#), "{fetched:?}");
    for (roots, group, cause) in
        [("ca/root.pem", "X25519", "key exchange"), ("other/root.pem", "X25519MLKEM768", "root")]
    {
        let refused = fetch(roots, group).unwrap();
        assert!(refused.status.code() == Some(1) && refused.stdout.is_empty(), "{refused:?}");
        assert!(refused.stderr.contains(cause), "{refused:?}");
    }
}
