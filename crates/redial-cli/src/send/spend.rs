//! The flags that price a job and cap it.

use clap::Args;
use redial::{Price, Spend};

#[derive(Debug, Args)]
pub(super) struct SpendFlags {
    /// Stop, with exit code 75, before the job and all its resumes could pass this many tokens
    #[arg(long, value_name = "N", value_parser = tokens, allow_negative_numbers = true)]
    max_tokens: Option<u64>,

    /// Dollars for a million tokens in and out, such as 0.15/0.60
    #[arg(long, value_name = "IN/OUT")]
    pub(super) price: Option<Price>,

    /// Stop before the job, over all its resumes, could cost more than this many dollars
    #[arg(long, value_name = "USD", value_parser = dollars, requires = "price")]
    #[arg(allow_negative_numbers = true)]
    max_cost: Option<f64>,
}

impl SpendFlags {
    pub(super) fn spend(&self) -> Spend {
        let spend = self.price.into_iter().fold(Spend::new(), Spend::price);
        let spend = self.max_tokens.into_iter().fold(spend, Spend::max_tokens);
        self.max_cost.into_iter().fold(spend, Spend::max_cost)
    }
}

fn tokens(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|it| *it > 0).ok_or("give a whole number above zero")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let usd = text.parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
    usd.ok_or("give a number of dollars above zero, such as 5 or 0.25")
}
