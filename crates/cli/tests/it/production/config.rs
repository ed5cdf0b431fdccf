//! The file of `--config`, routes and failover.

use std::fs;
use std::io::Write;
use std::os::unix::net::UnixListener;

use kemward_testkit::{Process, eventually};

use super::named;
use crate::support::backend::DeadPort;
use crate::support::{Scene, assert_fails_saying, assert_mentions};

#[test]
fn listeners_and_routes_have_their_own_backends_and_rules() {
    let scene = Scene::new();
    let authority = scene.authority("--algorithm P-256");
    let [chain, user] =
        ["localhost *.example.com", "user --client"].map(|names| scene.issue(&authority, names));
    let backends = ["rest", "wild", "exact", "h2", "admin"].map(named);
    let [rest, wild, exact, h2, admin] = backends.each_ref().map(|backend| backend.address);
    fs::create_dir(scene.path("etc")).unwrap();
    let text = format!(
        "version = 1\ncert = '../{}'\nkey = ['../{}']\nworkers = 2\n\
         [[listener]]\nlisten = '127.0.0.1:0'\nto = '{rest}'\n\
         [[listener.route]]\nserver-name = '*.example.com'\nto = '{wild}'\n\
         [[listener.route]]\nserver_name = ['WWW.example.com']\nto = '{exact}'\n\
         [[listener.route]]\nserver-name = 'www.example.com'\nalpn = 'h2'\nto = '{h2}'\n\
         [[listener]]\nlisten = '127.0.0.1:0'\n\
         [[listener.route]]\nserver-name = 'admin.example.com'\nto = '{admin}'\nclient-ca = '../{}'\n",
        chain.certificates, chain.key, chain.root
    );
    scene.write("etc/serve.toml", text);
    let server = Process::spawn(&mut scene.kemward("serve --config etc/serve.toml"));
    let first = server.wait_for_address("listening on ");
    let second = server.wait_for_line("passing connections").split(' ').nth(2).unwrap().parse().unwrap();
    let reach = |address, flags: &str| scene.connect(address, &format!("{} --name {flags}", chain.trust())).0;
    let cases = [
        ("localhost --alpn h2", "rest"),
        ("a.example.com --alpn h2", "wild"),
        ("www.example.com --alpn http/1.1", "exact"),
        ("www.example.com --alpn http/1.1,h2 --small-hello", "h2"),
    ];
    cases.iter().for_each(|(flags, backend)| assert_eq!(reach(first, flags).stdout, *backend, "{flags}"));
    assert_eq!(reach(second, &format!("admin.example.com {}", user.present())).stdout, "admin");
    assert_fails_saying(&reach(second, "admin.example.com"), &["certificate_required"]);
    assert_fails_saying(&reach(second, "www.example.com"), &["unrecognized_name", "no route"]);
}

#[test]
fn flags_and_the_file_are_one_configuration() {
    let scene = Scene::new();
    let (chain, user) = (scene.chain("P-256"), scene.client_chain("P-256"));
    scene.write("serve.toml", format!("client-ca = '{}'\nallow = 'nobody.example'\n", user.root));
    let server = scene.serve_echo(&chain, "--config serve.toml --allow *.example");
    let credential = format!("cert = '{}'\nkey = '{}'", user.certificates, user.key);
    scene.write(
        "tunnel.toml",
        format!(
            "ca = '{}'\n{credential}\n[listener]\nlisten = '127.0.0.1:0'\nto = '{}'",
            chain.root, server.address
        ),
    );
    let tunnel = Process::spawn(&mut scene.kemward("tunnel --config tunnel.toml"));
    super::assert_alive(
        &mut crate::support::backend::dial(tunnel.wait_for_address("listening on ")),
        b"through both",
    );
}

#[test]
fn a_mistake_gets_its_line() {
    let scene = Scene::new();
    let cases: [(&str, &[&str]); 14] = [
        ("server-name = 'api.example:443'", &["line 1", "no port"]),
        ("server-name = 'a.example,b.example'", &["line 1", "one host name"]),
        ("quiet = true\n\n[[listener]]\nrequier = 'all'", &["line 4", "requier", "did you mean `require`"]),
        ("[[listeners]]\nto = 'a:1'", &["line 1", "did you mean `listener`"]),
        ("to = 'a:1'\nrequire = 'most'", &["line 2", "`require`", "key-exchange"]),
        ("early-data = 'yes'", &["line 1", "true or false"]),
        ("allow = []", &["line 1", "empty"]),
        ("[[listener]]\nworkers = 2", &["line 2", "top of the file"]),
        ("[[listener]]\n[[listener.route]]\nlisten = '127.0.0.1:1'", &["line 3", "belongs in the listener"]),
        ("[[listener]]\n[[listener]]\nto = 'a:1'", &["line 2", "two listeners"]),
        ("\n[[listener]]\nallow = 'a'", &["line 2", "--client-ca"]),
        ("to = a:1", &["line 1"]),
        ("version = 2", &["must be 1"]),
        ("# nothing", &["no settings"]),
    ];
    for (text, parts) in cases {
        scene.write("bad.toml", text);
        assert_fails_saying(&scene.run("serve --check --config bad.toml"), &[parts, &["bad.toml"]].concat());
    }
}

#[test]
fn the_sample_of_version_1_is_valid_and_check_warns_of_weak_and_large_chains() {
    let scene = Scene::new();
    let authority = scene.authority("");
    scene.write("clients.pem", scene.read(&format!("{authority}/root.pem")));
    for (name, chain) in [("web", scene.issue(&authority, "localhost")), ("web-p256", scene.chain("P-256"))] {
        scene.write(&format!("{name}.pem"), scene.read(&chain.certificates));
        scene.write(&format!("{name}.key"), scene.read(&chain.key));
    }
    scene.write("serve.toml", include_str!("../../samples/serve-v1.toml"));
    let checked = scene.run("serve --check --config serve.toml");
    assert_mentions(&checked.stderr, &["is valid", "first window", "every chain is classical"]);
    assert!(!scene.path("serve.log").exists());
    assert_fails_saying(
        &scene.run("serve --check --config serve.toml --log absent/log"),
        &["cannot open the log"],
    );
}

#[test]
fn a_dead_backend_is_passed_over_for_a_unix_socket_and_backends_can_take_turns() {
    let scene = Scene::new();
    let (chain, dead) = (scene.chain("P-256"), DeadPort::new());
    let socket = UnixListener::bind(scene.path("app.sock")).unwrap();
    std::thread::spawn(move || {
        for mut stream in socket.incoming().flatten().take(2) {
            std::io::copy(&mut stream, &mut std::io::sink()).and_then(|_| stream.write_all(b"unix")).unwrap();
        }
    });
    let server = scene.serve(&format!("{} --to {} --to unix:app.sock", chain.present(), dead.address));
    let reach = |address| scene.connect(address, &chain.trust()).0.stdout;
    assert_eq!([reach(server.address), reach(server.address)], ["unix"; 2]);
    server.handshake(1);
    assert_eq!(server.log().iter().filter(|line| line["event"] == "backend").count(), 1);
    let _revived = dead.revive();
    eventually(|| (reach(server.address) == crate::support::MESSAGE).then_some(())).unwrap();

    let [one, two] = ["one", "two"].map(named);
    let server =
        scene.serve(&format!("{} --round-robin --to {} --to {}", chain.present(), one.address, two.address));
    assert_eq!([(); 3].map(|()| reach(server.address)), ["one", "two", "one"]);
}

#[test]
fn an_inherited_backend_is_reached_only_through_the_routes() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), named("secret"));
    let route = format!(
        "[[listener]]\n[[listener.route]]\nserver-name = 'admin.example'\nclient-ca = '{}'",
        chain.root
    );
    for (top, flags) in [
        (format!("to = '{}'", backend.address), String::new()),
        (String::new(), format!("--to {}", backend.address)),
    ] {
        scene.write("serve.toml", format!("{top}\n{route}"));
        let server = scene.serve(&format!("{} --config serve.toml {flags}", chain.present()));
        assert_fails_saying(&scene.connect(server.address, &chain.trust()).0, &["unrecognized_name"]);
    }
}
