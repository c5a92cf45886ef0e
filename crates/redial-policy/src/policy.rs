use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method};
use url::Url;

use crate::hint::Source;
use crate::rule::Rule;
use crate::sign::Sign;
use crate::{HintForm, Part, PolicyBuilder, Proxying, Rate, RateBy, built_in};

/// When to send a request again, and how long to wait first.
///
/// Start from a preset, or from a vendor's in [`Policies`](crate::Policies), and change any setting
/// through [`Policy::into_builder`].
///
/// | | `standard` | `zenrows` | `mcp` | `sparql` |
/// |---|---|---|---|---|
/// | Retries | 2 | 2 | 0 | 3 |
/// | Refusals | 429 503, and [more](Self::standard) | 429 502 503 504 | 429 502 503 504 | 429 503 |
/// | Resends what may have been served | if idempotent | if the method is idempotent | never | always |
/// | Hint forms | all | whole seconds | whole seconds | the standard headers |
/// | Longest hint | the budget | 30 s | 30 s | 300 s |
/// | Budget | 90 s | 90 s | 50 s | 15 min |
/// | Timeout | 60 s to headers, 60 s idle | 190 s | 190 s | 300 s, 60 s idle |
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub(crate) retries: u32,
    pub(crate) forgives: bool,
    pub(crate) refusals: Vec<u16>,
    pub(crate) resend: Resend,
    pub(crate) trusts_idempotency_key: bool,
    pub(crate) min_wait: Duration,
    pub(crate) base_wait: Duration,
    pub(crate) max_wait: Duration,
    pub(crate) hint_forms: Vec<HintForm>,
    pub(crate) max_hint: Option<Duration>,
    pub(crate) gives_up_on_long_hint: bool,
    pub(crate) hint_jitter: f64,
    pub(crate) budget: Duration,
    pub(crate) budget_spans_call: bool,
    pub(crate) timeouts: Timeouts,
    pub(crate) gate: bool,
    pub(crate) relays_headers: bool,
    pub(crate) gate_by: Vec<Part>,
    pub(crate) rates: Vec<Rate>,
    pub(crate) token_rates: Vec<Rate>,
    pub(crate) rate_by: Option<RateBy>,
    pub(crate) signs: Arc<Signs>,
}

/// What an API's answers mean, as its policy file says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Signs {
    /// The first that matches decides.
    pub(crate) rules: Vec<Rule>,
    /// Whether any of them is for a 2xx.
    pub(crate) doubts_success: bool,
    /// What shows whether a 2xx holds a whole answer.
    pub(crate) of_body: Vec<Sign>,
    /// The fields of an answer that add up to the tokens which it counts against a limit.
    pub(crate) used_tokens: Vec<String>,
    /// Every field name in the JSON paths of `of_body` and `used_tokens`.
    pub(crate) field_names: BTreeSet<String>,
    pub(crate) waits: Vec<Source>,
    pub(crate) retry_headers: Vec<HeaderName>,
    pub(crate) account_by: Vec<Part>,
    /// Where a request names its maximum of output tokens.
    pub(crate) output_tokens: Vec<Part>,
    pub(crate) counts_tokens: bool,
    pub(crate) rated_path: Option<String>,
    pub(crate) resource_header: Option<HeaderName>,
    pub(crate) bucket_header: Option<HeaderName>,
    pub(crate) proxying: Proxying,
}

/// The limit that an answer says it was counted against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted<'a> {
    /// One for a whole branch of the API, such as its searches.
    Resource(&'a [u8]),
    /// A limit for some routes, counted separately for each first id in the path, such as a
    /// channel.
    Bucket(&'a [u8]),
}

/// Whether to send again a request that may have been served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resend {
    /// Never: nothing is paid for twice.
    Never,
    /// Only if doing it twice has the effect of doing it once.
    Idempotent,
    /// Always, even after a cut body: for requests that only read, whatever their method.
    Always,
    /// Whatever it costs: also after a timeout, a 500, or a 2xx that holds no whole answer. This
    /// is what `--resend always` sets.
    Regardless,
}

/// The time limits of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeouts {
    /// For making the connection.
    pub connect: Duration,
    /// To the response's headers, from the start of the attempt or from when the server last took
    /// more of the request's body.
    pub headers: Duration,
    /// From the start of the attempt to the end of the response's body.
    pub whole: Option<Duration>,
    /// Between two pieces of the response's body.
    pub idle: Option<Duration>,
}

impl Timeouts {
    const fn whole(limit: Duration, idle: Option<Duration>) -> Self {
        Self { connect: seconds(10), headers: limit, whole: Some(limit), idle }
    }
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

impl Policy {
    /// For any HTTP API. Besides 429 and 503 it knows the refusals, hints and quotas of real APIs
    /// wherever they are unambiguous. [`Policies::source`](crate::Policies::source) has its rules.
    pub fn standard() -> Self {
        built_in::STANDARD.policy.clone()
    }

    /// What `standard.toml` builds on.
    pub(crate) fn reading_all_hints() -> Self {
        let mut policy = Self::textbook();
        policy.hint_forms.extend([HintForm::Unofficial, HintForm::Quota]);
        policy.forgives = true;
        policy
    }

    /// What the RFCs say, and no more.
    fn textbook() -> Self {
        use HintForm::{Date, Fraction, Milliseconds, RateLimit, Seconds, XRateLimitReset};
        Self {
            retries: 2,
            forgives: false,
            refusals: vec![429, 503],
            resend: Resend::Idempotent,
            trusts_idempotency_key: true,
            min_wait: Duration::from_millis(250),
            base_wait: seconds(1),
            max_wait: seconds(30),
            hint_forms: vec![Seconds, Date, Fraction, Milliseconds, RateLimit, XRateLimitReset],
            max_hint: None,
            gives_up_on_long_hint: false,
            hint_jitter: 0.1,
            budget: seconds(90),
            budget_spans_call: false,
            gate: true,
            relays_headers: false,
            gate_by: Vec::new(),
            rates: Vec::new(),
            token_rates: Vec::new(),
            rate_by: None,
            signs: Arc::default(),
            timeouts: Timeouts { whole: None, ..Timeouts::whole(seconds(60), Some(seconds(60))) },
        }
    }

    /// For the ZenRows API, which does not charge for a 502 or 504 and works for up to 180 s.
    pub fn zenrows() -> Self {
        Self {
            refusals: vec![429, 502, 503, 504],
            trusts_idempotency_key: false,
            hint_forms: vec![HintForm::Seconds],
            max_hint: Some(seconds(30)),
            hint_jitter: 0.0,
            relays_headers: true,
            timeouts: Timeouts::whole(seconds(190), None),
            ..Self::textbook()
        }
    }

    /// For ZenRows' Batch, Crawl, preparation and usage.
    pub fn zenrows_jobs() -> Self {
        built_in::ZENROWS_JOBS.policy.clone()
    }

    /// For ZenRows behind an MCP tool, whose caller gives up after about 60 s.
    pub fn mcp() -> Self {
        Self {
            retries: 0,
            resend: Resend::Never,
            budget: seconds(50),
            budget_spans_call: true,
            ..Self::zenrows()
        }
    }

    /// For SPARQL queries, which are slow, safe to repeat and often sent as a POST.
    pub fn sparql() -> Self {
        Self {
            retries: 3,
            resend: Resend::Always,
            max_hint: Some(seconds(300)),
            budget: seconds(15 * 60),
            timeouts: Timeouts::whole(seconds(300), Some(seconds(60))),
            ..Self::textbook()
        }
    }

    /// Starts a policy that differs from this one.
    pub fn into_builder(self) -> PolicyBuilder {
        PolicyBuilder(self)
    }

    /// How many times a call may be sent again.
    pub fn retries(&self) -> u32 {
        self.retries
    }

    /// Whether a request that may have been served is sent again.
    pub fn resend(&self) -> Resend {
        self.resend
    }

    /// How long after its first attempt a call may still start another.
    pub fn budget(&self) -> Duration {
        self.budget
    }

    /// Whether the budget covers all of the caller's wait. See [`PolicyBuilder::budget_spans_call`].
    pub fn budget_spans_call(&self) -> bool {
        self.budget_spans_call
    }

    /// Whether calls share a [`Gate`](crate::Gate). They never do when there are no retries.
    pub fn uses_gate(&self) -> bool {
        self.gate && self.retries > 0
    }

    /// Whether refusals that the gate provoked are not counted as retries, and waits at the gate
    /// not against the budget. True for `standard` and the vendors' policies, unless retries or a
    /// budget are set.
    pub fn forgives(&self) -> bool {
        self.forgives && self.uses_gate() && !self.budget_spans_call
    }

    /// The parts of a request that split its gate.
    pub fn gate_by(&self) -> &[Part] {
        &self.gate_by
    }

    /// The parts of a request that name its account, besides the usual credentials.
    pub fn account_by(&self) -> &[Part] {
        &self.signs.account_by
    }

    /// The path of the `[api]` that its rates were declared for, if that is only part of an origin.
    /// Such an API is an account of its own.
    pub fn rated_path(&self) -> Option<&str> {
        self.signs.rated_path.as_deref()
    }

    /// What it asks of a reverse proxy.
    pub fn proxying(&self) -> &Proxying {
        &self.signs.proxying
    }

    /// The declared limits on the rate of requests.
    pub fn rates(&self) -> &[Rate] {
        &self.rates
    }

    /// The same policy with one more rate, such as a site's crawl delay. A site's rate applies to
    /// all requests, so the rates are then counted [by origin](RateBy::Origin).
    pub fn with_rate(&self, rate: Rate) -> Self {
        let rates = [&self.rates[..], &[rate]].concat();
        Self { rates, rate_by: Some(RateBy::Origin), ..self.clone() }
    }

    /// Whether it has a rate, of requests or of tokens.
    pub fn has_rates(&self) -> bool {
        !self.rates.is_empty() || !self.token_rates.is_empty()
    }

    /// Whose requests the rates count, if that was said. By default they are an account's.
    pub fn rate_by(&self) -> Option<RateBy> {
        self.rate_by
    }

    /// The declared limits on the rate of tokens.
    pub fn token_rates(&self) -> &[Rate] {
        &self.token_rates
    }

    /// Whether a request that is given no cost gets an [estimate](Self::estimate).
    pub fn counts_tokens(&self) -> bool {
        self.signs.counts_tokens || !self.token_rates.is_empty()
    }

    /// The tokens that a request may take: those of the text in its body, and the most that it lets
    /// the answer have.
    pub fn estimate(&self, url: &Url, headers: &HeaderMap, body: &[u8]) -> u64 {
        let mut named = self.signs.output_tokens.iter().filter_map(|it| it.of(url, headers, body));
        let output = named.find_map(|count| count.parse().ok()).unwrap_or(0);
        crate::tokens::in_text_of(headers, body).saturating_add(output)
    }

    /// A declared token rate that a single request of `tokens` would exceed.
    pub fn rate_below(&self, tokens: u64) -> Option<Rate> {
        self.token_rates.iter().find(|rate| u64::from(rate.count) < tokens).copied()
    }

    /// The limit that a response with these headers names, if it names one.
    pub fn counted<'a>(&self, headers: &'a HeaderMap) -> Option<Counted<'a>> {
        let named = |header: &Option<HeaderName>| Some(headers.get(header.as_ref()?)?.as_bytes());
        let bucket = named(&self.signs.bucket_header).map(Counted::Bucket);
        bucket.or_else(|| named(&self.signs.resource_header).map(Counted::Resource))
    }

    /// Whether the API forwards a request's headers to another site. If so, a key in the query
    /// identifies the account, and credentials in the headers do not.
    pub fn relays_headers(&self) -> bool {
        self.relays_headers
    }

    /// The time limits of one attempt.
    #[inline]
    pub fn timeouts(&self) -> Timeouts {
        // The connect timeout must fire first: the other cannot tell whether anything was sent.
        let connect = self.timeouts.connect.min(self.timeouts.headers * 9 / 10);
        Timeouts { connect, ..self.timeouts }
    }

    /// Whether doing this request twice has the effect of doing it once.
    pub fn is_idempotent(&self, method: &Method, headers: &HeaderMap) -> bool {
        let has_key = || headers.get("idempotency-key").is_some_and(|key| !key.is_empty());
        method.is_idempotent() || (self.trusts_idempotency_key && has_key())
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::standard()
    }
}
