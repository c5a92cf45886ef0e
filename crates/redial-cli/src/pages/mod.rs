//! `redial fetch` and `redial extract`.

mod args;
mod bulk;
mod call;
mod data;
mod download;
mod job;
mod paginate;
mod record;
mod route;
mod screen;
mod single;

pub(crate) use args::{ExtractArgs, FetchArgs};
use redial::CancellationToken;
use redial_scrape::Job;
#[cfg(feature = "mcp")]
pub(crate) use route::direct;

use self::args::CommonArgs;
use self::call::Caller;
use self::data::Data;
use self::paginate::Trail;
use crate::exit::{Exit, Usage};

pub(crate) async fn fetch(args: FetchArgs) -> Result<Exit, Usage> {
    if args.data.as_deref() == Some("@-") && args.common.bulk.input.as_deref() == Some("-".as_ref())
    {
        return Err(Usage::new("--data and --input cannot both be stdin; put one in a file"));
    }
    if args.headers && !args.common.json && args.common.url.is_some() {
        return Err(Usage::new("--headers puts them in the JSON record; add --json"));
    }
    let data =
        args.data.as_deref().map(|flag| Data::read(flag, args.common.max_body)).transpose()?;
    run(args.job(data.as_ref())?, Some(&args), data.as_ref(), &args.common).await
}

pub(crate) async fn extract(args: ExtractArgs) -> Result<Exit, Usage> {
    run(args.job()?, None, None, &args.common).await
}

async fn run(
    job: Job,
    fetch: Option<&FetchArgs>,
    data: Option<&Data>,
    args: &CommonArgs,
) -> Result<Exit, Usage> {
    let parsed = args.url.as_deref().map(redial::parse_url).transpose()?;
    let wind_down = CancellationToken::new();
    let scraper = route::choose(args, &job, wind_down.clone())?;
    let trail =
        parsed.zip(fetch.filter(|it| it.paginate)).map(|(url, it)| Trail::new(url, it.max_pages));
    if trail.is_some() && !scraper.is_direct() {
        return Err(Usage::new("--paginate follows the site's own headers; add --direct"));
    }
    let is_download =
        scraper.is_direct() && trail.is_none() && fetch.is_some_and(FetchArgs::is_plain_get);
    if args.url.is_some() && args.bulk.run.resume && !is_download {
        return Err(Usage::new(
            "--resume with one URL goes on with a plain download; it takes --direct, and no --data, --output or --paginate",
        ));
    }
    let caller = Caller { scraper, job, keeps_headers: fetch.is_some_and(|it| it.headers) };
    match &args.url {
        Some(url) => single::run(caller, url, trail, args).await,
        None => bulk::run(caller, data, args, wind_down).await,
    }
}
