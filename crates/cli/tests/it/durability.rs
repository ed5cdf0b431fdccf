//! What every command promises of the files that it writes: they are on disk, keep their permissions, and
//! survive a kill. strace shows the system calls, and kills or fails the command at a chosen one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::PathBuf;
use std::process::Command;

use kemward_pki::Credential;
use kemward_testkit::{Finished, peers, run, skip};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::support::desk::Desk;
use crate::support::{MESSAGE, assert_fails_saying, assert_mentions};

const KEMWARD: &str = env!("CARGO_BIN_EXE_kemward");
const ACCESS_LIST: &str = "system.posix_acl_access";
/// The calls that change a folder or the disk. A `?` passes over one that the processor does not have.
const STEPS: [&str; 5] = ["fsync", "linkat", "?rename", "?renameat", "renameat2"];

fn desk() -> Option<Desk> {
    let desk = Desk::new()?;
    for line in [
        "key generate --algorithm hkem --out alice",
        "key generate --algorithm P-256 --out signer",
        "key generate --algorithm ticket --out tickets",
        "encrypt -r alice -o sealed message",
        "ca init ca --algorithm P-256",
    ] {
        desk.ok(line);
    }
    Some(desk)
}

/// Whether the command can make unnamed files. Without /proc it cannot, as on NFS or macOS.
#[derive(Clone, Copy, PartialEq)]
pub enum Staging {
    Unnamed,
    Named,
}

const WITHOUT_PROC: [&str; 5] = ["-rm", "sh", "-c", "mount -t tmpfs none /proc && exec \"$@\"", "sh"];

fn has_namespaces() -> Option<()> {
    let tried = Command::new("unshare").args(WITHOUT_PROC).arg("true").output();
    tried.is_ok_and(|output| output.status.success()).then_some(()).or_else(|| skip("it needs `unshare -rm`"))
}

fn traced(desk: &Desk, staging: Staging, options: &str, line: &str) -> Option<Finished> {
    let mut strace = desk.command(peers::strace()?, &format!("-f -y -qq -o trace {options}"));
    if staging == Staging::Named {
        strace.arg("unshare").args(WITHOUT_PROC);
    }
    Some(run(strace.arg(KEMWARD).args(line.split(' ')), b""))
}

/// Kills the command at each of its steps in turn, with `prepare` before each run and `check` after it.
pub fn kill_at_each_step(
    desk: &Desk,
    staging: Staging,
    line: &str,
    prepare: impl Fn(),
    check: impl Fn(),
) -> Option<()> {
    let mut kills = 0;
    for call in STEPS {
        for nth in 1..40 {
            prepare();
            let options = format!("-e trace={call} -e inject={call}:signal=KILL:when={nth}");
            let finished = traced(desk, staging, &options, line)?;
            check();
            if finished.status.code().is_some() {
                assert!(finished.status.success(), "{finished:#?}");
                break;
            }
            kills += 1;
        }
    }
    assert!(kills >= 3, "{line} was killed only {kills} times");
    Some(())
}

fn hidden(desk: &Desk) -> Vec<PathBuf> {
    let paths = fs::read_dir(desk.path("")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().as_encoded_bytes().starts_with(b".")).collect()
}

fn permissions(desk: &Desk, name: &str) -> (u32, u32, u32) {
    desk.path(name).metadata().map(|about| (about.uid(), about.gid(), about.mode() & 0o7777)).unwrap()
}

/// Only root can give the file away; for others it keeps its owner.
fn give_away(desk: &Desk, name: &str, mode: u32) -> (u32, u32, u32) {
    let _ = chown(desk.path(name), Some(1234), Some(5678));
    fs::set_permissions(desk.path(name), Permissions::from_mode(mode)).unwrap();
    permissions(desk, name)
}

/// A list, as Linux stores it, that lets the owner write and user 4321 read.
fn access_list() -> Vec<u8> {
    let entries =
        [(1_u16, 6_u16, u32::MAX), (2, 4, 4321), (4, 0, u32::MAX), (16, 4, u32::MAX), (32, 0, u32::MAX)];
    let encode = |(tag, rights, id): (u16, u16, u32)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    [vec![2, 0, 0, 0], entries.map(encode).concat()].concat()
}

fn access_list_of(desk: &Desk, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    getxattr(desk.path(name), ACCESS_LIST, &mut value[..]).ok().map(|len| value[..len].to_vec())
}

/// Each command, and the file that it writes last.
const WRITERS: [(&str, &str); 9] = [
    ("encrypt -r alice -o out.kw message", "out.kw"),
    ("decrypt -i alice -o out.txt sealed", "out.txt"),
    ("rewrap -i alice -r alice sealed", "sealed"),
    ("key rotate tickets", "tickets"),
    ("key generate --algorithm P-256 --force --out new.key", "new.key"),
    ("sign --key signer --out out.sig message", "out.sig"),
    ("ca issue ca web --force --out web", "web.pem"),
    ("ca crl ca --out out.crl", "out.crl"),
    // The missing roots end this one before it connects, and it reports that.
    ("connect 127.0.0.1:1 --ca absent --report out.json", "out.json"),
];

#[test]
fn a_file_is_synced_then_named_and_then_its_folder_is_synced() {
    let Some(desk) = desk() else { return };
    let folder = desk.path("").canonicalize().unwrap().display().to_string();
    // The first round makes the files, and the second replaces them.
    for (line, name) in [WRITERS, WRITERS].concat() {
        let options = format!("-z -e trace=write,{}", STEPS.join(","));
        let Some(_) = traced(&desk, Staging::Unnamed, &options, line) else { return };
        let trace = desk.read("trace");
        let calls: Vec<_> = trace.lines().collect();
        let last = |call: &str, part: &str| {
            let found = calls.iter().rposition(|line| line.contains(call) && line.contains(part));
            found.unwrap_or_else(|| panic!("{line}: no {call} of {part} in\n{trace}"))
        };
        let unnamed = format!("/#{}>", desk.path(name).metadata().unwrap().ino());
        let order = [
            last("write(", &unnamed),
            last("fsync(", &unnamed),
            last("(", &format!("\"{folder}/{name}\"")),
            last("fsync(", &format!("<{folder}>")),
        ];
        assert!(order.is_sorted(), "{line}: {order:?} in\n{trace}");
    }
}

#[test]
fn a_failure_to_sync_is_reported() {
    let Some(desk) = desk() else { return };
    let fail =
        |nth, line| traced(&desk, Staging::Unnamed, &format!("-e inject=fsync:error=EIO:when={nth}"), line);
    for (line, name) in &WRITERS[..6] {
        let before = fs::read(desk.path(name)).ok();
        let Some(of_file) = fail(1, line) else { return };
        assert_fails_saying(&of_file, &["cannot write", name, "Input/output error"]);
        assert_eq!(fs::read(desk.path(name)).ok(), before);
        let of_folder = fail(2, line).unwrap();
        assert_fails_saying(&of_folder, &["cannot sync the folder", "power cut"]);
        assert!(!of_folder.stderr.contains("unchanged"), "{of_folder:#?}");
    }
    assert!(hidden(&desk).is_empty());
}

#[test]
fn a_replaced_file_keeps_its_owner_group_mode_and_links() {
    let Some(desk) = desk() else { return };
    for (line, name) in WRITERS {
        desk.run(line);
        let target = format!("target-{name}");
        fs::rename(desk.path(name), desk.path(&target)).unwrap();
        symlink(&target, desk.path(name)).unwrap();
        let (before, inode) = (give_away(&desk, name, 0o640), desk.path(name).metadata().unwrap().ino());
        desk.run(line);
        assert_ne!(desk.path(&target).metadata().unwrap().ino(), inode, "{line}");
        assert!(permissions(&desk, name) == before && desk.path(name).is_symlink(), "{line}");
    }
    symlink("not-yet", desk.path("dangling")).unwrap();
    desk.ok("decrypt -i alice -o dangling sealed");
    assert_eq!(desk.read("not-yet"), MESSAGE);
}

#[test]
fn an_access_list_is_kept_and_a_folders_default_adds_no_reader() {
    let Some(desk) = desk() else { return };
    if setxattr(desk.path("tickets"), ACCESS_LIST, &access_list(), XattrFlags::empty()).is_err() {
        return skip("the file system has no access control lists").unwrap_or_default();
    }
    setxattr(desk.path(""), "system.posix_acl_default", &access_list(), XattrFlags::empty()).unwrap();
    let before = give_away(&desk, "signer", 0o640);
    desk.ok("key rotate tickets");
    desk.ok("key generate --algorithm P-256 --force --out signer");
    assert_eq!(access_list_of(&desk, "tickets"), Some(access_list()));
    assert_eq!((access_list_of(&desk, "signer"), permissions(&desk, "signer")), (None, before));
}

#[test]
fn a_new_secret_is_not_opened_to_everyone_or_handed_to_a_stranger() {
    let Some(desk) = desk() else { return };
    let (owner, group, _) = give_away(&desk, "signer", 0o644);
    desk.ok("key generate --algorithm P-256 --force --out signer");
    assert_eq!(permissions(&desk, "signer"), (owner, group, 0o600));

    // A server may be reading its ticket keys by that very permission.
    let before = give_away(&desk, "tickets", 0o644);
    assert_mentions(&desk.run("key rotate tickets").stderr, &["open to every user", "Rotated"]);
    assert_eq!(permissions(&desk, "tickets"), before);

    fs::create_dir(desk.path("tmp")).unwrap();
    fs::set_permissions(desk.path("tmp"), Permissions::from_mode(0o1777)).unwrap();
    desk.write("tmp/planted", "");
    give_away(&desk, "tmp/planted", 0o600);
    desk.ok("decrypt -i alice -o tmp/planted sealed");
    assert_eq!(permissions(&desk, "tmp/planted"), permissions(&desk, "alice"));
}

#[test]
fn permissions_come_before_contents_and_a_group_that_cannot_be_kept_is_an_error() {
    let Some(desk) = desk() else { return };
    if give_away(&desk, "tickets", 0o640).0 != 1234 {
        return skip("only root can give a file away").unwrap_or_default();
    }
    let Some(_) = traced(&desk, Staging::Unnamed, "", "key rotate tickets") else { return };
    let trace = desk.read("trace");
    let order =
        ["O_TMPFILE, 0600", "fchown(", "fchmod(", "(deleted), \"-----BEGIN"].map(|part| trace.find(part));
    assert!(order[0].is_some() && order.is_sorted(), "{order:?} in\n{trace}");

    let before = desk.bytes("tickets");
    for (nth, what) in [(1, "its group cannot be kept"), (2, "its owner cannot be kept")] {
        let options = format!("-e inject=fchown:error=EPERM:when={nth}");
        assert_fails_saying(
            &traced(&desk, Staging::Unnamed, &options, "key rotate tickets").unwrap(),
            &[what],
        );
    }
    assert_eq!(desk.bytes("tickets"), before);
}

#[test]
fn a_kill_leaves_no_copy_of_a_new_file_and_the_next_run_removes_any_other() {
    let Some(desk) = desk() else { return };
    let decrypt = "decrypt -i alice -o out sealed";
    let clear = || drop(fs::remove_file(desk.path("out")));
    kill_at_each_step(&desk, Staging::Unnamed, decrypt, clear, || assert!(hidden(&desk).is_empty()));

    for staging in [Some(Staging::Unnamed), has_namespaces().map(|()| Staging::Named)].into_iter().flatten() {
        kill_at_each_step(
            &desk,
            staging,
            decrypt,
            || desk.write("out", "old"),
            || {
                assert!(["old", MESSAGE].contains(&desk.read("out").as_str()));
                desk.ok(decrypt);
                assert!(hidden(&desk).is_empty());
            },
        );
        let generate = "key generate --algorithm P-256 --out signer";
        kill_at_each_step(
            &desk,
            staging,
            &format!("{generate} --force"),
            || (),
            || {
                assert_fails_saying(&desk.run(generate), &["already exists"]);
                assert!(hidden(&desk).is_empty());
            },
        );
    }
}

#[test]
fn the_next_run_mends_a_pair_that_a_kill_split() {
    let Some(desk) = desk() else { return };
    let issue = "ca issue ca web --out web";
    let load = || Credential::load(desk.path("web.pem"), desk.path("web.key"));
    for staging in [Some(Staging::Unnamed), has_namespaces().map(|()| Staging::Named)].into_iter().flatten() {
        let mend = || {
            let next = desk.run(issue);
            assert!(next.status.success() || next.stderr.contains("already exists"), "{next:#?}");
            load().unwrap();
            assert!(hidden(&desk).is_empty());
        };
        let clear =
            || ["web.pem", "web.key"].into_iter().for_each(|name| drop(fs::remove_file(desk.path(name))));
        kill_at_each_step(&desk, staging, issue, clear, mend);

        let (splits, copies) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
        let killed = kill_at_each_step(
            &desk,
            staging,
            &format!("{issue} --force"),
            || (),
            || {
                let is_key = |path: &PathBuf| fs::read_to_string(path).unwrap().contains("PRIVATE KEY");
                splits.update(|count| count + u32::from(load().is_err()));
                copies.update(|count| count + u32::from(hidden(&desk).iter().any(is_key)));
                mend();
            },
        );
        // One kill falls between the two renames, and one between the key's link and its rename.
        assert!(killed.is_none() || splits.get() == 1, "{splits:?}");
        assert!(staging == Staging::Named || copies.get() <= 1, "{copies:?}");
    }
}

#[test]
fn a_chain_that_cannot_take_its_place_brings_the_old_key_back() {
    let Some(desk) = desk() else { return };
    desk.ok("ca issue ca web --out web");
    let before = ["web.pem", "web.key"].map(|name| desk.bytes(name));
    let options = "-e inject=?rename,?renameat,renameat2:error=EBUSY:when=2";
    let Some(failed) = traced(&desk, Staging::Unnamed, options, "ca issue ca web --force --out web") else {
        return;
    };
    assert_fails_saying(&failed, &["cannot write web.pem"]);
    assert!(["web.pem", "web.key"].map(|name| desk.bytes(name)) == before && hidden(&desk).is_empty());
}

#[test]
fn the_next_command_removes_the_key_of_a_renewal_that_never_took_effect() {
    let Some(desk) = desk() else { return };
    kill_at_each_step(
        &desk,
        Staging::Unnamed,
        "ca renew ca",
        || (),
        || {
            desk.ok("ca issue ca web --force --out web");
            desk.ok("cert verify web.pem --ca ca/root.pem");
            assert!(!desk.path("ca/renewal.key").exists());
        },
    );
}

#[test]
fn a_report_to_an_open_descriptor_does_not_replace_its_file() {
    let Some(desk) = Desk::new() else { return };
    let file = fs::File::create(desk.path("log")).unwrap();
    let mut connect = desk.kemward("connect 127.0.0.1:1 --ca absent --report /dev/stdout");
    connect.stdout(file.try_clone().unwrap()).output().unwrap();
    assert_eq!(file.metadata().unwrap().nlink(), 1);
    assert_mentions(&desk.read("log"), &["outcome"]);
}
