//! One request to a JSON route.

use std::fmt::Display;

use http::Method;
use redial::{Hooks, Response, Streaming, Url};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, Jobs, Product};
use crate::ApiError;

/// The longest host name. No id of the API's comes near it.
const LONGEST_ID: usize = 253;

const LONGEST_IDEMPOTENCY_KEY: usize = 128;

#[must_use]
pub(super) struct Call<'a> {
    jobs: &'a Jobs,
    method: Method,
    url: Result<Url, Error>,
    body: Option<String>,
    idempotency_key: Option<String>,
}

impl Jobs {
    pub(super) fn get(&self, product: Product, path: &[&str]) -> Call<'_> {
        self.call(Method::GET, product, path)
    }

    pub(super) fn post(&self, product: Product, path: &[&str]) -> Call<'_> {
        self.call(Method::POST, product, path)
    }

    pub(super) fn call(&self, method: Method, product: Product, path: &[&str]) -> Call<'_> {
        let url = self.url(product, path);
        Call { jobs: self, method, url, body: None, idempotency_key: None }
    }

    /// Each part of `path` stays one segment, whatever it holds.
    pub(super) fn url(&self, product: Product, path: &[&str]) -> Result<Url, Error> {
        if let Some(id) = path.iter().find(|it| !is_segment(it)) {
            return Err(Error::invalid(format!("{:?} is not an id", format!("{id:.40}"))));
        }
        let mut url = self.routes.bases[product as usize].clone();
        // It cannot fail on an http URL.
        let _ = url.path_segments_mut().map(|mut it| _ = it.pop_if_empty().extend(path));
        Ok(url)
    }
}

/// A random idempotency key. Pass your own to safely repeat a call whose outcome is unknown.
pub fn new_idempotency_key() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// URL parsing drops line breaks and resolves `.` and `..`, so such an id would change the route.
fn is_segment(id: &str) -> bool {
    !matches!(id.trim(), "" | "." | "..")
        && id.len() <= LONGEST_ID
        && !id.contains(char::is_control)
}

impl Call<'_> {
    pub(super) fn query(mut self, name: &str, value: Option<impl Display>) -> Self {
        if let (Ok(url), Some(value)) = (&mut self.url, value) {
            url.query_pairs_mut().append_pair(name, &value.to_string());
        }
        self
    }

    pub(super) fn body(self, body: &Value) -> Self {
        Self { body: Some(body.to_string()), ..self }
    }

    /// Sets an idempotency key, the caller's or a new one, so that retries are safe.
    pub(super) fn once(mut self, given: Option<&str>) -> Self {
        let fits = |key: &str| {
            (1..=LONGEST_IDEMPOTENCY_KEY).contains(&key.len())
                && key.bytes().all(|byte| byte.is_ascii_graphic())
        };
        if !given.is_none_or(fits) {
            self.url = Err(Error::invalid(format!(
                "an idempotency key must be 1 to {LONGEST_IDEMPOTENCY_KEY} ASCII characters, with no space"
            )));
        }
        Self {
            idempotency_key: Some(given.map_or_else(new_idempotency_key, str::to_owned)),
            ..self
        }
    }

    pub(super) async fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        let response = self.stream().await?.buffered().await?;
        serde_json::from_slice(response.body())
            .map_err(|error| Error::Unexpected(response.blank(&error.to_string())))
    }

    /// The engine does not forward the API key on a redirect to another origin.
    pub(super) async fn stream(self) -> Result<Response<Streaming>, Error> {
        let (Jobs { routes, hooks, cancel, .. }, key) = (self.jobs, self.jobs.key.expose_secret());
        let hooks = cancel.iter().cloned().fold(hooks.clone(), Hooks::cancel_on);
        let request = routes.client.request(self.method, self.url?).hooks(hooks);
        let mut request = request.header("x-api-key", key).secret(key).resumable(true);
        if let Some(body) = self.body {
            request = request.header("content-type", "application/json").body(body);
        }
        if let Some(key) = self.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        let response = request.stream().await?;
        if response.is_ok() {
            return Ok(response);
        }
        let response = response.buffered().await?;
        let error = ApiError::of_whole(response.status(), response.body());
        Err(Error::Api(error.into(), response.report().clone().into()))
    }
}
