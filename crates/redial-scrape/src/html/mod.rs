//! Reads HTML: as Markdown, as text, or as data.
//!
//! The Markdown writer is our own because pages come from strangers and go to models. It must stop
//! at a limit of size, depth and time, escape no more than it has to, tell layout tables from data,
//! and work on the one tree from which the main content is chosen.

mod charset;
mod data;
mod elements;
mod escape;
mod formula;
mod grid;
mod inline;
mod main_part;
mod page_writer;
mod parse;
mod prose;
mod selectors;
mod streamed;
mod unscripted;
mod work_limit;

use ego_tree::NodeId;
use redial::Url;
use scraper::{ElementRef, Html};

pub(crate) use self::charset::{decode, decode_checked};
pub(crate) use self::data::Output;
pub(crate) use self::parse::without_self_closing;
pub(crate) use self::prose::Style;
pub(crate) use self::selectors::{Pick, Selectors};
use self::work_limit::WorkLimit;
use crate::{Error, Text};

/// How many times larger than its page a result may be. Only a crafted page comes near it.
const MOST_GROWTH: usize = 8;

/// A longer `<base href>` is ignored, since it would be copied into every link.
const LONGEST_BASE: usize = 2048;

/// The attributes that may hold an image's address, the likeliest to be the real one first.
const IMAGE_ADDRESSES: [&str; 9] = [
    "data-src",
    "data-original",
    "data-lazy-src",
    "data-original-src",
    "data-actualsrc",
    "data-lazy-srcset",
    "data-srcset",
    "src",
    "srcset",
];

/// A parsed page. Broken HTML is read as a browser would read it.
#[derive(Debug)]
pub struct Document {
    html: Html,
    /// The elements that are written.
    roots: Vec<NodeId>,
    base: Url,
    page_bytes: usize,
    /// The `<meta>` refresh target, if the page is nearly empty.
    refresh_target: Option<Url>,
    /// The share of the page's text that the choice of its main content has left out.
    left_out: f64,
}

impl Document {
    /// Parses the page at `url`. It takes time in proportion to the page, so call it where
    /// blocking is allowed.
    ///
    /// # Errors
    ///
    /// If it nests more than 4,096 deep, or is built to make a parser slow.
    pub fn parse(page: &str, url: &Url) -> Result<Self, Error> {
        let mut html = parse::parse(page)?;
        streamed::complete(&mut html.tree);
        let roots = vec![html.root_element().id()];
        let mut document = Self {
            html,
            roots,
            base: url.clone(),
            page_bytes: page.len(),
            refresh_target: None,
            left_out: 0.0,
        };
        let base = document.named(&["base"]).find_map(|base| {
            url.join(base.attr("href").filter(|it| it.len() <= LONGEST_BASE)?).ok()
        });
        document.base = base.unwrap_or(document.base);
        document.fill_if_empty();
        Ok(document)
    }

    /// The page as Markdown, with absolute links.
    ///
    /// # Errors
    ///
    /// If that would be many times larger than the page.
    pub fn markdown(&self) -> Result<String, Error> {
        Ok(self.write(Style::MARKDOWN)?.text)
    }

    /// The page as text with no markup.
    ///
    /// # Errors
    ///
    /// As [`markdown`](Self::markdown).
    pub fn text(&self) -> Result<String, Error> {
        Ok(self.write(Style::TEXT)?.text)
    }

    pub(crate) fn write(&self, style: Style) -> Result<Text, Error> {
        prose::write(self, style)
    }

    pub(crate) fn markup(&self) -> String {
        self.roots().map(|root| root.html() + "\n").collect()
    }

    fn roots(&self) -> impl Iterator<Item = ElementRef<'_>> {
        self.roots.iter().filter_map(|id| ElementRef::wrap(self.html.tree.get(*id)?))
    }

    /// The elements with one of these names, in the page's order.
    fn named(&self, names: &'static [&str]) -> impl Iterator<Item = ElementRef<'_>> {
        self.html
            .root_element()
            .descendent_elements()
            .filter(|it| names.contains(&it.value().name()))
    }

    /// An image's address. A lazy loader keeps it elsewhere, and puts a placeholder in `src`.
    fn source_of(&self, image: ElementRef<'_>) -> Option<Url> {
        let mut links = IMAGE_ADDRESSES.iter().filter_map(|name| match image.attr(name)? {
            set if name.ends_with("srcset") => {
                set.split_whitespace().next().map(|it| it.trim_end_matches(','))
            }
            link => Some(link.trim()).filter(|link| !link.is_empty()),
        });
        links.find_map(|link| self.absolute(link))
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
