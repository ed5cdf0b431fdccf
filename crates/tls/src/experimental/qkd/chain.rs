//! The chain of secrets that keys are mixed into, and what an offer's keys give.

use kemward_crypto::{CipherSuite, Digest, Secret, one_time_tag};

use super::message::{Direction, Job};
use super::{KEYS_PER_DRAW, Keys};
use crate::schedule::{Key, TrafficSecret};
use crate::wire::Write;

const SHORTEST_KEY: usize = 16;
const SHORTEST_PAD: usize = 256;

/// `S[n]`, which depends on the whole handshake and on `n` keys.
pub struct Chain {
    pub suite: CipherSuite,
    pub secret: Secret,
    pub epoch: u32,
    /// The client's, then the server's.
    pub sae_ids: [String; 2],
}

/// What both sides compute from an offer's keys.
pub struct Derived {
    pub client_proof: Secret,
    pub server_proof: Secret,
    pub gain: Gain,
}

pub enum Gain {
    Traffic(Box<Stage>),
    Pad(Direction, Secret),
    Reserve(Keys),
}

/// `S[n+1]`, until both sides have it.
pub struct Stage {
    suite: CipherSuite,
    pub secret: Secret,
    pub is_from_reserve: bool,
    key: Key,
    context: Digest,
}

impl Stage {
    pub fn derive(&self, label: &str) -> Secret {
        self.key.derive(label, &self.context)
    }

    pub fn traffic(&self, direction: Direction) -> TrafficSecret {
        let label = if direction == Direction::ToServer { "qkd c traffic" } else { "qkd s traffic" };
        TrafficSecret::new(self.suite, self.derive(label))
    }
}

impl Chain {
    /// `None` if the key manager gave too little, too many pieces, or stored keys where only live ones will do.
    pub fn derive(&self, job: Job, keys: Keys) -> Option<Derived> {
        let shortest = if matches!(job, Job::Pad(_)) { SHORTEST_PAD } else { SHORTEST_KEY };
        if keys.bytes.expose().len() < shortest || !(1..=KEYS_PER_DRAW).contains(&keys.ids.len()) {
            return None;
        }
        // A stored key may have been used before. Only a traffic key survives that, since it is mixed with `S[n]`.
        let is_from_reserve = keys.is_from_reserve;
        if is_from_reserve && job != Job::Traffic {
            return None;
        }
        let (hash, context) = (self.suite.hash(), self.context(&keys));
        Some(match job {
            Job::Traffic => {
                let secret = Key::new(hash, &self.secret).next_salt().mac(keys.bytes.expose());
                let stage = Box::new(Stage {
                    suite: self.suite,
                    key: Key::new(hash, &secret),
                    secret,
                    context,
                    is_from_reserve,
                });
                let [client_proof, server_proof] =
                    ["qkd c confirm", "qkd s confirm"].map(|label| stage.derive(label));
                Derived { client_proof, server_proof, gain: Gain::Traffic(stage) }
            }
            // One-time tags show that every byte is the same, and unlike a hash they tell nothing about any.
            Job::Pad(direction) => {
                let (client_key, rest) = keys.bytes.expose().split_first_chunk()?;
                let (server_key, pad) = rest.split_first_chunk()?;
                let covered = Secret::from([&context[..], &[direction as u8], pad].concat());
                let [client_proof, server_proof] =
                    [client_key, server_key].map(|key| Secret::new(&one_time_tag(key, covered.expose())));
                Derived { client_proof, server_proof, gain: Gain::Pad(direction, Secret::new(pad)) }
            }
            Job::Reserve => {
                let server_proof = Secret::new(keys.ids.as_flattened());
                Derived { client_proof: Secret::zeroed(0), server_proof, gain: Gain::Reserve(keys) }
            }
        })
    }

    fn context(&self, keys: &Keys) -> Digest {
        let (mut fields, [client, server]) = (Vec::new(), &self.sae_ids);
        for field in
            [&self.epoch.to_be_bytes(), client.as_bytes(), server.as_bytes(), keys.ids.as_flattened()]
        {
            fields.opaque::<3>(field);
        }
        self.suite.hash().digest(&fields)
    }
}
