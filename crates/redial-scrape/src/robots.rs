//! Reads each site's `robots.txt` once, and judges its URLs by RFC 9309.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;
use redial::{Cause, Client, Rate, Stop, Url, Veto};
use tokio::sync::OnceCell;

/// The name that a site's rules address this client by.
const AGENT: &str = "redial";

/// How long rules are cached (the RFC's maximum), and how long a failure to fetch them is.
const RULES_LIFE: Duration = Duration::from_hours(24);
const FAILURE_LIFE: Duration = Duration::from_secs(60);

/// The whole cache is cleared once it takes about this much memory.
const MOST_BYTES: usize = 64 << 20;

/// About what a site takes without its rules.
const SITE_BYTES: usize = 512;

/// A longer `Crawl-delay` counts as this.
const LONGEST_DELAY: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub(crate) struct Robots {
    client: Client,
    on_delay: fn(&str, Duration),
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    sites: HashMap<String, Arc<OnceCell<Site>>>,
    bytes: usize,
}

#[derive(Debug)]
struct Site {
    rules: Result<robotxt::Robots, Veto>,
    rate: Option<Rate>,
    expires: Instant,
}

impl Robots {
    pub(crate) fn new(client: Client, on_delay: fn(&str, Duration)) -> Self {
        Self { client, on_delay, known: Mutex::default() }
    }

    pub(crate) async fn vet(self: Arc<Self>, url: Url) -> Result<Option<Rate>, Veto> {
        let origin = url.origin().ascii_serialization();
        let cell = self.cell_of(&origin);
        let site = cell.get_or_init(|| self.learn(&origin)).await;
        if site.rules.as_ref().map_err(Veto::clone)?.is_allowed(&path_of(&url)) {
            return Ok(site.rate);
        }
        Err(Veto::new(Cause::Forbidden, Stop::Permanent, format!("{origin}/robots.txt forbids it")))
    }

    fn cell_of(&self, origin: &str) -> Arc<OnceCell<Site>> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if known.bytes > MOST_BYTES {
            *known = Known::default();
        }
        let is_fresh = |cell: &&Arc<OnceCell<Site>>| {
            cell.get().is_none_or(|site| site.expires > Instant::now())
        };
        if let Some(cell) = known.sites.get(origin).filter(is_fresh) {
            return cell.clone();
        }
        known.bytes += SITE_BYTES;
        known.sites.entry(origin.to_owned()).insert_entry(Arc::default()).get().clone()
    }

    async fn learn(&self, origin: &str) -> Site {
        let rules = self.download(origin).await;
        let size = |rule: &robotxt::Rule| size_of_val(rule) + rule.pattern().len();
        let bytes: usize = rules.iter().flat_map(|it| it.rules()).map(size).sum();
        let sitemaps: usize = rules
            .iter()
            .flat_map(|it| it.sitemaps())
            .map(|it| size_of_val(it) + it.as_str().len())
            .sum();
        self.known.lock().unwrap_or_else(PoisonError::into_inner).bytes += bytes + sitemaps;

        let delay = rules
            .as_ref()
            .ok()
            .and_then(robotxt::Robots::crawl_delay)
            .map(|it| it.min(LONGEST_DELAY));
        let rate = delay.and_then(|delay| format!("1/{}ms", delay.as_millis()).parse().ok());
        delay
            .filter(|_| rate.is_some())
            .into_iter()
            .for_each(|delay| (self.on_delay)(origin, delay));
        let life = if rules.is_ok() { RULES_LIFE } else { FAILURE_LIFE };
        Site { rules, rate, expires: Instant::now() + life }
    }

    /// A file that is not there allows everything, and one that cannot be reached allows nothing.
    async fn download(&self, origin: &str) -> Result<robotxt::Robots, Veto> {
        let unreachable = |cause, stop, why: String| {
            let stop = if stop == Stop::Permanent { stop } else { Stop::RetriesSpent };
            Veto::new(
                cause,
                stop,
                format!("{origin}/robots.txt {why}, so nothing there may be fetched"),
            )
        };
        let unread = |error: redial::Error| {
            unreachable(error.cause(), error.report().stop(), format!("cannot be read ({error})"))
        };
        let mut response =
            match self.client.get(format!("{origin}/robots.txt")).cookies(true).stream().await {
                Err(error) if error.cause() == Cause::BadRedirect => {
                    return Ok(robotxt::Robots::allow_all());
                }
                response => response.map_err(unread)?,
            };
        let status = response.status();
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(unreachable(Cause::Held, Stop::RetriesSpent, format!("answers {status}")));
        }
        let mut text = Vec::new();
        while status.is_success()
            && text.len() <= robotxt::BYTE_LIMIT
            && let Some(chunk) = response.chunk().await.map_err(unread)?
        {
            text.extend_from_slice(&chunk);
        }
        Ok(robotxt::Robots::parse(&tidied(&text), AGENT))
    }
}

/// Works around two gaps in the parser. It reduces `redial/0.1` to its product token, and rewrites
/// a `$` inside a pattern to `%24`, as [`path_of`] does in URLs.
fn tidied(file: &[u8]) -> Vec<u8> {
    let mut tidy = Vec::with_capacity(file.len());
    for line in file.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        let rule = line.split(|byte| *byte == b'#').next().unwrap_or(line).trim_ascii();
        let value = rule.iter().position(|byte| *byte == b':').map_or(rule.len(), |at| at + 1);
        let (key, value) = (rule[..value].to_ascii_lowercase(), rule[value..].trim_ascii());
        let in_token = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        let token = value.split(|byte| !in_token(byte)).next().unwrap_or_default();
        let names_agent = memchr::memmem::find(&key, b"agent").is_some();
        if names_agent && token.eq_ignore_ascii_case(AGENT.as_bytes()) {
            tidy.extend([&key, token, b"\n"].concat());
        } else if let [inner @ .., last] = value
            && inner.contains(&b'$')
        {
            let pieces: Vec<_> = inner.split(|byte| *byte == b'$').collect();
            tidy.extend([&key[..], &pieces.join(&b"%24"[..]), &[*last, b'\n']].concat());
        } else {
            tidy.extend(line);
        }
    }
    tidy
}

/// The path and query, with `*` and `$` percent-encoded as they are in a literal pattern.
fn path_of(url: &Url) -> String {
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{}{query}", url.path()).replace('*', "%2A").replace('$', "%24")
}
