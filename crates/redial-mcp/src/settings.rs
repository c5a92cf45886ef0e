use redial::Retry;
use redial_zenrows::ResponseType;

use crate::Tools;

/// The operator's choices for every tool call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Whether `scrape` always renders.
    pub js_render: bool,
    /// Whether `scrape` always uses premium proxies.
    pub premium_proxy: bool,
    /// What `scrape` returns unless it is told. `None` is HTML.
    pub response_type: Option<ResponseType>,
    /// The tools that are offered. Those for ZenRows' jobs also need a key.
    pub tools: Tools,
    /// Is given the tool's name before the wait of each retry.
    pub on_retry: fn(&str, &Retry<'_>),
    /// Says how the operator lifts a guard, in the words of the program's own settings.
    pub how_to_lift: fn(Guard) -> &'static str,
}

/// Something that is refused unless the operator allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// A direct fetch from an address that is not public.
    PrivateAddress,
    /// A `Host` that is not known to be the server's.
    Host,
    /// A browser on another site.
    Origin,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            js_render: false,
            premium_proxy: false,
            response_type: Some(ResponseType::Markdown),
            tools: Tools::ALL,
            on_retry: |_, _| (),
            how_to_lift: |_| "in the server's settings",
        }
    }
}
