//! No key of the reserve is used twice, unless both ends are restored, and then it never passes for a live key.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use kemward_crypto::Secret;
use kemward_qkd::Purpose::{Pad, Reserve, Traffic};
use kemward_qkd::{Config, Keys, Pool};
use kemward_testkit::{Process, eventually};

use crate::support::{End, Link, PATIENT, agree, refused};

fn table(side: &str, settings: &str) -> String {
    format!("[reserve]\ndir = '{side}-reserve'\nkey_file = '{side}-reserve.key'\n{settings}")
}

fn open(link: &Link, side: &str) -> End {
    link.end(side, "", &table(side, "keys = 10"))
}

/// Both ends with ten keys in reserve, and the key managers down.
fn in_an_outage() -> (Link, End, End) {
    let link = Link::new();
    let (client, server) = (open(&link, "client"), open(&link, "server"));
    while client.peer.wants_reserve() {
        let drawn = client.draw(Reserve).unwrap();
        assert!(!client.peer.wants_reserve());
        server.keep(server.fetch(Reserve, &drawn.ids).unwrap()).unwrap();
        client.keep(drawn).unwrap();
    }
    // Live keys come first.
    agree(&client, &server, Traffic);
    assert_eq!([held(&client), held(&server)], [10, 10]);
    link.inject("outage = true");
    (link, client, server)
}

fn held(end: &End) -> usize {
    end.pool.status()[0].reserve.as_ref().unwrap().keys
}

fn file(link: &Link, side: &str) -> PathBuf {
    let mut folders = fs::read_dir(link.path(&format!("{side}-reserve"))).unwrap();
    folders.next().unwrap().unwrap().path().join("keys")
}

/// Each key is its ID, twice.
fn numbered(numbers: std::ops::Range<u128>) -> Keys {
    let ids: Vec<_> = numbers.map(u128::to_be_bytes).collect();
    Keys {
        bytes: Secret::from(ids.iter().flat_map(|id| id.repeat(2)).collect::<Vec<_>>()),
        ids,
        is_from_reserve: false,
    }
}

fn refusal_to_open(path: &Path) -> String {
    Pool::open(&Config::load(path).unwrap(), |_| ()).unwrap_err().to_string()
}

#[test]
fn it_carries_traffic_through_an_outage_and_never_a_pad() {
    let (link, client, _) = in_an_outage();
    // A new process, which remembers no ID but by the reserve.
    let server = open(&link, "server");
    let on_disk = fs::read(file(&link, "client")).unwrap();
    refused(client.draw(Pad), "outage");
    for _ in 0..10 {
        let drawn = client.draw(Traffic).unwrap();
        refused(server.fetch(Pad, &drawn.ids), "outage");
        refused(server.fetch(Reserve, &drawn.ids), "outage");
        assert_eq!(server.fetch(Traffic, &drawn.ids).unwrap().bytes, drawn.bytes);
        assert!(!on_disk.windows(16).any(|window| window == &drawn.bytes.expose()[..16]));
        assert!(refused(server.fetch(Traffic, &drawn.ids), "spent").is_missing());
    }
    refused(client.draw(Traffic), "\"simulated outage\"; the reserve is empty");
    assert!(client.peer.wants_reserve());
}

#[test]
fn it_serves_when_the_key_manager_is_silent() {
    let (link, _, server) = in_an_outage();
    link.inject("delay = '1h'");
    let client = End::open(&link.config("client", "timeout = '2s'", &table("client", "")));
    // A stalled disk can outlast what is left of the timeout.
    let drawn = eventually(|| client.draw(Traffic).ok()).unwrap();
    assert_eq!(server.fetch(Traffic, &drawn.ids).unwrap().bytes, drawn.bytes);
}

#[test]
fn restoring_one_side_revives_no_key() {
    for side in ["client", "server"] {
        let (link, client, server) = in_an_outage();
        let backup = fs::read(file(&link, side)).unwrap();
        let used = agree(&client, &server, Traffic);
        fs::write(file(&link, side), backup).unwrap();

        let (client, server) = (open(&link, "client"), open(&link, "server"));
        if side == "client" {
            assert_eq!(client.draw(Traffic).unwrap().ids, used.ids);
            assert!(refused(server.fetch(Traffic, &used.ids), "spent").is_missing());
        }
        assert_ne!(agree(&client, &server, Traffic).ids, used.ids);
    }
}

/// Spends a key, and puts both files back as they were.
fn spend_and_restore(link: &Link, client: &End, server: &End) -> Keys {
    let backups = ["client", "server"].map(|side| (file(link, side), fs::read(file(link, side)).unwrap()));
    let used = agree(client, server, Traffic);
    backups.iter().for_each(|(path, backup)| fs::write(path, backup).unwrap());
    used
}

#[test]
fn a_key_that_both_sides_restore_is_marked_as_stored_and_is_never_a_pad() {
    let (link, client, server) = in_an_outage();
    let used = spend_and_restore(&link, &client, &server);
    let (client, server) = (open(&link, "client"), open(&link, "server"));
    refused(client.draw(Pad), "outage");

    link.inject("");
    assert!(refused(server.fetch(Pad, &used.ids), "not found").is_missing());
    assert!(!agree(&client, &server, Traffic).is_from_reserve);
    link.inject("outage = true");
    let again = agree(&client, &server, Traffic);
    assert!(again.ids == used.ids && again.is_from_reserve);
}

#[test]
fn a_running_process_refuses_the_keys_that_it_spent_before_a_restore() {
    let (link, client, server) = in_an_outage();
    let used = spend_and_restore(&link, &client, &server);
    assert!(refused(server.fetch(Traffic, &used.ids), "spent").is_missing());
    assert_ne!(agree(&client, &server, Traffic).ids, used.ids);
    // Both have mended their files.
    assert_eq!(["client", "server"].map(|side| held(&open(&link, side))), [8, 8]);
}

#[test]
fn a_key_cannot_be_kept_twice_or_after_it_is_spent() {
    let link = Link::new();
    let server = open(&link, "server");
    server.keep(numbered(0..2)).unwrap();
    server.fetch(Traffic, &numbered(0..1).ids).unwrap();
    refused(open(&link, "server").keep(numbered(0..1)), "has spent it");
    refused(server.keep(numbered(1..3)), "holds that key already");
    refused(server.keep(numbered(0..0)), "whole keys");
    assert_eq!(held(&server), 1);
    // Half of an offer is no key, and is burnt.
    assert!(server.fetch(Traffic, &numbered(1..3).ids).unwrap_err().is_missing());
    assert_eq!(held(&server), 0);
}

#[test]
fn each_peer_has_its_own() {
    let link = Link::new();
    open(&link, "server").keep(numbered(0..1)).unwrap();
    let own = file(&link, "server");
    let both = format!("[[peer]]\nnames = ['other']\nsae_id = 'other'\n{}", table("server", ""));
    let statuses = link.end("server", "", &both).pool.status();
    assert_eq!(
        statuses.iter().map(|status| status.reserve.as_ref().unwrap().keys).collect::<Vec<_>>(),
        [1, 0]
    );

    let folders = fs::read_dir(link.path("server-reserve")).unwrap();
    let other = folders.map(|folder| folder.unwrap().path().join("keys")).find(|path| *path != own);
    fs::copy(own, other.unwrap()).unwrap();
    assert!(refusal_to_open(&link.config("server", "", &both)).contains("another key_file or peer"));
}

#[test]
fn expired_keys_are_removed() {
    let (link, _, _) = in_an_outage();
    let brief = link.end("client", "", &table("client", "expiry = '1ms'"));
    eventually(|| (held(&brief) == 0).then_some(())).unwrap();
    refused(open(&link, "client").draw(Traffic), "the reserve is empty");
}

#[test]
fn a_damaged_file_is_refused_and_kept_and_live_keys_go_on() {
    let (link, client, server) = in_an_outage();
    link.inject("");
    let (path, config) = (file(&link, "server"), link.config("server", "", &table("server", "")));
    let good = fs::read(&path).unwrap();
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 3], &good[at + 1..]].concat();
    for (bad, text) in
        [(flipped(4), "version 2"), (flipped(9), "damaged"), (flipped(99), "damaged"), (vec![], "damaged")]
    {
        fs::write(&path, &bad).unwrap();
        assert!(refusal_to_open(&config).contains(text));
        agree(&client, &server, Traffic);
        refused(server.keep(numbered(0..1)), text);
        assert_eq!(fs::read(&path).unwrap(), bad);
    }
    server.assert_warned_once("the reserve cannot be used");
}

#[test]
fn a_lock_that_is_never_released_ends_in_a_refusal() {
    let (link, _, _) = in_an_outage();
    let client = End::open(&link.config("client", "timeout = '300ms'", &table("client", "")));
    let folder = fs::File::open(file(&link, "client").parent().unwrap()).unwrap();
    folder.lock().unwrap();
    refused(client.draw(Traffic), "locked");
}

/// Runs itself in child processes, which print each key that they draw until they are killed.
#[test]
fn processes_that_share_a_reserve_and_are_killed_use_no_key_twice() {
    const CONFIG: &str = "KEMWARD_TEST_RESERVE_CONFIG";
    if let Some(path) = env::var_os(CONFIG) {
        let client = End::open(path.as_ref());
        while let Ok(drawn) = client.draw(Traffic) {
            println!("\ndrew {} .", hex::encode(drawn.ids[0]));
        }
        return;
    }
    let link = Link::new();
    link.inject("outage = true");
    let config = link.config("client", PATIENT, &table("client", ""));
    let client = End::open(&config);
    client.keep(numbered(0..2000)).unwrap();

    let mut used = Vec::new();
    for _ in 0..4 {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(CONFIG, &config);
        let children = [(); 2].map(|()| Process::spawn(&mut command));
        eventually(|| {
            let counts = children.each_ref().map(|child| child.stdout().matches("drew ").count());
            (counts[0] + counts[1] >= 20).then_some(())
        })
        .unwrap();
        for child in children {
            let id = |line: &str| Some(line.strip_prefix("drew ")?.strip_suffix(" .")?.to_owned());
            used.extend(child.stdout().lines().filter_map(id));
        }
        used.extend(client.draw(Traffic).map(|drawn| hex::encode(drawn.ids[0])));
    }
    assert!(used.len() >= 70);
    assert_eq!(used.iter().collect::<HashSet<_>>().len(), used.len());
    assert!(held(&client) <= 2000 - used.len());
    assert_eq!(fs::read_dir(file(&link, "client").parent().unwrap()).unwrap().count(), 1);
}
