//! certbot and lego get certificates from the default CA and from one of P-256, with their TLS checks on.

use std::process::Command;

use kemward_testkit::{Process, peers, run, succeed};
use serde_json::Value;

use crate::support::{Scene, assert_mentions};

/// A server on the ML-DSA CA in `ca` or the P-256 one in `door`, and an invitation for `web.example`.
struct Ca {
    scene: Scene,
    process: Process,
    url: String,
    key_id: String,
    hmac_key: String,
}

impl Ca {
    fn start(dir: &str, flags: &str) -> Self {
        let scene = Scene::new();
        for line in [
            "ca init ca",
            "ca init door --algorithm P-256",
            &format!("ca invite {dir} web.example --out web.invite"),
            "key generate --algorithm ML-DSA-65 --out web.key",
            "cert request web.example --key web.key --out web.csr",
        ] {
            succeed(&mut scene.kemward(line));
        }
        let process = Process::spawn(
            &mut scene.kemward(&format!("ca serve {dir} --listen 127.0.0.1:0 --name 127.0.0.1 {flags}")),
        );
        let url = format!("https://{}", process.wait_for_address("listening on "));
        let invitation: Value = serde_json::from_str(&scene.read("web.invite")).unwrap();
        let [key_id, hmac_key] = ["key_id", "hmac_key"].map(|name| invitation[name].as_str().unwrap().into());
        Self { scene, process, url, key_id, hmac_key }
    }

    fn certbot(&self, arguments: &str) -> Command {
        let Self { url, key_id, hmac_key, .. } = self;
        let line = format!(
            "{arguments} -n --server {url}/directory --config-dir c --work-dir w --logs-dir l --agree-tos \
             --register-unsafely-without-email --eab-kid {key_id} --eab-hmac-key {hmac_key}"
        );
        let mut certbot = self.scene.command(peers::certbot().unwrap(), &line);
        certbot.env("REQUESTS_CA_BUNDLE", "door/root.pem");
        certbot
    }

    fn lego(&self, arguments: &str) -> Command {
        let Self { url, key_id, hmac_key, .. } = self;
        let line = format!(
            "--server {url}/directory --email ops@web.example --accept-tos --eab --kid {key_id} --hmac {hmac_key} \
             --http --http.webroot . {arguments}"
        );
        let mut lego = self.scene.command(peers::lego().unwrap(), &line);
        lego.env("LEGO_CA_CERTIFICATES", "door/root.pem");
        lego
    }

    /// OpenSSL's verdict on a chain, under the lists that curl gets from the port's ML-DSA chain.
    fn verdict(&self, chain: &str) -> Option<String> {
        let fetch = format!("--fail --cacert ca/root.pem --output crl.pem {}/crl", self.url);
        succeed(&mut self.scene.command(peers::curl()?, &fetch));
        let verify = format!(
            "verify -x509_strict -purpose sslserver -verify_hostname web.example -CAfile ca/root.pem \
             -crl_check_all -CRLfile crl.pem -untrusted {chain} {chain}"
        );
        let finished = run(&mut self.scene.command(peers::openssl()?, &verify), b"");
        Some(finished.stdout + &finished.stderr)
    }

    fn assert_valid_until(&self, chain: &str, revoke: &mut Command) {
        self.verdict(chain).inspect(|verdict| assert_mentions(verdict, &[": OK"]));
        succeed(revoke);
        self.process.wait_for_line("revoked ");
        self.verdict(chain).inspect(|verdict| assert_mentions(verdict, &["certificate revoked"]));
    }
}

const CERTBOT_ORDER: &str = "certonly --manual --manual-auth-hook false";

#[test]
fn certbot_enrols_an_ml_dsa_csr_and_revokes_it() {
    let Some(_) = peers::certbot() else { return };
    let ca = Ca::start("ca", "--classical-ca door");
    succeed(&mut ca.certbot(&format!("{CERTBOT_ORDER} --csr web.csr --fullchain-path web.pem")));
    succeed(&mut ca.scene.kemward("serve --check --cert web.pem --key web.key --require all"));
    ca.assert_valid_until("web.pem", &mut ca.certbot("revoke --cert-path web.pem --no-delete-after-revoke"));
}

#[test]
fn lego_enrols_an_ml_dsa_csr_and_revokes_it() {
    let Some(_) = peers::lego() else { return };
    let ca = Ca::start("ca", "--classical-ca door");
    succeed(&mut ca.lego("--csr web.csr run"));
    let chain = ".lego/certificates/web.example.crt";
    succeed(&mut ca.scene.kemward(&format!("serve --check --cert {chain} --key web.key --require all")));
    ca.assert_valid_until(chain, &mut ca.lego("--domains web.example revoke --keep"));
}

#[test]
fn certbot_enrols_its_own_key_with_a_p256_ca_alone() {
    let Some(_) = peers::certbot() else { return };
    let ca = Ca::start("door", "");
    succeed(&mut ca.certbot(&format!("{CERTBOT_ORDER} -d web.example")));
    let live = "c/live/web.example";
    succeed(
        &mut ca.scene.kemward(&format!("serve --check --cert {live}/fullchain.pem --key {live}/privkey.pem")),
    );
}

#[test]
fn lego_enrols_its_own_key_with_a_p256_ca_alone() {
    let Some(_) = peers::lego() else { return };
    let ca = Ca::start("door", "");
    succeed(&mut ca.lego("--domains web.example run"));
    let own = ".lego/certificates/web.example";
    succeed(&mut ca.scene.kemward(&format!("serve --check --cert {own}.crt --key {own}.key")));
}

#[test]
fn the_log_says_what_a_client_without_ml_dsa_needs() {
    let Some(_) = peers::lego() else { return };
    let ca = Ca::start("ca", "");
    assert!(!run(&mut ca.lego("--domains web.example run"), b"").status.success());
    ca.process.wait_for_line("--classical-ca door");
}
