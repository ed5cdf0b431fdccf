//! A folder as `--ca` or `--client-ca`.

use std::fs;
use std::os::unix::fs::symlink;

use kemward_testkit::{peers, succeed};

use crate::support::chains::Chain;
use crate::support::{Scene, assert_fails_saying, assert_mentions};

#[test]
fn roots_and_hashed_links_count_and_backups_hidden_files_and_subfolders_do_not() {
    let (scene, Some(openssl)) = (Scene::new(), peers::openssl()) else { return };
    let (chain, other) = (scene.chain("P-256"), scene.chain("P-256"));
    let server = scene.serve_echo(&chain, "");
    fs::create_dir_all(scene.path("roots/old")).unwrap();
    assert_fails_saying(&scene.connect(server.address, "--ca roots").0, &["roots", "*.pem"]);
    scene.write("roots/other.crt", scene.read(&other.root));
    scene.write("roots/README", "Ask before you add a root.");
    succeed(
        &mut scene
            .command(openssl, "genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048 -out roots/dh.pem"),
    );
    for name in ["root.pem.bak", "root.pem~", ".root.pem", "old/root.pem"] {
        scene.write(&format!("roots/{name}"), scene.read(&chain.root));
    }
    symlink("gone.pem", scene.path("roots/0123abcd.0")).unwrap();
    assert_fails_saying(&scene.connect(server.address, "--ca roots").0, &["not a trusted root"]);

    symlink(scene.path(&chain.root), scene.path("roots/9d66eef0.0")).unwrap();
    scene.echo(server.address, "--ca roots");
    let probed = scene.run(&format!("probe {} --ca roots --json", server.address));
    assert_mentions(&probed.stdout.replace(' ', ""), &[r#""trusted":true"#]);

    scene.write("roots/half.pem", &scene.read(&other.root)[..200]);
    assert_fails_saying(&scene.connect(server.address, "--ca roots").0, &["half.pem"]);
}

#[test]
fn a_folder_of_a_ca_or_of_a_peer_is_refused() {
    let scene = Scene::new();
    let authority = scene.authority("--algorithm P-256");
    let chain = scene.issue(&authority, "localhost");
    let check = |folder: &str| scene.run(&format!("serve --check {} --client-ca {folder}", chain.present()));
    assert_fails_saying(&check(&authority), &["private key", "root.pem"]);

    fs::create_dir(scene.path("peers")).unwrap();
    scene.write("peers/ca.crt", scene.read(&chain.root));
    assert!(check("peers").status.success());
    scene.write("peers/privkey.pem", scene.read(&chain.key));
    assert_fails_saying(&check("peers"), &["privkey.pem", "private key"]);
    fs::remove_file(scene.path("peers/privkey.pem")).unwrap();
    scene.write("peers/tls.crt", scene.read(&chain.certificates));
    assert_fails_saying(&check("peers"), &["tls.crt holds", "a peer's own certificate"]);
}

#[test]
fn a_kubernetes_volume_is_reloaded_when_a_root_comes_or_goes() {
    let scene = Scene::new();
    let (chain, alice, bob) =
        (scene.chain("P-256"), scene.client_chain("P-256"), scene.client_chain("P-256"));
    // The links beside `..data` are left as they were, as they are for a moment in a real volume.
    let publish = |version: &str, clients: &[&Chain]| {
        fs::create_dir_all(scene.path(&format!("volume/{version}"))).unwrap();
        for (number, client) in clients.iter().enumerate() {
            scene.write(&format!("volume/{version}/{number}.crt"), scene.read(&client.root));
        }
        symlink(version, scene.path("volume/..data_tmp")).unwrap();
        fs::rename(scene.path("volume/..data_tmp"), scene.path("volume/..data")).unwrap();
    };
    publish("..1", &[&alice]);
    symlink("..data/0.crt", scene.path("volume/0.crt")).unwrap();
    let server = scene.serve_echo(&chain, "--client-ca volume");
    let admitted = || {
        [&alice, &bob].map(|own| {
            scene.connect(server.address, &format!("{} {}", chain.trust(), own.present())).0.status.success()
        })
    };
    assert_eq!(admitted(), [true, false]);
    server.reloaded("volume", "ok", || publish("..2", &[&alice, &bob]));
    assert_eq!(admitted(), [true, true]);
    server.reloaded("volume", "ok", || fs::remove_file(scene.path("volume/..2/0.crt")).unwrap());
    assert_eq!(admitted(), [false, true]);
}
