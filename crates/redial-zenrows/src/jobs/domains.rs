//! Prepares a domain for Extract.

use std::time::Duration;

use serde_json::json;

use super::Product::Extract as EXTRACT;
use super::new_batch::checked_url;
use super::{Allowance, Domain, DomainStatus, Error, Jobs, polling};

const MOST_EXAMPLES: usize = 5;

const PREPARED: &str = "prepared-domains";

impl Jobs {
    /// Starts to prepare `domain` from one to five of its pages. A new domain takes one of the
    /// month's [allowance](Self::allowance), and one that is under way gives `in_progress`.
    pub async fn prepare(
        &self,
        domain: &str,
        example_urls: &[String],
        idempotency_key: Option<&str>,
    ) -> Result<Domain, Error> {
        if !(1..=MOST_EXAMPLES).contains(&example_urls.len()) {
            return Err(Error::invalid(format!("give 1 to {MOST_EXAMPLES} example URLs")));
        }
        let examples = (1..).zip(example_urls).map(|(number, url)| {
            checked_url(url).map_err(|it| Error::invalid(format!("example {number}: {it}")))
        });
        let examples = examples.collect::<Result<Vec<_>, _>>()?;
        let body = json!({ "domain": host_of(domain)?, "example_urls": examples });
        self.post(EXTRACT, &["extract", PREPARED]).body(&body).once(idempotency_key).json().await
    }

    /// A domain's preparation as it stands.
    pub async fn domain(&self, domain: &str) -> Result<Domain, Error> {
        self.get(EXTRACT, &["extract", PREPARED, &host_of(domain)?]).json().await
    }

    /// Polls until the domain is ready, has failed or `limit` has passed, and gives it as it then
    /// stands. `on_poll` is shown each state.
    pub async fn wait_for_domain(
        &self,
        domain: &str,
        limit: Option<Duration>,
        mut on_poll: impl FnMut(&Domain),
    ) -> Result<Domain, Error> {
        let is_over = |domain: &Domain| {
            on_poll(domain);
            matches!(domain.status, DomainStatus::Ready | DomainStatus::Failed)
        };
        self.poll(polling::PREPARATION, limit, || self.domain(domain), is_over).await
    }

    /// How many new domains may still be prepared this month.
    pub async fn allowance(&self) -> Result<Allowance, Error> {
        self.get(EXTRACT, &["extract", PREPARED, "allowance"]).json().await
    }
}

/// A domain as the API names it, from a host or any URL on it.
fn host_of(text: &str) -> Result<String, Error> {
    let text = text.trim();
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let url = redial::parse_url(&url).ok();
    let host = url.as_ref().and_then(|url| url.domain()).filter(|host| host.contains('.'));
    let host = host.ok_or_else(|| Error::invalid("give a domain such as example.com"))?;
    Ok(host.strip_prefix("www.").unwrap_or(host).to_owned())
}
