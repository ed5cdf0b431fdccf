//! The ETSI GS QKD 014 client against key managers that are odd, wrong or silent.

use std::sync::atomic::Ordering::SeqCst;

use kemward_qkd::Purpose::{Pad, Traffic};
use kemward_testkit::eventually;
use serde_json::json;

use crate::mock::{Mock, Reply, http, id, keys, ok};
use crate::support::{PATIENT, refused};

fn healthy() -> Mock {
    Mock::new(|_, count| ok(keys([count], 32)))
}

#[test]
fn opening_contacts_nobody_and_connections_are_kept_alive() {
    let mock = healthy();
    let end = mock.end();
    assert_eq!(mock.seen.opened.load(SeqCst), 0);
    for number in 0..20 {
        let drawn = end.draw(Traffic).unwrap();
        assert_eq!((drawn.ids, drawn.bytes.expose()), (vec![id(number)], &[number; 32][..]));
    }
    // The second is for the status.
    assert!(mock.seen.opened.load(SeqCst) <= 2);
}

#[test]
fn the_key_manager_must_prove_its_name_or_its_pinned_certificate() {
    let mock = healthy();
    for wrong in
        ["ca = 'stranger.pem'", "ca = 'ca.pem'\nserver_name = 'other.example'", "pinned_cert = 'sae.pem'"]
    {
        refused(mock.end_with(PATIENT, wrong).draw(Traffic), "failed the TLS handshake");
    }
    assert!(mock.calls().is_empty());
    for right in
        ["ca = 'ca.pem'\nserver_name = 'kme.example'", "pinned_cert = 'kme.pem'\nserver_name = 'other'"]
    {
        mock.end_with(PATIENT, right).draw(Traffic).unwrap();
    }
}

#[test]
fn a_count_of_zero_and_a_get_that_ignores_its_parameters_stop_nothing() {
    let status = || ok(json!({ "stored_key_count": 0, "key_size": 512, "max_key_per_request": "3" }));
    let mock = Mock::with_status(status, |call, count| match call.method.as_str() {
        "POST" => {
            let [number, size] = ["number", "size"].map(|name| call.body[name].as_u64().unwrap());
            ok(keys((3 * count..).take(number as usize), size as usize / 8))
        }
        _ => ok(keys([count], 4)),
    });
    let pad = mock.end().draw(Pad).unwrap();
    assert_eq!(pad.bytes.expose(), (0..16).flat_map(|number| [number; 64]).collect::<Vec<u8>>());
    let numbers: Vec<_> = mock.calls().iter().map(|call| call.body["number"].clone()).collect();
    assert_eq!(numbers, [3, 3, 3, 3, 3, 1]);
}

#[test]
fn a_status_that_is_absent_or_hangs_stops_nothing() {
    assert_eq!(healthy().end().draw(Pad).unwrap().ids.len(), 32);
    let mock = Mock::with_status(|| Reply::Never, |_, count| ok(keys([count], 32)));
    let end = mock.end();
    (0..3).for_each(|_| drop(end.draw(Traffic).unwrap()));
}

#[test]
fn the_configuration_overrides_the_limits() {
    let mock = Mock::new(|_, count| ok(keys([2 * count, 2 * count + 1], 16)));
    mock.end_with(PATIENT, "ca = 'ca.pem'\nkey_size = 128\nkeys_per_request = 2").draw(Traffic).unwrap();
    assert_eq!(mock.calls()[0].body, json!({ "number": 2, "size": 128 }));
}

#[test]
fn a_key_that_the_next_draw_destroyed_is_missing_and_the_next_one_works() {
    let mock = Mock::new(|call, _| match call.body["key_IDs"][0]["key_ID"].as_str() {
        Some("00000000-0000-0000-0000-000000000002") => ok(keys([2], 32)),
        Some("00000000-0000-0000-0000-000000000001") => Reply::Send(http(400, json!({ "message": "gone" }))),
        _ => Reply::Send(http(401, "<!doctype html><title>401 Unauthorized</title>")),
    });
    let end = mock.end();
    assert!(refused(end.fetch(Traffic, &[id(0)]), "answered 401").is_missing());
    assert!(refused(end.fetch(Traffic, &[id(1)]), "gone").is_missing());
    assert_eq!(end.fetch(Traffic, &[id(2)]).unwrap().bytes.expose(), [2; 32]);
    // This key manager would deliver it again.
    assert!(refused(end.fetch(Traffic, &[id(2)]), "spent").is_missing());
    assert_eq!((mock.calls().len(), end.warnings("")), (3, 0));
}

#[test]
fn every_wrong_reply_is_refused_by_name_and_asked_for_once() {
    let with_key =
        |key| json!({ "keys": [{ "key_ID": "00000000-0000-0000-0000-000000000001", "key": key }] });
    let cases = [
        (http(200, "<html>Sign in</html>"), "sent HTML"),
        (http(200, ""), "something other than keys"),
        (http(200, json!({ "keys": "SECRET" })), "something other than keys"),
        (http(200, keys([], 32)), "sent 0 keys in place of 1"),
        (http(200, keys([1, 2], 32)), "sent 2 keys in place of 1"),
        (http(200, keys([1], 4)), "a key of 32 bits"),
        (http(200, with_key("")), "a key of 0 bits"),
        (http(200, with_key("SECRET!!")), "not base64"),
        (http(200, json!({ "keys": [{ "key_ID": "SECRET", "key": "" }] })), "not a UUID"),
        (http(503, json!({ "message": "no\nkeys\u{1b}[2J" })), r#"503, "no\nkeys\u{1b}[2J""#),
        (http(502, "<html>SECRET</html>"), "answered 502"),
        (http(302, keys([1], 32)), "answered 302"),
        ("SSH-2.0-SECRET\r\n".into(), "not HTTP"),
        (String::new(), "closed the connection"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{".into(), "closed the connection"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n".into(), "longer than 2 MiB"),
        (
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n".into(),
            "longer than 2 MiB",
        ),
        (format!("HTTP/1.1 200 OK\r\n\r\n{}", " ".repeat(3 << 20)), "longer than 2 MiB"),
        (format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(1 << 16)), "longer than 16 KiB"),
    ];
    let replies = cases.clone().map(|(reply, _)| reply);
    let status = || Reply::SendAndClose("HTTP/1.0 404 No\r\n\r\n".into());
    let mock = Mock::with_status(status, move |_, count| {
        Reply::SendAndClose(replies[usize::from(count / 2)].replacen("HTTP/1.1", "HTTP/1.0", 1))
    });
    let end = mock.end();
    for (_, text) in &cases {
        for cause in [refused(end.draw(Traffic), text), refused(end.fetch(Traffic, &[id(1)]), text)] {
            assert!(!cause.is_missing() && !cause.to_string().contains("SECRET"), "{cause}");
        }
    }
    assert_eq!(mock.calls().len(), 2 * cases.len());
}

#[test]
fn a_drawn_key_has_the_size_asked_for_and_a_new_id() {
    let mock = Mock::new(|_, count| ok(keys([7], [31, 33, 32, 32][usize::from(count)])));
    let end = mock.end();
    refused(end.draw(Traffic), "248 bits in place of 256");
    refused(end.draw(Traffic), "264 bits in place of 256");
    end.draw(Traffic).unwrap();
    refused(end.draw(Traffic), "one key ID twice");
    refused(Mock::new(|_, _| ok(keys([7], 32))).end().draw(Pad), "one key ID twice");
}

#[test]
fn fetched_keys_are_those_asked_for_in_that_order() {
    let mock = Mock::new(|_, count| match count {
        0 => ok(keys([1, 3], 32)),
        1 => ok(keys([1, 1], 32)),
        2 => ok(json!({ "keys": [keys([1], 32)["keys"][0], keys([2], 16)["keys"][0]] })),
        3 => ok(keys([8, 9], 8)),
        _ => ok(keys([2, 1], 32)),
    });
    let end = mock.end_with(PATIENT, "ca = 'ca.pem'\nkeys_per_request = 2");
    for text in ["other IDs", "other IDs", "128 bits in place of 256"] {
        assert!(!refused(end.fetch(Traffic, &[id(1), id(2)]), text).is_missing());
    }
    refused(end.fetch(Traffic, &[id(8), id(9)]), "has 128 bits, and this side needs 256");
    assert_eq!(end.fetch(Traffic, &[id(1), id(2)]).unwrap().bytes.expose(), [[1; 32], [2; 32]].concat());

    let too_many: Vec<_> = (0..=16_384u128).map(u128::to_be_bytes).collect();
    for offer in [&[][..], &[id(5), id(5)], &too_many] {
        refused(end.fetch(Traffic, offer), "distinct keys");
    }
    assert_eq!(mock.calls().len(), 5);
}

#[test]
fn every_framing_of_a_reply_is_read() {
    let mock = Mock::new(|_, count| {
        let body = keys([count], 32).to_string();
        let (start, rest) = body.split_at(10);
        match count {
            0 => Reply::Send(format!(
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na;x=y\r\n{start}\r\n{:x}\r\n{rest}\r\n0\r\nA: b\r\n\r\n",
                rest.len()
            )),
            1 => Reply::Send(format!("HTTP/1.1 100 Continue\r\n\r\n{}", http(200, body.replace('=', "")))),
            _ => Reply::SendAndClose(format!("HTTP/1.0 200 OK\r\n\r\n{body}")),
        }
    });
    let end = mock.end();
    for number in 0..4 {
        assert_eq!(end.draw(Traffic).unwrap().bytes.expose(), [number; 32]);
    }
}

#[test]
fn a_connection_that_was_closed_while_idle_is_not_used() {
    let status = || Reply::SendAndClose("HTTP/1.0 404 No\r\n\r\n".into());
    let mock = Mock::with_status(status, |_, count| Reply::SendAndClose(http(200, keys([count], 32))));
    let end = mock.end();
    for number in 0..5 {
        assert_eq!(end.draw(Traffic).unwrap().ids, [id(number)]);
        eventually(|| (mock.seen.closed.load(SeqCst) == mock.seen.opened.load(SeqCst)).then_some(()))
            .unwrap();
    }
}

#[test]
fn a_request_that_dies_on_a_kept_connection_is_not_sent_again() {
    let mock =
        Mock::new(|_, count| if count < 5 { ok(keys([count], 32)) } else { Reply::SendAndClose("".into()) });
    let end = mock.end();
    (0..5).for_each(|_| drop(end.draw(Traffic).unwrap()));
    refused(end.draw(Traffic), "closed the connection");
    assert_eq!(mock.calls().len(), 6);
}

#[test]
fn a_silent_key_manager_costs_one_timeout_and_is_tried_again() {
    let mock = Mock::new(|_, count| if count == 0 { Reply::Never } else { ok(keys([count], 32)) });
    let end = mock.end_with("timeout = '2s'", "ca = 'ca.pem'");
    assert!(!refused(end.draw(Traffic), "did not answer in time (2s)").is_missing());
    refused(end.fetch(Traffic, &[id(1)]), "not asked for a moment");
    eventually(|| end.draw(Traffic).ok()).unwrap();
    end.assert_warned_once("is back");
    end.assert_warned_once("did not answer");
}
