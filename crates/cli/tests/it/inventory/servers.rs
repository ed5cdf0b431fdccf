use super::{column, component, level, locations, records, valid_cbom};
use crate::support::Scene;
use crate::support::backend::DeadPort;
use crate::support::desk::assert_misused;

#[test]
fn a_probe_lists_every_target_with_its_groups_and_certificates() {
    let scene = Scene::new();
    let (chain, dead) = (scene.chain("P-256"), DeadPort::new());
    let server = scene.serve_echo(&chain, "--groups X25519MLKEM768,X25519");
    let (up, down) = (server.address.to_string(), dead.address.to_string());
    // A gate that fails must not cost the auditor the files.
    let finished = scene.run(&format!("probe {up} {down} --require all --cbom cbom.json --csv servers.csv"));
    assert_eq!(finished.status.code(), Some(1), "{finished:#?}");

    let Some(cbom) = valid_cbom(&scene, "cbom.json") else { return };
    assert_eq!(column(&cbom["services"], "name").len(), 2);
    assert_eq!(
        ["X25519MLKEM768", "X25519", "P-256"].map(|name| level(&cbom, name)),
        [Some(3), Some(0), Some(0)]
    );
    assert_eq!(locations(&cbom, "X25519MLKEM768"), [up.as_str()]);
    assert_eq!(component(&cbom, "TLSv1.3")["cryptoProperties"]["protocolProperties"]["version"], "1.3");
    assert!(column(&cbom["components"], "bom-ref").iter().any(|name| name.starts_with("certificate:")));

    let rows = records(&scene, "servers.csv").unwrap();
    assert_eq!(rows.len(), 2);
    let row = |target: &str| rows.iter().find(|row| row["target"] == target).unwrap();
    assert_eq!(
        ["verdict", "key", "trusted"].map(|name| &row(&up)[name]),
        ["key-exchange-only", "P-256", "false"]
    );
    assert_eq!(row(&down)["verdict"], "unreachable");

    scene.write("hosts.txt", &down);
    assert_misused(&scene.run("probe --targets hosts.txt --csv hosts.txt"), "also an input");
}
