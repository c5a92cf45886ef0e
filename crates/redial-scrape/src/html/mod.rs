//! Reads HTML: as Markdown, as text, or as data.

mod charset;
mod data;
mod elements;
mod escape;
mod grid;
mod page_writer;
mod parse;
mod prose;
mod selectors;

use redial::Url;
use scraper::{ElementRef, Html};

pub(crate) use self::charset::decode;
pub(crate) use self::data::Output;
pub(crate) use self::selectors::Selectors;
use crate::Error;

/// How many times larger than its page a result may be. Only a crafted page comes near it.
const MOST_GROWTH: usize = 8;

/// A parsed page. Broken HTML is read as a browser would read it.
#[derive(Debug)]
pub struct Document {
    html: Html,
    base: Url,
    largest_result: usize,
}

impl Document {
    /// Parses the page at `url`. It takes time in proportion to the page, so call it where
    /// blocking is allowed.
    ///
    /// # Errors
    ///
    /// If it nests more than 512 deep, or is built to make a parser slow.
    pub fn parse(page: &str, url: &Url) -> Result<Self, Error> {
        let largest_result = MOST_GROWTH * page.len() + (1 << 20);
        let mut document = Self { html: parse::parse(page)?, base: url.clone(), largest_result };
        let base = document.named(&["base"]).find_map(|base| url.join(base.attr("href")?).ok());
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

    /// Where a link leads, unless it is a script or holds its own data.
    fn absolute(&self, link: &str) -> Option<Url> {
        self.base
            .join(link)
            .ok()
            .filter(|url| !matches!(url.scheme(), "javascript" | "vbscript" | "data"))
    }
}

/// What is left of the size that a result may have.
struct Allowance(usize);

impl Allowance {
    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    fn keep(&mut self, text: String) -> Result<String, Error> {
        self.spend(text.len() + 4).map(|()| text)
    }
}

fn too_large() -> Error {
    Error::Content(format!("the result would be over {MOST_GROWTH} times as large as the page"))
}
