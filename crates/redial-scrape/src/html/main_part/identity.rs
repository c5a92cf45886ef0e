//! A page's declared title and site, used to find its title heading and its external links.

use scraper::ElementRef;

use crate::html::Document;
use crate::html::elements::plain_text;

/// A shorter heading could match the title by chance.
const SHORTEST: usize = 6;

/// Longer texts are no titles, and would be slow to search.
const LONGEST: usize = 1000;

pub(super) struct Identity {
    /// `titles` and `site` are reduced to lower-case letters and digits.
    titles: Vec<String>,
    site: Option<String>,
    host: String,
}

impl Identity {
    pub(super) fn of(document: &Document) -> Self {
        let property = |name| {
            let meta = document.named(&["meta"]).find(|it| it.attr("property") == Some(name))?;
            meta.attr("content")
        };
        let title = document.title();
        let titles =
            title.as_deref().into_iter().chain(property("og:title")).map(letters).collect();
        let canonical = document.named(&["link"]).find(|it| it.attr("rel") == Some("canonical"));
        let stated = canonical.and_then(|it| it.attr("href")).or(property("og:url"));
        let host = stated.and_then(host_of).or(host_of(document.base.as_str())).unwrap_or_default();
        Self { titles, site: property("og:site_name").map(letters), host: host.to_owned() }
    }

    /// Whether a link leads to another site.
    pub(super) fn is_elsewhere(&self, link: &str) -> bool {
        let is_within = |host: &str, domain: &str| {
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let is_same_site = |host| is_within(host, &self.host) || is_within(&self.host, host);
        !self.host.is_empty() && host_of(link).is_some_and(|host| !is_same_site(host))
    }

    /// The heading's length if it matches the page's title, or else 0. `None` if it cannot be a
    /// title: it is too short, is the site's name, or links to the home page.
    pub(super) fn title_in(&self, heading: ElementRef<'_>) -> Option<usize> {
        let text = letters(&plain_text(heading));
        let is_match = |title: &String| {
            title.contains(&text) || (2 * title.len() > text.len() && text.contains(title))
        };
        let around = heading.parent().and_then(ElementRef::wrap);
        let mut links = heading.child_elements().chain(around).filter_map(|it| it.attr("href"));
        if text.len() < SHORTEST || self.site.as_ref() == Some(&text) || links.any(leads_home) {
            return None;
        }
        Some(if self.titles.iter().any(is_match) { text.len() } else { 0 })
    }
}

fn letters(text: &str) -> String {
    let letters = text.chars().take(LONGEST).filter(|it| it.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

fn after_scheme(link: &str) -> Option<&str> {
    ["https://", "http://", "//"].iter().find_map(|it| link.strip_prefix(it))
}

fn host_of(link: &str) -> Option<&str> {
    Some(after_scheme(link)?.split(['/', '?', '#']).next()?.trim_start_matches("www."))
}

fn leads_home(link: &str) -> bool {
    link == "/"
        || after_scheme(link).is_some_and(|it| !it.trim_end_matches('/').contains(['/', '?']))
}
