//! Logs as their collectors store them, and addresses.

use kemward_probe::Report;
use kemward_proxy::config::Target;

use crate::Seeds;

const LOG: &str = include_str!("../../../crates/cli/tests/samples/log-0.1.0");

pub fn log(input: &[u8]) -> bool {
    let mut report = Report::new(None, 4);
    let is_read = report.read(input).is_ok();
    assert!(!report.to_string().contains('\u{1b}'));
    is_read && !report.found_only_damage()
}

pub fn log_seeds() -> Seeds {
    const TIME: &str = "2030-01-01T00:00:00.1Z";
    let forms = |line: &str| {
        let (start, end) = line.split_at(20);
        [
            format!("{line}\nwarning: text\n"),
            format!("{TIME} stdout P {start}\n{TIME} stderr F text\n{TIME} stdout F {end}\n"),
            format!("{{\"log\":{:?},\"stream\":\"stdout\"}}\n", format!("{line}\n")),
            format!("{{\"MESSAGE\":{start:?},\"_LINE_BREAK\":\"line-max\"}}\n{{\"MESSAGE\":{end:?}}}\n"),
            format!("Jan 01 00:00:00 host kemward[1]: {line}\n"),
            format!("[pod/a/b] {TIME} {line}\nweb-1  | {line}\n"),
        ]
    };
    LOG.lines().take(3).flat_map(forms).map(Vec::from).collect()
}

pub fn address(input: &[u8]) -> bool {
    let Ok(target) = String::from_utf8_lossy(input).parse::<Target>() else { return false };
    assert!(!target.host().contains('%') && !target.to_string().contains(char::is_control));
    assert_eq!(target.to_string().parse::<Target>().unwrap(), target);
    true
}

pub fn address_seeds() -> Seeds {
    ["db.example:5432", "127.0.0.1:1", "[::1]:443", "[fe80::1%eth0]:443"].map(Vec::from).into()
}
