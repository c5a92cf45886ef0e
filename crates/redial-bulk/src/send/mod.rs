//! A file of whole requests, in the shape of OpenAI's Batch files, for any API.

mod digest;
mod reply;
mod requests;
#[cfg(test)]
mod tests;

pub use redial::Usage;
use redial::http::HeaderMap;
use redial::http::header::CONTENT_TYPE;
use redial::{Client, Error, Fate, Response, Stop, Url};

pub use self::reply::Reply;
pub use self::requests::{Request, Requests};
use crate::{BadRow, Call, Headers, Job, Outcome, Uncalled, account_of};

/// Sends each [`Request`] as it is, and makes a [`Reply`] of what comes back.
#[derive(Debug)]
#[must_use]
pub struct Sender {
    client: Client,
    headers: Headers,
    base: Option<Url>,
    is_dry: bool,
}

impl Sender {
    /// One that adds nothing to the requests.
    pub fn new(client: Client) -> Self {
        Self { client, headers: Headers::default(), base: None, is_dry: false }
    }

    /// Adds `headers` to the requests that lack them. With a `base`, only to those for its origin.
    pub fn headers(self, headers: HeaderMap, base: Option<Url>) -> Self {
        self.renewable_headers(headers.into(), base)
    }

    /// Like [`headers`](Self::headers). A row that gets a 401 goes again if they have changed.
    pub fn renewable_headers(self, headers: Headers, base: Option<Url>) -> Self {
        Self { headers, base, ..self }
    }

    /// Whether to send nothing, and take every row that can be read for a success.
    pub fn dry_run(self, is_dry: bool) -> Self {
        Self { is_dry, ..self }
    }

    async fn send(
        &self,
        row: &Request,
        headers: &HeaderMap,
        call: &Call,
    ) -> Result<Response, Error> {
        let mut request = self.client.request(row.method.clone(), &row.url);
        if let Some((body, content_type)) = &row.body {
            request = request.header(CONTENT_TYPE.as_str(), content_type).body(body.clone());
        }
        if self.base.as_ref().is_none_or(|base| base.origin() == row.url.origin()) {
            request = request.headers(headers.clone());
        }
        request.headers(row.headers.clone()).hooks(call.hooks()).send_judged().await
    }
}

impl Job for Sender {
    type Item = Request;
    type Record = Reply;

    const KEEPS_ORDER: bool = true;
    const IS_FOR_AN_API: bool = true;

    fn client(&self) -> &Client {
        &self.client
    }

    fn key<'a>(&self, row: &'a Request) -> &'a str {
        row.custom_id.as_ref().map_or(&row.digest.current, |id| id.get())
    }

    fn digest<'a>(&self, row: &'a Request) -> Option<&'a str> {
        row.custom_id.is_some().then_some(&row.digest.current)
    }

    fn former_hash<'a>(&self, row: &'a Request) -> Option<&'a str> {
        row.digest.former.as_deref()
    }

    fn site(&self, row: &Request) -> String {
        row.url.origin().ascii_serialization()
    }

    fn account(&self, row: &Request) -> u64 {
        let body = row.body.as_ref().map_or(&[][..], |(body, _)| body);
        account_of(self.client.policy_for(&row.url), &row.url, &row.headers, body)
    }

    fn key_of_bad<'a>(&self, row: &'a BadRow) -> Option<&'a str> {
        Some(row.text.as_str()).filter(|id| !id.is_empty())
    }

    fn size(&self, row: &Request) -> usize {
        row.size
    }

    async fn call(&self, row: &Request, call: &Call) -> (Reply, Outcome) {
        let mut unsent = Reply::unsent(row.custom_id.clone(), call.line());
        if self.is_dry {
            return (unsent, Outcome::Ok);
        }
        let headers = self.headers.current();
        let mut answer = self.send(row, &headers, call).await;
        if let Ok(denied) = &answer
            && let Some(renewed) = self.headers.after(call, denied.report(), &headers)
        {
            unsent = unsent.after(denied.report());
            answer = self.send(row, &renewed, call).await;
        }
        match answer {
            Ok(response) => {
                let reply = unsent.answered(&response);
                if response.report().is_refused_for_good() {
                    call.give_up_account(reply.in_servers_words());
                } else if let Some(status) = response.report().denial() {
                    call.denied(status, reply.in_servers_words());
                }
                (reply, Outcome::of(&response))
            }
            Err(error) if error.report().fate() == Fate::Served => {
                (unsent.failed(&error), Outcome::Failed)
            }
            Err(error) => (unsent.failed(&error), Outcome::Unanswered),
        }
    }

    fn record_without_call(&self, line: u64, why: Uncalled<'_, Request>) -> Reply {
        let unsent = |row: &Request| Reply::unsent(row.custom_id.clone(), line);
        match why {
            Uncalled::Bad(row) => {
                let custom_id = serde_json::from_str(&row.text).ok();
                Reply::unsent(custom_id, line).with_error(
                    Fate::NotSent,
                    Stop::Permanent,
                    "bad-row",
                    &row.problem,
                )
            }
            Uncalled::MaybeServed(row) => {
                let why = "an earlier run may have been served; --again maybe-served sends it";
                unsent(row).with_error(Fate::MaybeServed, Stop::UnsafeToResend, "maybe-served", why)
            }
            Uncalled::GivenUp(row, why) => {
                unsent(row).with_error(Fate::NotSent, Stop::Permanent, "not-sent", why)
            }
            Uncalled::Stopped(row) | Uncalled::Saved(row, _) => {
                let why = "the run was stopped before this row";
                unsent(row).with_error(Fate::NotSent, Stop::WindingDown, "not-sent", why)
            }
        }
    }
}
