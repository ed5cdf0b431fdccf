//! One connection's exchange: what both roles share. `client` and `server` hold each one's steps.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_crypto::Secret;

use super::chain::{Chain, Derived, Stage};
use super::message::{Body, Direction, Job};
use super::pad::{LONGEST_PIECE, Pad};
use super::{Call, KeyAnswer, KeyId, KeyRequest, NoKey, PeerKeys, Settings, Status, refusal};
use crate::error::Result;
use crate::handshake::{Context, PostHandshake};
use crate::record::{Outbound, Role};
use crate::wire::{HandshakeType, Message};
use crate::{Alert, Error, Preference, Protection, Qkd};

/// How long the peer may leave a message unanswered while no data moves either. The message or its answer may be
/// queued behind data that a slow reader has yet to take, so this is as long as a connection may usually be idle.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(595);
/// This follows the timeout. It starts at the next call, so that a busy caller can still read an answer that has come.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
pub const TRIES: u8 = 3;
pub const UNEXPECTED: Error = Error::Unexpected("QKD message");

/// One offer is outstanding at a time.
pub enum Step {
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
    pub settings: Settings,
    pub is_client: bool,
    /// `None` for a peer that has no SAE ID.
    pub peer: Option<Arc<dyn PeerKeys>>,
    pub chain: Chain,
    pub step: Step,
    pub request: Option<KeyRequest>,
    pub failed_tries: u8,
    pub is_asked_to_rekey: bool,
    /// By direction. Each starts with the first key in that direction.
    pub pads: [Option<Pad>; 2],
    /// After a pad could not be had, the time to try again.
    pub pad_retry: Option<SystemTime>,
    /// How many pads in a row were drawn and then turned down.
    pub pads_wasted: u32,
    pub wants_close: bool,
    /// The first key's stage, which fixes the exporter and the tickets.
    pub first_stage: Option<Box<Stage>>,
    pub status: Status,
    is_required: bool,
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
    Grace(SystemTime),
}

impl Exchange {
    pub fn new(
        settings: Settings,
        preference: Preference,
        role: Role,
        peer: Option<Arc<dyn PeerKeys>>,
        chain: Chain,
        now: SystemTime,
    ) -> Self {
        let is_client = role == Role::Client;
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
            pads_wasted: 0,
            wants_close: false,
            first_stage: None,
            status: Status { state: Qkd::Fallback, keys: 0, attempts: 0, reason: None },
            is_required: preference == Preference::Require,
            is_stopped: false,
            bytes: 0,
            last_attempt: now,
            quiet: Quiet::No,
        }
    }

    fn waits_for_peer(&self) -> bool {
        matches!(self.step, Step::Offered(..) | Step::Accepted(_))
    }

    fn rekey_time(&self) -> Option<SystemTime> {
        self.last_attempt.checked_add(self.settings.rekey_interval?)
    }

    /// Whether a new key is due. The count starts again if it is.
    pub fn take_due(&mut self, now: SystemTime) -> bool {
        let is_due = self.settings.rekey_bytes.is_some_and(|limit| self.bytes >= limit)
            || self.rekey_time().is_some_and(|time| now >= time);
        if is_due {
            (self.bytes, self.last_attempt) = (0, now);
        }
        is_due && !self.wants_close
    }

    fn directions(&self) -> [Direction; 2] {
        let both = [Direction::ToServer, Direction::ToClient];
        if self.is_client { both } else { [both[1], both[0]] }
    }

    fn count(&mut self, len: usize) {
        (self.bytes, self.quiet) = (self.bytes.saturating_add(len as u64), Quiet::No);
    }

    pub fn send(&mut self, body: Body<'_>, cx: &mut Context<'_>) -> Result<()> {
        self.quiet = Quiet::No;
        body.encode(self.chain.epoch, cx.outbound.flight());
        cx.outbound.flush(cx.out)
    }

    pub fn call(&mut self, call: Call, step: Step) {
        self.request = self.peer.clone().map(|peer| KeyRequest { peer, call });
        self.step = step;
    }

    /// Changes one direction to a stage's key. Its pad starts with the first.
    pub fn change_key(&mut self, stage: &Stage, direction: Direction, cx: &mut Context<'_>) -> Result<()> {
        if self.settings.one_time_pad {
            self.pads[direction as usize].get_or_insert_with(|| Pad::new(direction));
        }
        match direction == self.directions()[0] {
            true => cx.outbound.set_key(&stage.traffic(direction), cx.out),
            false => cx.inbound.expect_data(&stage.traffic(direction)),
        }
    }

    pub fn add_pad(&mut self, direction: Direction, bytes: &Secret) -> Result<()> {
        self.pads[direction as usize].as_mut().ok_or(UNEXPECTED)?.extend(bytes)
    }

    /// Ends an attempt whose key both directions now use.
    pub fn succeed(&mut self, stage: Box<Stage>, now: SystemTime) -> Result<()> {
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
    pub fn fall_back(&mut self, reason: NoKey, now: SystemTime) {
        if self.status.state != Qkd::Otp {
            self.status.state = Qkd::Fallback;
        }
        self.end_attempt(Some(reason), now);
    }

    fn end_attempt(&mut self, reason: Option<NoKey>, now: SystemTime) {
        self.status =
            Status { keys: self.chain.epoch, attempts: self.status.attempts + 1, reason, ..self.status };
        (self.step, self.failed_tries, self.is_asked_to_rekey) = (Step::Idle, 0, false);
        (self.bytes, self.last_attempt) = (0, now);
    }
}

impl PostHandshake for Exchange {
    fn expects(&self, tickets: bool) -> &'static [HandshakeType] {
        const TYPES: &[HandshakeType] =
            &[HandshakeType::NEW_SESSION_TICKET, HandshakeType::KEY_UPDATE, HandshakeType::QKD];
        if tickets { TYPES } else { &TYPES[1..] }
    }

    fn handle(&mut self, message: Message<'_>, cx: &mut Context<'_>) -> Result<()> {
        let (epoch, body) = Body::parse(message)?;
        self.quiet = Quiet::No;
        // A request may have crossed a whole exchange, and anything may have crossed a close_notify.
        if self.is_stopped || (matches!(body, Body::Request) && self.is_client && epoch < self.chain.epoch) {
            return Ok(());
        }
        if epoch != self.chain.epoch {
            return Err(Error::Illegal("its QKD message is for another epoch"));
        }
        if self.is_client { self.client_handles(body, cx) } else { self.server_handles(body, cx) }
    }

    fn answer(&mut self, answer: KeyAnswer, cx: &mut Context<'_>) -> Result<()> {
        match self.is_stopped {
            true => Ok(()),
            false if self.is_client => self.client_has_keys(answer, cx),
            false => self.server_has_keys(answer, cx),
        }
    }

    fn advance(&mut self, cx: &mut Context<'_>) -> Result<Option<KeyRequest>> {
        if matches!(self.step, Step::Idle) && !self.is_stopped {
            if self.is_client { self.client_starts(cx)? } else { self.server_starts(cx)? }
        }
        self.quiet = match self.quiet {
            _ if !self.waits_for_peer() => Quiet::No,
            Quiet::No => Quiet::Until(cx.now + ANSWER_TIMEOUT),
            Quiet::Until(time) if cx.now >= time => Quiet::Grace(cx.now + GRACE_PERIOD),
            Quiet::Grace(time) if cx.now >= time => return Err(Error::QkdTimeout),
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
            cx.outbound.alert(Some(Alert::CLOSE_NOTIFY), cx.out);
            self.wants_close = false;
            self.stop();
        }
        Ok(self.request.take())
    }

    fn deadline(&self) -> Option<SystemTime> {
        match (&self.step, self.quiet) {
            (_, Quiet::Until(time) | Quiet::Grace(time)) if self.waits_for_peer() => Some(time),
            (Step::Idle, _) if !self.is_stopped => self.rekey_time().into_iter().chain(self.pad_retry).min(),
            _ => None,
        }
    }

    fn close(&mut self) {
        self.wants_close = true;
    }

    fn is_closing(&self) -> bool {
        self.wants_close
    }

    fn stop(&mut self) {
        (self.is_stopped, self.step, self.request) = (true, Step::Idle, None);
    }

    /// How much can be sent now. With no more pad to come, it is for `send` to fail.
    fn room(&self) -> usize {
        match self.pads[self.directions()[0] as usize].as_ref().map(Pad::room) {
            Some(room) if room > 0 || !self.is_stopped => room,
            _ => usize::MAX,
        }
    }

    fn send_data(&mut self, data: &[u8], outbound: &mut Outbound, out: &mut Vec<u8>) -> Result<()> {
        self.count(data.len());
        match &mut self.pads[self.directions()[0] as usize] {
            Some(pad) => {
                data.chunks(LONGEST_PIECE).try_for_each(|piece| outbound.data(&pad.seal(piece)?, out))
            }
            None => outbound.data(data, out),
        }
    }

    fn receive_data(&mut self, content: &mut [u8]) -> Result<usize> {
        self.count(content.len());
        match &mut self.pads[self.directions()[1] as usize] {
            Some(pad) => pad.open(content),
            None => Ok(content.len()),
        }
    }

    fn status(&self) -> &Status {
        &self.status
    }

    fn update_report(&self, report: &mut Protection) -> Result<()> {
        report.qkd = self.status.state;
        match &self.status.reason {
            Some(reason) if self.is_required => Err(refusal(report.clone(), reason.clone())),
            _ => Ok(()),
        }
    }
}
