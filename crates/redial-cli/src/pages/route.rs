use std::time::Duration;

use redial::{CancellationToken, Client};
use redial_scrape::{Job, Scraper};

use super::args::CommonArgs;
use crate::console::note;
use crate::exit::Usage;
use crate::values::variable;
use crate::zenrows;

/// ZenRows if there is a key and no `--direct`, else the site itself. Either must fit the job.
pub(super) fn choose(
    args: &CommonArgs,
    job: &Job,
    wind_down: CancellationToken,
) -> Result<Scraper, Usage> {
    let engine = args.retry.engine()?.body_limit(args.max_body).wind_down_on(wind_down);
    let concurrency = if args.url.is_some() { 1 } else { args.bulk.run.concurrency() };
    let key = if args.direct { None } else { variable("ZENROWS_API_KEY")? };
    let scraper = match &key {
        Some(_) if args.robots => {
            return Err(Usage::new(
                "--robots is for direct fetches, and ZENROWS_API_KEY is set; add --direct",
            ));
        }
        Some(key) => {
            let builder = zenrows::builder(key)?.engine(engine);
            let policy = args
                .policy
                .load(Some("zenrows"), &args.retry)?
                .choose(&zenrows::base_url()?)
                .clone();
            if let Some(name) = args.policy.policy.as_ref().filter(|_| !policy.relays_headers()) {
                return Err(Usage::new(format!(
                    "ZENROWS_API_KEY is set, so this would go through ZenRows; add --direct to call the API under --policy {name}"
                )));
            }
            let builder = builder.policy(policy);
            Scraper::zenrows(builder.concurrency(concurrency).build()?)
        }
        None => {
            let builder = engine.policies(args.policy.load(None, &args.retry)?);
            direct(builder.concurrency(concurrency).build()?, args.robots)
        }
    };
    scraper.check(job)?;
    if key.is_none() && !args.direct {
        note!("ZENROWS_API_KEY is not set, so this goes straight to the site (as with --direct)");
    }
    Ok(scraper)
}

pub(crate) fn direct(client: Client, robots: bool) -> Scraper {
    let tell = |site: &str, delay: Duration| {
        note!("{site} asks for {} s between requests", delay.as_secs_f64())
    };
    if robots { Scraper::obeying_robots(client, tell) } else { Scraper::direct(client) }
}
