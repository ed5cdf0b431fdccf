//! The server answers each offer exactly once: it accepts, asks for another key, or declines.

use kemward_crypto::constant_time_eq;

use super::chain::Gain;
use super::exchange::{Exchange, Step, TRIES, UNEXPECTED, UNMAPPED};
use super::message::{Body, Direction, Job, Reason};
use super::{Call, KeyAnswer, Purpose, Unavailable};
use crate::error::Result;
use crate::state::Link;

impl Exchange {
    pub(super) fn server_starts(&mut self, link: &mut Link<'_>) -> Result<()> {
        if self.status.attempts > 0 && self.take_due(link.now) {
            self.send(Body::Request, link)
        } else {
            Ok(())
        }
    }

    pub(super) fn server_handles(&mut self, body: Body<'_>, link: &mut Link<'_>) -> Result<()> {
        match (std::mem::replace(&mut self.step, Step::Idle), body) {
            (Step::Idle, Body::Offer { job: Job::Pad(direction), .. })
                if self.pads[direction as usize].is_none() =>
            {
                Err(UNEXPECTED)
            }
            (Step::Idle, Body::Offer { job, .. }) if self.peer.is_none() => {
                self.decline(job, Reason::UNMAPPED, UNMAPPED, link)
            }
            (Step::Idle, Body::Offer { job, ids, confirm }) => {
                self.call(Call::Fetch(job.purpose(), ids.into()), Step::Fetching(job, confirm.into()));
                Ok(())
            }
            (Step::Idle, Body::Decline(reason)) => {
                self.fall_back(reason.explain(), link.now);
                Ok(())
            }
            (Step::Accepted(stage), Body::Finish) => {
                self.change_key(&stage, Direction::ToServer, link)?;
                self.succeed(stage, link.now)
            }
            _ => Err(UNEXPECTED),
        }
    }

    pub(super) fn server_has_keys(&mut self, answer: KeyAnswer, link: &mut Link<'_>) -> Result<()> {
        match (std::mem::replace(&mut self.step, Step::Idle), answer) {
            (Step::Keeping(ids), Ok(_)) => {
                self.send(Body::Accept { purpose: Purpose::Reserve, proof: ids.as_flattened() }, link)
            }
            (Step::Keeping(_), Err(_)) => self.send(Body::Decline(Reason::UNAVAILABLE), link),
            (Step::Fetching(job, _), Err(Unavailable::Failed(cause))) => {
                self.decline(job, Reason::UNAVAILABLE, &cause, link)
            }
            (Step::Fetching(job, confirm), answer) => {
                let derived = answer.ok().flatten().and_then(|keys| self.chain.derive(job, keys));
                match derived.filter(|derived| constant_time_eq(derived.client_proof.expose(), &confirm)) {
                    Some(derived) => self.accept(derived.gain, derived.server_proof.expose(), link),
                    None if self.failed_tries + 1 < TRIES => {
                        self.failed_tries += 1;
                        self.send(Body::Retry, link)
                    }
                    None => self.decline(job, Reason::MISMATCHED, Reason::MISMATCHED.explain(), link),
                }
            }
            _ => Err(UNEXPECTED),
        }
    }

    fn accept(&mut self, gain: Gain, proof: &[u8], link: &mut Link<'_>) -> Result<()> {
        self.failed_tries = 0;
        match gain {
            Gain::Traffic(stage) => {
                self.send(Body::Accept { purpose: Purpose::Traffic, proof }, link)?;
                self.change_key(&stage, Direction::ToClient, link)?;
                self.step = Step::Accepted(stage);
            }
            Gain::Pad(direction, bytes) => {
                self.add_pad(direction, &bytes)?;
                self.send(Body::Accept { purpose: Purpose::Pad, proof }, link)?;
            }
            Gain::Reserve(keys) => {
                let step = Step::Keeping(keys.ids.clone());
                self.call(Call::Keep(keys), step);
            }
        }
        Ok(())
    }

    fn decline(&mut self, job: Job, reason: Reason, cause: &str, link: &mut Link<'_>) -> Result<()> {
        self.failed_tries = 0;
        if job == Job::Traffic {
            self.fall_back(cause, link.now);
        }
        self.send(Body::Decline(reason), link)
    }
}
