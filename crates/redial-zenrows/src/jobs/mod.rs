//! Batch, Crawl, preparation and usage, under [`Policy::zenrows_jobs`](redial::Policy::zenrows_jobs).
//!
//! ```no_run
//! # async fn run(zenrows: redial_zenrows::ZenRows) -> Result<(), Box<dyn std::error::Error>> {
//! use futures_util::TryStreamExt;
//! use redial_zenrows::jobs::{NewBatch, Task};
//!
//! let jobs = zenrows.jobs();
//! let job = jobs.create_batch(&NewBatch::new([Task::new("https://example.com")])).await?;
//! let batch = jobs.batch(&job.job_id);
//! batch.wait(None, |job| println!("{job}")).await?;
//!
//! let mut results = batch.results(None, None);
//! while let Some(result) = results.try_next().await? {
//!     println!("{}", batch.content(&result.task_id).await?.buffered().await?.text());
//! }
//! # Ok(()) }
//! ```
//!
//! A call that makes a job carries one `Idempotency-Key` over all of its attempts, so a dropped
//! connection never makes two. Every call fails with [`Error`] if its input is bad, if there is no
//! answer, or if the answer is an error.

#![allow(clippy::missing_errors_doc, reason = "all calls fail alike, as the module says")]

mod batch;
mod call;
mod crawl;
mod domains;
mod error;
mod new_batch;
mod new_crawl;
mod paging;
mod polling;
mod shapes;

use std::sync::Arc;

use redial::{CancellationToken, Client, Hooks, InvalidInput, Url, parse_url};
use secrecy::SecretString;
use serde_json::Value;

pub use self::batch::Batch;
pub use self::call::new_idempotency_key;
pub use self::crawl::Crawl;
pub use self::error::Error;
pub use self::new_batch::{MOST_TASKS, NewBatch, Task};
pub use self::new_crawl::NewCrawl;
pub use self::paging::Items;
pub use self::shapes::*;
use crate::DEFAULT_BASE_URL;

const BATCH_BASE_URL: &str = "https://async.api.zenrows.com/v1/";

/// A part of the API that may have an address of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Product {
    /// Batch.
    Batch,
    /// Crawl.
    Crawl,
    /// The preparation of domains for Extract.
    Extract,
    /// The account's usage.
    Usage,
}

/// The client and the addresses, which all keys share.
#[derive(Debug)]
pub(crate) struct Routes {
    client: Client,
    /// In the order of [`Product`].
    bases: [Url; 4],
}

impl Routes {
    pub(crate) fn new(
        client: Client,
        base: &Url,
        given: &[(Product, String)],
    ) -> Result<Self, InvalidInput> {
        let mut bases = [(); 4].map(|()| base.clone());
        // With a custom base URL, Batch uses it too, so that its key never goes to the real Batch.
        if base.as_str() == DEFAULT_BASE_URL {
            bases[Product::Batch as usize] = parse_url(BATCH_BASE_URL)?;
        }
        for (product, url) in given {
            bases[*product as usize] = parse_url(url)?;
        }
        Ok(Self { client, bases })
    }
}

/// The calls of one key. [`ZenRows::jobs`](crate::ZenRows::jobs) makes it.
#[derive(Clone, Debug)]
pub struct Jobs {
    routes: Arc<Routes>,
    key: SecretString,
    hooks: Hooks,
    cancel: Option<CancellationToken>,
}

impl Jobs {
    pub(crate) fn new(routes: Arc<Routes>, key: SecretString) -> Self {
        Self { routes, key, hooks: Hooks::new(), cancel: None }
    }

    /// Ends each call, stream and wait as soon as `token` is cancelled. A job that was made goes on.
    #[must_use]
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancel: Some(token), ..self }
    }

    /// Sets the ways to watch each request.
    #[must_use]
    pub fn hooks(self, hooks: Hooks) -> Self {
        Self { hooks, ..self }
    }

    /// The client underneath, for its [`stats`](Client::stats).
    pub fn engine(&self) -> &Client {
        &self.routes.client
    }

    /// The plan and what has been spent of it. ZenRows publishes no shape for it.
    pub async fn usage(&self) -> Result<Value, Error> {
        self.get(Product::Usage, &["subscriptions", "self", "details"]).json().await
    }
}
