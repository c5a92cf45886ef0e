//! A page's data: `cargo run -p redial-zenrows --example extract -- URL`, with `ZENROWS_API_KEY` set.

use std::env;

use redial_zenrows::{DEFAULT_BASE_URL, ZenRows};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = env::args().nth(1).ok_or("give the URL of a page")?;
    let base_url = env::var("ZENROWS_API_BASE").unwrap_or(DEFAULT_BASE_URL.into());
    let zenrows = ZenRows::builder(&env::var("ZENROWS_API_KEY")?).base_url(base_url).build()?;

    let page = zenrows.extract(url).send().await?.error_for_status()?;
    println!("{:#}", page.data()?);
    Ok(())
}
