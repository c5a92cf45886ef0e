use std::path::Path;

use redial::{Client, Fate, Response, Spend};
use serde::Serialize;

use crate::{BadRow, Call};

/// What a [`Run`](crate::Run) does with each row.
pub trait Job: Send + Sync + 'static {
    /// What a row asks for.
    type Item: Send + Sync + 'static;

    /// What became of a row: a JSON object. If it has a `line`, that is kept up to date when the
    /// input is edited between runs.
    type Record: Serialize + Send + Sync + 'static;

    /// Whether, at a concurrency of 1, a row waits until the one before it on its site has ended.
    const KEEPS_ORDER: bool = false;

    /// Whether 403s for the very first rows point to a bad key, as at an API. A list of web pages
    /// may just start with forbidden ones.
    const IS_FOR_AN_API: bool = false;

    /// The client that the calls go through.
    fn client(&self) -> &Client;

    /// Where it counts what its calls cost. A resumed run adds what its journal has.
    fn spend(&self) -> Option<&Spend> {
        None
    }

    /// What tells a row from the others, in this run and in later ones. Rows with the same key are
    /// told apart by which repeat of it they are.
    fn key<'a>(&self, item: &'a Self::Item) -> &'a str;

    /// A hash of what a row asks for, if its key is a name that the user gave it. Such a name may not
    /// be repeated, and a row that is edited after its answer is reported.
    fn digest<'a>(&self, _item: &'a Self::Item) -> Option<&'a str> {
        None
    }

    /// The row's digest, or its key if it has none, as an earlier release computed it.
    fn former_hash<'a>(&self, _item: &'a Self::Item) -> Option<&'a str> {
        None
    }

    /// The site whose limits a row is under. The input is read ahead past one that is busy.
    fn site(&self, _item: &Self::Item) -> String {
        String::new()
    }

    /// A hash of the row's credential and model. Rows that share it are given up together. See
    /// [`account_of`](crate::account_of).
    fn account(&self, _item: &Self::Item) -> u64 {
        0
    }

    /// The key of a row that cannot be used, if it has a name all the same.
    fn key_of_bad<'a>(&self, _row: &'a BadRow) -> Option<&'a str> {
        None
    }

    /// About how many bytes of memory a row holds while it waits.
    fn size(&self, item: &Self::Item) -> usize {
        self.key(item).len()
    }

    /// Makes the call. Every request must be given [`Call::hooks`].
    fn call(
        &self,
        item: &Self::Item,
        call: &Call,
    ) -> impl Future<Output = (Self::Record, Outcome)> + Send;

    /// The record of a row that is not sent and has none from an earlier run.
    fn record_without_call(&self, line: u64, why: Uncalled<'_, Self::Item>) -> Self::Record;
}

/// What a job makes of a call. Whether it may have been served is for the engine to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The row is done.
    Ok,
    /// The server answered, and would do no better if it were asked again.
    Failed,
    /// There is no answer to this row. A later run sends it, unless it may have been served.
    Unanswered,
}

impl Outcome {
    /// By the response's fate and status.
    pub fn of<B>(response: &Response<B>) -> Self {
        match response.report().fate() {
            _ if response.is_ok() => Self::Ok,
            Fate::Served => Self::Failed,
            _ => Self::Unanswered,
        }
    }
}

/// Why a row is not sent.
#[derive(Debug)]
pub enum Uncalled<'a, T> {
    /// It cannot be used.
    Bad(&'a BadRow),
    /// An earlier run ended while it may have been in flight.
    MaybeServed(&'a T),
    /// An earlier run saved its body in this file.
    Saved(&'a T, &'a Path),
    /// Its site or its account has been given up, for this reason.
    GivenUp(&'a T, &'a str),
    /// The run was stopped first, and is to [account for every row](crate::Run::account_for_all).
    Stopped(&'a T),
}
