//! `--proxy-fields`, against the programs that read the header.

use std::io::{BufRead, BufReader, Write};

use kemward_testkit::{Process, peers, run};

use crate::support::backend::Backend;
use crate::support::chains::Chain;
use crate::support::nginx::{on_a_port, site_of_the_guide};
use crate::support::{Scene, assert_mentions};

/// curl comes from here, so a backend can learn this address only from the header.
const CLIENT: &str = "127.0.0.7";

struct Site {
    scene: Scene,
    server: Chain,
    authority: String,
    user: Chain,
}

impl Site {
    fn new() -> Self {
        let scene = Scene::new();
        let authority = scene.authority("--algorithm P-256");
        let [server, user] = ["www.example.com", "app.example.com spiffe://example.org/app --client"]
            .map(|names| scene.issue(&authority, &format!("{names} --algorithm P-256")));
        Self { scene, server, authority, user }
    }

    fn user_with_names(&self, count: usize) -> Chain {
        let names: String = (0..count).map(|at| format!("service-{at}.example.com ")).collect();
        self.scene.issue(&self.authority, &format!("{names} --client --algorithm P-256"))
    }

    /// What curl gets from the backend at `port`.
    fn get(&self, port: u16, flags: &str, user: Option<&Chain>) -> String {
        let Self { scene, server, .. } = self;
        let mtls = format!("--client-ca {} --client-optional", server.root);
        let front = scene
            .serve(&format!("{} {mtls} --to 127.0.0.1:{port} --proxy-protocol {flags}", server.present()));
        let arguments = format!(
            "-s -H X-Client-Name:forged --interface {CLIENT} --cacert {} {} --connect-to ::{} https://www.example.com/",
            server.root,
            user.map(Chain::present).unwrap_or_default(),
            front.address
        );
        run(&mut scene.command(peers::curl().unwrap(), &arguments), b"").stdout
    }
}

#[test]
fn apache_takes_the_tls_fields_however_many_names_a_client_has() {
    let (Some(apache), Some(_)) = (peers::system_server("apache2"), peers::curl()) else { return };
    let site = Site::new();
    let (port, _apache) = on_a_port(|port| {
        let modules = ["mpm_prefork", "authz_core", "remoteip"]
            .map(|name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"))
            .concat();
        let answer = "Require all denied\nErrorDocument 403 \"from %{REMOTE_ADDR}\"";
        let settings = format!(
            "{modules}ServerName localhost\nListen 127.0.0.1:{port}\nPidFile pid\nErrorLog errors\nUser nobody\n\
             Group nogroup\nRemoteIPProxyProtocol On\n<Location />\n{answer}\n</Location>\n"
        );
        site.scene.write("apache.conf", settings);
        Process::spawn(site.scene.command(apache, "-X -f apache.conf -d").arg(site.scene.path("")))
    });
    for user in [None, Some(&site.user), Some(&site.user_with_names(10))] {
        assert_eq!(site.get(port, "--proxy-fields tls --alpn http/1.1", user), format!("from {CLIENT}"));
    }
    assert_eq!(site.get(port, "", Some(&site.user)), "");
}

#[test]
fn go_proxyproto_takes_the_tls_fields_and_learns_who_showed_no_certificate() {
    let (Some(mut program), Some(_)) = (peers::go_proxyproto(), peers::curl()) else { return };
    let (site, backend) = (Site::new(), Process::spawn(&mut program));
    let port = backend.wait_for_address("listening on ").port();
    let get = |user| site.get(port, "--proxy-fields tls --alpn http/1.1", user);
    assert_mentions(&get(Some(&site.user)), &[CLIENT, "certificate=true name=app.example.com"]);
    let anonymous = get(None);
    assert!(anonymous.starts_with(CLIENT) && anonymous.ends_with("certificate=false name="), "{anonymous}");
    assert!(!site.get(port, "", Some(&site.user)).contains(CLIENT));
}

#[test]
fn the_systems_nginx_takes_the_addresses_alone_in_its_stream_module() {
    let (Some((nginx, module)), Some(_)) = (peers::system_nginx_stream(), peers::curl()) else { return };
    let site = Site::new();
    let (port, _nginx) = on_a_port(|port| {
        let answer = format!("server {{ listen unix:{}; return 200 ok; }}", site.scene.path("web").display());
        let relay = format!(
            "server {{ listen 127.0.0.1:{port} proxy_protocol; set_real_ip_from 127.0.0.1; allow {CLIENT}; deny all; \
             proxy_pass unix:{}; }}",
            site.scene.path("web").display()
        );
        let http = site.scene.nginx_http(&answer);
        site.scene.nginx(nginx, &format!("load_module {module}; stream {{ {relay} }} {http}"))
    });
    assert_eq!(site.get(port, "--proxy-fields none", Some(&site.user)), "ok");
}

#[test]
fn a_recent_nginx_reads_each_field_and_gets_all_names_or_none() {
    let (Some(nginx), Some(_)) = (peers::nginx(), peers::curl()) else { return };
    let site = Site::new();
    let (port, _nginx) = on_a_port(|port| {
        let fields = ["ssl_verify", "ssl_cn", "0xe1", "0xe2", "0xe0"]
            .map(|name| format!("|$proxy_protocol_tlv_{name}"));
        let answer = format!("return 200 '$proxy_protocol_addr{}';", fields.concat());
        let server = format!("server {{ listen 127.0.0.1:{port} proxy_protocol; {answer} }}");
        site.scene.nginx(nginx, &site.scene.nginx_http(&server))
    });
    let named = format!(
        r#"{CLIENT}|0|app.example.com|key-exchange-only|["app.example.com","spiffe://example.org/app"]|"#
    );
    assert_eq!(site.get(port, "--proxy-fields none", Some(&site.user)), format!("{CLIENT}|||||"));
    assert_eq!(site.get(port, "--proxy-fields tls", None), format!("{CLIENT}|1||key-exchange-only||"));
    assert_eq!(site.get(port, "--proxy-fields tls", Some(&site.user)), named);
    assert_mentions(&site.get(port, "", Some(&site.user)), &[&format!(r#"{named}{{"confidentiality":true"#)]);
    assert_mentions(
        &site.get(port, "", Some(&site.user_with_names(20))),
        &[r#","service-19.example.com"]|{"#],
    );
    assert_mentions(
        &site.get(port, "", Some(&site.user_with_names(60))),
        &["|service-0.example.com|key-exchange-only||{"],
    );
}

#[test]
fn the_guides_site_tells_the_application_who_came() {
    let (Some(old), Some(recent), Some(_)) = (peers::system_server("nginx"), peers::nginx(), peers::curl())
    else {
        return;
    };
    let application = Backend::new(|mut stream| {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let request: String = lines.map(|line| line + "\n").collect();
        let _ = write!(stream, "HTTP/1.0 200 OK\r\n\r\n{request}");
    });
    let site = Site::new();
    for (nginx, is_recent) in [(old, false), (recent, true)] {
        let (port, _nginx) = on_a_port(|port| {
            let server = site_of_the_guide(port, application.address.port(), is_recent);
            site.scene.nginx(nginx, &site.scene.nginx_http(&server))
        });
        let request = site.get(port, if is_recent { "--alpn h2,http/1.1" } else { "" }, Some(&site.user));
        assert_mentions(&request, &["Host: www.example.com\n", &format!("X-Forwarded-For: {CLIENT}\n")]);
        if is_recent {
            assert_mentions(
                &request,
                &["X-Client-Name: app.example.com\n", "X-TLS-Verdict: key-exchange-only\n"],
            );
            let anonymous = site.get(port, "", None);
            assert!(anonymous.contains(CLIENT) && !anonymous.contains("X-Client-Name"), "{anonymous}");
        }
    }
}
