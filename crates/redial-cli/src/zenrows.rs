use redial::Url;
use redial_zenrows::{DEFAULT_BASE_URL, ZenRows, ZenRowsBuilder};

use crate::exit::Usage;
use crate::values::variable;

pub(crate) fn base_url() -> Result<Url, Usage> {
    let base_url = variable("ZENROWS_API_BASE")?.unwrap_or(DEFAULT_BASE_URL.into());
    redial::parse_url(&base_url).map_err(|it| Usage::new(format!("ZENROWS_API_BASE: {it}")))
}

/// Starts a client for the API at `ZENROWS_API_BASE`.
pub(crate) fn builder(key: &str) -> Result<ZenRowsBuilder, Usage> {
    Ok(ZenRows::builder(key).base_url(base_url()?))
}
