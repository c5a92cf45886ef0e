//! `redial fetch` and `redial extract`.

mod args;
mod bulk;
mod call;
mod job;
mod record;
mod route;
mod screen;
mod single;
mod spent;

pub(crate) use args::{ExtractArgs, FetchArgs};
use redial::CancellationToken;
use redial_scrape::Job;

use self::args::CommonArgs;
use self::call::Caller;
use crate::exit::{Exit, Usage};

pub(crate) async fn fetch(args: FetchArgs) -> Result<Exit, Usage> {
    if args.data.as_deref() == Some("@-") && args.common.bulk.input.as_deref() == Some("-".as_ref())
    {
        return Err(Usage::new("--data and --input cannot both be stdin; put one in a file"));
    }
    run(args.job()?, args.data.as_deref(), &args.common).await
}

pub(crate) async fn extract(args: ExtractArgs) -> Result<Exit, Usage> {
    run(args.job()?, None, &args.common).await
}

async fn run(job: Job, data: Option<&str>, args: &CommonArgs) -> Result<Exit, Usage> {
    args.url.as_deref().map(redial::parse_url).transpose()?;
    let wind_down = CancellationToken::new();
    let caller = Caller {
        scraper: route::choose(args, &job, wind_down.clone())?,
        job,
        spent: Default::default(),
    };
    match &args.url {
        Some(url) => single::run(&caller, url, args).await,
        None => bulk::run(caller, data, &args.bulk, wind_down).await,
    }
}
