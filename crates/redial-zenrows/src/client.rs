use std::sync::Arc;
use std::time::Duration;

use http::Method;
use redial::{Body, Client, ClientBuilder, InvalidInput, Policy, PolicyBuilder, Url, parse_url};
use secrecy::{ExposeSecret, SecretString};

use crate::Request;
use crate::jobs::{Jobs, Product, Routes};

/// Where requests go unless [`ZenRowsBuilder::base_url`] says otherwise.
pub const DEFAULT_BASE_URL: &str = "https://api.zenrows.com/v1/";

/// The concurrency limit of ZenRows' smallest plan.
const DEFAULT_CONCURRENCY: usize = 5;

/// A ZenRows client. Clones share their connections and their limits.
#[derive(Clone, Debug)]
pub struct ZenRows {
    pub(crate) client: Client,
    pub(crate) base_url: Url,
    pub(crate) key: SecretString,
    routes: Arc<Routes>,
}

impl ZenRows {
    /// A client with 2 retries, back-offs of up to 30 s, a budget of 90 s and 5 requests at once.
    ///
    /// # Errors
    ///
    /// If the key is blank or has spaces inside it. Spaces around it are ignored.
    pub fn new(key: &str) -> Result<Self, InvalidInput> {
        Self::builder(key).build()
    }

    /// Starts a client that differs from [`ZenRows::new`].
    pub fn builder(key: &str) -> ZenRowsBuilder {
        ZenRowsBuilder {
            key: key.into(),
            base_url: DEFAULT_BASE_URL.to_owned(),
            policy: Policy::zenrows().into_builder(),
            concurrency: DEFAULT_CONCURRENCY,
            engine: Client::builder(),
            product_urls: Vec::new(),
            jobs_policy: None,
        }
    }

    /// A client for another key that shares this one's settings and connections.
    ///
    /// # Errors
    ///
    /// As [`ZenRows::new`].
    pub fn with_key(&self, key: &str) -> Result<Self, InvalidInput> {
        Ok(Self { key: clean_key(key)?, ..self.clone() })
    }

    /// The client underneath, for its [`stats`](Client::stats).
    pub fn engine(&self) -> &Client {
        &self.client
    }

    /// Batch, Crawl, preparation and usage. They take none of this client's slots.
    pub fn jobs(&self) -> Jobs {
        Jobs::new(self.routes.clone(), self.key.clone())
    }

    /// Starts a request for the page at `url`.
    pub fn fetch(&self, url: impl Into<String>) -> Request {
        Request::new(self.clone(), Method::GET, url.into(), None)
    }

    /// Starts a request for the data on the page at `url`. See [`Response::data`].
    ///
    /// It sends `extract=auto` unless the parameters choose another way to extract, and
    /// `mode=auto` unless they force rendering or premium proxies.
    ///
    /// [`Response::data`]: crate::Response::data
    pub fn extract(&self, url: impl Into<String>) -> Request {
        self.fetch(url).extracting()
    }

    /// Starts a `POST` of `body` to `url`, as a form unless a `Content-Type` header is added.
    pub fn post(&self, url: impl Into<String>, body: impl Into<Body>) -> Request {
        Request::new(self.clone(), Method::POST, url.into(), Some(body.into()))
    }

    /// Like [`post`](Self::post), with `PUT`.
    pub fn put(&self, url: impl Into<String>, body: impl Into<Body>) -> Request {
        Request::new(self.clone(), Method::PUT, url.into(), Some(body.into()))
    }
}

/// The settings of a [`ZenRows`] client.
#[derive(Debug)]
#[must_use]
pub struct ZenRowsBuilder {
    key: SecretString,
    base_url: String,
    policy: PolicyBuilder,
    concurrency: usize,
    engine: ClientBuilder,
    product_urls: Vec<(Product, String)>,
    jobs_policy: Option<Policy>,
}

impl ZenRowsBuilder {
    /// The address of the Fetch API, with or without its last slash.
    pub fn base_url(self, base_url: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), ..self }
    }

    /// The address of another product. Each is at the [`base_url`](Self::base_url) unless it is
    /// given here, apart from the real Batch, which has a host of its own.
    pub fn product_url(mut self, product: Product, url: impl Into<String>) -> Self {
        self.product_urls.push((product, url.into()));
        self
    }

    /// The policy of [`ZenRows::jobs`], in place of [`Policy::zenrows_jobs`]. No other setting of
    /// retries touches those calls.
    pub fn jobs_policy(self, policy: Policy) -> Self {
        Self { jobs_policy: Some(policy), ..self }
    }

    /// How many times a request may be sent again. With 0, it is sent once.
    pub fn retries(self, retries: u32) -> Self {
        Self { policy: self.policy.retries(retries), ..self }
    }

    /// The longest back-off. It never shortens a `Retry-After`.
    pub fn max_wait(self, wait: Duration) -> Self {
        Self { policy: self.policy.max_wait(wait), ..self }
    }

    /// How long after its first attempt a call may still start another.
    pub fn budget(self, budget: Duration) -> Self {
        Self { policy: self.policy.budget(budget), ..self }
    }

    /// Replaces the whole policy, including what the three settings above have set so far.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: policy.into_builder(), ..self }
    }

    /// The most requests in flight at once: the slots of your plan.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// The engine's other settings, such as an observer or the body limit. Its policy and
    /// concurrency are replaced by this builder's.
    pub fn engine(self, engine: ClientBuilder) -> Self {
        Self { engine, ..self }
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If the key, the base URL or a setting cannot be used.
    pub fn build(self) -> Result<ZenRows, InvalidInput> {
        let mut base_url = parse_url(&self.base_url)?;
        if !base_url.path().ends_with('/') {
            base_url.set_path(&format!("{}/", base_url.path()));
        }
        let jobs = self.engine.clone().concurrency(usize::MAX);
        let jobs = jobs.policy(self.jobs_policy.unwrap_or_else(Policy::zenrows_jobs)).build()?;
        let routes = Routes::new(jobs, &base_url, &self.product_urls)?.into();
        let engine = self.engine.policy(self.policy.build()?).concurrency(self.concurrency);
        let key = clean_key(self.key.expose_secret())?;
        Ok(ZenRows { client: engine.build()?, base_url, key, routes })
    }
}

fn clean_key(key: &str) -> Result<SecretString, InvalidInput> {
    match key.trim() {
        "" => Err(InvalidInput::new("the API key is blank")),
        key if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(key.into()),
        _ => Err(InvalidInput::new(
            "the API key has a space or an unusual character inside it; copy it again",
        )),
    }
}
