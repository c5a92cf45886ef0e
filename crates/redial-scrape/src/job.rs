use http::{HeaderMap, Method};
use redial::{Body, Partial};
use redial_zenrows::Params;

/// What is wanted of a page. One job serves any number of URLs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// Whether the page's data is wanted, and not the page.
    pub extract: bool,
    /// The request's method.
    pub method: Method,
    /// Headers for the site.
    pub headers: HeaderMap,
    /// The request's body.
    pub body: Option<Body>,
    /// How to get and convert the page.
    pub params: Params,
    /// Whether ZenRows may escalate by itself when the parameters force nothing.
    pub auto_mode: bool,
    /// Whether to ask autoparse when ZenRows' Extract refuses the page.
    pub fallback: bool,
    /// Whether the body is wanted as it was sent, with no `Content-Encoding` undone.
    pub raw: bool,
    /// Whether only the article or the documentation text is wanted, without menus and footers.
    pub main: bool,
    /// The bytes already downloaded, to resume from. Only for a direct fetch with no conversion.
    pub partial: Option<Partial>,
}

impl Job {
    /// The page as it is.
    pub fn fetch() -> Self {
        let (method, headers, body, params) = Default::default();
        Self {
            extract: false,
            method,
            headers,
            body,
            params,
            auto_mode: true,
            fallback: true,
            raw: false,
            main: false,
            partial: None,
        }
    }

    /// The page's data.
    pub fn extract() -> Self {
        Self { extract: true, ..Self::fetch() }
    }

    /// The most credits that ZenRows charges for one page of this job.
    pub fn most_credits(&self) -> u64 {
        self.params.most_credits(self.auto_mode && self.method == Method::GET)
    }
}
