//! What the watcher makes of one edit after another.

use std::path::Path;

use super::compare::{Compared, HoldReason, hold_back};
use crate::config::plan::{Plan, RoutePlan};
use crate::config::{Config, Rules, Serve, Tunnel, file};

const OPEN: &str = "[[listener.route]]\nserver-name = 'www'\nto = 'www:1'\n";
const GUARDED: &str =
    "[[listener.route]]\nserver-name = 'api'\nto = 'api:1'\nclient-ca = 'ca'\nallow = ['a', 'b']\n";

fn routes<S: Rules>(text: &str) -> Option<Vec<RoutePlan<S>>> {
    let config = file::parse(Path::new("file"), text).ok()?;
    Plan::new(&config, &Config::default(), "file").listeners.remove(0).routes.ok()
}

/// Checks that after an edit from `before` to `after`, the routes are those of `expected`, in any order.
#[track_caller]
fn assert_runs<S: Rules>(reason: HoldReason, before: &str, after: &str, expected: &str) {
    let compared = hold_back::<S>(&routes(before).unwrap(), &routes(after).unwrap(), reason);
    let wanted = routes::<S>(expected).unwrap();
    let is_there =
        |route: &RoutePlan<S>| compared.routes.iter().any(|found| found.settings == route.settings);
    assert!(compared.routes.len() == wanted.len() && wanted.iter().all(is_there), "{before}\n->\n{after}");
    assert_eq!(compared.held.is_empty(), expected == after, "{before}\n->\n{after}\n{:?}", compared.held);
}

#[track_caller]
fn waits(before: &str, after: &str) {
    assert_runs::<Serve>(HoldReason::MayBeHalfWritten, before, after, before);
}

#[track_caller]
fn applies(before: &str, after: &str) {
    assert_runs::<Serve>(HoldReason::MayBeHalfWritten, before, after, after);
}

#[test]
fn client_optional_opens_a_route_at_once_only_from_that_routes_own_table() {
    let (optional, route) =
        ("client-optional = true\n", "[[listener.route]]\nto = 'a:1'\nclient-ca = 'ca'\n");
    let (mandatory, inherited) =
        (format!("[[listener]]\n{route}"), format!("[[listener]]\n{optional}{route}"));
    applies(&mandatory, &format!("{mandatory}{optional}"));
    applies(&format!("{mandatory}{optional}"), &mandatory);
    applies("client-ca = 'ca'", "client-ca = 'ca'\nclient-optional = true");
    waits(&mandatory, &inherited);
    waits(&format!("{inherited}client-optional = false"), &inherited);
    waits(&inherited, &format!("{inherited}{}server-name = 'b'", route.replace("a:1", "b:1")));
}

#[test]
fn each_guard_and_policy_stays_when_its_line_is_gone_and_can_be_added() {
    let lines = [
        "client-ca = 'ca'",
        "allow = 'a'",
        "crl = 'list'",
        "require = 'key-exchange'",
        "profile = 'cnsa2'",
        "groups = 'MLKEM1024'",
        "cipher-suites = 'AES-256-GCM'",
        "signature-schemes = 'mldsa87'",
        "hqrt = 'require'",
        "hqrt = 'off'",
        "hqrt-kems = 'MLKEM1024'",
        "kemtls = 'require'",
        "qkd = 'prefer'\nqkd-config = 'qkd'",
        "rollout = 0",
        "rollout = 100",
        "tickets = 0",
        "ticket-lifetime = 60",
        "server-name = 'api'",
        "proxy-protocol = true",
        "proxy-protocol = true\nproxy-fields = 'tls'",
        "client-ca = 'ca'\nclient-optional = true",
        "cert = 'chain'\nkey = 'key'",
    ];
    for line in lines {
        waits(&format!("to = 'a:1'\n{line}"), "to = 'a:1'");
        applies("to = 'a:1'", &format!("to = 'a:1'\n{line}"));
    }
    applies("rollout = 1", "rollout = 10");
    applies("rollout = 100", "require = 'all'");
    waits("quiet = true\nto = 'a:1'", "quiet = true");
    waits("early-data = true\nmax-early-data = 1", "early-data = true");
    for line in [
        "ca = 'ca'",
        "name = 'db'",
        "server-key = 'key'",
        "allow-from = '10.0.0.1'",
        "require = 'all'",
        "crl = 'list'",
    ] {
        let before = format!("to = 'a:1'\n{line}");
        assert_runs::<Tunnel>(HoldReason::MayBeHalfWritten, &before, "to = 'a:1'", &before);
    }
    assert_runs::<Tunnel>(
        HoldReason::MayBeHalfWritten,
        "to = 'a:1'\nrequire = 'none'",
        "to = 'a:1'",
        "to = 'a:1'",
    );
}

#[test]
fn a_value_that_is_written_out_applies_and_so_does_a_harmless_loss() {
    applies("require = 'all'", "require = 'none'");
    applies("client-ca = 'ca'\nallow = 'a'", "client-ca = 'other'\nallow = ['a', '*.example']");
    applies("to = 'a:1'\nearly-data = true\nround-robin = true\nidle-timeout = 1", "to = 'a:1'");
    applies("[listener]\nclient-ca = 'ca'", "client-ca = 'ca'");
}

#[test]
fn a_line_is_gone_even_if_a_laxer_value_is_inherited_in_its_place() {
    let top = "require = 'none'\nclient-ca = 'ca'\nallow = '*.example'\nearly-data = true\n[listener]\n";
    for line in ["require = 'all'", "allow = 'a.example'", "client-ca = 'other'", "early-data = false"] {
        waits(&format!("{top}{line}"), top);
    }
    let top = "require = 'all'\nclient-ca = 'ca'\nallow = 'a.example'\n[listener]\n";
    applies(&format!("{top}require = 'none'\nallow = '*.example'"), top);
}

#[test]
fn a_tightening_applies_beside_a_loss_that_waits_and_the_loss_goes_on_waiting() {
    let (before, after) =
        ("client-ca = 'ca'\nallow = ['a', 'b']\nrequire = 'all'", "client-ca = 'ca'\nallow = 'a'");
    assert_runs::<Serve>(HoldReason::MayBeHalfWritten, before, after, &format!("{after}\nrequire = 'all'"));
    let (first, after) = (routes::<Serve>(before).unwrap(), routes(after).unwrap());
    let second = hold_back(&first, &after, HoldReason::MayBeHalfWritten).routes;
    assert_eq!(hold_back(&second, &after, HoldReason::MayBeHalfWritten).held, ["file has lost `require`"]);
}

#[test]
fn routes_come_and_go_unless_that_opens_a_door() {
    let (bare, with_default) = ("[[listener]]\n", "[[listener]]\nto = 'rest:1'\n");
    waits(&format!("{with_default}{GUARDED}"), with_default);
    applies(&format!("{bare}{GUARDED}{OPEN}"), &format!("{bare}{OPEN}"));
    applies(&format!("{with_default}{GUARDED}{OPEN}"), &format!("{with_default}{GUARDED}"));

    waits(&format!("{bare}{GUARDED}"), &format!("{bare}{GUARDED}{OPEN}"));
    waits(&format!("{bare}{GUARDED}"), &format!("{with_default}{GUARDED}"));
    applies(&format!("{bare}{OPEN}"), &format!("{bare}{OPEN}{GUARDED}"));
    applies(with_default, &format!("{with_default}{OPEN}"));

    let renamed = GUARDED.replace("'api'", "['api', 'v2']");
    applies(&format!("{with_default}{GUARDED}"), &format!("{with_default}{renamed}"));
    let halved = GUARDED.replace("'api'", "'v2'").replace("allow = ['a', 'b']\n", "");
    let expected = format!("{bare}{}", GUARDED.replace("'api'", "'v2'"));
    assert_runs::<Serve>(
        HoldReason::MayBeHalfWritten,
        &format!("{bare}{GUARDED}"),
        &format!("{bare}{halved}"),
        &expected,
    );
    waits(&format!("{bare}{GUARDED}"), &format!("{bare}{GUARDED}{halved}"));
}

#[test]
fn a_guarded_route_that_is_missing_from_the_end_of_the_file_may_be_still_to_come() {
    let [open, open_last, guarded_last] =
        [OPEN.into(), format!("{GUARDED}{OPEN}"), format!("{OPEN}{GUARDED}")]
            .map(|routes| format!("[[listener]]\n{routes}"));
    assert_runs::<Serve>(HoldReason::LastInFile, &guarded_last, &open, &guarded_last);
    assert_runs::<Serve>(HoldReason::LastInFile, &open_last, &open, &open);
}

#[test]
fn a_listener_that_has_moved_takes_what_tightens_and_nothing_that_only_loosens() {
    let before = "to = 'a:1'\nclient-ca = 'ca'\nallow = ['a', 'b']\nrequire = 'all'";
    let after = "to = 'a:1'\nclient-ca = 'ca'\nallow = 'a'\nrequire = 'none'";
    assert_runs::<Serve>(HoldReason::Moved, before, after, &after.replace("none", "all"));
    assert_runs::<Serve>(
        HoldReason::Moved,
        before,
        &before.replace("'b'", "'b', 'c'").replace("a:1", "b:1"),
        before,
    );
}

#[test]
fn a_file_cut_at_any_byte_changes_no_guarded_route_and_adds_no_open_one() {
    let second = "[[listener.route]]\nto = 'db:1'\nclient-ca = 'ca'\ncrl = 'list'\nallow = 'c'\nserver-name = 'db'\ntickets = 0\n";
    let reasons = [HoldReason::Truncated, HoldReason::LastInFile];
    for head in
        ["to = 'top:1'\n[[listener]]\n", "allow = 'a'\nclient-ca = 'ca'\n[[listener]]\nto = 'rest:1'\n"]
    {
        let text = format!("{head}idle-timeout = 3600\n{GUARDED}{second}");
        let running = routes::<Serve>(&text).unwrap();
        // The reload itself sees to a number that is cut in two.
        let lengths = (0..text.len()).filter(|&length| !text[length..].starts_with(char::is_numeric));
        let cuts: Vec<_> = lengths.filter_map(|length| routes(&text[..length])).collect();
        for reason in reasons {
            let mut baseline = running.clone();
            // A file with only its top in it names no listener, so the reload compares nothing with it.
            for cut in cuts.iter().filter(|cut| cut[0].location != "file").chain([&running]) {
                let Compared { routes, dropped, .. } = hold_back(&baseline, cut, reason);
                let is_like = |old: &RoutePlan<Serve>, new: &RoutePlan<Serve>| {
                    old.settings.to == new.settings.to
                        && old.settings.laxer_than(&new.settings).is_empty()
                        && new.settings.laxer_than(&old.settings).is_empty()
                };
                assert!(routes.iter().all(|new| running.iter().any(|old| is_like(old, new))));
                let mut named =
                    running.iter().filter(|old| reason == HoldReason::Truncated || !old.is_default);
                assert!(named.all(|old| routes.iter().any(|new| is_like(old, new))));
                baseline = [routes, dropped].concat();
            }
        }
    }
}

#[test]
fn an_open_route_that_was_dropped_by_a_half_written_file_returns_with_the_rest_of_it() {
    let [whole, half] =
        [OPEN, ""].map(|last| routes::<Serve>(&format!("[[listener]]\n{GUARDED}{last}")).unwrap());
    let Compared { routes, dropped, .. } = hold_back(&whole, &half, HoldReason::LastInFile);
    assert_eq!(hold_back(&[routes, dropped].concat(), &whole, HoldReason::LastInFile).routes.len(), 2);
}
