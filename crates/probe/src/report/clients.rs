//! The table of clients, which is bounded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cause::Cause;
use super::counts::Counts;

const MAX_REASONS: usize = 8;
const MAX_GROUPS: usize = 4;

#[derive(Default)]
pub(super) struct Clients {
    pub(super) limit: usize,
    pub(super) listed: BTreeMap<String, Client>,
    /// How many of `listed` got in on the room that is kept for those in the way.
    late: usize,
    pub(super) unlisted: Counts,
}

#[derive(Default)]
pub(super) struct Client {
    pub(super) counts: Counts,
    pub(super) last_seen: String,
    /// Why the stricter policy would refuse it.
    pub(super) reasons: BTreeSet<String>,
    /// There is at most one for each cause.
    pub(super) obstacles: Vec<Obstacle>,
}

/// One cause, as one client met it.
pub(super) struct Obstacle {
    pub(super) cause: Cause,
    pub(super) count: u64,
    /// A mended client is still seen, so this tells whether it still stands in the way.
    pub(super) last: String,
    /// The particulars of the last time.
    pub(super) detail: String,
    /// The first few listeners or server names, under `--by`.
    pub(super) groups: Vec<String>,
}

impl Client {
    fn meet(&mut self, cause: Cause, detail: String, time: &str, group: Option<&String>) {
        if cause.is_shortfall() && self.reasons.len() < MAX_REASONS {
            self.reasons.insert(detail.clone());
        }
        let index = self.obstacles.iter().position(|known| known.cause == cause).unwrap_or_else(|| {
            self.obstacles.reserve_exact(1);
            self.obstacles.push(Obstacle {
                cause,
                count: 0,
                last: String::new(),
                detail: String::new(),
                groups: Vec::new(),
            });
            self.obstacles.len() - 1
        });
        let obstacle = &mut self.obstacles[index];
        obstacle.count += 1;
        if *obstacle.last <= *time {
            (obstacle.last, obstacle.detail) = (time.into(), detail);
        }
        if let Some(group) =
            group.filter(|group| obstacle.groups.len() < MAX_GROUPS && !obstacle.groups.contains(group))
        {
            obstacle.groups.push(group.clone());
        }
    }

    /// The last time that it failed, or else that it would have been refused.
    pub(super) fn last(&self, failed: bool) -> Option<&str> {
        let is_meant = if failed { Cause::is_failure } else { Cause::is_shortfall };
        self.obstacles.iter().filter(|met| is_meant(met.cause)).map(|met| &*met.last).max()
    }
}

impl Clients {
    pub(super) fn add(
        &mut self,
        name: String,
        counts: &Counts,
        causes: Vec<(Cause, String)>,
        time: &str,
        group: Option<String>,
    ) {
        if self.listed.len() >= self.limit && !self.listed.contains_key(&name) {
            if causes.is_empty() || self.late == self.limit {
                return self.unlisted.add(counts);
            }
            self.late += 1;
        }
        let client = self.listed.entry(name).or_default();
        client.counts.add(counts);
        if *client.last_seen < *time {
            time.clone_into(&mut client.last_seen);
        }
        causes.into_iter().for_each(|(cause, detail)| client.meet(cause, detail, time, group.as_ref()));
    }

    /// Those that stand in the way first, and then the busiest.
    pub(super) fn ranked(&self) -> Vec<(&String, &Client)> {
        let mut clients: Vec<_> = self.listed.iter().collect();
        clients.sort_by_key(|(_, Client { counts, obstacles, .. })| {
            let in_the_way: u64 = obstacles.iter().map(|obstacle| obstacle.count).sum();
            Reverse((in_the_way, counts.classical, counts.key_exchange_only, counts.connections))
        });
        clients
    }
}
