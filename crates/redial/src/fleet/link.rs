//! The task that keeps one gate in step with the fleet for as long as it has calls.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use redial_policy::{Next, Rank, Ticket};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::board::{Board, LEASE};
use super::store::Stored;
use super::{Fleet, REJOIN_AFTER};
use crate::gates::{Event, Gates, Key, Line, Tie};

/// How often a process with waiting calls looks for slots that others have freed.
const POLL: Duration = Duration::from_millis(8);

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
}

/// A change to the board that has yet to be accepted by Redis.
struct Plan {
    board: Board,
    /// How many of the line's events it includes.
    events: usize,
    admitted: Vec<(Rank, Ticket)>,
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
        line.tie =
            Some(Tie { live: self.store.is_up(), events: Vec::new(), changed: changed.clone() });
        // No board has this version, so the first swap only reads.
        let stored = Stored { version: "unread".into(), state: String::new() };
        let link = Link {
            fleet: self.clone(),
            gates: gates.clone(),
            key,
            budget,
            id: fastrand::u64(..),
            writes: 0,
            stored,
        };
        self.links.spawn(link.run(changed));
    }
}

impl Link {
    async fn run(mut self, changed: Arc<Notify>) {
        loop {
            let rest = self.step().await;
            let mut finished = true;
            self.gates.change(self.key, |line, _| {
                if let (None, Some(tie)) = (rest, &mut line.tie) {
                    if tie.live {
                        // If each took the whole limit, they would refuse each other's last attempts.
                        let last_seen = serde_json::from_str::<Board>(&self.stored.state);
                        line.gate.divide(last_seen.map_or(1, |board| board.size()));
                    }
                    (tie.live, tie.events) = (false, Vec::new());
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

    /// Brings the board and the line up to date. Returns how long to rest, or `None` without Redis.
    async fn step(&mut self) -> Option<Duration> {
        loop {
            let known: Option<Board> = serde_json::from_str(&self.stored.state).ok();
            let plan = self
                .gates
                .inspect(self.key, |line, now, free| self.plan(known.clone(), line, now, free))?;
            self.writes += 1;
            let unchanged = known.as_ref() == Some(&plan.board);
            let state =
                if unchanged { String::new() } else { serde_json::to_string(&plan.board).ok()? };
            let new = Stored { version: format!("{:x}-{}", self.id, self.writes), state };
            let pause = self
                .gates
                .inspect(self.key, |line, now, _| plan.board.gate.pause(now + line.clock_offset))?;

            let life = IDLE_LIFE + pause.min(100 * IDLE_LIFE);
            let swap = self.fleet.store.swap(self.key, &self.stored.version, &new, life).await?;
            self.gates.change(self.key, |line, now| {
                // Jitter in the round trip must not move the clock back and forth.
                let offset = swap.clock.saturating_sub(now);
                if offset.abs_diff(line.clock_offset) > POLL * 5 {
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
            let rest = plan.rest;
            self.gates.change(self.key, |line, _| carry_out(plan, line));
            return Some(rest);
        }
    }

    fn plan(&self, known: Option<Board>, line: &Line, now: Duration, free_slots: usize) -> Plan {
        let now = now + line.clock_offset;
        let (live, events) =
            line.tie.as_ref().map_or((false, &[][..]), |tie| (tie.live, &tie.events));
        // With nothing stored, what this process has learnt so far becomes the fleet's.
        let unapplied = if known.is_some() { events } else { &[] };
        let mut board = known.unwrap_or_else(|| Board::new(line.gate.clone()));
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
            if !live || heads.iter().all(Option::is_none) || admitted.len() >= free_slots {
                break false;
            }
            let mut queue = line.queue_of(|rank| heads[rank as usize]);
            queue.alone &= !has_company;
            next = board.gate.next(now, queue, self.budget);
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
            _ if line.waiting.len() == admitted.len() => LEASE / 4,
            Next::Wait(Some(at)) => at.saturating_sub(now).min(pause.clamp(POLL, LEASE / 4)),
            _ => POLL,
        };
        Plan { board, events: events.len(), admitted, shut: next == Next::Shut, has_company, rest }
    }
}

fn carry_out(plan: Plan, line: &mut Line) {
    let Some(tie) = &mut line.tie else { return };
    tie.live = true;
    tie.events.drain(..plan.events);
    line.gate = plan.board.gate;
    tie.events.iter().for_each(|event| event.apply(&mut line.gate));
    line.shared |= plan.has_company;
    for (rank, ticket) in plan.admitted {
        if !line.admit(rank, ticket) {
            line.note(Event::Ended { taken: false });
        }
    }
    if plan.shut {
        line.waiting.clear();
    }
}
