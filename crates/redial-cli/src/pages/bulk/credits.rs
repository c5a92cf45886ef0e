//! Keeps a ZenRows run within `--max-credits`.

use redial::{Charge, OverCap, Reservation, Spend};
use redial_bulk::Call;

use crate::exit::Usage;
use crate::pages::call::Caller;

#[derive(Debug)]
pub(super) struct Credits {
    spend: Spend,
    /// The most that one page costs.
    price: Charge,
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
        Ok(Self { spend: Spend::new().max_credits(most), price: Charge::of_credits(price) })
    }

    /// Waits until one more page fits. If none ever will, it ends the run.
    pub(super) async fn set_aside(&self, call: &Call) -> Option<Reservation> {
        self.spend.reserve(self.price).await.map_err(|cap| end_run(call, cap)).ok()
    }
}

pub(super) fn end_run(call: &Call, cap: OverCap) {
    call.pause(format!("another page could take it over {cap}"));
}
