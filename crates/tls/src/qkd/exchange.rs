//! One connection's exchange: what both roles share. `client` and `server` hold each one's steps.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_crypto::Secret;

use super::chain::{Chain, Derived, Stage};
use super::message::{Body, Direction, Job};
use super::pad::{LONGEST_PIECE, Pad};
use super::{Call, KeyAnswer, KeyId, KeyRequest, PeerKeys, Settings, Status};
use crate::error::Result;
use crate::record::Outbound;
use crate::state::Link;
use crate::wire::Message;
use crate::{Alert, Error, Qkd};

/// How long the peer may leave a message unanswered while no data moves either. The message or its answer may be
/// queued behind data that a slow reader has yet to take, so this is as long as a connection may usually be idle.
const PATIENCE: Duration = Duration::from_secs(595);
/// How long more. It starts when the time is next seen, so a caller who was busy can read an answer that has come.
const LAST_CALL: Duration = Duration::from_secs(5);
pub(super) const TRIES: u8 = 3;
pub(super) const UNEXPECTED: Error = Error::Unexpected("QKD message");
pub(super) const UNMAPPED: &str = "the configuration has no SAE ID for the peer's certificate";

/// One offer is outstanding at a time.
pub(super) enum Step {
    Idle,
    /// A client waits for its key manager.
    Drawing(Job),
    /// A client waits for the answer to its offer.
    Offered(Job, Derived),
    /// A server waits for its key manager, with the client's confirmation.
    Fetching(Job, Vec<u8>),
    /// A server has changed its key, and waits for the client to.
    Accepted(Box<Stage>),
    /// Either side puts the keys with these IDs into its reserve.
    Keeping(Vec<KeyId>),
}

pub struct Exchange {
    pub(super) settings: Settings,
    pub(super) is_client: bool,
    /// `None` for a peer that has no SAE ID.
    pub(super) peer: Option<Arc<dyn PeerKeys>>,
    pub(super) chain: Chain,
    pub(super) step: Step,
    pub(super) request: Option<KeyRequest>,
    pub(super) failed_tries: u8,
    pub(super) is_asked_to_rekey: bool,
    /// By direction. Each starts with the first key in that direction.
    pub(super) pads: [Option<Pad>; 2],
    /// After a pad could not be had, the time to try again.
    pub(super) pad_retry: Option<SystemTime>,
    /// How many pads in a row were drawn and then turned down.
    pub(super) pads_burnt: u32,
    pub(super) wants_close: bool,
    /// The first key's stage, which fixes the exporter and the tickets.
    pub(super) first_stage: Option<Box<Stage>>,
    pub status: Status,
    pub is_required: bool,
    /// A close_notify has been sent or received.
    is_stopped: bool,
    bytes: u64,
    last_attempt: SystemTime,
    quiet: Quiet,
}

/// How long the peer has been silent.
#[derive(Clone, Copy)]
enum Quiet {
    /// Something has moved since the time was last seen.
    No,
    Until(SystemTime),
    LastCall(SystemTime),
}

impl Exchange {
    pub(super) fn new(
        (settings, is_required): (Settings, bool),
        (is_client, peer): (bool, Option<Arc<dyn PeerKeys>>),
        chain: Chain,
        now: SystemTime,
    ) -> Self {
        Self {
            settings,
            is_client,
            peer,
            chain,
            step: Step::Idle,
            request: None,
            failed_tries: 0,
            is_asked_to_rekey: is_client,
            pads: [None, None],
            pad_retry: None,
            pads_burnt: 0,
            wants_close: false,
            first_stage: None,
            status: Status { state: Qkd::Fallback, keys: 0, attempts: 0, reason: None },
            is_required,
            is_stopped: false,
            bytes: 0,
            last_attempt: now,
            quiet: Quiet::No,
        }
    }

    pub fn handle(&mut self, message: Message<'_>, link: &mut Link<'_>) -> Result<()> {
        let (epoch, body) = Body::parse(message)?;
        self.quiet = Quiet::No;
        // A request may have crossed a whole exchange, and anything may have crossed a close_notify.
        if self.is_stopped || (matches!(body, Body::Request) && self.is_client && epoch < self.chain.epoch) {
            return Ok(());
        }
        if epoch != self.chain.epoch {
            return Err(Error::Illegal("its QKD message is for another epoch"));
        }
        if self.is_client { self.client_handles(body, link) } else { self.server_handles(body, link) }
    }

    pub fn answer(&mut self, answer: KeyAnswer, link: &mut Link<'_>) -> Result<()> {
        match self.is_stopped {
            true => Ok(()),
            false if self.is_client => self.client_has_keys(answer, link),
            false => self.server_has_keys(answer, link),
        }
    }

    /// Starts what is due, and gives the call to the key manager that it needs.
    pub fn advance(&mut self, link: &mut Link<'_>) -> Result<Option<KeyRequest>> {
        if matches!(self.step, Step::Idle) && !self.is_stopped {
            if self.is_client { self.client_starts(link)? } else { self.server_starts(link)? }
        }
        self.quiet = match self.quiet {
            _ if !self.waits_for_peer() => Quiet::No,
            Quiet::No => Quiet::Until(link.now + PATIENCE),
            Quiet::Until(time) if link.now >= time => Quiet::LastCall(link.now + LAST_CALL),
            Quiet::LastCall(time) if link.now >= time => return Err(Error::QkdTimeout),
            unchanged => unchanged,
        };
        let is_outstanding = match self.step {
            Step::Idle => false,
            // Once the client has closed, the server could get no pad for its reply.
            Step::Drawing(job) => matches!(job, Job::Pad(_)),
            Step::Keeping(_) => !self.is_client,
            _ => true,
        };
        if self.wants_close && !is_outstanding {
            link.outbound.alert(Some(Alert::CLOSE_NOTIFY), link.out);
            self.wants_close = false;
            self.stop();
        }
        Ok(self.request.take())
    }

    fn waits_for_peer(&self) -> bool {
        matches!(self.step, Step::Offered(..) | Step::Accepted(_))
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        match (&self.step, self.quiet) {
            (_, Quiet::Until(time) | Quiet::LastCall(time)) if self.waits_for_peer() => Some(time),
            (Step::Idle, _) if !self.is_stopped => self.rekey_time().into_iter().chain(self.pad_retry).min(),
            _ => None,
        }
    }

    fn rekey_time(&self) -> Option<SystemTime> {
        self.last_attempt.checked_add(self.settings.rekey_interval?)
    }

    /// Whether a new key is due. The count starts again if it is.
    pub(super) fn take_due(&mut self, now: SystemTime) -> bool {
        let is_due = self.settings.rekey_bytes.is_some_and(|limit| self.bytes >= limit)
            || self.rekey_time().is_some_and(|time| now >= time);
        if is_due {
            (self.bytes, self.last_attempt) = (0, now);
        }
        is_due && !self.wants_close
    }

    /// The close_notify waits until no exchange is outstanding.
    pub fn close(&mut self) {
        self.wants_close = true;
    }

    pub fn is_closing(&self) -> bool {
        self.wants_close
    }

    pub fn stop(&mut self) {
        (self.is_stopped, self.step, self.request) = (true, Step::Idle, None);
    }

    fn directions(&self) -> [Direction; 2] {
        let both = [Direction::ToServer, Direction::ToClient];
        if self.is_client { both } else { [both[1], both[0]] }
    }

    /// How much can be sent now. With no more pad to come, it is for `send` to fail.
    pub fn room(&self) -> usize {
        match self.pads[self.directions()[0] as usize].as_ref().map(Pad::room) {
            Some(room) if room > 0 || !self.is_stopped => room,
            _ => usize::MAX,
        }
    }

    pub fn send_data(&mut self, data: &[u8], outbound: &mut Outbound, out: &mut Vec<u8>) -> Result<()> {
        self.count(data.len());
        match &mut self.pads[self.directions()[0] as usize] {
            Some(pad) => {
                data.chunks(LONGEST_PIECE).try_for_each(|piece| outbound.data(&pad.seal(piece)?, out))
            }
            None => outbound.data(data, out),
        }
    }

    /// Gives the length of the data at the start of `content`.
    pub fn receive_data(&mut self, content: &mut [u8]) -> Result<usize> {
        self.count(content.len());
        match &mut self.pads[self.directions()[1] as usize] {
            Some(pad) => pad.open(content),
            None => Ok(content.len()),
        }
    }

    fn count(&mut self, len: usize) {
        (self.bytes, self.quiet) = (self.bytes.saturating_add(len as u64), Quiet::No);
    }

    pub(super) fn send(&mut self, body: Body<'_>, link: &mut Link<'_>) -> Result<()> {
        self.quiet = Quiet::No;
        body.encode(self.chain.epoch, link.outbound.flight());
        link.outbound.flush(link.out)
    }

    pub(super) fn call(&mut self, call: Call, step: Step) {
        self.request = self.peer.clone().map(|peer| KeyRequest { peer, call });
        self.step = step;
    }

    /// Changes one direction to a stage's key. Its pad starts with the first.
    pub(super) fn change_key(
        &mut self,
        stage: &Stage,
        direction: Direction,
        link: &mut Link<'_>,
    ) -> Result<()> {
        if self.settings.one_time_pad {
            self.pads[direction as usize].get_or_insert_with(|| Pad::new(direction));
        }
        match direction == self.directions()[0] {
            true => link.outbound.set_key(&stage.traffic(direction), link.out),
            false => link.inbound.expect_data(&stage.traffic(direction)),
        }
    }

    pub(super) fn add_pad(&mut self, direction: Direction, bytes: &Secret) -> Result<()> {
        self.pads[direction as usize].as_mut().ok_or(UNEXPECTED)?.extend(bytes)
    }

    /// Ends an attempt whose key both directions now use.
    pub(super) fn succeed(&mut self, stage: Box<Stage>, now: SystemTime) -> Result<()> {
        self.chain.secret = stage.secret.clone();
        self.chain.epoch = self.chain.epoch.checked_add(1).ok_or(UNEXPECTED)?;
        self.status.state = match (stage.is_from_reserve, self.settings.one_time_pad) {
            (true, _) => Qkd::Reserve,
            (false, true) => Qkd::Otp,
            (false, false) => Qkd::Keyed,
        };
        self.first_stage = (self.status.attempts == 0).then_some(stage);
        self.end_attempt(None, now);
        Ok(())
    }

    /// Ends an attempt that gave no key. Data under a pad stays under it.
    pub(super) fn fall_back(&mut self, reason: &str, now: SystemTime) {
        if self.status.state != Qkd::Otp {
            self.status.state = Qkd::Fallback;
        }
        self.end_attempt(Some(reason.into()), now);
    }

    fn end_attempt(&mut self, reason: Option<String>, now: SystemTime) {
        self.status =
            Status { keys: self.chain.epoch, attempts: self.status.attempts + 1, reason, ..self.status };
        (self.step, self.failed_tries, self.is_asked_to_rekey) = (Step::Idle, 0, false);
        (self.bytes, self.last_attempt) = (0, now);
    }
}
