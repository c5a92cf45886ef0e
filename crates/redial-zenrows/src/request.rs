use std::fmt;

use http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Method};
use redial::{Body, CancellationToken, Error, Hooks, InvalidInput, Redirects, Report, Streaming};
use secrecy::ExposeSecret;

use crate::response::Traits;
use crate::{ApiError, ApiErrorKind, ExtractMode, Inspector, Params, Response, ZenRows};

/// The parameters that each choose a way to turn a page into data.
const EXTRACTORS: [&str; 4] = ["extract", "autoparse", "css_extractor", "outputs"];

/// A call to ZenRows that is being put together. Bad input is reported when it is sent.
#[must_use]
pub struct Request {
    zenrows: ZenRows,
    method: Method,
    url: String,
    body: Option<Body>,
    params: Params,
    headers: Result<HeaderMap, InvalidInput>,
    extracting: bool,
    auto_mode: bool,
    fallback: bool,
    hooks: Hooks,
}

impl Request {
    pub(crate) fn new(zenrows: ZenRows, method: Method, url: String, body: Option<Body>) -> Self {
        Self {
            zenrows,
            method,
            url,
            body,
            params: Params::new(),
            headers: Ok(HeaderMap::new()),
            extracting: false,
            auto_mode: false,
            fallback: true,
            hooks: Hooks::new(),
        }
    }

    pub(crate) fn extracting(self) -> Self {
        Self { extracting: true, auto_mode: true, ..self }
    }

    /// Sets the query parameters.
    pub fn params(self, params: Params) -> Self {
        Self { params, ..self }
    }

    /// Whether to send `mode=auto` unless the parameters force rendering or premium proxies.
    /// On by default only for [`ZenRows::extract`].
    pub fn auto_mode(self, auto_mode: bool) -> Self {
        Self { auto_mode, ..self }
    }

    /// Adds a header for the target.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers = self.headers.and_then(|mut headers| {
            let (name, value) = redial::parse_header(name, value)?;
            headers.append(name, value);
            Ok(headers)
        });
        self
    }

    /// Sets headers for the target, in place of any with the same names.
    pub fn headers(mut self, more: HeaderMap) -> Self {
        if let Ok(headers) = &mut self.headers {
            headers.extend(more);
        }
        self
    }

    /// Whether to ask autoparse, in one more request with its own retries, when `extract=auto`
    /// is refused with `REQS007` or `AUTH010`. On by default.
    pub fn fallback(self, fallback: bool) -> Self {
        Self { fallback, ..self }
    }

    /// Ends the call as soon as `token` is cancelled.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { hooks: self.hooks.cancel_on(token), ..self }
    }

    /// Sets this call's hooks, replacing any token from an earlier `cancel_on`.
    pub fn hooks(self, hooks: Hooks) -> Self {
        Self { hooks, ..self }
    }

    /// Checks the request without sending it.
    ///
    /// # Errors
    ///
    /// If the URL or a header is bad, or the parameters fail [`Params::check`].
    pub fn check(&self) -> Result<(), InvalidInput> {
        self.prepare().map(drop)
    }

    /// Makes the call and reads the body into memory.
    ///
    /// # Errors
    ///
    /// If the input is bad or there is no whole response. An error status is not an error.
    pub async fn send(self) -> Result<Response, Error> {
        self.stream().await?.buffered().await
    }

    /// Makes the call and leaves the body to be read. See [`redial::Request::stream`].
    ///
    /// # Errors
    ///
    /// If the input is bad or there is no response. An error status is not an error.
    pub async fn stream(self) -> Result<Response<Streaming>, Error> {
        let (params, headers) = self.prepare()?;
        let refused = {
            let mut response = self.call(&params, &headers, None).await?;
            let may_fall_back = self.fallback && params.get("extract") == Some("auto");
            if !(may_fall_back && response.peek_api_error().await.is_some_and(is_extract_refusal)) {
                return Ok(response);
            }
            response.report().clone()
        };
        let params = params.without("extract").without("extract_fields").autoparse(true);
        self.call(&params, &headers, Some(refused)).await
    }

    fn prepare(&self) -> Result<(Params, HeaderMap), InvalidInput> {
        redial::parse_url(&self.url)?;
        let headers = self.headers.clone()?;
        let mut params = self.params.clone();
        if self.extracting && !EXTRACTORS.iter().any(|name| params.is_on(name)) {
            params = params.extract(ExtractMode::Auto);
        }
        if self.auto_mode {
            params = params.auto_mode_unless_forced();
        }
        if !headers.is_empty() {
            params = params.custom_headers(true);
        }
        params.check()?;
        Ok((params, headers))
    }

    async fn call(
        &self,
        params: &Params,
        headers: &HeaderMap,
        earlier: Option<Report>,
    ) -> Result<Response<Streaming>, Error> {
        let ZenRows { client, base_url, key, .. } = &self.zenrows;
        let key = key.expose_secret();
        let mut url = base_url.clone();
        let own = [("url", self.url.trim()), ("apikey", key)];
        url.query_pairs_mut().extend_pairs(params.iter()).extend_pairs(own);

        let mut request = client
            .request(self.method.clone(), url)
            .secret(key)
            .hooks(self.hooks.clone())
            // A redirect may be the target's, and following it would visit the target directly.
            .redirects(Redirects::Never)
            // Our own Accept-Encoding would be relayed too, and give the scraper away.
            .compression(!params.is_on("custom_headers") || headers.contains_key(ACCEPT_ENCODING));
        if let Some(body) = self.body.clone() {
            request = request.header(CONTENT_TYPE.as_str(), "application/x-www-form-urlencoded");
            request = request.body(body);
        }
        request = request.headers(headers.clone());
        let fell_back = earlier.is_some();
        if let Some(earlier) = earlier {
            request = request.follow_up(earlier);
        }

        let inner = request.stream_with(&mut Inspector::new(client.clone())).await?;
        let status_allowed = params.allows_status(inner.status());
        let traits = Traits { status_allowed, wraps_data: params.is_on("extract"), fell_back };
        Ok(Response { inner, traits })
    }
}

fn is_extract_refusal(error: ApiError) -> bool {
    matches!(error.status().as_u16(), 402 | 403) && error.kind() == ApiErrorKind::ExtractRefused
}

/// Leaves out the URL and the headers, either of which may hold a secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("params", &self.params)
            .finish_non_exhaustive()
    }
}
