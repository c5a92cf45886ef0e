//! Tells a page's content from what surrounds it by the names that authors give them.

use std::collections::HashMap;
use std::sync::LazyLock;

use scraper::node::Element;

/// Kinds of boilerplate, from the least to the most certainly unwanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Furniture {
    #[default]
    None,
    /// A box in a sidebar. Page builders also call every piece of content a widget.
    Widget,
    /// Dropped from an article, and kept in a manual, whose notes are marked this way.
    Aside,
    /// Navigation, forms, advertisements and other things that are not for reading.
    Control,
    /// Readers' comments, which may be longer than what they comment on.
    Discussion,
    /// A notice about cookies, which may be longer than the page.
    Consent,
}

/// What an element's names say of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Names {
    pub(super) furniture: Furniture,
    /// It is called the body of an article, a post or a product's description.
    pub(super) is_body: bool,
    /// It is called a question, an answer or a forum, where replies are content.
    pub(super) is_forum: bool,
    /// Its name suggests a lead paragraph, which counts only right after the title.
    pub(super) is_lead: bool,
}

#[derive(Clone, Copy)]
enum Word {
    Furniture(Furniture),
    /// Such as `has` in `has-sidebar`: the rest of the name does not say what the element is.
    Qualifier,
    /// With a [`Word::Body`] after it, it names the content.
    Work,
    Body,
    Forum,
    Lead,
    /// The lead of this page, or of another.
    Teaser,
}

/// A word that ends in `*` also stands for longer ones, such as `cookiebar`.
const VOCABULARY: [(Word, &str); 11] = [
    (Word::Qualifier, "category has no tag with without"),
    (Word::Work, "article beitrag blog entry news page post product story"),
    (Word::Body, "body content description text"),
    (Word::Forum, "answer answers forum question"),
    (Word::Lead, "intro lead standfirst summary vorspann"),
    (Word::Teaser, "teaser"),
    (Word::Furniture(Furniture::Widget), "widget widgets"),
    (
        Word::Furniture(Furniture::Aside),
        "aside author authorbox autor bio byline caption categories colophon copyright credit credits date dateline footer* \
        gallery header masthead meta metadata postinfo postmeta* seitenleiste sidebar* slideshow tagcloud tags \
        timestamp utility",
    ),
    (
        Word::Furniture(Furniture::Control),
        "ad ads addthis addtoany advert advertisement anzeige blogroll breadcrumb* cta login menu modal nav navbar \
        navi navigation newsletter* pager pagination popular popup promo recommendations recommended related* \
        share sharebar similar sharedaddy shariff sharing signup social* sponsored subscribe subscription toolbar \
        trending werbung yarpp",
    ),
    (
        Word::Furniture(Furniture::Discussion),
        "comment commentform commentlist comments commentaires comentarios disqus kommentare respond",
    ),
    (Word::Furniture(Furniture::Consent), "cmplz consent* cookie* gdpr onetrust"),
];

static WORDS: LazyLock<HashMap<&str, Word>> = LazyLock::new(|| {
    let entries =
        VOCABULARY.iter().flat_map(|(kind, words)| words.split(' ').map(|it| (it, *kind)));
    entries.collect()
});

static STEMS: LazyLock<Vec<(&str, Word)>> = LazyLock::new(|| {
    WORDS.iter().filter_map(|(word, kind)| Some((word.strip_suffix('*')?, *kind))).collect()
});

impl Names {
    /// By its tag, its role, its classes and its microdata.
    pub(super) fn by_class(element: &Element) -> Self {
        let by_tag = match element.name() {
            "nav" | "footer" | "form" | "button" | "menu" | "textarea" | "noscript" => {
                Furniture::Control
            }
            "aside" | "header" | "figcaption" | "time" => Furniture::Aside,
            _ => Furniture::None,
        };
        element.attrs().fold(by_tag.into(), |names: Self, attribute| {
            names.and(match attribute {
                (
                    "role",
                    "navigation" | "banner" | "contentinfo" | "search" | "dialog" | "alertdialog",
                ) => Furniture::Control.into(),
                ("role", "complementary") => Furniture::Aside.into(),
                ("class", list) => Self::of(list),
                ("itemprop", "datePublished" | "dateModified") => Furniture::Aside.into(),
                ("itemprop", list) => Self { furniture: Furniture::None, ..Self::of(list) },
                _ => Self::default(),
            })
        })
    }

    /// By a list of classes, or an id.
    pub(super) fn of(list: &str) -> Self {
        list.split_ascii_whitespace().map(Self::of_one).fold(Self::default(), Self::and)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            furniture: self.furniture.max(other.furniture),
            is_body: self.is_body || other.is_body,
            is_forum: self.is_forum || other.is_forum,
            is_lead: self.is_lead || other.is_lead,
        }
    }

    fn of_one(name: &str) -> Self {
        let (mut names, mut lower, mut last) = (Self::default(), String::new(), None);
        for word in words(name) {
            word.clone_into(&mut lower);
            lower.make_ascii_lowercase();
            let by_stem = || STEMS.iter().find(|(stem, _)| lower.starts_with(stem)).map(|it| it.1);
            let word = WORDS.get(lower.as_str()).copied().or_else(by_stem);
            names.is_body = matches!((last, word), (Some(Word::Work), Some(Word::Body)));
            match word {
                Some(Word::Qualifier) => break,
                Some(Word::Furniture(kind)) => names.furniture = names.furniture.max(kind),
                Some(Word::Forum) => names.is_forum = true,
                Some(Word::Lead) => names.is_lead = true,
                Some(Word::Teaser) => {
                    names = Self { is_lead: true, ..names.and(Furniture::Aside.into()) }
                }
                _ => {}
            }
            last = word;
        }
        Self { is_body: names.is_body && names.furniture == Furniture::None, ..names }
    }
}

impl From<Furniture> for Names {
    fn from(furniture: Furniture) -> Self {
        Self { furniture, ..Self::default() }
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
