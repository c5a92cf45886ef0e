use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use redial::{Client, InvalidInput, Policy, Redirects, Request, Response, Streaming, Url};
use url::{Position, form_urlencoded};

use crate::answer::{self, Check, Rdf, Reader, Reading, Rows, Table};
use crate::patience::Patience;
use crate::quirks::Quirks;
use crate::{Construct, Error, ErrorKind, Graph, Mend};

const TOOL: &str = concat!("redial/", env!("CARGO_PKG_VERSION"));

/// A SPARQL endpoint. Clones share their connections, their pauses and their limits.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) client: Client,
    pub(crate) url: Url,
    pub(crate) reading: Reading,
    pub(crate) quirks: Arc<Quirks>,
    /// Set on a clone that serves one job, and shared by that job's queries.
    patience: Option<Arc<Patience>>,
    pub(crate) by_get: bool,
    headers: HeaderMap,
    user_agent: HeaderValue,
    credentials: Option<Credentials>,
    cap: Option<u64>,
}

#[derive(Clone)]
enum Credentials {
    Basic(String, String),
    Bearer(String),
}

/// What the caller can do about a query that is too much.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fallback {
    /// Nothing, so it is worth sending again.
    None,
    /// Ask for less.
    Smaller,
}

/// The settings of an [`Endpoint`].
#[derive(Debug)]
#[must_use]
pub struct EndpointBuilder(Result<Endpoint, InvalidInput>);

impl Endpoint {
    /// Starts an endpoint that is asked by `POST`, under [`Policy::sparql`].
    pub fn builder(url: &str) -> EndpointBuilder {
        EndpointBuilder(redial::parse_url(url).and_then(|url| {
            Ok(Self {
                client: Client::builder().policy(Policy::sparql()).build()?,
                url,
                reading: Reading {
                    spool_folder: std::env::temp_dir(),
                    draft: None,
                    skip_invalid: false,
                    verify: false,
                    labels_are_stable: false,
                    drops_repeats: false,
                },
                quirks: Arc::default(),
                patience: None,
                by_get: false,
                headers: HeaderMap::new(),
                user_agent: HeaderValue::from_static(TOOL),
                credentials: None,
                cap: None,
            })
        }))
    }

    /// Runs one query.
    ///
    /// # Errors
    ///
    /// If there is no result, or there is any sign that it is not whole.
    pub async fn construct(&self, query: &Construct) -> Result<Graph, Error> {
        self.construct_part(query, Fallback::None).await
    }

    /// A clone for a job of many queries.
    pub(crate) fn for_job(&self) -> Self {
        Self { patience: Some(Arc::default()), ..self.clone() }
    }

    pub(crate) async fn construct_part(
        &self,
        query: &Construct,
        fallback: Fallback,
    ) -> Result<Graph, Error> {
        let count = self.reading.verify.then(|| query.count()).transpose()?;
        let (mut graph, response) = self.ask(&query.text, Rdf(&self.reading), fallback).await?;
        let received = graph.received();
        self.quirks.note_answer(received);
        let cap = self.cap.or((query.limit == Some(received)).then_some(0));
        let (report, head) =
            (response.report().clone(), (response.status(), response.headers().clone()));
        // The response holds a concurrency slot, which the next query may need.
        drop(response);
        let mut mend = None;
        let shortfall = if let Some(count) = count {
            let expected = self.count(&count, Fallback::None).await?;
            (graph.end_is_proven, graph.verified) = (true, true);
            (graph.distinct < expected).then(|| {
                format!("the result is incomplete: it has {} of {expected} triples", graph.distinct)
            })
        } else if let Some(sign) = answer::stated_cap(&head.1, received, cap) {
            mend = Some(Mend::Verify);
            Some(format!("the result is likely incomplete ({sign}; verifying counts them)"))
        } else if cap.is_none() && self.quirks.suspects(received) {
            self.shortfall_at_cap(query, &mut graph).await?
        } else {
            None
        };
        shortfall.map_or(Ok(graph), |message| {
            let mut error = Error::new(ErrorKind::TooMuch, message).after(&report);
            error.0.mends.extend(mend);
            error.0.response = Some(head);
            Err(error)
        })
    }

    /// The answer to a `CONSTRUCT` whose size the caller checks.
    pub(crate) async fn graph(&self, query: &str, fallback: Fallback) -> Result<Graph, Error> {
        // Only a harvest's own result may be spooled into its draft.
        let reading = Reading { draft: None, ..self.reading.clone() };
        let (graph, _) = self.ask(query, Rdf(&reading), fallback).await?;
        self.quirks.note_answer(graph.received());
        Ok(graph)
    }

    pub(crate) async fn table(&self, query: &str, fallback: Fallback) -> Result<Table, Error> {
        Ok(self.ask(query, Rows, fallback).await?.0)
    }

    /// The answer to a `SELECT` for one number.
    pub(crate) async fn count(&self, query: &str, fallback: Fallback) -> Result<u64, Error> {
        let table = self.table(query, fallback).await?;
        let number = table.rows.first().and_then(|row| row.terms().next()?.value.parse().ok());
        number.ok_or_else(|| Error::new(ErrorKind::Broken, "the COUNT gave no number"))
    }

    /// Identifies the endpoint in a checkpoint: its URL without the credentials.
    pub(crate) fn address(&self) -> (&str, &str) {
        (self.url.scheme(), &self.url[Position::BeforeHost..])
    }

    async fn ask<R: Reader + Copy>(
        &self,
        query: &str,
        reader: R,
        fallback: Fallback,
    ) -> Result<(R::Output, Response<Streaming>), Error> {
        loop {
            let answer = self.call(query, reader, fallback).await;
            let Some(patience) = &self.patience else { return answer };
            match &answer {
                Ok(_) => patience.note_answer(),
                Err(error) if patience.outlasts(error, self.client.policy_for(&self.url)) => {
                    continue;
                }
                Err(_) => {}
            }
            return answer;
        }
    }

    async fn call<R: Reader>(
        &self,
        query: &str,
        reader: R,
        fallback: Fallback,
    ) -> Result<(R::Output, Response<Streaming>), Error> {
        let mut check = Check { reader, can_split: fallback == Fallback::Smaller, result: None };
        let lost_query =
            |url: &Url| self.by_get && url.query_pairs().all(|(name, _)| name != "query");
        let mut response =
            self.request(&self.url, query, R::ACCEPT).stream_with(&mut check).await?;
        // A redirect that drops the query returns the service description, which would pass as RDF.
        if lost_query(response.url()) {
            let moved = self.request(response.url(), query, R::ACCEPT);
            drop(response);
            response = moved.stream_with(&mut check).await?;
        }

        let result = check.result.filter(|_| !lost_query(response.url()));
        let error = match result {
            Some(Ok(output)) => return Ok((output, response)),
            Some(Err(error)) => without_secrets(error, &response).after(response.report()),
            None => {
                Error::new(ErrorKind::Status, "a redirect drops the query").after(response.report())
            }
        };
        let address = |url: &Url| {
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
        };
        let moved = address(response.url()) != address(&self.url);
        Err(if moved {
            error.and(&format!("the endpoint has moved to {}", address(response.url())))
        } else {
            error
        })
    }

    fn request(&self, url: &Url, query: &str, accept: &str) -> Request {
        let request = if self.by_get {
            let mut url = url.clone();
            url.query_pairs_mut().append_pair("query", query);
            self.client.get(url)
        } else {
            let form = form_urlencoded::Serializer::new(String::new())
                .append_pair("query", query)
                .finish();
            self.client
                .post(url)
                .header(CONTENT_TYPE.as_str(), "application/x-www-form-urlencoded")
                .body(form)
        };
        let request = request
            .redirects(Redirects::KeepMethod)
            .compression(false)
            .header(ACCEPT_ENCODING.as_str(), "gzip");
        let request =
            request.header(ACCEPT.as_str(), accept).header(USER_AGENT.as_str(), &self.user_agent);
        if url.origin() != self.url.origin() {
            return request;
        }
        match &self.credentials {
            Some(Credentials::Basic(user, password)) => {
                request.basic_auth(user, password).secret(password)
            }
            Some(Credentials::Bearer(token)) => request.bearer_auth(token).secret(token),
            None => request,
        }
        .headers(self.headers.clone())
    }
}

/// Redacts credentials from an error, since a server may echo what it was sent.
fn without_secrets(mut error: Error, response: &Response<Streaming>) -> Error {
    for text in [&mut error.0.message, &mut error.0.body_start] {
        *text = response.blank(text);
    }
    error
}

impl EndpointBuilder {
    /// The client, and with it the policy, that queries go through.
    pub fn client(self, client: Client) -> Self {
        self.change(|endpoint| endpoint.client = client)
    }

    /// Whether to ask by `GET`, which caches may answer and which limits a query's length.
    pub fn by_get(self, by_get: bool) -> Self {
        self.change(|endpoint| endpoint.by_get = by_get)
    }

    /// Headers for every request, in place of any with the same names.
    pub fn headers(self, mut headers: HeaderMap) -> Self {
        // Any header but `Accept` and `User-Agent` is most likely a credential.
        let given = headers.iter_mut().filter(|(name, _)| ![ACCEPT, USER_AGENT].contains(name));
        given.for_each(|(_, value)| value.set_sensitive(true));
        self.change(|endpoint| endpoint.headers = headers)
    }

    /// Sends `Authorization: Basic`.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        self.change(|endpoint| {
            endpoint.credentials = Some(Credentials::Basic(user.into(), password.into()))
        })
    }

    /// Sends `Authorization: Bearer`.
    pub fn bearer_auth(self, token: &str) -> Self {
        self.change(|endpoint| endpoint.credentials = Some(Credentials::Bearer(token.into())))
    }

    /// An e-mail address or a URL for the `User-Agent`. Wikidata requires one.
    pub fn contact(self, contact: &str) -> Self {
        match redial::parse_header(USER_AGENT.as_str(), format!("{TOOL} ({contact})")) {
            Ok((_, value)) => self.change(|endpoint| endpoint.user_agent = value),
            Err(error) => Self(Err(error)),
        }
    }

    /// Whether to leave out and count triples and rows with an invalid term, instead of failing.
    pub fn skip_invalid(self, skip: bool) -> Self {
        self.change(|endpoint| endpoint.reading.skip_invalid = skip)
    }

    /// Whether to check every result against a `COUNT`, and not only those whose size looks capped.
    pub fn verify(self, verify: bool) -> Self {
        self.change(|endpoint| endpoint.reading.verify = verify)
    }

    /// The number of triples at which the server cuts a result short, or 0 if it never does.
    /// Without this, a result whose size looks like a cap is counted.
    pub fn cap(self, triples: u64) -> Self {
        self.change(|endpoint| endpoint.cap = Some(triples))
    }

    /// Where responses are spooled, in place of the system's folder for temporary files.
    pub fn spool_folder(self, folder: impl Into<PathBuf>) -> Self {
        self.change(|endpoint| endpoint.reading.spool_folder = folder.into())
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If the URL or the contact cannot be used.
    pub fn build(self) -> Result<Endpoint, InvalidInput> {
        self.0
    }

    fn change(mut self, change: impl FnOnce(&mut Endpoint)) -> Self {
        let _ = self.0.as_mut().map(change);
        self
    }
}

/// Leaves out all that may hold a secret.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("host", &self.url.host_str()).finish_non_exhaustive()
    }
}
