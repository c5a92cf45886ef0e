//! `redial fetch` and `redial extract`.

mod args;
mod call;
mod job;
mod record;
mod route;
mod screen;
mod single;

pub(crate) use args::{ExtractArgs, FetchArgs};
use redial_scrape::Job;

use self::args::CommonArgs;
use crate::exit::{Exit, Usage};

pub(crate) async fn fetch(args: FetchArgs) -> Result<Exit, Usage> {
    run(args.job()?, args.common).await
}

pub(crate) async fn extract(args: ExtractArgs) -> Result<Exit, Usage> {
    run(args.job()?, args.common).await
}

async fn run(job: Job, args: CommonArgs) -> Result<Exit, Usage> {
    redial::parse_url(&args.url)?;
    let scraper = route::choose(&args, &job, 1)?;
    single::run(&call::Caller { scraper, job }, &args.url, &args).await
}
