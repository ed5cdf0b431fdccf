//! `qkd simulate` and `qkd status`, with other people's clients.

use std::net::SocketAddr;

use kemward_testkit::{Process, eventually, peers, run, succeed};
use serde_json::{Value, json};

use crate::support::Scene;

const ANY_PORTS: &str = "--listen 127.0.0.1:0 --listen 127.0.0.1:0";

fn simulate(scene: &Scene, arguments: &str) -> (Process, [SocketAddr; 2]) {
    let process = Process::spawn(&mut scene.kemward(&format!("qkd simulate --dir sim {arguments}")));
    let addresses = ["client.toml", "server.toml"].map(|file| {
        let line = process.wait_for_line(file);
        line.strip_prefix("listening on ").unwrap().split(' ').next().unwrap().parse().unwrap()
    });
    (process, addresses)
}

fn status(scene: &Scene, side: &str) -> (Option<i32>, Value) {
    let finished = scene.run(&format!("qkd status --qkd-config sim/{side}.toml --json"));
    (finished.status.code(), serde_json::from_str(&finished.stdout).unwrap())
}

/// Draws by GET and by POST, in both directions.
const PYTHON: &str = r#"
import base64, sys
from etsi_qkd_014_client import QKD014Client

sides = ["client", "server"]
ends = {side: QKD014Client(address, f"sim/sae-{side}.pem", f"sim/sae-{side}.key", "sim/kme-ca.pem")
        for side, address in zip(sides, sys.argv[1:])}
for master, slave in (sides, sides[::-1]):
    for request in ({}, {"number": 3, "size": 512}):
        _, drawn = ends[master].get_key(slave, **request)
        ids = [key.key_id for key in drawn.keys]
        _, fetched = ends[slave].get_key_with_key_IDs(master, ids)
        again, _ = ends[slave].get_key_with_key_IDs(master, ids)
        same = [(key.key_id, key.key) for key in drawn.keys] == [(key.key_id, key.key) for key in fetched.keys]
        print(same, [len(base64.b64decode(key.key)) for key in drawn.keys], again)
    print(ends[master].get_status(slave)[1].stored_key_count)
"#;

#[test]
fn the_python_client_draws_matching_keys_from_both_ends() {
    let Some(python) = peers::python() else { return };
    let scene = Scene::new();
    let (_simulator, [first, second]) = simulate(&scene, &format!("{ANY_PORTS} --keys 20 --rate 0"));
    scene.write("draw.py", PYTHON);
    let printed = succeed(&mut scene.command(python, &format!("draw.py {first} {second}")));
    let round = "True [32] 400\nTrue [64, 64, 64] 400\n";
    assert_eq!(printed, format!("{round}13\n{round}6\n"));
}

#[test]
fn curl_needs_the_right_certificate_and_a_sound_request() {
    let Some(_) = peers::system_curl() else { return };
    let scene = Scene::new();
    let (_simulator, addresses) = simulate(&scene, &format!("{ANY_PORTS} --keys 5 --rate 0 --mismatch 1"));
    let curl = |side: usize, route: &str, flags: &str| {
        let url = format!("https://{}/api/v1/keys/{route}", addresses[side]);
        let arguments = format!("--silent --cacert sim/kme-ca.pem --write-out %{{http_code}} {flags} {url}");
        let printed = run(&mut scene.command(peers::system_curl().unwrap(), &arguments), b"").stdout;
        let (body, code) = printed.split_at(printed.len() - 3);
        (code.parse::<u16>().unwrap(), serde_json::from_str::<Value>(body).unwrap_or_default())
    };
    let [client, server] =
        ["client", "server"].map(|side| format!("--cert sim/sae-{side}.pem --key sim/sae-{side}.key"));

    assert_eq!(curl(0, "server/enc_keys", "").0, 0);
    for (route, flags, code) in [
        ("server/enc_keys", server.clone(), 401),
        ("nobody/enc_keys", client.clone(), 400),
        ("server/enc_keys?size=257", client.clone(), 400),
        ("server/enc_keys?size=16384", client.clone(), 400),
        ("server/enc_keys?number=0", client.clone(), 400),
        ("server/enc_keys?number=6", client.clone(), 503),
        ("server/enc_keys", format!("{client} --data {{"), 400),
        ("server/enc_keys", format!(r#"{client} --data {{"extension_mandatory":[{{"a":1}}]}}"#), 400),
        ("server/dec_keys", client.clone(), 400),
        ("server/keys", client.clone(), 404),
    ] {
        let (found, body) = curl(0, route, &flags);
        assert_eq!((found, body["message"].is_string()), (code, true), "{route} {flags}");
    }

    // It would be a sound request but for its length.
    scene.write("long.json", format!("{{}}{}", " ".repeat((2 << 20) - 1)));
    let (code, body) = curl(0, "server/enc_keys", &format!("{client} --data-binary @long.json"));
    assert!(code == 400 && body["message"].as_str().unwrap().contains("2 MiB"), "{code} {body}");

    let (_, drawn) = curl(0, "server/enc_keys?number=2&size=512", &format!("{client} --tls-max 1.2"));
    for (key, is_spoilt) in [(&drawn["keys"][0], true), (&drawn["keys"][1], false)] {
        let route = format!("dec_keys?key_ID={}", key["key_ID"].as_str().unwrap());
        assert_eq!(curl(0, &format!("server/{route}"), &client).0, 400);
        let (code, fetched) = curl(1, &format!("client/{route}"), &server);
        assert_eq!((code, fetched != json!({ "keys": [key] })), (200, is_spoilt));
    }
    assert_eq!(status(&scene, "client").1["stored_key_count"], 1);
}

#[test]
fn status_shows_the_key_manager_the_pool_and_the_reserve() {
    let scene = Scene::new();
    let (simulator, _) = simulate(&scene, &format!("{ANY_PORTS} --keys 0 --rate 0 --outage"));
    assert!(simulator.stderr().contains("random numbers, not quantum ones"));
    let failed = scene.run("qkd status --qkd-config sim/client.toml");
    assert!(failed.status.code() == Some(1) && failed.stderr.contains("simulated outage"), "{failed:?}");

    scene.write("sim/faults.toml", "");
    let (code, shown) = status(&scene, "server");
    assert_eq!(
        (code, &shown["slave_SAE_ID"], &shown["stored_key_count"]),
        (Some(0), &json!("client"), &json!(0))
    );
    assert_eq!((&shown["pool"]["low"], &shown["reserve"]), (&json!(true), &Value::Null));

    scene.write("sim/faults.toml", "rate = 1_000_000");
    eventually(|| (status(&scene, "client").1["pool"]["low"] == false).then_some(())).unwrap();
    scene.write(
        "sim/client.toml",
        scene.read("sim/client.toml") + "[reserve]\ndir = 'r'\nkey_file = 'r.key'\n",
    );
    let text = scene.run("qkd status --qkd-config sim/client.toml").stdout;
    assert!(text.contains("max_key_per_request  128") && text.contains("0 of 32 keys"), "{text}");
    assert!(!scene.path("sim/r").exists() && !scene.path("sim/r.key").exists());
}

#[test]
fn a_restart_keeps_the_certificates_and_the_users_edits() {
    let scene = Scene::new();
    drop(simulate(&scene, ANY_PORTS));
    scene.write("sim/client.toml", format!("key_bits = 512\n{}", scene.read("sim/client.toml")));
    let files =
        || ["kme-ca.pem", "sae-client.pem", "sae-server.key"].map(|name| scene.read(&format!("sim/{name}")));
    let before = files();
    let (code, shown) = status(&scene, "client");
    assert!(code == Some(1) && shown["errors"][0].is_string());

    let _simulator = simulate(&scene, ANY_PORTS);
    assert_eq!(files(), before);
    let (code, shown) = status(&scene, "client");
    assert_eq!((code, &shown["pool"]["key_bits"]), (Some(0), &json!(512)));
}

#[test]
fn wrong_usage_and_foreign_files_are_refused() {
    let scene = Scene::new();
    let once = scene.run("qkd simulate --dir . --listen 127.0.0.1:0");
    assert!(once.status.code() == Some(2) && once.stderr.contains("--listen twice"));

    let own = "version = 1\nsae = 'mine'\n";
    scene.write("client.toml", own);
    let refused = scene.run(&format!("qkd simulate --dir . {ANY_PORTS}"));
    assert!(refused.status.code() == Some(1) && refused.stderr.contains("did not write it"));
    assert_eq!(scene.read("client.toml"), own);
    assert!(
        scene
            .run("qkd status --qkd-config client.toml")
            .stderr
            .contains("client.toml: line 2: unknown field")
    );
}
