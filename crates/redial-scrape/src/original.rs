//! A page that is kept as it came, to be read in several ways with no new request.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use percent_encoding::percent_decode_str;
use redial::{Bytes, InvalidInput, Url};
use tokio::sync::Semaphore;

use crate::html::{Document, Pick, Style, decode_checked, without_self_closing};
use crate::{Error, Head};

/// Parsed pages are large, and more at once than there are cores would be no faster.
static CORES: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
    Semaphore::new(2 * std::thread::available_parallelism().map_or(1, NonZero::get)).into()
});

/// The body of a page, with the content type and URL needed to convert it.
#[derive(Clone, Debug)]
pub struct Original {
    pub(crate) body: Bytes,
    pub(crate) content_type: Option<String>,
    pub(crate) url: Url,
    pub(crate) is_html: bool,
}

/// A part of a page.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// The article or the documentation text, or all if there is none.
    Main,
    /// All of it.
    Whole,
    /// What this CSS selector matches.
    Matching(String),
}

/// A page as text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Text {
    /// The text.
    pub text: String,
    /// What was wrong with the page's bytes, if anything.
    pub warning: Option<String>,
    /// The share of the page's text, from 0 to 1, that is not in its [main part](Part::Main).
    pub left_out: f64,
    /// Each id, with the length of the text before its element.
    pub(crate) anchors: Vec<(String, usize)>,
}

impl Part {
    /// Checks the selector, if it has one.
    ///
    /// # Errors
    ///
    /// If that is not valid, or is over a limit.
    pub fn check(&self) -> Result<(), InvalidInput> {
        let Self::Matching(selector) = self else { return Ok(()) };
        Pick::parse(selector)
            .map(drop)
            .map_err(|why| InvalidInput::new(format!("the selector {why}")))
    }
}

impl Original {
    /// The `body` of a page that was asked for at `url`, unconverted.
    pub fn new(head: &Head, url: Url, body: Bytes) -> Self {
        let url = head.final_url.as_deref().and_then(|it| Url::parse(it).ok()).unwrap_or(url);
        Self { is_html: head.holds_html(&body), content_type: head.content_type.clone(), url, body }
    }

    /// A part of it as Markdown, with or without the addresses of links and images. What is not
    /// HTML comes as it is.
    ///
    /// # Errors
    ///
    /// If the page is over a limit, or a selector matches nothing.
    pub async fn markdown(&self, part: Part, links: bool) -> Result<Text, Error> {
        if !self.is_html && !matches!(part, Part::Matching(_)) {
            let (text, warning) = decode_checked(&self.body, self.content_type.as_deref(), false);
            return Ok(Text { text: text.into(), warning, ..Text::default() });
        }
        self.clone()
            .read(move |mut document| {
                match part {
                    Part::Main => document.keep_main(),
                    Part::Whole => {}
                    Part::Matching(selector) => {
                        document.keep_matches(&Pick::parse(&selector).map_err(Error::Content)?)?;
                    }
                }
                document.write(Style { markdown: true, links, anchors: true })
            })
            .await
    }

    /// Reads the page on a thread of its own, so that no other call waits for it.
    pub(crate) async fn read(
        self,
        write: impl FnOnce(Document) -> Result<Text, Error> + Send + 'static,
    ) -> Result<Text, Error> {
        let core = CORES.clone().acquire_owned().await;
        let reading = tokio::task::spawn_blocking(move || {
            let (_core, content_type) = (core, self.content_type.as_deref());
            let (mut page, warning) = decode_checked(&self.body, content_type, true);
            if content_type.is_some_and(|it| it.to_ascii_lowercase().contains("xhtml")) {
                page = without_self_closing(&page).into();
            }
            Ok(Text { warning, ..write(Document::parse(&page, &self.url)?)? })
        });
        reading.await.map_err(|_| Error::Content("the page could not be read".into()))?
    }
}

impl Text {
    /// The byte at which the line begins that a URL's fragment points to.
    pub fn place_of(&self, fragment: &str) -> Option<usize> {
        let decoded = percent_decode_str(fragment).decode_utf8_lossy();
        let (_, before) = self.anchors.iter().find(|(id, _)| id == fragment || *id == decoded)?;
        // The previous line's closing marks and newline may have been written after the anchor.
        let is_filler = |char: char| char.is_whitespace() || char == '*';
        let rest = self.text.get(*before..)?.trim_start_matches(is_filler);
        let first = self.text.len() - rest.len();
        Some(self.text[..first].rfind('\n').map_or(0, |end| end + 1))
    }

    /// About how many bytes of memory it takes.
    pub fn size(&self) -> usize {
        let anchors = self.anchors.iter().map(|anchor| size_of_val(anchor) + anchor.0.len());
        self.text.capacity() + anchors.sum::<usize>()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}
