//! Keeps a job within a cap, by setting aside the most that each call can cost until it has ended.

mod charge;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

pub use self::charge::{Charge, Price};
use crate::{Fate, Judgement, Report, Retry};

/// What a job has cost so far, and the caps on that. Clones share the account.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use redial::{Charge, Spend};
///
/// let spend = Spend::new().price("1/4".parse()?).max_tokens(1000);
/// spend.add_earlier(Charge::of_tokens(400, 100));
///
/// let reservation = spend.reserve(Charge::of_tokens(100, 400)).await?;
/// reservation.settle(Some(Charge::of_tokens(100, 25)));
/// assert_eq!((spend.spent().tokens(), spend.usd()), (625, Some(0.001)));
/// assert!(spend.reserve(Charge::of_tokens(100, 400)).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Spend {
    price: Option<Price>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    max_credits: Option<u64>,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    account: Mutex<Account>,
    /// A FIFO queue for reservations, so that small calls cannot starve a large one.
    line: tokio::sync::Mutex<()>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct Account {
    spent: Charge,
    /// The total that is reserved for the calls in progress.
    set_aside: Charge,
}

/// The cap that a call could exceed. It displays as the command-line flag that sets it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum OverCap {
    /// The cap on tokens.
    Tokens(u64),
    /// The cap on US dollars.
    Cost(f64),
    /// The cap on credits.
    Credits(u64),
}

/// What is set aside for one call. If the last clone is dropped before it is settled, the call
/// counts as never sent.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reservation(Arc<Reserved>);

#[derive(Debug)]
struct Reserved {
    spend: Spend,
    most: Charge,
    /// What the call's attempts have cost so far. `None` once it is settled.
    charged: Mutex<Option<Charge>>,
}

impl Spend {
    /// An account with no caps, which only counts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the token price to use for responses that state no price of their own.
    pub fn price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Sets a cap on tokens, in and out.
    pub fn max_tokens(self, most: u64) -> Self {
        Self { max_tokens: Some(most), ..self }
    }

    /// Sets a cap in US dollars. Nothing is set aside for it without a [price](Self::price).
    pub fn max_cost(self, usd: f64) -> Self {
        Self { max_cost: Some(usd), ..self }
    }

    /// Sets a cap on an API's own credits.
    pub fn max_credits(self, most: u64) -> Self {
        Self { max_credits: Some(most), ..self }
    }

    /// Whether it has any cap.
    pub fn is_capped(&self) -> bool {
        self.max_tokens.is_some() || self.max_cost.is_some() || self.max_credits.is_some()
    }

    /// Counts what an earlier run of the same job has spent.
    pub fn add_earlier(&self, spent: Charge) {
        self.change(|account| account.spent += spent);
    }

    /// What the calls that have ended have cost, those of earlier runs included.
    pub fn spent(&self) -> Charge {
        lock(&self.shared.account).spent
    }

    /// The same in US dollars, if it has a price or answers have stated theirs.
    pub fn usd(&self) -> Option<f64> {
        Some(self.spent().usd(self.price)).filter(|usd| self.price.is_some() || *usd > 0.0)
    }

    /// Sets aside the `most` that a call can cost, and waits for others to be settled if need be.
    ///
    /// # Errors
    ///
    /// If it would not fit even with no other call under way.
    pub async fn reserve(&self, most: Charge) -> Result<Reservation, OverCap> {
        let _turn = self.shared.line.lock().await;
        loop {
            let changed = self.shared.changed.notified();
            {
                let mut account = lock(&self.shared.account);
                self.admit(account.spent + most)?;
                if self.admit(account.spent + account.set_aside + most).is_ok() {
                    account.set_aside += most;
                    let charged = Some(Charge::default()).into();
                    return Ok(Reservation(Reserved { spend: self.clone(), most, charged }.into()));
                }
            }
            changed.await;
        }
    }

    /// Checks that the calls under way still fit.
    ///
    /// # Errors
    ///
    /// If they do not, since one has cost more than was set aside. Send nothing more then.
    pub fn check(&self) -> Result<(), OverCap> {
        let account = lock(&self.shared.account);
        self.admit(account.spent + account.set_aside)
    }

    fn admit(&self, total: Charge) -> Result<(), OverCap> {
        let tokens = self.max_tokens.filter(|most| total.tokens() > *most).map(OverCap::Tokens);
        let cost = self.max_cost.filter(|most| total.usd(self.price) > *most).map(OverCap::Cost);
        let credits = self.max_credits.filter(|most| total.credits() > *most).map(OverCap::Credits);
        tokens.or(cost).or(credits).map_or(Ok(()), Err)
    }

    fn change(&self, change: impl FnOnce(&mut Account)) {
        change(&mut lock(&self.shared.account));
        self.shared.changed.notify_waiters();
    }
}

impl Reservation {
    /// Call this from [`Hooks::on_retry`](crate::Hooks::on_retry). An attempt that may have been
    /// served is charged the full reserved amount.
    ///
    /// # Errors
    ///
    /// If the retry does not fit as well. The caller must then keep it from being sent.
    pub fn before_retry(&self, retry: &Retry<'_>) -> Result<(), OverCap> {
        let Reserved { spend, most, charged } = &*self.0;
        match lock(charged).as_mut().filter(|_| retry.attempt.fate >= Fate::MaybeServed) {
            Some(charged) => *charged += *most,
            None => return Ok(()),
        }
        spend.change(|account| account.spent += *most);
        spend.check()
    }

    /// Settles the reservation with the last attempt's cost, or the reserved amount if that is
    /// `None`. Returns the cost of all the call's attempts. Later calls have no effect.
    pub fn settle(&self, cost: Option<Charge>) -> Charge {
        self.0.settle(cost.unwrap_or(self.0.most))
    }

    /// Like [`settle`](Self::settle), by the usage that the call's response states. A refusal or an
    /// error is free. If the response is missing, cut or states no usage, the reserved amount is
    /// charged.
    pub fn settle_call(&self, report: &Report, judgement: Option<&Judgement>) -> Charge {
        let so_far = judgement.and_then(|it| it.usage).map(Charge::from);
        let beyond_most = so_far.filter(|it| it.tokens() > self.0.most.tokens());
        self.settle(Charge::of_call(report, judgement).or(beyond_most))
    }
}

impl Reserved {
    fn settle(&self, cost: Charge) -> Charge {
        let Some(earlier) = lock(&self.charged).take() else { return Charge::default() };
        self.spend.change(|account| {
            account.set_aside = account.set_aside - self.most;
            account.spent += cost;
        });
        earlier + cost
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        self.settle(Charge::default());
    }
}

impl fmt::Display for OverCap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(most) => write!(f, "--max-tokens {most}"),
            Self::Cost(most) => write!(f, "--max-cost {most}"),
            Self::Credits(most) => write!(f, "--max-credits {most}"),
        }
    }
}

impl std::error::Error for OverCap {}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;
    use crate::Usage;

    #[tokio::test]
    async fn a_call_waits_for_room_and_fails_once_there_can_be_none() {
        let (spend, most) = (Spend::new().max_tokens(100), Charge::of_tokens(10, 50));
        let first = spend.reserve(most).await.unwrap();
        let mut second = pin!(spend.reserve(most));
        assert!(second.as_mut().now_or_never().is_none());
        first.settle(Some(Charge::of_tokens(10, 30)));
        drop(second.await.unwrap());

        let third = spend.reserve(most).await.unwrap();
        let mut fourth = pin!(spend.reserve(most));
        assert!(fourth.as_mut().now_or_never().is_none());
        assert_eq!((third.settle(None), third.settle(None)), (most, Charge::default()));
        assert_eq!(
            (fourth.await.unwrap_err(), spend.spent().tokens()),
            (OverCap::Tokens(100), 100)
        );
    }

    #[test]
    fn a_cost_that_an_answer_states_takes_the_place_of_the_price() {
        let charge = |json: &str| Charge::from(Usage::stated_in(json.as_bytes()).unwrap());
        let both = charge(r#"{"usage":{"prompt_tokens":1000,"completion_tokens":9,"cost":0.5}}"#)
            + charge(
                r#"{"usage":{"prompt_tokens":1000,"completion_tokens":100,"total_tokens":1500}}"#,
            );
        assert_eq!(
            (both.tokens(), both.usd(None), both.usd("1/4".parse().ok())),
            (2509, 0.5, 0.503)
        );
        assert!(["1", "1/-1", "nan/1", "1/inf"].iter().all(|it| it.parse::<Price>().is_err()));
    }
}
