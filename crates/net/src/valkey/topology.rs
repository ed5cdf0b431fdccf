//! Which server has which ticket. A mistake here costs 0-RTT, never the guarantee.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use kemward_tls::ticket::TicketId;
use redis::{Value, from_redis_value_ref};

use super::node::Node;

const SLOTS: u16 = 16384;

/// The start of a ticket's ID, which is its key's hash tag. So its slot does not depend on any history.
#[derive(Clone, Copy)]
pub struct HashTag(pub [u8; 2]);

impl HashTag {
    pub fn of(ticket: &TicketId) -> Self {
        Self([ticket[0], ticket[1]])
    }

    pub fn mark(self, ticket: &mut TicketId) {
        ticket[..2].copy_from_slice(&self.0);
    }

    fn slot(self) -> u16 {
        crc16::State::<crc16::XMODEM>::calculate(self.to_string().as_bytes()) % SLOTS
    }
}

impl fmt::Display for HashTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}", u16::from_be_bytes(self.0))
    }
}

pub struct Topology {
    /// The server in the URL, then a cluster's primaries and replicas.
    pub nodes: Vec<Arc<Node>>,
    /// Sorted ranges of slots, each with its primary's index in `nodes`.
    ranges: Vec<(RangeInclusive<u16>, usize)>,
}

impl Topology {
    pub fn single(seed: Arc<Node>) -> Self {
        Self { nodes: vec![seed], ranges: Vec::new() }
    }

    /// Reads what `source` replied to CLUSTER SLOTS. Nodes that stay keep their connections.
    pub fn updated(&self, source: &Node, reply: &[Vec<Value>]) -> Self {
        let mut next = Self::single(self.nodes[0].clone());
        for entry in reply {
            let [first, last, members @ ..] = &entry[..] else { continue };
            let indexes: Vec<_> = members.iter().map(|member| next.add(member, source, self)).collect();
            if let (Ok(first), Ok(last), Some(&Some(primary))) =
                (from_redis_value_ref(first), from_redis_value_ref(last), indexes.first())
            {
                next.ranges.push((first..=last, primary));
            }
        }
        next.ranges.sort_by_key(|(slots, _)| *slots.start());
        next
    }

    fn add(&mut self, member: &Value, source: &Node, earlier: &Self) -> Option<usize> {
        let [host, port, ..] = member.as_sequence()? else { return None };
        let host: Option<String> = from_redis_value_ref(host).ok()?;
        let endpoint =
            source.endpoint.sibling(&host.unwrap_or_default(), from_redis_value_ref(port).ok()?)?;
        let address = endpoint.to_string();
        let is_same = |node: &Arc<Node>| node.endpoint.to_string() == address;
        self.nodes.iter().position(is_same).or_else(|| {
            let known = earlier.nodes.iter().find(|node| is_same(node)).cloned();
            self.nodes.push(known.unwrap_or_else(|| Node::new(endpoint)));
            Some(self.nodes.len() - 1)
        })
    }

    pub fn is_cluster(&self) -> bool {
        !self.ranges.is_empty()
    }

    pub fn owner(&self, tag: HashTag) -> &Arc<Node> {
        &self.nodes[self.index_of_owner(tag)]
    }

    fn index_of_owner(&self, tag: HashTag) -> usize {
        let slot = tag.slot();
        let range = self.ranges.get(self.ranges.partition_point(|(slots, _)| *slots.end() < slot));
        range.filter(|(slots, _)| slots.contains(&slot)).map_or(0, |&(_, index)| index)
    }

    /// Each server that owns tickets, with a tag that leads to it.
    pub fn primaries(&self) -> Vec<(Arc<Node>, HashTag)> {
        let mut indexes: Vec<_> = self.ranges.iter().map(|&(_, index)| index).collect();
        indexes.sort_unstable();
        indexes.dedup();
        if indexes.is_empty() {
            indexes.push(0);
        }
        let with_tag = |index: usize| {
            let mut tags = (0..=u16::MAX).map(|number| HashTag(number.to_be_bytes()));
            Some((self.nodes[index].clone(), tags.find(|&tag| self.index_of_owner(tag) == index)?))
        };
        indexes.into_iter().filter_map(with_tag).collect()
    }
}
