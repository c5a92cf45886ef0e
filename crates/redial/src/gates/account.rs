//! What all the gates of one origin and credential have in common.

use std::collections::VecDeque;
use std::time::Duration;

use redial_policy::{Gate, Next, Pacer, Queue, Rank, Signal, Ticket};

use super::blame::HeldRoutes;
#[cfg(feature = "fleet")]
use super::permit::Permit;
use crate::Policy;
use crate::key::Key;

/// The cap on the delay that the pacer allows for the first request's connection setup.
const LONGEST_CONNECTING: Duration = Duration::from_millis(500);

/// A call that wakes this late needs no correction, since the pacer's margin covers it.
const USUAL_LATENESS: Duration = Duration::from_micros(500);

/// The limits shared by all gates of an account. An attempt needs the consent of both its own gate
/// and the account. An account with one gate and no declared rate has no `Account`.
#[derive(Debug)]
pub(super) struct Account {
    /// Tracks outages, and the refusals that cover every scope.
    gate: Gate,
    /// The policy's budget, once the account is split and the policy uses gates.
    pub(super) budget: Option<Duration>,
    /// Decides whether a long pause at one gate applies to the whole account.
    pub(super) held_routes: HeldRoutes,
    pacer: Pacer,
    #[cfg(feature = "fleet")]
    pub(super) permit: Permit,
    /// When the first request was sent. Cleared as soon as any request ends.
    connecting_since: Option<Duration>,
    last_sent: Option<Duration>,
    /// The round-robin queue of gates that are waiting for the account.
    pub(super) held: VecDeque<Key>,
    pub(super) calls: usize,
    /// Whether the latest call arrived while another was in progress.
    pub(super) shared: bool,
}

impl Account {
    pub(super) fn new(policy: &Policy, calls: usize) -> Self {
        Self {
            gate: Gate::new(),
            budget: None,
            held_routes: HeldRoutes::default(),
            pacer: Pacer::new(policy),
            #[cfg(feature = "fleet")]
            permit: Permit::default(),
            connecting_since: None,
            last_sent: None,
            held: VecDeque::new(),
            calls,
            shared: calls > 1,
        }
    }

    /// A site may declare a rate after its first request.
    pub(super) fn adopt_rates(&mut self, policy: &Policy) {
        self.pacer.adopt(policy);
    }

    #[cfg(feature = "fleet")]
    pub(super) fn share_rates(&mut self, policy: &Policy) {
        if !self.pacer.is_empty() {
            self.permit.require(policy);
        }
    }

    /// Whether the account lets an attempt go. Rank is ignored here, since the attempt's own gate
    /// has already applied it.
    pub(super) fn next(&mut self, now: Duration, tokens: u64) -> Next {
        let mut queue = Queue::default();
        (queue.first, queue.alone) = (true, !self.shared);
        let next = self.budget.map_or(Next::Send(Rank::First), |it| self.gate.next(now, queue, it));
        match (next, self.pacer.due(tokens)) {
            (Next::Send(_), due) if due > now => Next::Wait(Some(due)),
            #[cfg(feature = "fleet")]
            (Next::Send(_), _) => self.permit.next(now, tokens),
            _ => next,
        }
    }

    pub(super) fn sent(&mut self, now: Duration, tokens: u64) -> Ticket {
        #[cfg(feature = "fleet")]
        let times = self.permit.spend();
        #[cfg(not(feature = "fleet"))]
        let times = 1;
        self.pacer.sent(now, tokens, times);
        if self.last_sent.replace(now).is_none() {
            self.connecting_since = Some(now);
        }
        self.gate.sent(now, Rank::First)
    }

    /// Records that the request admitted at `sent` is only being sent now. If no other has been
    /// admitted since, the following requests are delayed by the same amount.
    pub(super) fn leaves(&mut self, now: Duration, sent: Duration) {
        let late = now.saturating_sub(sent);
        if late > USUAL_LATENESS && self.last_sent == Some(sent) {
            self.pacer.delay(late);
        }
    }

    /// There is no ticket for an attempt that went before the account was split.
    pub(super) fn answered(&mut self, now: Duration, ticket: Option<Ticket>, signal: &Signal) {
        match ticket {
            _ if self.budget.is_none() => {}
            Some(ticket) => self.gate.answered(now, &ticket, signal),
            None => super::line::tell(&mut self.gate, now, signal),
        }
    }

    pub(super) fn settle_tokens(&mut self, sent: Duration, reserved: u64, used: u64) {
        self.pacer.settle(sent, reserved, used);
    }

    pub(super) fn ended(&mut self, now: Duration, taken: bool) {
        if let Some(since) = self.connecting_since.take() {
            self.pacer.delay((now - since).min(LONGEST_CONNECTING));
            #[cfg(feature = "fleet")]
            self.permit.first_ended(now);
        }
        self.gate.ended(taken);
    }

    /// How long the declared rates hold back a request of so many `tokens`.
    pub(super) fn rate_wait(&self, now: Duration, tokens: u64) -> Duration {
        let due = self.pacer.due(tokens);
        #[cfg(feature = "fleet")]
        let due = due.max(self.permit.due());
        due.saturating_sub(now)
    }

    pub(super) fn pause(&self, now: Duration) -> Duration {
        self.gate.pause(now)
    }

    /// The time until which this state must be kept, or a rate or a pause could be violated.
    pub(super) fn needed_until(&self, now: Duration) -> Duration {
        let paused =
            Some(self.pause(now)).filter(|it| !it.is_zero()).map(|it| now.saturating_add(it));
        self.pacer.forgets_at().max(paused.unwrap_or_default())
    }
}
