//! URLs and logging in. The command's tests cover TLS, as they have a CA that writes files.

use super::*;

#[test]
fn every_kind_of_url_reaches_the_same_tickets() {
    let Some(server) = Valkey::start("") else { return };
    let first = open(&server);
    for url in
        [format!("redis://127.0.0.1:{}/0", server.port), format!("unix://{}", server.socket().display())]
    {
        assert_works(&first, &patient(&url).start().unwrap());
    }
}

#[test]
fn a_password_comes_from_the_url_or_beside_it() {
    let Some(server) = Valkey::start("--requirepass s3cret/@") else { return };
    let with = |login: &str| patient(&format!("valkey://{login}127.0.0.1:{}", server.port));
    assert_works(
        &with(":s3cret%2F%40@").start().unwrap(),
        &with(":old@").password("s3cret/@").start().unwrap(),
    );
    for (login, cause) in [("", "NOAUTH"), (":s3cret@", "WRONGPASS")] {
        let store = with(login).start().unwrap();
        let shown = format!("{store:?} {}", store.health().unwrap_err());
        assert!(shown.contains(cause) && !shown.contains("s3cret"), "{shown}");
        assert_eq!(try_register(&store), None);
    }
}

#[test]
fn a_server_that_quotes_the_password_is_not_quoted() {
    let Some(server) = Valkey::start("--rename-command AUTH HIDDEN") else { return };
    assert!(server.ask("AUTH s3cret").contains("s3cret"));
    let outage = patient(&server.url()).password("s3cret").start().unwrap().health().unwrap_err().to_string();
    assert!(outage.contains("AUTH") && !outage.contains("s3cret"), "{outage}");
}

#[test]
fn the_acl_in_the_manual_is_enough_and_a_missing_right_is_named() {
    let Some(server) = Valkey::start("--cluster-enabled yes --cluster-port SPARE_PORT") else { return };
    server.order("CLUSTER ADDSLOTSRANGE 0 16383");
    server.wait_for("CLUSTER INFO", "cluster_state:ok");
    let manual = include_str!("../../../../../docs/guide/fleet.md");
    server.order(manual.lines().find(|line| line.trim().starts_with("ACL SETUSER")).unwrap());
    let store = patient(&format!("valkey://kemward:PASSWORD@127.0.0.1:{}", server.port)).start().unwrap();
    assert_works(&store, &store);
    store.health().unwrap();
    server.order("ACL SETUSER kemward -del");
    assert_goes_down(&store, "'del'");
}

#[test]
fn a_bad_url_is_refused_and_not_repeated() {
    for url in [
        "127.0.0.1:1",
        "http://:s3cret@127.0.0.1:1",
        "valkey://:s3cret/x@127.0.0.1:1",
        "valkey://127.0.0.1:1#s3cret@127.0.0.1:1",
        "valkey://127.0.0.1:1?s3cret@127.0.0.1:1",
        "valkey://s3cret@127.0.0.1:1",
        "valkeys://127.0.0.1:1/#insecure",
    ] {
        let error = ValkeyStore::builder(url).start().expect_err(url);
        assert!(!format!("{error} {error:?}").contains("s3cret"));
    }
}
