use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use kemward_testkit::Process;

use super::{contents, desk, mode, names, shell};
use crate::support::desk::assert_misused;
use crate::support::{assert_fails_saying, assert_mentions};

const HEADER_LEN: usize = 49 + 1193 + 40;

#[test]
fn files_move_with_their_permissions_and_one_that_cannot_stops_no_other() {
    let Some(desk) = desk() else { return };
    for (name, recipient) in [("first", "alice"), ("foreign", "bob"), ("last", "alice")] {
        desk.ok(&format!("encrypt -r {recipient}.pub -o {name} plain"));
    }
    fs::set_permissions(desk.path("first"), Permissions::from_mode(0o440)).unwrap();
    // Only root can give a file away.
    let _ = std::os::unix::fs::chown(desk.path("first"), Some(1234), Some(5678));
    let owner = || desk.path("first").metadata().map(|about| (about.uid(), about.gid())).unwrap();
    std::os::unix::fs::symlink("last", desk.path("link")).unwrap();
    let (old, foreign, old_owner) = (desk.bytes("first"), desk.bytes("foreign"), owner());

    let finished = desk.run("rewrap -i alice -r bob.pub --header-only first foreign plain link last");
    assert_fails_saying(
        &finished,
        &["foreign: it was not encrypted", "Rewrapped 2 files", "old copy of a header", "2 of 4"],
    );
    assert!(desk.bytes("first")[HEADER_LEN..] == old[HEADER_LEN..] && desk.bytes("foreign") == foreign);
    assert!(mode(&desk, "first") == 0o440 && owner() == old_owner && desk.path("link").is_symlink());
    for name in ["first", "last"] {
        assert!(desk.raw(&format!("decrypt -i bob {name}")) == contents());
        assert_fails_saying(&desk.run(&format!("decrypt -i alice {name}")), &["not encrypted to any"]);
    }
}

#[test]
fn a_new_data_key_is_the_default_and_the_only_way_for_age() {
    let Some(desk) = desk() else { return };
    desk.ok("key generate --algorithm age --out age");
    desk.ok("encrypt -r age -o theirs plain");
    desk.ok("encrypt -r alice.pub -o ours plain");
    let old = desk.bytes("ours");
    desk.write("cut", &old[..100_000]);
    assert_fails_saying(
        &desk.run("rewrap -i age -r bob.pub --header-only theirs"),
        &["age file", "--header-only"],
    );
    assert_fails_saying(&desk.run("rewrap -i alice -r age --header-only ours"), &["--header-only"]);
    assert_misused(
        &desk.run("rewrap -i alice -r bob.pub --header-only --reencrypt ours"),
        "cannot be used with",
    );
    assert_fails_saying(&desk.run("rewrap -i alice -r bob.pub ."), &["is a folder", "find"]);

    let finished = desk.run("rewrap -i age -i alice -r bob.pub theirs ours cut");
    assert_fails_saying(
        &finished,
        &["Rewrapped 2 files under new data keys", "cut: it is damaged", "unchanged"],
    );
    assert!(desk.bytes("cut") == old[..100_000]);
    assert!(["theirs", "ours"].iter().all(|name| desk.raw(&format!("decrypt -i bob {name}")) == contents()));
    desk.write("spliced", [&old[..HEADER_LEN], &desk.bytes("ours")[HEADER_LEN..]].concat());
    assert_fails_saying(&desk.run("decrypt -i alice spliced"), &["damaged"]);

    desk.ok("rewrap -i bob -r age --reencrypt ours");
    assert!(desk.raw("decrypt -i age ours") == contents());
}

#[test]
fn a_full_disk_or_a_kill_leaves_each_file_whole() {
    let Some(desk) = desk() else { return };
    let (sealed, files) = (desk.raw("encrypt -r alice.pub plain"), ["a", "b", "c", "d", "e", "f"]);
    for name in files {
        desk.write(name, &sealed);
        fs::set_permissions(desk.path(name), Permissions::from_mode(0o640)).unwrap();
    }
    let before = names(&desk);
    let full = shell(&desk, "trap '' XFSZ; ulimit -f 100; $K rewrap -i alice -r bob.pub a");
    assert_mentions(&full.stderr, &["cannot write a", "unchanged"]);
    assert!(desk.bytes("a") == sealed && names(&desk) == before);

    for round in 0..20 {
        let to = ["bob", "alice"][round % 2];
        let process = Process::spawn(
            &mut desk
                .kemward(&format!("rewrap -i alice -i bob -r {to}.pub --header-only {}", files.join(" "))),
        );
        let first = desk.bytes("a");
        kemward_testkit::eventually(|| {
            (desk.bytes("a") != first || !process.stderr().is_empty()).then_some(())
        });
        std::thread::sleep(Duration::from_micros(300 * round as u64));
        drop(process);
        for name in files {
            assert!(desk.bytes(name)[HEADER_LEN..] == sealed[HEADER_LEN..] && mode(&desk, name) == 0o640);
        }
    }
    assert!(files.iter().all(|name| desk.raw(&format!("decrypt -i alice -i bob {name}")) == contents()));
}
