//! One block of a page, and what is known of it.

use ego_tree::NodeId;
use scraper::ElementRef;

use super::names::{Furniture, Names};
use super::wording::{LONGEST_LINE, Wording};
use crate::html::elements::is_block;

/// Shorter text, in bytes, is a label, a date or a heading, and does not count as prose.
const SHORTEST_PARAGRAPH: usize = 50;

/// Once the survey is done, its byte counts include its descendants, except furniture.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) id: NodeId,
    pub(super) parent: usize,
    /// The index just past its last descendant.
    pub(super) end: usize,
    pub(super) kind: Kind,
    pub(super) is_main: bool,
    pub(super) holds: Holds,
    pub(super) names: Names,
    pub(super) wording: Wording,
    /// Its furniture kind with the id ignored, since a manual derives ids from heading text.
    pub(super) furniture_by_class: Furniture,
    pub(super) is_in_furniture: bool,
    /// How many bytes of this heading match the page's title. `None` if it cannot be a title.
    pub(super) title_match: Option<usize>,
    /// Whether it is a heading or an item with a permalink sign, such as `¶`.
    pub(super) has_permalink: bool,
    /// Whether its own text starts right after a picture and is all in italics, as a caption is.
    pub(super) is_italic_after_image: bool,
    pub(super) text: usize,
    pub(super) linked: usize,
    /// The bytes of `linked` that lead to other sites.
    pub(super) linked_away: usize,
    pub(super) prose: usize,
    /// Like `prose`, but including furniture, except nested discussions and consent notices.
    pub(super) gross_prose: usize,
    /// Like `text`, but including all furniture.
    pub(super) gross_text: usize,
    pub(super) paragraphs: usize,
    pub(super) score: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Headline,
    Heading,
    Code,
    /// A part of a table or a list, which is kept or dropped with the whole.
    Item,
    Cell,
    Inline,
    Article,
    Other,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Holds {
    /// A code block, or a heading that links to a place in the page.
    pub(super) reference: bool,
    pub(super) headline: bool,
    /// A heading that is a link to another page.
    pub(super) linked_heading: bool,
}

impl Holds {
    pub(super) fn is_only_prose(self) -> bool {
        !self.reference && !self.headline
    }

    pub(super) fn add(&mut self, inner: Self) {
        self.reference |= inner.reference;
        self.headline |= inner.headline;
        self.linked_heading |= inner.linked_heading;
    }
}

impl Block {
    pub(super) fn new(element: ElementRef<'_>, parent: usize) -> Self {
        let name = element.value().name();
        let kind = match name {
            "h1" => Kind::Headline,
            "h2" | "h3" | "h4" | "h5" | "h6" => Kind::Heading,
            "pre" => Kind::Code,
            "li" | "dt" | "dd" | "tr" | "table" => Kind::Item,
            "td" | "th" => Kind::Cell,
            "article" => Kind::Article,
            "html" | "body" | "ul" | "ol" => Kind::Other,
            _ if is_block(name) => Kind::Other,
            _ => Kind::Inline,
        };
        let (by_class, mut by_id) = match name {
            "html" | "body" | "main" | "pre" | "h1" => Default::default(),
            _ => (
                Names::by_class(element.value()),
                Names::of(element.attr("id").unwrap_or_default()),
            ),
        };
        // The id of a heading or a section repeats its title, which may be "Related work".
        let is_section = name == "section" && by_id.furniture < Furniture::Discussion;
        if kind == Kind::Heading || is_section || element.attr("class") == Some("section") {
            by_id = Names::default();
        }
        Self {
            id: element.id(),
            parent,
            end: 0,
            kind,
            is_main: name == "main" || element.attr("role") == Some("main"),
            holds: Holds {
                reference: kind == Kind::Code,
                headline: kind == Kind::Headline,
                linked_heading: false,
            },
            names: by_class.and(by_id),
            wording: Wording::default(),
            furniture_by_class: by_class.furniture,
            is_in_furniture: false,
            title_match: None,
            has_permalink: false,
            is_italic_after_image: false,
            text: 0,
            linked: 0,
            linked_away: 0,
            prose: 0,
            gross_prose: 0,
            gross_text: 0,
            paragraphs: 0,
            score: 0.0,
        }
    }

    /// The bytes of its own text that are prose. Valid only before the children's counts are added.
    pub(super) fn own_prose(&self) -> usize {
        let is_paragraph = self.text >= SHORTEST_PARAGRAPH && 2 * self.linked < self.text;
        match self.kind {
            Kind::Code => self.text,
            Kind::Headline | Kind::Heading => 0,
            _ if self.wording.is_about_consent => 0,
            _ if is_paragraph => self.text - self.linked,
            _ => 0,
        }
    }

    /// Whether it is a label such as "Advertisement", a caption, a credit or a subscription prompt.
    /// Like [`own_prose`](Self::own_prose), valid only before the children's counts are added.
    pub(super) fn is_small_print(&self) -> bool {
        let is_notice = self.text < LONGEST_LINE
            && (self.wording.has_credit
                || (self.is_italic_after_image && !self.wording.ends_sentence)
                || (self.wording.has_appeal && self.linked > 0));
        self.kind == Kind::Other && (self.wording.is_label || is_notice)
    }

    /// Such as "Updated on 3 May at 09:01".
    pub(super) fn is_dateline(&self) -> bool {
        self.kind == Kind::Other
            && self.text < LONGEST_LINE
            && self.wording.has_time_of_day
            && !self.wording.ends_sentence
    }

    pub(super) fn is_heading(&self) -> bool {
        matches!(self.kind, Kind::Headline | Kind::Heading)
    }

    pub(super) fn is_headline(&self) -> bool {
        self.kind == Kind::Headline && self.text > 0
    }

    /// An `<article>` with the page's headline and with code.
    pub(super) fn is_post(&self) -> bool {
        self.kind == Kind::Article && self.holds.headline && self.holds.reference
    }

    /// Whether it has no prose and is over two thirds links, like "read more" or a row of tags. A
    /// sentence with long links is exempt, and so are external links in the article's body.
    pub(super) fn is_list_of_links(&self, is_in_body: bool) -> bool {
        let linked = self.linked - if is_in_body { self.linked_away } else { 0 };
        matches!(self.kind, Kind::Other | Kind::Article)
            && self.prose == 0
            && 3 * linked > 2 * self.text
            && !(self.wording.ends_sentence && self.text - self.linked >= SHORTEST_PARAGRAPH)
            && self.holds.is_only_prose()
    }
}
