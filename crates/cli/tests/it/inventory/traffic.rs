use super::{column, component, level, locations, records, valid_cbom};
use crate::support::Scene;
use crate::support::desk::assert_misused;

#[test]
fn a_report_lists_what_real_handshakes_used() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-65");
    let server = scene.serve_echo(&chain, "");
    for group in ["X25519MLKEM768", "X25519"] {
        scene.echo(server.address, &format!("{} --groups {group} --require none", chain.trust()));
    }
    let mut named = server.handshake(0);
    named["peer_names"] = serde_json::json!(["=cmd|\"a\",\nü"]);
    scene.write("log", format!("{}\n{}\n{named}\n", server.handshake(0), server.handshake(1)));
    let finished = scene.run("report log --cbom cbom.json --csv clients.csv");
    assert!(finished.status.success(), "{finished:#?}");

    let Some(cbom) = valid_cbom(&scene, "cbom.json") else { return };
    assert_eq!(
        ["X25519MLKEM768", "X25519", "ML-DSA-65"].map(|name| level(&cbom, name)),
        [Some(3), Some(0), Some(3)]
    );
    assert_eq!(locations(&cbom, "X25519"), column(&cbom["services"], "name"));
    let seen = &component(&cbom, "ML-DSA-65")["evidence"]["occurrences"];
    assert_eq!(column(seen, "additionalContext"), ["3 of 3 handshakes"]);

    let rows = records(&scene, "clients.csv").unwrap();
    assert_eq!(rows.len(), 2);
    let row = |client: &str| rows.iter().find(|row| row["client"] == client).unwrap();
    assert_eq!(["verdict", "connections"].map(|name| &row("127.0.0.1")[name]), ["classical", "2"]);
    assert_eq!(row("'=cmd|\"a\",\nü")["connections"], "1");

    assert!(scene.run("report log --max-clients 1 --csv clients.csv").status.success());
    assert_eq!(records(&scene, "clients.csv").unwrap()[1]["client"], "(unlisted clients)");
    assert_misused(&scene.run("report log --cbom log"), "also an input");
    assert_misused(&scene.run("report log --html out --csv out"), "another output");
}
