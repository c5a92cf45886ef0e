//! A ZenRows client at the addresses that the environment names.

use redial::Url;
use redial_zenrows::jobs::Product;
use redial_zenrows::{DEFAULT_BASE_URL, ZenRows, ZenRowsBuilder};

use crate::exit::Usage;
use crate::values::variable;

/// The names that ZenRows' own clients read. A later one wins.
const PRODUCT_URLS: [(Product, &str); 4] = [
    (Product::Batch, "ZENROWS_BATCH_BASE_URL"),
    (Product::Batch, "ZENROWS_BATCH_API_BASE"),
    (Product::Crawl, "ZENROWS_CRAWL_API_BASE"),
    (Product::Extract, "ZENROWS_EXTRACT_API_BASE"),
];

pub(crate) fn base_url() -> Result<Url, Usage> {
    url_in("ZENROWS_API_BASE")?.map_or_else(|| Ok(redial::parse_url(DEFAULT_BASE_URL)?), Ok)
}

pub(crate) fn builder(key: &str) -> Result<ZenRowsBuilder, Usage> {
    let mut builder = ZenRows::builder(key).base_url(base_url()?);
    for (product, name) in PRODUCT_URLS {
        if let Some(url) = url_in(name)? {
            builder = builder.product_url(product, url);
        }
    }
    Ok(builder)
}

/// Each address that the environment may name.
pub(super) fn addresses() -> Result<Vec<Option<Url>>, Usage> {
    PRODUCT_URLS.iter().map(|(_, name)| *name).chain(["ZENROWS_API_BASE"]).map(url_in).collect()
}

fn url_in(name: &str) -> Result<Option<Url>, Usage> {
    let url = variable(name)?.map(|url| redial::parse_url(&url)).transpose();
    url.map_err(|error| Usage::new(format!("{name}: {error}")))
}
