//! Keeps requests within a quota of tokens that the server states.

use std::time::Duration;

use http::{HeaderMap, header};

use crate::Signal;

/// Requests that leave this close together may reach the server in either order.
const REORDERING: Duration = Duration::from_millis(50);

/// The average for English text.
pub(crate) const BYTES_PER_TOKEN: u64 = 4;

/// A longer run of base64 is probably an image, and is counted as only this many bytes of text.
const LONGEST_WORD: usize = 4096;

/// The tokens in a request's body, at a guess. An upload of files has none.
pub(crate) fn in_text_of(headers: &HeaderMap, body: &[u8]) -> u64 {
    let kind = headers.get(header::CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        return 0;
    }
    let is_json = matches!(body.trim_ascii_start().first(), Some(b'{' | b'['));
    let text = if is_json { &unescaped(body) } else { body };
    let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    let encoded: usize = words.map(|word| word.len().saturating_sub(LONGEST_WORD)).sum();
    ((text.len() - encoded) as u64).div_ceil(BYTES_PER_TOKEN)
}

/// JSON without its layout, and with each escape as long as the UTF-8 that it stands for, so that
/// a value costs the same however it is written.
fn unescaped(json: &[u8]) -> Vec<u8> {
    let (mut text, mut rest, mut is_in_string) = (Vec::with_capacity(json.len()), json, false);
    while let [byte, after @ ..] = rest {
        rest = after;
        match (byte, after) {
            (b'\\', [b'u', a, b, c, d, after @ ..]) => {
                let digits = [*a, *b, *c, *d];
                let unit =
                    str::from_utf8(&digits).ok().and_then(|it| u32::from_str_radix(it, 16).ok());
                // Half of a surrogate pair counts as two bytes, so substitute a two-byte letter.
                let letter = unit.and_then(char::from_u32).unwrap_or('é');
                text.extend(letter.encode_utf8(&mut [0; 4]).bytes());
                rest = after;
            }
            (b'\\', [escaped, after @ ..]) => {
                text.push(if *escaped == b'/' { b'/' } else { b' ' });
                rest = after;
            }
            _ if is_in_string || !byte.is_ascii_whitespace() => {
                is_in_string ^= *byte == b'"';
                text.push(*byte);
            }
            _ => {}
        }
    }
    text
}

/// What an answer says of its quota of tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stated {
    pub(crate) limit: Option<u64>,
    pub(crate) remaining: u64,
    /// The time until the quota is full again.
    pub(crate) reset: Duration,
}

/// A local model of the server's token bucket. Sending a request deducts its cost, and each
/// response corrects the level. Every `now` is the time since a fixed moment.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    /// `None` until a response has stated a quota.
    bucket: Option<Bucket>,
    /// The costs of all requests so far.
    spent: u64,
    /// When the latest run of requests close together began, and what was spent before it.
    burst: (Duration, u64),
    /// What was spent as of the latest request that has been answered.
    settled: u64,
    /// The cost of requests answered out of order, which the next response may refund.
    overtaken: u64,
}

/// A request's cost, from its sending to its answer.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    at: Duration,
    cost: u64,
    /// What was spent up to and with this request.
    spent: u64,
    /// The part of `spent` that may have reached the server only after this request.
    unseen: u64,
}

impl Reservation {
    /// When its request went.
    pub fn at(&self) -> Duration {
        self.at
    }
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    limit: Option<u64>,
    level: f64,
    at: Duration,
    per_second: f64,
    /// When the bucket's state expires, if its refill rate is unknown.
    reset_at: Duration,
}

impl Bucket {
    fn size(&self) -> f64 {
        self.limit.map_or(f64::INFINITY, |limit| limit as f64)
    }

    fn level_at(&self, now: Duration) -> f64 {
        (self.level + self.per_second * now.saturating_sub(self.at).as_secs_f64()).min(self.size())
    }
}

impl Tokens {
    /// The size of the quota, if the server has stated it.
    pub fn limit(&self) -> Option<u64> {
        self.bucket?.limit
    }

    /// What is left of that quota.
    pub fn left(&self, now: Duration) -> Option<u64> {
        Some(self.bucket?.level_at(now) as u64)
    }

    /// When a request of this `cost` may be sent. A cost above the limit waits for a full bucket.
    pub fn due(&self, cost: u64) -> Duration {
        let Some(bucket) = self.bucket else { return Duration::ZERO };
        // Keep a reserve, since a request that travels faster than the previous one arrives before
        // the bucket has refilled as much.
        let reserve = bucket.per_second * REORDERING.as_secs_f64();
        let short = (cost as f64 + reserve).min(bucket.size()) - bucket.level;
        match Duration::try_from_secs_f64(short / bucket.per_second) {
            _ if short <= 0.0 => Duration::ZERO,
            Ok(wait) => bucket.at.saturating_add(wait),
            Err(_) => bucket.reset_at,
        }
    }

    /// Reserves the cost of a request that goes now.
    pub fn sent(&mut self, now: Duration, cost: u64) -> Reservation {
        self.bucket.take_if(|bucket| bucket.per_second == 0.0 && bucket.reset_at <= now);
        let cost = cost.min(self.limit().unwrap_or(u64::MAX));
        if let Some(bucket) = &mut self.bucket {
            (bucket.level, bucket.at) = (bucket.level_at(now) - cost as f64, now);
        }
        if now.saturating_sub(self.burst.0) > REORDERING {
            self.burst = (now, self.spent);
        }
        let unseen = self.spent - self.burst.1.max(self.settled);
        self.spent = self.spent.saturating_add(cost);
        Reservation { at: now, cost, spent: self.spent, unseen }
    }

    /// Settles a reservation by what its answer says was left when it arrived.
    pub fn answered(&mut self, now: Duration, reservation: &Reservation, signal: &Signal) {
        let Some(Stated { limit, remaining, reset }) = signal.tokens else { return };
        if reservation.spent < self.settled {
            self.overtaken = self.overtaken.saturating_add(reservation.cost);
            return;
        }
        self.settled = reservation.spent;
        let charged = reservation.cost.saturating_add(std::mem::take(&mut self.overtaken));
        let used = limit.map_or(0, |limit| limit.saturating_sub(remaining));
        // A reset is rounded up, so the fastest refill that was ever seen is nearest the truth.
        let known = self.bucket.filter(|known| known.limit == limit);
        let per_second =
            (used as f64 / reset.as_secs_f64()).max(known.map_or(0.0, |it| it.per_second));

        let since = (self.spent - reservation.spent).saturating_add(reservation.unseen) as f64;
        let (level, reset_at) = (remaining as f64 - since, now.saturating_add(reset));
        let told = Bucket { limit, level, at: reservation.at, per_second, reset_at };
        // The bucket may have overflowed since, so refund no more than was charged.
        let most = known.filter(|_| limit.is_some()).map(|it| it.level_at(now) + charged as f64);
        let level = told.level_at(now).min(most.unwrap_or(f64::INFINITY));
        self.bucket = Some(Bucket { level, at: now, ..told });
    }
}
