//! Configurations that cannot work are refused when they are built.

use std::time::Duration;

use kemward_tls::{CipherSuite, ConfigError, Group, Preference, Require, ServerConfig};

use crate::support::{MIXED, P256};

#[test]
fn a_classical_group_list_is_a_warning_or_under_a_policy_an_error() {
    assert_eq!(P256.classical_client().build().unwrap().warnings().len(), 1);
    assert_eq!(P256.server().groups([Group::P256]).build().unwrap().warnings().len(), 1);
    assert!(P256.server().build().unwrap().warnings().is_empty());

    let client = || P256.client().groups([Group::X25519]);
    let server = || P256.server().groups([Group::X25519]).require(Require::KeyExchange);
    assert_eq!(client().build().unwrap_err(), ConfigError::NoQuantumSafeGroup);
    assert_eq!(server().build().unwrap_err(), ConfigError::NoQuantumSafeGroup);
    assert!(client().hqrt(Preference::Require).build().unwrap().warnings().is_empty());
    assert!(server().hqrt(Preference::Require).build().unwrap().warnings().is_empty());
}

#[test]
fn credentials_must_fit_the_policy() {
    assert_eq!(ServerConfig::builder().build().unwrap_err(), ConfigError::NoCredential);
    assert_eq!(
        MIXED.server().require(Require::All).build().unwrap_err(),
        ConfigError::NoQuantumSafeCredential
    );
    assert_eq!(
        P256.mutual_client().require(Require::All).build().unwrap_err(),
        ConfigError::NoQuantumSafeCredential
    );
    assert_eq!(P256.server().allow("app").build().unwrap_err(), ConfigError::AllowWithoutClientTrust);
}

#[test]
fn settings_out_of_range_are_named() {
    let server = || P256.server();
    let cases = [
        (server().groups([]), "group"),
        (server().cipher_suites([] as [CipherSuite; 0]), "suite"),
        (server().alpn([""]), "ALPN"),
        (server().alpn([[b'a'; 256]]), "ALPN"),
        (server().alpn((0..17).map(|byte| [byte; 255])), "ALPN"),
        (server().hqrt_kems([Group::MLKEM512]), "HQRT"),
        (server().hqrt_kems([]), "HQRT"),
        (server().tickets(9), "tickets"),
        (server().ticket_lifetime(Duration::ZERO), "lifetime"),
        (server().ticket_lifetime(Duration::MAX), "lifetime"),
        (server().early_data(u32::MAX), "early data"),
    ];
    for (builder, word) in cases {
        assert!(builder.build().unwrap_err().to_string().contains(word), "{word}");
    }
}

#[test]
fn levels_are_read_and_written_by_name() {
    for level in [Require::None, Require::KeyExchange, Require::All] {
        assert_eq!(level.to_string().to_uppercase().parse(), Ok(level));
    }
    assert_eq!("prefer".parse(), Ok(Preference::Prefer));
    assert!("some".parse::<Require>().unwrap_err().to_string().contains("key-exchange"));
}
