//! Tells what surrounds a page's content by the names that authors give it.

use std::collections::HashMap;
use std::sync::LazyLock;

use scraper::node::Element;

/// How sure it is that a reader does not want an element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Furniture {
    #[default]
    None,
    /// Dropped from an article, and kept in a manual, whose notes are marked this way.
    Aside,
    /// For getting around, or for something other than reading.
    Control,
    /// Readers' comments, which may be longer than what they comment on.
    Discussion,
}

const ASIDES: &str = "aside author bio byline caption credit credits date dateline footer gallery header masthead meta \
    sidebar slideshow tags teaser timestamp widget";
const CONTROLS: &str = "ad ads advert advertisement breadcrumb breadcrumbs consent cookie menu modal nav navbar \
    navigation newsletter pager pagination popular popup promo recommended related share sharing signup social \
    sponsored subscribe subscription toolbar trending";
const DISCUSSIONS: &str = "comment comments";

/// A name with one of these says what the element has or is about, and not what it is.
const QUALIFIERS: &str = "category has no tag with without";

static WORDS: LazyLock<HashMap<&str, Furniture>> = LazyLock::new(|| {
    let lists = [
        (QUALIFIERS, Furniture::None),
        (ASIDES, Furniture::Aside),
        (CONTROLS, Furniture::Control),
        (DISCUSSIONS, Furniture::Discussion),
    ];
    lists.iter().flat_map(|(words, kind)| words.split(' ').map(|word| (word, *kind))).collect()
});

impl Furniture {
    /// By its tag, its role and its classes.
    pub(super) fn by_class(element: &Element) -> Self {
        let by_tag = match element.name() {
            "nav" | "footer" | "form" | "button" | "menu" | "textarea" => Self::Control,
            "aside" | "header" | "figcaption" => Self::Aside,
            _ => Self::None,
        };
        element.attrs().fold(by_tag, |kind, attribute| match attribute {
            ("role", "navigation" | "banner" | "contentinfo" | "search" | "dialog") => {
                kind.max(Self::Control)
            }
            ("role", "complementary") => kind.max(Self::Aside),
            ("class", names) => kind.max(Self::by_names(names)),
            _ => kind,
        })
    }

    pub(super) fn by_names(names: &str) -> Self {
        names.split_ascii_whitespace().map(Self::by_name).max().unwrap_or_default()
    }

    fn by_name(name: &str) -> Self {
        let (mut kind, mut lower) = (Self::None, String::new());
        for word in words(name) {
            word.clone_into(&mut lower);
            lower.make_ascii_lowercase();
            match WORDS.get(lower.as_str()) {
                Some(Self::None) => break,
                found => kind = kind.max(found.copied().unwrap_or_default()),
            }
        }
        kind
    }
}

/// The words of `share-bar`, `share_bar` or `shareBar`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    name.as_bytes()
        .chunk_by(same_word)
        .filter(|word| word.len() > 1)
        .filter_map(|word| str::from_utf8(word).ok())
}
