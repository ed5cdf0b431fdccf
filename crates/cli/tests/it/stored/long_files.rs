//! Files long enough to have space reserved and to be written by a second thread. strace fails chosen calls.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use kemward_testkit::{Finished, peers, run, skip};

use super::{names, shell};
use crate::support::desk::Desk;
use crate::support::{MESSAGE, assert_fails_saying};

const MIB: usize = 1 << 20;
const KEMWARD: &str = env!("CARGO_BIN_EXE_kemward");
const COMMANDS: [&str; 2] = ["encrypt -r alice -o message plain", "decrypt -i alice -o message sealed"];

/// No two blocks are alike, so one that is lost or out of order shows.
fn contents(len: usize) -> Vec<u8> {
    let mut contents = vec![0; len];
    kemward_crypto::random::fill(&mut contents).unwrap();
    contents
}

fn desk() -> Option<Desk> {
    let desk = super::desk()?;
    desk.write("plain", contents(9 * MIB + 5));
    desk.ok("encrypt -r alice -o sealed plain");
    desk.write("trace", "");
    Some(desk)
}

fn strace(desk: &Desk, options: &str, line: &str) -> Option<Command> {
    let mut strace = desk.command(peers::strace()?, &format!("-f -qq -o trace {options}"));
    strace.arg(KEMWARD).args(line.split(' '));
    Some(strace)
}

fn traced(desk: &Desk, options: &str, line: &str) -> Option<Finished> {
    Some(run(&mut strace(desk, options, line)?, b""))
}

#[test]
fn every_length_comes_back_from_a_file_or_a_pipe() {
    let Some(desk) = super::desk() else { return };
    for len in [0, MIB / 2 - 1, MIB / 2, MIB / 2 + 1, MIB, 9 * MIB + 5] {
        desk.write("plain", contents(len));
        let script =
            "$K encrypt -r alice -o a plain && cat a | $K decrypt -i alice -o b && cmp plain b && rm a b &&
            cat plain | $K encrypt -r alice -o a && $K decrypt -i alice -o b a && cmp plain b && rm a b";
        let finished = shell(&desk, script);
        assert!(finished.status.success(), "{len}: {finished:#?}");
    }
}

#[test]
fn it_works_without_reserved_space_and_without_a_thread() {
    let Some(desk) = desk() else { return };
    for fault in ["fallocate:error=EOPNOTSUPP", "fallocate:error=ENOSPC", "clone,?clone3:error=EAGAIN"] {
        for line in ["encrypt -r alice -o a plain", "decrypt -i alice -o b a"] {
            let Some(finished) = traced(&desk, &format!("-e inject={fault}"), line) else { return };
            assert!(finished.status.success(), "{fault}: {finished:#?}");
            assert!(desk.read("trace").contains("INJECTED"), "{fault}");
        }
        assert!(desk.bytes("b") == desk.bytes("plain"), "{fault}");
    }
}

#[test]
fn one_failed_write_early_or_late_is_reported_and_the_old_file_stays() {
    let Some(desk) = desk() else { return };
    let before = names(&desk);
    // The eighteenth block is the second thread's last.
    for (line, nth) in COMMANDS.into_iter().flat_map(|line| [(line, 9), (line, 18)]) {
        let options = format!("-e trace=write -e inject=write:error=EIO:when={nth}");
        let Some(failed) = traced(&desk, &options, line) else { return };
        assert_fails_saying(&failed, &["cannot write message", "Input/output error"]);
        assert_eq!((&names(&desk), desk.read("message").as_str()), (&before, MESSAGE));
    }
}

#[test]
fn a_full_disk_or_damage_leaves_only_the_old_file() {
    let Some(desk) = desk() else { return };
    if !shell(&desk, "mkdir small && unshare -rm mount -t tmpfs none small").status.success() {
        return skip("it needs `unshare -rm`").unwrap_or_default();
    }
    desk.write("cut", &desk.bytes("sealed")[..3 * MIB]);
    for (line, cause) in [
        ("encrypt -r alice plain", "no space"),
        ("decrypt -i alice sealed", "no space"),
        ("decrypt -i alice cut", "cut short"),
    ] {
        // Without /proc the unfinished file has a name, which must go too.
        let script = format!(
            "unshare -rm sh -c 'mount -t tmpfs none /proc && mount -t tmpfs -o size=4m none small &&
            echo old >small/out && $K {line} -o small/out; status=$?; (ls -A small; cat small/out) >left; exit $status'"
        );
        assert_fails_saying(&shell(&desk, &script), &[cause]);
        assert_eq!(desk.read("left"), "out\nold\n");
    }
}

#[test]
fn decrypt_reserves_no_more_than_its_input_and_little_ahead_of_what_has_opened() {
    let Some(desk) = desk() else { return };
    let reserved = || {
        let trace = desk.read("trace");
        let len = |call: &str| call.rsplit(", ").next()?.split([')', ' ']).next()?.parse::<u64>().ok();
        trace.lines().filter(|call| call.contains("fallocate(")).map(|call| len(call).unwrap()).sum::<u64>()
    };
    let Some(_) = traced(&desk, "-e trace=fallocate", COMMANDS[1]) else { return };
    assert!((1..=desk.bytes("sealed").len() as u64).contains(&reserved()));

    File::options().write(true).open(desk.path("sealed")).unwrap().set_len(1 << 34).unwrap();
    assert_fails_saying(&traced(&desk, "-e trace=fallocate", COMMANDS[1]).unwrap(), &["damaged"]);
    assert!(reserved() <= 64 << 20 && desk.bytes("message") == desk.bytes("plain"));
}

#[test]
fn an_input_that_grows_or_shrinks_is_read_to_its_end_and_no_space_stays_reserved() {
    let Some(desk) = desk() else { return };
    for len in [20 * MIB, 6 * MIB] {
        desk.write("trace", "");
        // While the first reservation is held up, reading can get no further than the spare blocks.
        let options = "-e trace=fallocate -e inject=fallocate:delay_enter=1s:when=1";
        let Some(mut strace) = strace(&desk, options, COMMANDS[0]) else { return };
        let (mut child, start) = (strace.stdin(Stdio::null()).spawn().unwrap(), Instant::now());
        while !desk.read("trace").contains("fallocate(") && start.elapsed() < Duration::from_secs(20) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let plain = File::options().write(true).open(desk.path("plain")).unwrap();
        plain.set_len(len as u64).and_then(|()| plain.write_all_at(b"end", len as u64 - 3)).unwrap();
        assert!(child.wait().unwrap().success());
        let about = fs::metadata(desk.path("message")).unwrap();
        assert!(about.blocks() * 512 < about.len() + MIB as u64, "{about:?}");
        desk.ok("decrypt -i alice -o opened message");
        assert!(desk.bytes("opened") == desk.bytes("plain"), "{len}");
    }
}
