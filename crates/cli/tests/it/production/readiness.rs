//! `/readyz`, expiry while running, and the Kubernetes guide's sidecar.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::mpsc::channel;
use std::time::{Duration, SystemTime};

use kemward_crypto::Secret;
use kemward_pki::ca::{Authority, Leaf, Registry};
use kemward_pki::files::IfExists;
use kemward_testkit::{PATIENCE, Process, eventually};

use super::fetch;
use crate::support::backend::{Backend, DeadPort, drain};
use crate::support::{Listener, Scene, assert_mentions};

impl Listener {
    #[track_caller]
    fn assert_readiness(&self, answer: &str) {
        let response = fetch(self.admin(), "/readyz");
        let status = if answer == "ok" { "HTTP/1.1 200" } else { "HTTP/1.1 503" };
        assert!(response.starts_with(status) && response.trim_end().ends_with(answer), "{response}");
    }

    #[track_caller]
    fn wait_until_ready(&self) {
        eventually(|| fetch(self.admin(), "/readyz").starts_with("HTTP/1.1 200").then_some(())).unwrap();
    }

    fn events(&self, event: &str) -> Vec<serde_json::Value> {
        self.log().into_iter().filter(|line| line["event"] == event).collect()
    }
}

#[test]
fn a_server_is_ready_while_any_backend_is_live_and_finds_that_out_with_no_client() {
    let scene = Scene::new();
    let (chain, ports) = (scene.chain("P-256"), [(); 2].map(|()| DeadPort::new()));
    let [dead, late] = ports;
    let server = scene.serve(&format!(
        "{} --to {} --to {} --admin 127.0.0.1:0",
        chain.present(),
        dead.address,
        late.address
    ));
    server.assert_readiness("no live backend");
    assert!(fetch(server.admin(), "/healthz").starts_with("HTTP/1.1 200"));
    let backend = late.revive();
    eventually(|| (backend.connections() > 0).then_some(())).unwrap();
    server.wait_until_ready();
    assert_eq!(server.events("backend").len(), 2, "each backend's failure is logged once");

    (0..5).for_each(|_| server.assert_readiness("ok"));
    scene.echo(server.address, &chain.trust());
    assert_eq!(backend.connections(), 2, "a live backend gets no health checks");

    let address = backend.address;
    drop(backend);
    eventually(|| std::net::TcpStream::connect(address).err()).unwrap();
    assert!(!scene.connect(server.address, &chain.trust()).0.status.success());
    server.assert_readiness("no live backend");
}

#[test]
fn each_listener_needs_a_backend_and_a_health_check_is_no_empty_upload() {
    let scene = Scene::new();
    let (chain, dead, (sender, checks)) = (scene.chain("P-256"), DeadPort::new(), channel());
    let live = Backend::new(move |stream| drop(sender.send(drain(stream))));
    let write = |second| {
        let listener = "[[listener]]\nlisten = '127.0.0.1:0'\n";
        let route = format!("[[listener.route]]\nserver-name = 'other.example'\nto = '{}'", dead.address);
        let live = live.address;
        scene.write("serve.toml", format!("{listener}to = '{live}'\n{route}\n{listener}to = '{second}'\n"));
    };
    write(dead.address);
    let server =
        scene.serve(&format!("{} --config serve.toml --proxy-protocol --admin 127.0.0.1:0", chain.present()));
    server.assert_readiness("no live backend");
    assert!(!fetch(server.admin(), "/readyz").contains(&format!("{} ", server.address)));
    let (header, end) = checks.recv_timeout(PATIENCE).unwrap();
    assert_eq!(
        (&header[..], end),
        (&b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0"[..], Some(std::io::ErrorKind::ConnectionReset))
    );

    server.reloaded("serve.toml", "ok", || {
        write(live.address);
        server.signal("HUP");
    });
    server.assert_readiness("ok");
}

#[test]
fn what_expires_while_running_is_logged_once_and_the_last_certificate_ends_readiness() {
    let scene = Scene::new();
    let (folder, lasting, dead) =
        (scene.authority("--algorithm P-256"), scene.chain("ML-DSA-44"), DeadPort::new());
    let authority = Authority::open(scene.path(&folder)).unwrap();
    let issue = |leaf: Leaf, name: &str, lifetime| {
        let (now, [chain, key]) =
            (SystemTime::now(), ["pem", "key"].map(|kind| scene.path(&format!("{name}.{kind}"))));
        let leaf = leaf.validity(now - Duration::from_secs(60), now + lifetime);
        authority.issue_to(&leaf, chain, key, IfExists::Replace).unwrap();
    };
    let start = |arguments: String| {
        let log = scene.fresh_name("log");
        let flags = format!("--listen 127.0.0.1:0 --admin 127.0.0.1:0 --quiet --log {log}");
        (Process::spawn(&mut scene.kemward(&format!("{arguments} {flags}"))), scene.path(&log))
    };
    // On a busy machine the files may expire before a process has read them, so each attempt gives them longer.
    let attempt = |seconds| {
        let lifetime = Duration::from_secs(seconds);
        issue(Leaf::server(["localhost"]), "web", lifetime);
        issue(Leaf::client(["client.example"]), "app", lifetime);
        let registry = Registry::open(scene.path(&folder)).unwrap();
        registry
            .write_crls(scene.path("crl.pem"), lifetime, &Secret::new(b"unused"), IfExists::Replace)
            .unwrap();
        let (web, root) = ("--cert web.pem --key web.key", format!("{folder}/root.pem"));
        let processes = [
            start(format!("serve {web}")),
            start(format!("serve {} {web} --client-ca {root} --crl crl.pem", lasting.present())),
            start(format!("tunnel --to {} --ca {root} --cert app.pem --key app.key", dead.address)),
        ];
        let has_started = |(process, _): &(Process, _)| {
            let has_spoken = |text: &String| text.contains("listening on ") || text.contains("expired");
            eventually(|| Some(process.stderr()).filter(has_spoken)).unwrap().contains("listening on ")
        };
        processes.iter().all(has_started).then_some(processes)
    };
    let [server, with_two, tunnel] = ([3, 10, 40].into_iter().find_map(attempt).unwrap())
        .map(|(process, log)| Listener { address: process.wait_for_address("listening on "), process, log });

    for (listener, file) in
        [(&server, "web.pem"), (&with_two, "web.pem"), (&with_two, "crl.pem"), (&tunnel, "app.pem")]
    {
        listener.process.wait_for_line(&format!("{file} expired at"));
    }
    with_two.assert_readiness("ok");
    tunnel.assert_readiness("its certificate has expired");
    server.assert_readiness("its certificate has expired");
    issue(Leaf::server(["localhost"]), "web", Duration::from_secs(3600));
    server.wait_until_ready();
    let files = |listener: &Listener| {
        Vec::from_iter(listener.events("expired").iter().map(|line| line["file"].clone()))
    };
    assert_eq!([files(&server), files(&tunnel)], [["web.pem"], ["app.pem"]]);
}

#[test]
fn the_sidecar_of_the_kubernetes_guide_follows_its_secret_and_outlasts_sigterm() {
    let scene = Scene::new();
    let (chains, application) = ([(); 2].map(|()| scene.chain("P-256")), DeadPort::new());
    // The kubelet writes a new folder, renames a link to it over `..data`, and removes the old folder.
    let mount = |version: usize| {
        let at = |name: &str| scene.path(&format!("tls/{name}"));
        fs::create_dir_all(at(&format!("..{version}"))).unwrap();
        for (from, name) in [(&chains[version].certificates, "tls.crt"), (&chains[version].key, "tls.key")] {
            let file = at(&format!("..{version}/{name}"));
            fs::copy(scene.path(from), &file).unwrap();
            fs::set_permissions(&file, PermissionsExt::from_mode(0o440)).unwrap();
            let _ = symlink(format!("..data/{name}"), at(name));
        }
        symlink(format!("..{version}"), at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        version.checked_sub(1).inspect(|old| fs::remove_dir_all(at(&format!("..{old}"))).unwrap());
    };
    mount(0);
    let guide =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/guide/kubernetes.md")).unwrap();
    let list =
        guide.split_once("args:\n").unwrap().1.lines().map_while(|line| line.trim().strip_prefix("- "));
    let arguments = (Vec::from_iter(list).join(" ").replace("/etc/", ""))
        .replace("0.0.0.0:8443", "127.0.0.1:0")
        .replace("0.0.0.0:9090", "127.0.0.1:0")
        .replace("--shutdown-delay=", "--shutdown-delay=100")
        .replace("127.0.0.1:8080", &application.address.to_string());
    let process = Process::spawn(&mut scene.kemward(&arguments));
    let sidecar =
        Listener { address: process.wait_for_address("listening on "), process, log: scene.path("none") };
    assert!(!sidecar.process.stderr().contains("tls.key"), "{}", sidecar.process.stderr());
    sidecar.assert_readiness("no live backend");
    let _application = application.revive();
    sidecar.wait_until_ready();
    scene.echo(sidecar.address, &chains[0].trust());

    mount(1);
    sidecar.process.wait_for_line("reloaded tls/tls.");
    sidecar.signal("TERM");
    sidecar.process.wait_for_line("no longer ready");
    sidecar.assert_readiness("draining");
    scene.echo(sidecar.address, &chains[1].trust());
    sidecar.signal("TERM");
    let log = sidecar.process.finish().stdout;
    assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
    assert_mentions(&log, &[r#""event":"handshake""#, r#""event":"reload""#]);
}
