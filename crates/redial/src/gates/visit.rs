//! One call's dealings with its gate.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use redial_policy::{Outcome, Rank, Signal};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::blame::Record;
use super::line::{Line, Place, Reply};
use super::notice::Reason;
use super::{Gates, Slot};
use crate::key::Key;
use crate::target::Target;
use crate::{Cause, Fate, InvalidInput, Stop};

/// A waiting call first looks for a standstill to report after this long, and then half as often
/// each time.
const FIRST_LOOK: Duration = Duration::from_secs(1);

/// No call is excused once the server has served none for this long.
const LONGEST_STARVED: Duration = Duration::from_mins(5);

/// That time shrinks to this as a run drains.
const SHORTEST_STARVED: Duration = Duration::from_secs(10);

/// A call's presence at its gate.
#[derive(Debug)]
pub(crate) struct Visit<'a> {
    gates: &'a Arc<Gates>,
    target: &'a Target<'a>,
    key: Key,
    /// The slot of a first attempt that did not have to wait.
    pub(crate) passed: Option<Slot>,
    place: Option<(Place, oneshot::Receiver<Reply>)>,
    record: Record,
    forgiven: u32,
    /// Whether its last refusal said that there is a limit.
    met_limit: bool,
}

impl<'a> Visit<'a> {
    /// Makes a call known to its gate until the visit is dropped, unless it could never go.
    pub(crate) fn new(gates: &'a Arc<Gates>, target: &'a Target<'a>) -> Result<Self, InvalidInput> {
        let too_large = |limit: String| {
            InvalidInput::new(format!(
                "the request counts as {} tokens, with the most that its answer may have, and can never fit {limit}",
                target.tokens
            ))
        };
        if let Some(rate) = target.policy.rate_below(target.tokens) {
            return Err(too_large(format!("the declared rate of {rate}")));
        }
        let (mut table, now) = (gates.lock(), gates.now());
        let key = table.enter(now, target);
        // Only a cost given by the caller is rejected here. An estimate may be far too high, as
        // for an image, so the server decides.
        let stated = target.is_cost_given.then(|| table.lines.get(&key)?.tokens.limit()).flatten();
        if let Some(limit) = stated.filter(|limit| *limit < target.tokens) {
            table.leave(key);
            return Err(too_large(format!("the server's limit of {limit}")));
        }
        let is_held = |line: &Line| !route_pause(line, now, target).is_zero();
        let pass = (gates.decides_alone(target.policy)
            && !table.lines.get(&key).is_some_and(is_held))
        .then(|| table.pass(now, key, target.tokens))
        .flatten();
        let warning = table.newcomers.warning.take();
        drop(table);
        if let Some(warning) = warning {
            gates.warn(&warning);
        }
        let passed = pass.map(|pass| Slot::new(gates, key, pass));
        Ok(Self {
            gates,
            target,
            key,
            passed,
            place: None,
            record: Record::default(),
            forgiven: 0,
            met_limit: false,
        })
    }

    /// Waits until an attempt may go, or its `deadline` has passed. While the gate is to blame for
    /// the wait, that deadline moves on. A call that stops waiting must drop its visit.
    pub(crate) async fn turn(
        &mut self,
        rank: Rank,
        mut deadline: Option<Instant>,
    ) -> Result<Slot, Stop> {
        let start = Instant::now();
        loop {
            let waiting = self.wait(rank, deadline, start);
            let Some(end) = deadline else { return waiting.await };
            match timeout_at(end, waiting).await {
                Ok(turn) => return turn,
                Err(_) if self.is_excused() => deadline = Some(end + self.target.policy.budget()),
                Err(_) => return Err(Stop::BudgetSpent),
            }
        }
    }

    /// Joins the queue, unless it is in it already, and waits there.
    async fn wait(
        &mut self,
        rank: Rank,
        deadline: Option<Instant>,
        start: Instant,
    ) -> Result<Slot, Stop> {
        loop {
            if self.place.is_none() {
                self.sit_out_own_pause().await?;
                self.join(rank, deadline);
            }
            let (_, reply) = self.place.as_mut().ok_or(Stop::GateShut)?;
            let Ok(reply) = timeout(start.elapsed().max(FIRST_LOOK), reply).await else {
                let mut notice = None;
                self.gates.update(|table, now| {
                    let abandoned = self.gates.unread.abandoned(now);
                    let passed = table.pass_unread(now, self.key, rank, abandoned);
                    notice = passed.or_else(|| table.notice(now, self.key, start.elapsed()));
                });
                if let Some(notice) = notice {
                    self.gates.warn(&notice);
                }
                continue;
            };
            self.place = None;
            if let Reply::Go(pass) = reply.map_err(|_| Stop::GateShut)? {
                let slot = Slot::new(self.gates, self.key, pass);
                if self.target.policy.has_rates() {
                    slot.note_lateness(self.target.account);
                }
                return Ok(slot);
            }
        }
    }

    /// Waits outside the queue while its route has a pause that the gate has not.
    async fn sit_out_own_pause(&self) -> Result<(), Stop> {
        let pause = self.look(|line, now| route_pause(line, now, self.target)).unwrap_or_default();
        if pause > self.target.policy.budget() {
            return Err(Stop::GateShut);
        }
        if !pause.is_zero() {
            let route = format!("one route of {}", self.target.origin);
            self.gates.warn(&Reason::Pause.describe(&route, pause));
            sleep(pause).await;
        }
        Ok(())
    }

    fn join(&mut self, rank: Rank, deadline: Option<Instant>) {
        let (gates, route) = (self.gates, self.target.route());
        let (deadline, names) = (deadline.map(|deadline| deadline - gates.epoch), route.names());
        gates.update(|table, now| {
            if table.routes.find(&names).unwrap_or(route.scope) != self.key {
                table.leave(self.key);
                self.key = table.enter(now, self.target);
            }
            self.place = table.change(now, self.key, |line| {
                gates.tie(self.key, line);
                line.join(now, rank, deadline, names, self.target.tokens)
            });
        });
    }

    /// Tells each gate that it concerns what became of the attempt in `slot`, which went at `sent`.
    pub(crate) fn answered(
        &mut self,
        slot: &Slot,
        outcome: &Outcome,
        headers: &HeaderMap,
        signal: Signal,
        sent: Instant,
    ) {
        // Some limiters drop the connection, which costs nothing if the request only reads.
        let is_free = outcome.fate <= Fate::Refused
            || (outcome.cause == Some(Cause::Dropped) && self.target.method.is_safe());
        self.record.provoked += u32::from(signal.is_refusal() && is_free);
        self.met_limit = signal.speaks_of_limit();
        slot.answered(self.target, &mut self.record, outcome, headers, signal, sent);
    }

    /// How many of the call's attempts spend no retry, now that it has made so many `retries`. One
    /// more than the policy allows is paid for out of the gate's allowance.
    pub(crate) fn forgive(&mut self, retries: u32) -> u32 {
        let has_company = || self.look(|line, _| line.shared) == Some(true);
        if self.is_excused() {
            self.forgiven = self.record.provoked;
        } else if self.record.is_overtaken && self.target.policy.forgives() && has_company() {
            // The server was serving after the refusal before this one.
            self.forgiven = self.record.provoked.saturating_sub(1);
        }
        let pay = || {
            let mut table = self.gates.lock();
            table.lines.get_mut(&self.key).is_some_and(|it| it.allowance.withdraw(self.gates.now()))
        };
        let is_extra = retries >= self.target.policy.retries();
        if self.record.is_at_fault() || (self.forgiven > 0 && is_extra && !pay()) {
            self.forgiven = 0;
        }
        self.forgiven
    }

    /// The rank of the attempt that follows so many `retries`, of which some were `counted`.
    pub(crate) fn rank(&self, retries: u32, counted: u32) -> Rank {
        let spent = if self.record.is_doubted() { retries } else { counted };
        if spent < self.target.policy.retries() { Rank::Retry } else { Rank::Last }
    }

    /// Whether the call's refusals and waits are the gate's doing: it has company, is not at fault
    /// itself, and the server is serving.
    pub(crate) fn is_excused(&self) -> bool {
        let policy = self.target.policy;
        let is_serving = |line: &Line, now: Duration| {
            let has_limit = line.gate.is_at_limit();
            // The last few calls of a run are more likely bad than starved, so they wait less.
            let share = line.calls as f64 / line.most_calls.max(1) as f64;
            let lately = now.saturating_sub(
                LONGEST_STARVED.mul_f64(share.powi(2).min(1.0)).max(SHORTEST_STARVED),
            );
            line.shared && line.blame.calls.is_serving(&self.record, has_limit, lately)
        };
        policy.forgives() && !self.record.is_at_fault() && self.look(is_serving) == Some(true)
    }

    /// Whether the server names a limit to this call alone, so that backing off would relieve nothing.
    pub(crate) fn is_singled_out(&self) -> bool {
        let has_served = |line: &Line, _| line.blame.calls.has_served_beside(&self.record);
        self.target.policy.forgives()
            && self.met_limit
            && self.record.is_at_fault()
            && self.look(has_served) == Some(true)
    }

    /// How much longer the server has asked this call to stay away.
    pub(crate) fn pause(&self) -> Duration {
        let (table, now) = (self.gates.lock(), self.gates.now());
        let pause = |line: &Line| {
            let tokens = line.tokens.due(self.target.tokens).saturating_sub(now);
            table.pause(now, line).max(route_pause(line, now, self.target)).max(tokens)
        };
        table.lines.get(&self.key).map_or(Duration::ZERO, pause)
    }

    fn look<T>(&self, look: impl FnOnce(&Line, Duration) -> T) -> Option<T> {
        self.gates.inspect(self.key, look)
    }
}

fn route_pause(line: &Line, now: Duration, target: &Target<'_>) -> Duration {
    line.blame.routes.pause(now, || target.route().itself())
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        if let Some((place, mut reply)) = self.place.take() {
            self.gates.update(|table, now| {
                table.change(now, self.key, |line| {
                    line.waiting.remove(&place);
                    line.dequeued(now, place, None);
                });
                if let Ok(Reply::Go(pass)) = reply.try_recv() {
                    table.end(now, self.key, pass, false);
                }
            });
        }
        self.gates.lock().leave(self.key);
    }
}
