//! What calls cost.

use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use crate::{Estimate, Fate, InvalidInput, Judgement, Report, Usage};

/// What one call or many have cost. It holds no prices, so a stored one can be priced later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
pub struct Charge {
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "is_zero"))]
    tokens: u64,
    /// The input and output parts of `tokens`, for responses that stated no price.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "is_zero"))]
    input: u64,
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "is_zero"))]
    output: u64,
    /// The sum of the prices that responses stated, in billionths of a dollar.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "is_zero"))]
    nano_usd: u64,
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "is_zero"))]
    credits: u64,
}

#[cfg(feature = "serde")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// US dollars for a million tokens in and out, written as `0.15/0.60`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    input: f64,
    output: f64,
}

impl Charge {
    /// So many tokens in and out.
    pub fn of_tokens(input: u64, output: u64) -> Self {
        Self { tokens: input.saturating_add(output), input, output, ..Self::default() }
    }

    /// So many of an API's own credits.
    pub fn of_credits(credits: u64) -> Self {
        Self { credits, ..Self::default() }
    }

    /// The most that a request can cost, apart from any output for which it names no maximum.
    pub fn most(estimate: Estimate) -> Self {
        Self::of_tokens(estimate.most_input_tokens, estimate.most_output_tokens.unwrap_or(0))
    }

    /// The cost of a call's last attempt, or `None` if that is unknown: it got no response, or the
    /// response was cut or states no usage.
    pub(super) fn of_call(report: &Report, judgement: Option<&Judgement>) -> Option<Self> {
        // An attempt that was to be retried has already been charged by `before_retry`.
        let Some(last) = report.attempts().last().filter(|it| it.wait.is_none()) else {
            return Some(Self::default());
        };
        if let Some(judgement) = judgement.filter(|_| last.fate == Fate::Served) {
            // A stream that is cut has stated only the tokens so far.
            let is_final = judgement.flaw.is_none() || !judgement.has_content;
            let stated = judgement.usage.map(Self::from).filter(|_| is_final);
            return stated
                .or((!judgement.has_content && judgement.flaw.is_some()).then(Self::default));
        }
        let is_error = last.status.is_some_and(|status| status.as_u16() >= 400);
        let is_free = last.fate < Fate::MaybeServed || (last.fate == Fate::Served && is_error);
        (is_free && !report.has_acted()).then(Self::default)
    }

    /// Its tokens, in and out.
    pub fn tokens(self) -> u64 {
        self.tokens
    }

    /// Its credits.
    pub fn credits(self) -> u64 {
        self.credits
    }

    /// The US dollars that answers have stated, and with a `price` those for the other tokens.
    pub fn usd(self, price: Option<Price>) -> f64 {
        let priced =
            |price: Price| price.input * self.input as f64 + price.output * self.output as f64;
        (self.nano_usd as f64 + price.map_or(0.0, priced) * 1e3).round() / 1e9
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: by(self.tokens, other.tokens),
            input: by(self.input, other.input),
            output: by(self.output, other.output),
            nano_usd: by(self.nano_usd, other.nano_usd),
            credits: by(self.credits, other.credits),
        }
    }
}

impl From<Usage> for Charge {
    fn from(Usage { input_tokens, total_tokens, nano_usd, .. }: Usage) -> Self {
        match nano_usd {
            Some(nano_usd) => Self { tokens: total_tokens, nano_usd, ..Self::default() },
            // Tokens that appear only in the total are reasoning tokens, which are billed as
            // output.
            None => Self::of_tokens(input_tokens, total_tokens.saturating_sub(input_tokens)),
        }
    }
}

impl Add for Charge {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl AddAssign for Charge {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Charge {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}

impl FromStr for Price {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let usd =
            |text: &str| text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
        let parse = || {
            let (input, output) = text.split_once('/')?;
            Some(Self { input: usd(input)?, output: usd(output)? })
        };
        parse().ok_or_else(|| {
            InvalidInput::new(
                "a price is the dollars for a million tokens in and out, such as 0.15/0.60",
            )
        })
    }
}
