use redial::{CancellationToken, Client, Policy};
use redial_scrape::{Job, Scraper};
use redial_zenrows::{DEFAULT_BASE_URL, ZenRows};

use super::args::CommonArgs;
use crate::console::note;
use crate::exit::Usage;
use crate::values::variable;

/// ZenRows if there is a key and no `--direct`, else the site itself. Either must fit the job.
pub(super) fn choose(
    args: &CommonArgs,
    job: &Job,
    wind_down: CancellationToken,
) -> Result<Scraper, Usage> {
    let engine = Client::builder().body_limit(args.max_body).wind_down_on(wind_down);
    let concurrency = args.bulk.concurrency;
    let key = if args.direct { None } else { variable("ZENROWS_API_KEY")? };
    let scraper = match &key {
        Some(key) => {
            let base_url = variable("ZENROWS_API_BASE")?.unwrap_or(DEFAULT_BASE_URL.into());
            redial::parse_url(&base_url)
                .map_err(|it| Usage::new(format!("ZENROWS_API_BASE: {it}")))?;
            let builder = ZenRows::builder(key).base_url(base_url).engine(engine);
            let builder = builder.policy(args.retry.apply(Policy::zenrows())?);
            Scraper::zenrows(builder.concurrency(concurrency).build()?)
        }
        None => {
            let builder = engine.policy(args.retry.apply(Policy::standard())?);
            Scraper::direct(builder.concurrency(concurrency).build()?)
        }
    };
    scraper.check(job)?;
    if key.is_none() && !args.direct {
        note!("ZENROWS_API_KEY is not set, so this goes straight to the site (as with --direct)");
    }
    Ok(scraper)
}
