//! A file of whole requests, in the shape of OpenAI's Batch files, for any API.

mod digest;
mod reply;
mod requests;
#[cfg(test)]
mod tests;
mod usage;

use std::time::Duration;

use redial::http::HeaderMap;
use redial::http::header::CONTENT_TYPE;
use redial::{
    Charge, Client, Error, Estimate, Fate, OverCap, Reservation, Response, Spend, Stop, Url,
};

pub use self::reply::Reply;
pub use self::requests::{Request, Requests};
pub use self::usage::Usage;
use crate::{BadRow, Call, Headers, Job, Outcome, Uncalled, account_of};

/// Sends each [`Request`] as it is, and makes a [`Reply`] of what comes back.
#[derive(Debug)]
#[must_use]
pub struct Sender {
    client: Client,
    headers: Headers,
    base: Option<Url>,
    is_dry: bool,
    spend: Spend,
}

impl Sender {
    /// A sender with no extra headers and no spending cap.
    pub fn new(client: Client) -> Self {
        Self { client, headers: Headers::default(), base: None, is_dry: false, spend: Spend::new() }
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

    /// Adds the calls' costs to `spend`, and stops the run before it could exceed a cap.
    pub fn counting_in(self, spend: Spend) -> Self {
        Self { spend, ..self }
    }

    fn estimate(&self, row: &Request) -> Estimate {
        self.client.policy_for(&row.url).estimate_bill(&row.url, &row.headers, row.bytes())
    }

    /// How long the declared rates of requests, and those of tokens, take to let this row through.
    fn times(&self, row: &Request) -> [Duration; 2] {
        let policy = self.client.policy_for(&row.url);
        let tokens = policy.estimate(&row.url, &row.headers, row.bytes());
        [(policy.rates(), 1), (policy.token_rates(), tokens)].map(|(rates, count)| {
            rates.iter().map(|rate| rate.time_for(count)).max().unwrap_or_default()
        })
    }

    async fn send(
        &self,
        row: &Request,
        headers: &HeaderMap,
        call: &Call,
        reservation: &Reservation,
    ) -> Result<Response, Error> {
        let mut request = self.client.request(row.method.clone(), &row.url);
        if let Some((body, content_type)) = &row.body {
            request = request.header(CONTENT_TYPE.as_str(), content_type).body(body.clone());
        }
        if self.base.as_ref().is_none_or(|base| base.origin() == row.url.origin()) {
            request = request.headers(headers.clone());
        }
        let (reservation, stopping) = (reservation.clone(), call.clone());
        let hooks = call.hooks().on_retry(move |retry| {
            if let Err(cap) = reservation.before_retry(retry) {
                stop_at(cap, &stopping);
            }
        });
        request.headers(row.headers.clone()).hooks(hooks).send_judged().await
    }
}

fn stop_at(cap: OverCap, call: &Call) {
    call.pause(format!("another call could take the job over {cap}"));
}

fn settle(
    reservation: &Reservation,
    estimate: Option<Estimate>,
    answer: &Result<Response, Error>,
) -> Charge {
    let response = match answer {
        Ok(response) => response,
        Err(error) => return reservation.settle_call(error.report(), None),
    };
    let is_unstated = response.judgement().is_some_and(|it| it.has_content && it.usage.is_none());
    match estimate.filter(|it| is_unstated && it.most_output_tokens.is_none()) {
        // Nothing else bounds its output, and no token is shorter than a byte.
        Some(estimate) => {
            let output = Charge::of_tokens(0, response.body().len() as u64);
            reservation.settle(Some(Charge::most(estimate) + output))
        }
        None => reservation.settle_call(response.report(), response.judgement()),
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

    fn spend(&self) -> Option<&Spend> {
        Some(&self.spend)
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
        account_of(self.client.policy_for(&row.url), &row.url, &row.headers, row.bytes())
    }

    fn key_of_bad<'a>(&self, row: &'a BadRow) -> Option<&'a str> {
        Some(row.text.as_str()).filter(|id| !id.is_empty())
    }

    fn size(&self, row: &Request) -> usize {
        row.size
    }

    async fn call(&self, row: &Request, call: &Call) -> (Reply, Outcome) {
        let estimate = (self.is_dry || self.spend.is_capped()).then(|| self.estimate(row));
        let mut unsent = Reply::unsent(row.custom_id.clone(), call.line()).estimated(estimate);
        if self.is_dry {
            return (unsent.taking(self.times(row)), Outcome::Ok);
        }
        let most = estimate.map(Charge::most);
        let reservation = match self.spend.reserve(most.unwrap_or_default()).await {
            Ok(reservation) => reservation,
            Err(cap) => {
                stop_at(cap, call);
                let record = self.record_without_call(call.line(), Uncalled::Stopped(row));
                return (record, Outcome::Unanswered);
            }
        };
        if let Some(most) = most {
            call.may_cost(most);
        }
        let headers = self.headers.current();
        let mut answer = self.send(row, &headers, call, &reservation).await;
        if let Ok(denied) = &answer
            && let Some(renewed) = self.headers.after(call, denied.report(), &headers)
        {
            unsent = unsent.after(denied.report());
            answer = self.send(row, &renewed, call, &reservation).await;
        }
        call.has_cost(settle(&reservation, estimate, &answer));
        if let Err(cap) = self.spend.check() {
            stop_at(cap, call);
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
                let why =
                    "it may have been served in an earlier run; --again maybe-served sends it";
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
