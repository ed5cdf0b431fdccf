//! The header is current, and C programs build and run against it.

mod installed;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use kemward_crypto::{KeyAlgorithm, Secret};
use kemward_pki::ca::{Authority, Leaf, Options, Reason, Registry};
use kemward_pki::files::IfExists;
use kemward_testkit::{run, succeed};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn compile(source: &str, folder: &Path) -> PathBuf {
    let (program, this_test) = (folder.join("program"), env::current_exe().unwrap());
    let libraries = this_test.parent().unwrap().display();
    succeed(
        Command::new("cc")
            .current_dir(CRATE)
            .args([
                "-std=c11",
                "-Wall",
                "-Wextra",
                "-Werror",
                "-pedantic",
                "-Iinclude",
                source,
                "-lkemward_ffi",
            ])
            .args([format!("-L{libraries}"), format!("-Wl,-rpath,{libraries}")])
            .arg("-o")
            .arg(&program),
    );
    program
}

#[test]
fn the_header_is_the_generated_one() {
    let (path, mut generated) = (Path::new(CRATE).join("include/kemward.h"), Vec::new());
    let config = cbindgen::Config::from_root_or_default(CRATE);
    let builder = cbindgen::Builder::new().with_config(config).with_src(Path::new(CRATE).join("src/lib.rs"));
    builder.generate().unwrap().write(&mut generated);
    if env::var_os("KEMWARD_WRITE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(fs::read(path).unwrap() == generated, "run this test with KEMWARD_WRITE_HEADER=1");
}

#[test]
fn the_example_runs_and_refuses_a_server_under_another_root() {
    let folder = tempfile::tempdir().unwrap();
    let (at, options) = (|name| folder.path().join(name), Options::new(KeyAlgorithm::ML_DSA_65));
    let [authority, _] = ["ca", "other"].map(|name| Authority::init(at(name), &options).unwrap());
    authority
        .issue(&Leaf::server(["localhost"]))
        .unwrap()
        .save(at("chain.pem"), at("key.pem"), IfExists::Fail)
        .unwrap();
    let program = compile("examples/tour.c", folder.path());
    let tour = |roots| run(Command::new(&program).args([at(roots), at("chain.pem"), at("key.pem")]), b"");

    let said = tour("ca/root.pem");
    for part in [
        "secret agree",
        "3309 bytes of signature",
        "received: hello",
        r#""server_authentication":true"#,
        r#""verdict":"quantum-safe""#,
    ] {
        assert!(said.stdout.contains(part), "{said:?}");
    }
    let refused = tour("other/root.pem");
    assert!(refused.status.code() == Some(1) && !refused.stdout.contains("hello"), "{refused:?}");
}

#[test]
fn options_take_effect_or_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let authority = Authority::init(at("ca"), &Options::new(KeyAlgorithm::ML_DSA_87)).unwrap();
    for (name, leaf) in [
        ("server", Leaf::server(["localhost"])),
        ("app", Leaf::client(["app.example"])),
        ("old", Leaf::client(["old.example"])),
    ] {
        let (chain, key) = (at(&format!("{name}.pem")), at(&format!("{name}.key")));
        authority.issue(&leaf).unwrap().save(chain, key, IfExists::Fail).unwrap();
    }
    let registry = Registry::open(at("ca")).unwrap();
    for name in ["old", "server"] {
        registry.revoke(at(&format!("{name}.pem")), Reason::SUPERSEDED).unwrap();
        let (path, day) = (at(&format!("{name}.crl")), Duration::from_secs(86_400));
        registry.write_crls(path, day, &Secret::new(b"unused"), IfExists::Fail).unwrap();
    }
    succeed(Command::new(compile("tests/it/options.c", folder.path())).current_dir(folder.path()));
}

#[test]
fn careless_calls_end_in_a_status() {
    let folder = tempfile::tempdir().unwrap();
    succeed(&mut Command::new(compile("tests/it/misuse.c", folder.path())));
}
