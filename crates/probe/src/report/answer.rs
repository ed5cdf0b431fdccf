//! The answer that every output opens with: ready or not, who is in the way, and what to do about each.

use std::cmp::Reverse;

use super::Report;
use super::cause::Cause;
use super::clients::{Client, Obstacle};
use super::counts::Counts;
use super::services::AskedName;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Clear,
    /// A client fails, or would be refused.
    Blocked,
    /// The logs have no clients, or are not whole.
    Unknown,
}

/// One cause, and the listed clients that met it, those that did so most often first.
pub(super) struct Blocker<'a> {
    pub(super) cause: Cause,
    pub(super) connections: u64,
    pub(super) clients: Vec<(&'a String, &'a Client, &'a Obstacle)>,
}

/// A listener or a server name.
pub(super) struct Group {
    pub(super) name: String,
    pub(super) counts: Counts,
    pub(super) standing: Standing,
}

pub(super) fn plural(count: u64, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

impl Blocker<'_> {
    pub(super) fn state(&self) -> &'static str {
        match self.cause {
            Cause::Anonymous => "Would be refused without --client-optional",
            cause if cause.is_failure() => "Failing",
            _ => "Would be refused",
        }
    }

    pub(super) fn extent(&self) -> String {
        let listed: u64 = self.clients.iter().map(|(_, _, obstacle)| obstacle.count).sum();
        let (clients, connections) =
            (plural(self.clients.len() as u64, "client"), plural(self.connections, "connection"));
        match (listed, listed < self.connections) {
            (0, _) => format!("{connections} of unlisted clients"),
            (_, true) => format!("over {clients}, {connections}"),
            (_, false) => format!("{clients}, {connections}"),
        }
    }
}

impl Report {
    /// Whether the stricter policy can be set: the logs are whole and have clients, of which none fails and none would
    /// be refused. It is `None` if no policy is being tried.
    pub fn is_ready(&self) -> Option<bool> {
        self.ready(self.standing(&self.total))
    }

    pub(super) fn ready(&self, standing: Standing) -> Option<bool> {
        self.level.map(|_| standing == Standing::Clear)
    }

    pub(super) fn standing(&self, counts: &Counts) -> Standing {
        if counts.has_failures() || counts.would_refuse > 0 {
            Standing::Blocked
        } else if counts.connections == 0 || self.lost_lines() > 0 {
            Standing::Unknown
        } else {
            Standing::Clear
        }
    }

    fn lost_lines(&self) -> u64 {
        self.damaged_lines.saturating_add(self.dropped_lines)
    }

    /// The answer in a few words, and a sentence that gives its grounds.
    pub(super) fn headline(&self) -> [String; 2] {
        let clients = |is_meant: fn(&Counts) -> bool| {
            let count = self.clients.listed.values().filter(|client| is_meant(&client.counts)).count() as u64;
            match is_meant(&self.clients.unlisted) {
                true => (count.max(1), format!("at least {}", plural(count.max(1), "client"))),
                false => (count, plural(count, "client")),
            }
        };
        let (standing, mut grounds) = (self.standing(&self.total), Vec::new());
        if let (count @ 1.., failing) = clients(Counts::has_failures) {
            grounds.push(format!("{failing} {} failing", if count == 1 { "is" } else { "are" }));
        }
        if let (1.., refused) = clients(|counts| counts.would_refuse > 0) {
            grounds.push(format!(
                "the policy would refuse {} from {refused}",
                plural(self.total.would_refuse, "handshake")
            ));
        }
        if standing != Standing::Blocked && self.total.connections == 0 {
            grounds.push("these logs have no clients to judge by".into());
        }
        if self.lost_lines() > 0 {
            grounds.push(format!(
                "{} could hide a failing client",
                plural(self.lost_lines(), "damaged or dropped line")
            ));
        }
        if standing == Standing::Clear {
            let nobody = if self.level.is_some() { ", and the policy would refuse nobody" } else { "" };
            grounds.push(format!("{} connected, none is failing{nobody}", clients(Counts::is_clear).1));
        }
        if let (1.., anonymous) = clients(|counts| counts.anonymous > 0) {
            grounds.push(format!("{anonymous} showed no certificate, so --client-optional is still needed"));
        } else if self.total.client_optional > 0 && self.lost_lines() == 0 {
            grounds.push(
                "every client that got in showed a certificate, so none needed --client-optional".into(),
            );
        }
        let answer = match (self.level, standing) {
            (Some(level), Standing::Clear) => format!("Ready for --require {level}"),
            (Some(level), Standing::Blocked) => format!("Not ready for --require {level}"),
            (Some(level), Standing::Unknown) => format!("Not shown to be ready for --require {level}"),
            (None, Standing::Clear) => "Every client gets in".into(),
            (None, Standing::Blocked) => "Some clients do not get in".into(),
            (None, Standing::Unknown) => "These logs cannot show that every client gets in".into(),
        };
        let mut grounds = grounds.join("; ") + ".";
        grounds[..1].make_ascii_uppercase();
        [answer, grounds]
    }

    pub(super) fn blockers(&self) -> Vec<Blocker<'_>> {
        let blocker = |(&cause, &connections)| {
            let mut clients = Vec::new();
            for (name, client) in &self.clients.listed {
                clients.extend(
                    client.obstacles.iter().filter(|met| met.cause == cause).map(|met| (name, client, met)),
                );
            }
            clients.sort_by_key(|(_, _, obstacle)| Reverse(obstacle.count));
            Blocker { cause, connections, clients }
        };
        self.causes.iter().map(blocker).collect()
    }

    /// Those that are not clear come first.
    pub(super) fn groups(&self) -> Vec<Group> {
        let all = self.by.map(|by| self.services.grouped(by)).unwrap_or_default();
        // A failure that the log does not place could belong to any group.
        let has_unplaced = all.get(AskedName::Unknown.label()).is_some_and(Counts::has_failures);
        let group = |(name, counts)| match self.standing(&counts) {
            Standing::Clear if has_unplaced => Group { name, counts, standing: Standing::Unknown },
            standing => Group { name, counts, standing },
        };
        let mut groups: Vec<_> = all.into_iter().map(group).collect();
        groups.sort_by_key(|group| (group.standing != Standing::Blocked, Reverse(group.counts.handshakes())));
        groups
    }

    pub(super) fn word(&self, standing: Standing) -> &'static str {
        match (standing, self.level) {
            (Standing::Clear, Some(_)) => "ready",
            (Standing::Clear, None) => "none failing",
            (Standing::Blocked, Some(_)) => "not ready",
            (Standing::Blocked, None) => "failing",
            (Standing::Unknown, _) => "unknown",
        }
    }

    pub(super) fn start(&self) -> Option<String> {
        jiff::Timestamp::try_from(self.since?).map(|since| format!("{since:.0}")).ok()
    }

    /// What the totals leave out, a sentence each.
    pub(super) fn caveats(&self) -> Vec<String> {
        let unlisted = &self.clients.unlisted;
        let notes = [
            (self.probes, "Connections of kemward probe, which are no clients"),
            (self.health_checks, "Health checks, which sent nothing and are no clients"),
            (self.cancel_requests, "PostgreSQL cancel requests in the clear, which any --require turns away"),
            (self.excluded, "Handshakes that --exclude left out"),
            (self.damaged_lines, "Damaged lines that were skipped"),
            (self.dropped_lines, "Lines that the log itself dropped"),
            (unlisted.handshakes(), "Handshakes of clients past --max-clients, which are not listed"),
            (unlisted.would_refuse, "Of those, handshakes that would be refused"),
        ];
        let notes =
            notes.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}."));
        let period = self.start().map(|start| format!("Lines before {start} are left out."));
        let hint = self
            .level
            .is_none()
            .then(|| "To see whom a stricter policy would refuse, add --would-require.".into());
        period.into_iter().chain(notes).chain(hint).collect()
    }
}
