//! Runs one job and prints the seconds that it took, by the clock and of the processor.
//!
//! - `bench-driver redial|reqwest|reqwest-retry URL CALLS WORKERS` makes calls with 2 retries.
//! - `bench-driver markdown|main FILE...` converts pages, or their main content.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use cpu_time::ProcessTime;
use futures_util::{StreamExt, stream};
use redial_scrape::Document;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

type Start = (Instant, ProcessTime);

fn now() -> Start {
    (Instant::now(), ProcessTime::now())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let (start, cpu_start) = match &args[..] {
        [job, files @ ..] if job == "markdown" || job == "main" => convert(files, job == "main")?,
        [client, url, calls, workers] => {
            call(client, url, calls.parse()?, workers.parse()?).await?
        }
        _ => return Err("see the usage in main.rs".into()),
    };
    println!("{} {}", start.elapsed().as_secs_f64(), cpu_start.elapsed().as_secs_f64());
    Ok(())
}

fn convert(files: &[String], only_main: bool) -> Outcome<Start> {
    let pages = files.iter().map(std::fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let (url, start) = ("http://localhost/".parse()?, now());
    for page in &pages {
        let mut document = Document::parse(page, &url)?;
        if only_main {
            document.keep_main();
        }
        black_box(document.markdown()?);
    }
    Ok(start)
}

async fn call(client: &str, url: &str, calls: usize, workers: usize) -> Outcome<Start> {
    let bare = reqwest::Client::builder().no_proxy().build()?;
    let backoff = ExponentialBackoff::builder().build_with_max_retries(2);
    let retrying = reqwest_middleware::ClientBuilder::new(bare.clone())
        .with(RetryTransientMiddleware::new_with_policy(backoff))
        .build();
    let redial = redial::Client::builder().system_proxy(false).build()?;

    // redial reads the root certificates in its first call, and reqwest when it is built.
    let warm_up = std::env::var_os("WARM_UP").is_some();
    let one = async |number| -> Outcome {
        let url = format!("{url}?call={number}");
        match client {
            "redial" => drop(redial.get(url).send().await?),
            "reqwest" => drop(bare.get(url).send().await?.bytes().await?),
            "reqwest-retry" => drop(retrying.get(url).send().await?.bytes().await?),
            other => return Err(format!("there is no client {other:?}").into()),
        }
        Ok(())
    };
    if warm_up {
        one(calls).await?;
    }
    let start = now();
    let mut results = stream::iter(0..calls).map(one).buffer_unordered(workers);
    while let Some(result) = results.next().await {
        result?;
    }
    Ok(start)
}
