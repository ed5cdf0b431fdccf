//! The configuration file.

use std::fs;
use std::time::Duration;

use kemward_qkd::Config;

use crate::support::Link;

/// Every setting of version 1.
const SAMPLE: &str = include_str!("../samples/config-v1.toml");

fn load(link: &Link, contents: impl AsRef<[u8]>) -> Result<Config, String> {
    fs::write(link.path("qkd.toml"), contents).unwrap();
    Config::load(link.path("qkd.toml")).map_err(|error| error.to_string())
}

fn summary(config: &Config) -> (bool, Option<u64>, Option<Duration>) {
    (config.one_time_pad(), config.rekey_bytes(), config.rekey_interval())
}

#[test]
fn the_defaults_are_those_in_the_simulators_comments() {
    let link = Link::new();
    let defaults = (false, Some(100_000_000), Some(Duration::from_secs(3600)));
    let written = fs::read_to_string(link.path("client.toml")).unwrap();
    assert_eq!(summary(&load(&link, &written).unwrap()), defaults);
    let is_setting = |line: &&str| line.contains(" = ") || line.starts_with('[');
    let uncommented = written.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    assert_eq!(summary(&load(&link, uncommented.collect::<Vec<_>>().join("\n")).unwrap()), defaults);
    for off in ["'off'", "0", "false"] {
        let config = load(&link, format!("rekey_bytes = {off}\nrekey_interval = {off}\n{written}"));
        assert_eq!(summary(&config.unwrap()), (false, None, None));
    }
}

#[test]
fn the_sample_loads_however_it_was_saved() {
    let link = Link::new();
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = [b"# caf\xe9\n", SAMPLE.as_bytes()].concat();
    for saved in [SAMPLE.as_bytes(), windows.as_bytes(), &utf16, &latin] {
        assert_eq!(summary(&load(&link, saved).unwrap()), (true, Some(5000), Some(Duration::from_secs(90))));
    }
}

#[test]
fn a_wrong_setting_is_refused_with_its_line() {
    let link = Link::new();
    for (start, wrong, text) in [
        ("version", "version = 2\nfuture = 1", "only version = 1"),
        ("mode", "mode = 'pad'", "`keyed` or `otp`"),
        ("mode", "mdoe = 'otp'", "unknown field `mdoe`"),
        ("mode", "mode = otp", "quoted"),
        ("mode", "mode\u{a0}= 'otp'", "no-break spaces"),
        ("mode", "mode =\u{a0}'otp'", "no-break spaces"),
        ("mode", "\u{a0}mode = 'otp'", "no-break spaces"),
        ("sae_id", "sae_id = '..'", "an sae_id is"),
        ("key_bits", "key_bits = 128", "from 256 to 4194304"),
        ("key_bits", "key_bits = 257", "multiple of 8"),
        ("key_bits", "key_bits = '256'", "invalid type"),
        ("pad_bytes", "pad_bytes = 255", "from 256"),
        ("rekey_bytes", "rekey_bytes = -1", "must be a number"),
        ("rekey_interval", "rekey_interval = 60", "must be a time"),
        ("timeout", "timeout = '0s'", "must be a time"),
        ("url", "url = 'http://127.0.0.1'", "https://"),
        ("url", "url = 'https://me:secret@127.0.0.1'", "no user"),
        ("url", "url = 'https://127.0.0.1:99999'", "HOST:PORT"),
        ("url", "url = 'https://127.0.0.1:0'", "HOST:PORT"),
        ("url", "url = 'https://127.0.0.1:'", "HOST:PORT"),
        ("url", "url = 'https://:443'", "HOST:PORT"),
        ("url", "url = 'https://::1'", "HOST:PORT"),
        ("url", "url = 'https://127.0.0.1/a b'", "HOST:PORT"),
        ("url", "url = 'https://127.0.0.1/#a'", "fragment"),
        ("ca", "ca = 'absent.pem'", "absent.pem"),
        ("server_name", "pinned_cert = 'kme-ca.pem'", "not both"),
        ("key =", "key = 'sae-server.key'", "cannot be used with that cert"),
        ("names", "names = []", "give a name"),
        ("names", "names = ['a', 'A']", "listed twice"),
        ("sae_id = \"b\"", "sae_id = 'a'", "has that sae_id"),
        ("keys_per_second", "keys_per_second = 0", "from 1"),
        ("keys =", "keys = 1000000", "from 1 to 32768"),
        ("expiry", "expires = '1h'", "unknown field"),
    ] {
        let mut lines: Vec<_> = SAMPLE.lines().collect();
        let at = lines.iter().position(|line| line.starts_with(start)).unwrap();
        lines[at] = wrong;
        let error = load(&link, lines.join("\n")).unwrap_err();
        assert!(
            error.contains(&format!("qkd.toml: line {}: ", at + 1)) && error.contains(text),
            "{wrong}: {error}"
        );
    }
    assert!(load(&link, "").unwrap_err().contains("missing field `version`"));
}

#[test]
fn a_url_may_have_a_prefix_a_port_and_the_standards_path() {
    let link = Link::new();
    for typed in [" HTTPS://[::1]:1/kms/api/v1/keys/ ", "https://[::1]", "https://kme.example/api/v1"] {
        let url = format!("url = '{typed}'");
        let lines: Vec<_> =
            SAMPLE.lines().map(|line| if line.starts_with("url") { &url } else { line }).collect();
        assert!(load(&link, lines.join("\n")).is_ok(), "{typed}");
    }
}
