//! Keeps a ZenRows run within `--max-credits`, by setting aside the most that each page can cost.

use redial_bulk::Call;
use tokio::sync::watch;

use crate::exit::Usage;
use crate::pages::call::Caller;

#[derive(Debug)]
pub(super) struct Credits {
    most: u64,
    /// The most that one page costs.
    price: u64,
    account: watch::Sender<Account>,
}

#[derive(Debug, Default)]
struct Account {
    spent: u64,
    /// For the calls under way.
    set_aside: u64,
}

/// What is set aside for one call. It is freed when it is dropped.
#[derive(Debug)]
pub(super) struct Reservation<'a> {
    credits: &'a Credits,
    charged: u64,
}

impl Credits {
    pub(super) fn new(most: u64, caller: &Caller) -> Result<Self, Usage> {
        let price = caller.job.most_credits();
        if caller.scraper.is_direct() {
            return Err(Usage::new(
                "--max-credits is for ZenRows, and this run goes straight to the sites",
            ));
        }
        if most < price {
            return Err(Usage::new(format!(
                "one page may cost {price} credits, which is over --max-credits; a plain page with --manual costs 1"
            )));
        }
        Ok(Self { most, price, account: watch::Sender::default() })
    }

    /// Waits until one more page fits. If none ever will, it ends the run.
    pub(super) async fn set_aside(&self, call: &Call) -> Option<Reservation<'_>> {
        let mut changes = self.account.subscribe();
        loop {
            let mut is_spent = false;
            let fits = self.account.send_if_modified(|account| {
                is_spent = account.spent.saturating_add(self.price) > self.most;
                let fits =
                    account.spent.saturating_add(account.set_aside + self.price) <= self.most;
                account.set_aside += if fits { self.price } else { 0 };
                fits
            });
            if is_spent {
                self.end_run(call);
            }
            if fits || is_spent || changes.changed().await.is_err() {
                return fits.then(|| Reservation { credits: self, charged: 0 });
            }
        }
    }

    /// Counts an attempt that may have been charged. If its retry does not fit as well, the run ends.
    pub(super) fn count_doubtful(&self, call: &Call) {
        let mut fits = true;
        self.account.send_modify(|account| {
            account.spent = account.spent.saturating_add(self.price);
            fits = account.spent.saturating_add(account.set_aside) <= self.most;
        });
        if !fits {
            self.end_run(call);
        }
    }

    fn end_run(&self, call: &Call) {
        call.pause(format!("another page could take it over --max-credits {}", self.most));
    }
}

impl Reservation<'_> {
    /// Records the cost of the call. If it is unknown, the maximum price is assumed.
    pub(super) fn settle(mut self, charged: Option<u64>) {
        self.charged = charged.unwrap_or(self.credits.price);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.credits.account.send_modify(|account| {
            account.set_aside -= self.credits.price;
            account.spent = account.spent.saturating_add(self.charged);
        });
    }
}
