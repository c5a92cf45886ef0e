//! The flags that become ZenRows' parameters, for a single page and for a batch.

use std::time::Duration;

use clap::{Args, ValueEnum};
use redial_zenrows::{Params, ResponseType};

use crate::exit::Usage;
use crate::retry_flags::set;
use crate::values;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Output {
    Html,
    #[value(alias = "md")]
    Markdown,
    #[value(aliases = ["txt", "plaintext"])]
    Text,
    Pdf,
}

impl Output {
    pub(crate) fn params(self) -> Params {
        match self {
            Self::Html => Params::new(),
            Self::Markdown => Params::new().response_type(ResponseType::Markdown),
            Self::Text => Params::new().response_type(ResponseType::Plaintext),
            Self::Pdf => Params::new().response_type(ResponseType::Pdf),
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "ZenRows")]
pub(crate) struct ZenRowsFlags {
    /// Do not let ZenRows escalate by itself (no mode=auto)
    #[arg(long)]
    pub(crate) manual: bool,

    /// Render the page in a browser; implies --manual
    #[arg(long)]
    js_render: bool,

    /// Use residential proxies; implies --manual
    #[arg(long)]
    premium_proxy: bool,

    /// The proxy's country, as two letters
    #[arg(long, value_name = "CODE")]
    proxy_country: Option<String>,

    /// Milliseconds to wait after the page has loaded
    #[arg(long, value_name = "MS", value_parser = values::count, allow_negative_numbers = true)]
    wait: Option<u32>,

    /// Wait until this CSS selector matches
    #[arg(long, value_name = "SELECTOR")]
    wait_for: Option<String>,

    /// A JSON array of things to do in the browser
    #[arg(long, value_name = "JSON")]
    js_instructions: Option<String>,

    /// Keep one exit address for up to ten minutes
    #[arg(long, value_name = "N", value_parser = values::count, allow_negative_numbers = true)]
    session_id: Option<u32>,

    /// Return the site's own error status in place of 422
    #[arg(long)]
    original_status: bool,

    /// Any other API parameter; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::name_and_value)]
    param: Vec<(String, String)>,
}

impl ZenRowsFlags {
    pub(crate) fn add_to(&self, mut params: Params) -> Result<Params, Usage> {
        params = set(params, Params::js_render, on(self.js_render));
        params = set(params, Params::premium_proxy, on(self.premium_proxy));
        params = set(params, Params::proxy_country, self.proxy_country.as_deref());
        params = set(params, Params::wait, self.wait.map(|ms| Duration::from_millis(ms.into())));
        params = set(params, Params::wait_for, self.wait_for.as_deref());
        params = set(params, Params::js_instructions, self.js_instructions.as_deref());
        params = set(params, Params::session_id, self.session_id);
        params = set(params, Params::original_status, on(self.original_status));

        self.param.iter().try_fold(params, |params, (name, value)| match params.get(name) {
            Some(earlier) if earlier != value => {
                Err(Usage::new(format!("{name} is given twice with different values; keep one")))
            }
            _ => Ok(params.set(name, value)),
        })
    }
}

/// A switch that is off is left out, not sent as `false`.
pub(crate) fn on(switch: bool) -> Option<bool> {
    switch.then_some(true)
}
