//! Keeps a script within its caps, over all its runs if it has a replay folder.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redial::{Cause, Charge, Judgement, OverCap, Price, Report, Reservation, Retry, Spend};
use redial_replay::Answers;
use tokio::time::timeout;

use crate::call::Host;
use crate::event::{Message, Unanswered};
use crate::lock;

const NO_ROOM: &str = "not sent, since calls that do not end have the rest of the cap set aside";

/// The options that say what a job may spend.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Caps {
    pub(crate) price: Option<Price>,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) max_cost: Option<f64>,
}

/// What the clients with the same caps and folder have spent.
pub(crate) struct Account {
    pub(crate) caps: Caps,
    pub(crate) answers: Option<Arc<Answers>>,
    pub(crate) spend: Spend,
    has_warned: AtomicBool,
}

/// One call's part of an account.
pub(crate) struct Tab {
    account: Arc<Account>,
    reservation: Reservation,
    most: Charge,
    /// The charge written to the folder. It is the maximum until the call ends, in case of a kill.
    noted: Mutex<Option<Charge>>,
    /// The cap that a retry would pass.
    over: Mutex<Option<OverCap>>,
}

impl Caps {
    fn spend(self, earlier: Charge) -> Spend {
        let spend = self.price.into_iter().fold(Spend::new(), Spend::price);
        let spend = self.max_tokens.into_iter().fold(spend, Spend::max_tokens);
        let spend = self.max_cost.into_iter().fold(spend, Spend::max_cost);
        spend.add_earlier(earlier);
        spend
    }
}

impl Account {
    pub(crate) fn open(caps: Caps, answers: Option<Arc<Answers>>) -> std::io::Result<Self> {
        let earlier = answers.as_ref().map(|it| it.update_spend(|_| None)).transpose()?;
        Ok(Self {
            caps,
            answers,
            spend: caps.spend(earlier.unwrap_or_default()),
            has_warned: false.into(),
        })
    }

    /// `most` is called only if there is a cap. The wait for room fails if nothing is spent for
    /// `patience`, since the caller itself may be holding the other calls' responses unread.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        most: impl FnOnce() -> Charge,
        patience: Duration,
        host: &Host,
    ) -> Result<Tab, Unanswered> {
        let most = if self.spend.is_capped() { most() } else { Charge::default() };
        let mut reserving = pin!(self.spend.reserve(most));
        let reserved = loop {
            let before = self.spend.spent();
            match timeout(patience, &mut reserving).await {
                Ok(reserved) => break reserved.map_err(refusal),
                Err(_) if self.spend.spent() != before => {}
                Err(_) => break Err(Unanswered::unsent(Cause::Held, NO_ROOM.into())),
            }
        };
        // Warn too, since an SDK would show this failure only as a timeout.
        let reservation = reserved.inspect_err(|refusal| {
            if !self.has_warned.swap(true, Relaxed) {
                host.tell(Message::Notice { message: format!("a call was {}", refusal.message) });
            }
        })?;
        Ok(Tab { account: self.clone(), reservation, most, noted: None.into(), over: None.into() })
    }
}

impl Tab {
    pub(crate) fn before_retry(&self, retry: &Retry<'_>) {
        *lock(&self.over) = self.reservation.before_retry(retry).err();
    }

    /// Checks the cap against the folder's total too, since other processes may add to it.
    pub(crate) fn before_send(&self) -> Result<(), Unanswered> {
        let (mut noted, mut over) = (lock(&self.noted), lock(&self.over).take());
        let is_due = noted.is_none() && over.is_none() && self.most != Charge::default();
        if let Some(answers) = self.account.answers.as_ref().filter(|_| is_due) {
            let add = |total| {
                over = self.account.caps.spend(total + self.most).check().err();
                *noted = over.is_none().then_some(self.most);
                noted.map(|most| total + most)
            };
            answers.update_spend(add).map_err(|error| Unanswered::unwritable(&error))?;
        }
        over.map_or(Ok(()), |cap| Err(refusal(cap)))
    }

    pub(crate) fn settle(&self, report: &Report, judgement: Option<&Judgement>) {
        let cost = self.reservation.settle_call(report, judgement);
        let noted = lock(&self.noted).take().unwrap_or_default();
        if let Some(answers) = self.account.answers.as_ref().filter(|_| cost != noted) {
            // If this fails, the call stays charged at its maximum.
            let _ = answers.update_spend(|total| Some(total - noted + cost));
        }
    }
}

fn refusal(cap: OverCap) -> Unanswered {
    let option = cap.to_string().replace("--max-", "max_").replace(' ', "=");
    Unanswered::unsent(Cause::Held, format!("not sent, since it could take the job over {option}"))
}
