//! Configurations and credentials that are chosen during the handshake, and clients that may stay anonymous.

use std::time::SystemTime;

use kemward_tls::{Alert, Authentication, Error, Event, Incompatible, KeyAlgorithm, Request, ServerConfig};

use crate::resumption::shared_keys;
use crate::support::pair::perform;
use crate::support::{Built, KEM, ML_DSA, NAME, P256, Pair, Pki, QUICK_KEM, Side};

#[test]
fn the_hello_chooses_the_configuration_once() {
    let [classical, safe] = [P256.server().alpn(["a"]).built(), ML_DSA.server().alpn(["b"]).built()];
    let server = ServerConfig::selecting(move |offer| {
        assert!(offer.server_name.as_deref() == Some(NAME) && offer.keys.contains(&KeyAlgorithm::ML_DSA_65));
        match &offer.alpn.first()?[..] {
            b"a" => Some(classical.clone()),
            _ => Some(safe.clone()),
        }
    });
    let client = ML_DSA.client().alpn(["b", "a"]).small_hello(true).built();
    for resumes in [false, true] {
        let pair = Pair::connect(&client, &server);
        assert_eq!((pair.resumed(), pair.report().alpn), (resumes, Some(b"b".into())));
    }
    Pair::connect(P256.client().alpn(["a"]), &server);
    let pair = Pair::attempt(P256.client(), &server);
    assert_eq!(pair.server.error, Some(Incompatible::ServerName.into()));
    assert_eq!(pair.client.error, Some(Error::PeerAlert(Alert::UNRECOGNIZED_NAME)));
}

#[test]
fn a_kemtls_client_may_be_anonymous_where_any_other_may() {
    let pki = &QUICK_KEM;
    let server = |admits| pki.mutual_server().admit_anonymous(admits);
    for (client, method) in
        [(Pki::kem_client as fn(&Pki) -> _, Authentication::Kem), (Pki::pdk_client, Authentication::KemPdk)]
    {
        let anonymous = Pair::connect(client(pki), server(true));
        let report = anonymous.report();
        assert_eq!((report.authentication, report.quantum_safe.client_authentication), (method, None));
        assert_eq!(Pair::attempt(client(pki), server(false)).server.error, Some(Error::CertificateRequired));
        assert!(!Pair::attempt(client(pki), server(true).allow("app.example")).server.was_established);

        let known = Pair::connect(client(pki).credential(pki.client.clone()), server(true));
        assert_eq!((known.report().authentication, known.report().peer_names.len()), (method, 1));
        let stranger = client(pki).credential(KEM.client.clone());
        assert!(matches!(Pair::attempt(stranger, server(true)).server.error, Some(Error::Certificate(_))));
    }
}

#[test]
fn an_anonymous_client_and_its_ticket_get_in_only_where_that_is_allowed() {
    let (client, keys) = (P256.client().built(), shared_keys());
    let server = |admits| P256.mutual_server().ticket_keys(keys.clone()).admit_anonymous(admits);
    assert_eq!(Pair::connect(&client, server(true)).report().quantum_safe.client_authentication, None);
    assert_eq!(Pair::attempt(&client, server(false)).server.error, Some(Error::CertificateRequired));
    assert!(!Pair::attempt(&client, server(true).allow("app.example")).server.was_established);
    let stranger = P256.client().credential(ML_DSA.client.clone());
    assert!(matches!(Pair::attempt(stranger, server(true)).server.error, Some(Error::Certificate(_))));
}

#[test]
fn a_client_is_asked_for_late_credentials_only_if_it_said_so() {
    let outcome = |is_late| {
        let now = SystemTime::now();
        let mut client = Side::client(P256.client().late_credentials(is_late), None, now);
        let mut server = Side::server(P256.mutual_server(), now);
        server.feed(&client.take());
        let mut flight = server.take();
        loop {
            let (consumed, event) = client.tls.receive(&mut flight, now, &mut client.out).unwrap();
            flight.drain(..consumed);
            let answer = match event {
                Event::Request(Request::Credentials(request)) => request.answer([P256.client.clone()]),
                Event::Request(request) => perform(request),
                _ => break,
            };
            client.tls.answer(answer, now, &mut client.out).unwrap();
        }
        server.feed(&client.take());
        (server.was_established, server.error)
    };
    assert_eq!([true, false].map(outcome), [(true, None), (false, Some(Error::CertificateRequired))]);
}
