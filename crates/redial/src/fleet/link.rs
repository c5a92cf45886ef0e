//! The task that keeps one gate in step with the fleet for as long as it has calls.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use redial_policy::{Gate, Next, Rank, Ticket};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::board::{Board, LEASE, keep_pause_of};
use super::store::{CLOCK_JITTER, Stored};
use super::{Fleet, REJOIN_AFTER};
use crate::gates::{Gates, Line, Table, Tie};
use crate::key::Key;

/// How often a process with waiting calls looks for slots that others have freed.
const POLL: Duration = Duration::from_millis(8);

/// How often a process with requests in flight renews its lease.
const RENEWAL: Duration = LEASE.checked_div(4).expect("4 is not 0");

/// How long Redis keeps a gate that nobody uses, beyond any pause.
const IDLE_LIFE: Duration = Duration::from_secs(600);

struct Link {
    fleet: Fleet,
    gates: Arc<Gates>,
    key: Key,
    budget: Duration,
    id: u64,
    writes: u64,
    stored: Stored,
    /// The line's gate as of the last swap, without the events that have happened since.
    synced: Gate,
    /// When this link last completed a compare-and-swap with the store.
    last_swap: Option<Instant>,
}

/// A change to the board that has yet to be accepted by Redis.
struct Plan {
    board: Board,
    /// How many of the line's events it includes.
    events: usize,
    admitted: Vec<(Rank, Ticket)>,
    /// Whether the remaining waiters are held back by the gate, and not by a lack of local slots.
    held: bool,
    shut: bool,
    has_company: bool,
    rest: Duration,
}

impl Fleet {
    /// Ties a line to the fleet, unless it is tied already.
    pub(crate) fn tie(&self, gates: &Arc<Gates>, key: Key, budget: Duration, line: &mut Line) {
        if line.tie.is_some() {
            return;
        }
        if line.clock_offset.is_zero() {
            line.clock_offset =
                SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(gates.now());
        }
        let changed = Arc::new(Notify::new());
        let (live, events) = (self.store.is_up(), Vec::new());
        line.tie = Some(Tie { live, events, changed: changed.clone(), lent: 0, is_held: false });
        let link = Link {
            fleet: self.clone(),
            gates: gates.clone(),
            key,
            budget,
            id: fastrand::u64(..),
            writes: 0,
            stored: self.store.first_guess(),
            synced: line.gate.clone(),
            last_swap: None,
        };
        self.links.spawn(link.run(changed));
    }
}

impl Link {
    async fn run(mut self, changed: Arc<Notify>) {
        loop {
            self.gates
                .change(self.key, |line, _| line.tie.iter_mut().for_each(|it| it.is_held = false));
            // Clear any pending wake-up: the step below sees every change so far, lent slots
            // included.
            changed.notified().now_or_never();
            let has_news = self.gates.inspect(self.key, |line, _| self.has_news(line));
            let rest = if has_news == Some(false) { Some(RENEWAL / 2) } else { self.step().await };
            let mut finished = true;
            self.gates.change(self.key, |line, _| {
                if let (None, Some(tie)) = (rest, &mut line.tie) {
                    if tie.live {
                        // Keep only this process's share of the limit. If every process used all
                        // of it, they would exceed it together and lose calls.
                        let last_seen = serde_json::from_str::<Board>(&self.stored.state);
                        line.gate.divide(last_seen.map_or(1, |board| board.size()));
                    }
                    (tie.live, tie.events, tie.lent) = (false, Vec::new(), 0);
                    line.gate.recount(line.in_flight as u32);
                }
                let idle = line.is_idle();
                finished = line.tie.take_if(|tie| idle && tie.events.is_empty()).is_some();
            });
            match rest {
                _ if finished => return,
                Some(rest) => drop(timeout(rest, changed.notified()).await),
                None => sleep(REJOIN_AFTER).await,
            }
        }
    }

    /// Whether there is anything to tell or to ask Redis.
    fn has_news(&self, line: &Line) -> bool {
        let must_renew =
            line.in_flight > 0 && self.last_swap.is_none_or(|at| at.elapsed() >= RENEWAL);
        let must_leave = line.is_idle() && self.last_swap.is_some();
        let has_work = |tie: &Tie| !tie.live || tie.lent > 0 || !tie.events.is_empty();
        must_renew || must_leave || line.tie.as_ref().is_some_and(has_work)
    }

    /// Handles a stored state in an unknown format: adopts its pause, and leaves it unchanged.
    fn stand_aside(&mut self) {
        self.fleet.store.warn_of_foreign_state();
        let Stored { state, .. } =
            std::mem::replace(&mut self.stored, self.fleet.store.first_guess());
        self.gates.change(self.key, |line, _| _ = keep_pause_of(&state, &mut line.gate));
    }

    /// Brings the board and the line up to date. Returns how long to rest, or `None` without Redis.
    async fn step(&mut self) -> Option<Duration> {
        loop {
            let known: Option<Board> = serde_json::from_str(&self.stored.state).ok();
            if known.is_none() && !self.stored.state.is_empty() {
                self.stand_aside();
                return None;
            }
            let plan = self.gates.inspect(self.key, |line, now| self.plan(known, line, now))?;
            self.writes += 1;
            let state = serde_json::to_string(&plan.board).ok()?;
            let unchanged = state == self.stored.state;
            let state = if unchanged { String::new() } else { state };
            let new = Stored { version: format!("{:x}-{}", self.id, self.writes), state };
            let pause = self
                .gates
                .inspect(self.key, |line, now| plan.board.gate.pause(now + line.clock_offset))?;

            let life = IDLE_LIFE + pause.min(100 * IDLE_LIFE);
            let swap = self
                .fleet
                .store
                .swap(
                    &format!("redial:v1:gate:{:032x}", self.key.0),
                    &self.stored.version,
                    &new,
                    life,
                )
                .await?;
            self.gates.change(self.key, |line, now| {
                let offset = swap.clock.saturating_sub(now);
                if offset.abs_diff(line.clock_offset) > CLOCK_JITTER {
                    line.clock_offset = offset;
                }
            });
            if let Some(theirs) = swap.conflict {
                self.stored = theirs;
                continue;
            }
            if !unchanged {
                self.stored = new;
            }
            self.last_swap = Some(Instant::now());
            self.synced = plan.board.gate.clone();
            let rest = plan.rest;
            self.gates.update(|table, now| carry_out(plan, table, now, self.key));
            return Some(rest);
        }
    }

    fn plan(&self, known: Option<Board>, line: &Line, now: Duration) -> Plan {
        let in_doubt = line.next_in_doubt(now);
        let now = now + line.clock_offset;
        let (live, lent, events) =
            line.tie.as_ref().map_or((false, 0, &[][..]), |tie| (tie.live, tie.lent, &tie.events));
        // With nothing stored, what this process has learnt so far becomes the fleet's.
        let unapplied = if known.is_some() { events } else { &[] };
        let mut gate = if live && known.is_some() { &self.synced } else { &line.gate }.clone();
        if let Some(known) = &known {
            gate.follow(&known.gate);
        }
        let mut board = known.unwrap_or_default();
        board.gate = gate;
        board.gate.divide(1);
        let mut member = board.take(now, self.id);
        unapplied.iter().for_each(|event| event.apply(&mut board.gate));
        member.in_flight = line.in_flight as u32;
        board.gate.recount(board.others_in_flight().saturating_add(member.in_flight));

        let mut waiting = [Rank::Last, Rank::Retry, Rank::First]
            .map(|rank| line.of_rank(rank).map(|(_, it)| it.deadline).peekable());
        let (mut admitted, mut next) = (Vec::new(), Next::Wait(None));
        let has_company = board.has_others();
        let held = loop {
            let heads = waiting.each_mut().map(|it| it.peek().copied());
            if !live || heads.iter().all(Option::is_none) || admitted.len() >= lent {
                break false;
            }
            let mut queue = line.queue_of(|rank| heads[rank as usize]);
            queue.alone &= !has_company;
            next = match in_doubt {
                Some(test @ Next::Send(_)) if admitted.is_empty() => test,
                Some(_) => Next::Wait(None),
                None => board.gate.next(now, queue, self.budget),
            };
            match next {
                Next::Send(rank) if !board.is_ahead(now, &member) => {
                    waiting[rank as usize].next();
                    admitted.push((rank, board.gate.sent(now, rank)));
                    (member.in_flight, member.turns) = (member.in_flight + 1, member.turns + 1);
                }
                _ => break true,
            }
        };
        let pause = board.gate.pause(now);
        if !line.is_idle() {
            board.put(now, self.id, member, held && pause.is_zero());
        }
        let rest = match next {
            _ if !live => Duration::ZERO,
            _ if !held => RENEWAL,
            Next::Wait(Some(at)) => at.saturating_sub(now).min(pause.clamp(POLL, RENEWAL)),
            _ => POLL,
        };
        Plan {
            board,
            events: events.len(),
            admitted,
            held,
            shut: next == Next::Shut,
            has_company,
            rest,
        }
    }
}

fn carry_out(plan: Plan, table: &mut Table, now: Duration, key: Key) {
    table.change(now, key, |line| adopt(&plan, line));
    for (rank, ticket) in plan.admitted {
        table.admit(now, key, rank, ticket);
    }
    if plan.shut {
        table.change(now, key, |line| line.waiting.clear());
    }
}

fn adopt(plan: &Plan, line: &mut Line) {
    let Some(tie) = &mut line.tie else { return };
    (tie.live, tie.is_held) = (true, plan.held);
    let still_waiting = line.waiting.len().saturating_sub(plan.admitted.len());
    tie.lent = if plan.held { 0 } else { (tie.lent - plan.admitted.len()).min(still_waiting) };
    tie.events.drain(..plan.events);
    line.gate = plan.board.gate.clone();
    tie.events.iter().for_each(|event| event.apply(&mut line.gate));
    line.shared |= plan.has_company;
}
