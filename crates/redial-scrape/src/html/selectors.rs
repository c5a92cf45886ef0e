//! Extraction by CSS selectors, in the shape of ZenRows' `css_extractor`.

use std::collections::HashSet;

use redial::InvalidInput;
use scraper::{ElementRef, Selector};
use serde_json::{Map, Value};

use super::elements::{plain_text, raw_text};
use super::{Allowance, Document};
use crate::Error;

const LONGEST_JSON: usize = 16 << 10;
const LONGEST_SELECTOR: usize = 1000;

const NO_SELECTOR: &str = "is not a CSS selector";

/// The selector parser recurses into parentheses.
const MOST_PARENTHESES: usize = 32;

/// Field names, each with one selector or several.
#[derive(Debug)]
pub(crate) struct Selectors(Vec<(String, Vec<Pick>)>);

#[derive(Debug)]
pub(crate) struct Pick {
    selector: Selector,
    /// What is taken of each match, in place of its text.
    attribute: Option<String>,
    may_be_quadratic: bool,
}

impl Selectors {
    pub(crate) fn parse(json: &str) -> Result<Self, InvalidInput> {
        let shape = || {
            InvalidInput::new(
                r#"the CSS selectors must be a JSON object of up to 16 KiB, such as {"title":"h1","links":"a @href"}"#,
            )
        };
        let fields =
            serde_json::from_str::<Map<_, _>>(json).ok().filter(|_| json.len() <= LONGEST_JSON);
        let fields = fields.ok_or_else(shape)?.into_iter().map(|(name, selectors)| {
            let texts =
                selectors.as_array().map_or(std::slice::from_ref(&selectors), Vec::as_slice);
            let picks = texts.iter().map(|text| {
                let pick = text.as_str().map_or(Err(NO_SELECTOR.into()), Pick::parse);
                let shown = || text.to_string().chars().take(100).collect::<String>();
                pick.map_err(|why| InvalidInput::new(format!("{} (for {name:?}) {why}", shown())))
            });
            Ok((name.clone(), picks.collect::<Result<_, InvalidInput>>()?))
        });
        fields.collect::<Result<_, _>>().map(Self)
    }

    /// A field is null with no match, a string with one, and an array with more.
    pub(crate) fn apply(&self, document: &Document) -> Result<Value, Error> {
        let (mut data, mut allowance) = (Map::new(), Allowance::for_page(document.page_bytes));
        for (name, picks) in &self.0 {
            let mut found = Vec::new();
            for pick in picks {
                for element in pick.candidates(document) {
                    let text = element.and_then(|element| match &pick.attribute {
                        Some(attribute) => element.attr(attribute).map(str::to_owned),
                        None => Some(text_of(element)),
                    });
                    allowance.spend(text.as_ref().map_or(0, |text| text.len() + 4))?;
                    found.extend(text);
                }
            }
            data.insert(
                name.clone(),
                if found.len() > 1 { found.into() } else { found.pop().into() },
            );
        }
        Ok(data.into())
    }
}

/// The element's text on one line, except that a code block keeps its line breaks.
fn text_of(element: ElementRef<'_>) -> String {
    let is_listing = |it: ElementRef<'_>| it.value().name() == "pre";
    let parent = element.parent().and_then(ElementRef::wrap);
    if is_listing(element) || parent.is_some_and(is_listing) {
        raw_text(element).trim_end().trim_start_matches('\n').to_owned()
    } else {
        plain_text(element)
    }
}

impl Document {
    /// Leaves only the matches to be written, and none twice.
    pub(crate) fn keep_matches(&mut self, pick: &Pick) -> Result<(), Error> {
        let (mut matches, mut allowance) = (Vec::new(), Allowance::for_page(self.page_bytes));
        let mut covered = HashSet::new();
        for element in pick.candidates(self) {
            allowance.spend(0)?;
            if let Some(element) = element.filter(|it| !covered.contains(&it.id())) {
                covered.extend(element.descendent_elements().map(|it| it.id()));
                matches.push(element.id());
            }
        }
        if matches.is_empty() {
            return Err(Error::Content("the selector matches nothing".into()));
        }
        self.roots = matches;
        Ok(())
    }
}

impl Pick {
    /// The matches. A possibly quadratic selector also yields `None` for each non-match, so that
    /// the caller can check its time limit. `select` is faster, but cannot stop between matches.
    fn candidates<'a>(
        &'a self,
        document: &'a Document,
    ) -> Box<dyn Iterator<Item = Option<ElementRef<'a>>> + 'a> {
        if !self.may_be_quadratic {
            return Box::new(document.html.select(&self.selector).map(Some));
        }
        let elements = document.html.root_element().descendent_elements();
        Box::new(elements.map(|element| self.selector.matches(&element).then_some(element)))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it))
        };
        let (selector, attribute) = match text.trim().rsplit_once('@') {
            Some((selector, name)) if is_name(name) => (selector, Some(name.to_ascii_lowercase())),
            _ => (text, None),
        };
        let may_be_quadratic =
            selector.contains('~') || selector.to_ascii_lowercase().contains(":has");
        if selector.len() > LONGEST_SELECTOR {
            return Err(format!("is over the limit of {LONGEST_SELECTOR} bytes"));
        }
        if selector.matches('(').count() > MOST_PARENTHESES {
            return Err(format!("is over the limit of {MOST_PARENTHESES} parentheses"));
        }
        let selector = Selector::parse(selector).map_err(|_| NO_SELECTOR)?;
        Ok(Self { selector, attribute, may_be_quadratic })
    }
}
