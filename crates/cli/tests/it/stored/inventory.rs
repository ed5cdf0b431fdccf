use serde_json::json;

use super::{desk, shell};
use crate::support::{assert_mentions, assert_report};

#[test]
fn a_folder_lists_what_is_not_quantum_safe() {
    let Some(desk) = desk().filter(|_| kemward_testkit::peers::age_keygen().is_some()) else { return };
    kemward_testkit::succeed(&mut desk.command(kemward_testkit::peers::age_keygen().unwrap(), "-o age.txt"));
    let made = shell(
        &desk,
        "set -e; mkdir -p deep/er; ln -s .. deep/loop; mkfifo deep/pipe; head -c 5000000 /dev/zero >large
         $K key generate --algorithm P-256 --out $'deep/er/web\\e.key'
         $K encrypt -r age.txt -o deep/old.age plain
         $K encrypt -r alice.pub -o deep/new.kw large
         head -c 100 deep/new.kw >deep/cut.kw",
    );
    assert!(made.status.success(), "{made:?}");
    let inventory = desk.json("inspect . --json");
    let counts =
        json!({"not_quantum_safe": 3, "cannot_tell": 3, "quantum_safe": 5, "unrelated": 2, "repeats": 1});
    assert_report(&inventory, json!({"counts": counts}));
    let paths: Vec<_> = inventory["files"].as_array().unwrap().iter().map(|file| &file["path"]).collect();
    assert_eq!(paths[..4], ["./age.txt", "./deep/er/web\x1b.key", "./deep/old.age", "./deep/cut.kw"]);

    let text = desk.ok("inspect .");
    assert_mentions(
        &text,
        &["old.age (encrypted file)", "P-256, which is classical", "ends inside its header"],
    );
    assert!(!text.contains('\x1b'));
}
