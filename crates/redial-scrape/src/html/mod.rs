//! Reads HTML: as Markdown, as text, or as data.

mod charset;
mod data;
mod elements;
mod escape;
mod grid;
mod inline;
mod page_writer;
mod parse;
mod prose;
mod selectors;
mod work_limit;

use redial::Url;
use scraper::{ElementRef, Html};

pub(crate) use self::charset::decode;
pub(crate) use self::data::Output;
pub(crate) use self::parse::without_self_closing;
pub(crate) use self::selectors::Selectors;
use self::work_limit::WorkLimit;
use crate::Error;

/// How many times larger than its page a result may be. Only a crafted page comes near it.
const MOST_GROWTH: usize = 8;

/// A base is copied into every link.
const LONGEST_BASE: usize = 2048;

/// A parsed page. Broken HTML is read as a browser would read it.
#[derive(Debug)]
pub struct Document {
    html: Html,
    base: Url,
    page_bytes: usize,
}

impl Document {
    /// Parses the page at `url`. It takes time in proportion to the page, so call it where
    /// blocking is allowed.
    ///
    /// # Errors
    ///
    /// If it nests more than 4,096 deep, or is built to make a parser slow.
    pub fn parse(page: &str, url: &Url) -> Result<Self, Error> {
        let mut document =
            Self { html: parse::parse(page)?, base: url.clone(), page_bytes: page.len() };
        let base = document.named(&["base"]).find_map(|base| {
            url.join(base.attr("href").filter(|it| it.len() <= LONGEST_BASE)?).ok()
        });
        document.base = base.unwrap_or(document.base);
        Ok(document)
    }

    /// The page as Markdown, with absolute links.
    ///
    /// # Errors
    ///
    /// If that would be many times larger than the page.
    pub fn markdown(&self) -> Result<String, Error> {
        prose::write(self, true)
    }

    /// The page as text with no markup.
    ///
    /// # Errors
    ///
    /// As [`markdown`](Self::markdown).
    pub fn text(&self) -> Result<String, Error> {
        prose::write(self, false)
    }

    /// The elements with one of these names, in the page's order.
    fn named(&self, names: &'static [&str]) -> impl Iterator<Item = ElementRef<'_>> {
        self.html
            .root_element()
            .descendent_elements()
            .filter(|it| names.contains(&it.value().name()))
    }

    /// An image's address, which a lazy loader may keep in `data-src`.
    fn source_of(&self, image: ElementRef<'_>) -> Option<Url> {
        let links = ["src", "data-src"].into_iter().filter_map(|name| image.attr(name));
        links.filter(|link| !link.trim().is_empty()).find_map(|link| self.absolute(link))
    }

    /// Where a link leads, unless it is a script or holds its own data.
    fn absolute(&self, link: &str) -> Option<Url> {
        self.base
            .join(link)
            .ok()
            .filter(|url| !matches!(url.scheme(), "javascript" | "vbscript" | "data"))
    }
}

/// What is left of the size and the time that a result may take.
struct Allowance {
    bytes: usize,
    page_bytes: usize,
    work: WorkLimit,
}

impl Allowance {
    fn for_page(page_bytes: usize) -> Self {
        Self { bytes: MOST_GROWTH * page_bytes + (1 << 20), page_bytes, work: WorkLimit::start() }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        let refusal = match self.bytes.checked_sub(bytes) {
            None => format!("the result would be over {MOST_GROWTH} times as large as the page"),
            Some(_) if self.work.is_passed(self.page_bytes) => {
                "it takes too long; a selector with ~ or :has may be the cause".into()
            }
            Some(left) => {
                self.bytes = left;
                return Ok(());
            }
        };
        Err(Error::Content(refusal))
    }

    fn keep(&mut self, text: String) -> Result<String, Error> {
        self.spend(text.len() + 4).map(|()| text)
    }
}
