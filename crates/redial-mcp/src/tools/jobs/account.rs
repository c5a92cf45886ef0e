//! Preparation and usage.

use redial_zenrows::jobs::{Domain, DomainStatus};
use serde_json::{Value, json};

use super::{Asked, IDEMPOTENCY_KEY, Replied, Reply, fields, flag, merged};
use crate::tools::Tool;
use crate::tools::arguments::{Argument, Kind};

const DOMAIN: Argument = ("domain", Kind::Text, "Such as example.com");
const EXAMPLES: Argument =
    ("example_urls", Kind::List(&Kind::Text), "One to five of its pages, of the kinds to extract");

pub(crate) static TOOLS: [Tool; 3] = [
    tool!(
        prepare_domain,
        Changes,
        "Prepares a domain that extract refuses. It is free, takes minutes, and uses one of the month's new domains.",
        ["domain", "example_urls"],
        [DOMAIN, EXAMPLES, IDEMPOTENCY_KEY]
    ),
    tool!(
        prepared_domain_status,
        Reads,
        "Says how far a domain's preparation is, and how many new domains the month has left.",
        ["domain"],
        [DOMAIN]
    ),
    tool!(account_usage, Reads, "Gives the plan and the credits used. It is free.", [], []),
];

async fn prepare_domain(asked: &Asked<'_>) -> Replied {
    let name = asked.required("domain");
    let examples: Vec<_> = asked.texts("example_urls").map(str::to_owned).collect();
    match asked.jobs.prepare(name, &examples, asked.text("idempotency_key")).await {
        Err(error) if error.code() == Some("in_progress") => {
            fields([describe(&asked.jobs.domain(name).await?), flag("already_in_progress", true)])
        }
        prepared => {
            let domain = prepared?;
            fields([
                describe(&domain),
                flag("already_prepared", domain.status == DomainStatus::Ready),
            ])
        }
    }
}

async fn prepared_domain_status(asked: &Asked<'_>) -> Replied {
    let domain = asked.jobs.domain(asked.required("domain")).await?;
    // The status is useful without the allowance, so ignore a failure here.
    let allowance = asked.jobs.allowance().await.ok();
    fields([describe(&domain), json!({ "allowance": allowance })])
}

async fn account_usage(asked: &Asked<'_>) -> Replied {
    Ok(Reply::Blocks(vec![asked.jobs.usage().await?.to_string()]))
}

fn describe(domain: &Domain) -> Value {
    let next = match (&domain.status, domain.failure.as_ref().map(|it| it.code.as_str())) {
        (DomainStatus::Ready, _) => "Call extract with its pages.",
        (DomainStatus::Failed, Some("interrupted" | "preparation_exhausted")) => {
            "Call prepare_domain again."
        }
        (DomainStatus::Failed, _) => "Call prepare_domain with other example_urls.",
        _ => "Call prepared_domain_status in 30 seconds.",
    };
    merged([json!(domain), json!({ "next": next })])
}
