use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::{column, desk};
use crate::support::{assert_mentions, assert_report};

#[test]
fn linked_folders_are_followed_and_each_file_counts_once() {
    let Some(desk) = desk() else { return };
    for folder in ["top/volume/..2026_01_01", "outside"] {
        fs::create_dir_all(desk.path(folder)).unwrap();
    }
    desk.write("top/volume/..2026_01_01/tls.key", desk.read("old.key"));
    desk.write("outside/web.pem", desk.read("old.pem"));
    for (link, target) in [
        ("top/volume/..data", "..2026_01_01"),
        ("top/volume/tls.key", "..data/tls.key"),
        ("top/a", "../outside"),
        ("top/b", "../outside"),
        ("outside/back", "../top"),
        ("top/up", ".."),
        ("top/itself", "itself"),
    ] {
        symlink(target, desk.path(link)).unwrap();
    }
    let found = desk.json("inspect top --json");
    assert_eq!(
        column(&found["files"], "path"),
        ["top/a/web.pem", "top/volume/tls.key", "top/itself", "top/up"]
    );
    let counts = json!({"not_quantum_safe": 2, "cannot_tell": 2, "repeats": 4});
    assert_report(&found, json!({"quantum_safe": false, "counts": counts}));
}

#[test]
fn whatever_was_not_judged_is_counted_and_is_no_all_clear() {
    let Some(desk) = desk() else { return };
    let odd = desk.path("top/odd");
    fs::create_dir(desk.path("top")).unwrap();
    assert_report(&desk.json("inspect top --json"), json!({"quantum_safe": null}));
    desk.write("top/new.pem", desk.read("new.pem"));
    assert_mentions(&desk.ok("inspect top"), &["Quantum-safe: yes"]);

    let with_unknown_block = desk.read("new.pem") + "-----BEGIN FUTURE-----\nAAAA\n-----END FUTURE-----\n";
    let cases: [(&str, &str, &dyn Fn()); 6] = [
        ("cannot_tell", "FUTURE is unknown", &|| fs::write(&odd, &with_unknown_block).unwrap()),
        ("unreadable", "1 unreadable", &|| symlink("gone", &odd).unwrap()),
        ("too_large", "1 too large", &|| fs::File::create(&odd).unwrap().set_len(5 << 20).unwrap()),
        ("special", "1 special", &|| drop(UnixListener::bind(&odd).unwrap())),
        ("unrelated", "1 not recognised", &|| fs::write(&odd, "ssh-keygen makes keys").unwrap()),
        ("cannot_tell", "1 cannot be told", &|| fs::write(&odd, &desk.read("old.pem")[..200]).unwrap()),
    ];
    for (count, words, make) in cases {
        make();
        let expected = json!({"quantum_safe": null, "counts": {count: 1, "quantum_safe": 1}});
        assert_report(&desk.json("inspect top --json"), expected);
        assert_mentions(&desk.ok("inspect top"), &[words, "Quantum-safe: cannot tell"]);
        fs::remove_file(&odd).unwrap();
    }
}
