//! Recovers the content of a page that is nearly empty without scripts or redirects.
//!
//! A script may reveal a hidden wrapper or build an article from its JSON-LD, and a `<meta>` may
//! lead to another page.

use ego_tree::NodeId;
use ego_tree::iter::Edge;
use html5ever::{QualName, local_name, ns};
use scraper::node::{Element, Text};
use scraper::{ElementRef, Node};
use serde_json::Value;

use super::Document;
use super::elements::{is_hidden, is_unseen, raw_text};

/// A page with fewer bytes of text than this shows nothing but a title or "Loading".
const NEXT_TO_NOTHING: usize = 200;

/// A page with fewer bytes of text than this may show only a menu and a notice.
const LITTLE: usize = 1000;

/// Hidden or JSON-LD text counts as the content if it is this many times the visible text.
const TIMES_AS_MUCH: usize = 4;

impl Document {
    /// On a nearly empty page, reveals hidden wrappers, or else notes the `<meta>` refresh target.
    pub(super) fn fill_if_empty(&mut self) {
        let Some((shown, hidden)) = self.little_text() else { return };
        let is_page = |element: &ElementRef<'_>| {
            let mut names = element.descendent_elements().map(|it| it.value().name());
            let text = raw_text(*element).split_whitespace().map(str::len).sum::<usize>();
            text >= NEXT_TO_NOTHING.max(TIMES_AS_MUCH * shown)
                && (shown < NEXT_TO_NOTHING || names.any(|it| matches!(it, "h1" | "main")))
        };
        let hidden = hidden.iter().filter_map(|id| ElementRef::wrap(self.html.tree.get(*id)?));
        let wrappers: Vec<_> = hidden.filter(is_page).map(|it| it.id()).collect();
        for id in &wrappers {
            if let Some(mut node) = self.html.tree.get_mut(*id)
                && let Node::Element(element) = node.value()
            {
                element.attrs.retain(|(name, _)| !matches!(&*name.local, "style" | "hidden"));
            }
        }
        if wrappers.is_empty() && shown < NEXT_TO_NOTHING {
            let target = self.named(&["meta"]).find_map(|it| self.absolute(refresh(it)?));
            self.refresh_target = target;
        }
    }

    /// The bytes of visible text, and the outermost hidden containers. `None` if there is much
    /// text.
    fn little_text(&self) -> Option<(usize, Vec<NodeId>)> {
        let (mut shown, mut hidden, mut unseen) = (0, Vec::new(), None);
        for edge in self.html.root_element().traverse() {
            match edge {
                Edge::Close(node) => _ = unseen.take_if(|id| *id == node.id()),
                Edge::Open(_) if unseen.is_some() => {}
                Edge::Open(node) => {
                    shown += node.value().as_text().map_or(0, |it| it.trim().len());
                    if let Some(element) = ElementRef::wrap(node).filter(|it| is_unseen(*it)) {
                        unseen = Some(node.id());
                        let is_box = matches!(
                            element.value().name(),
                            "div" | "main" | "section" | "article" | "form"
                        );
                        hidden.extend((is_box && is_hidden(element)).then(|| node.id()));
                    }
                }
            }
            if shown >= LITTLE {
                return None;
            }
        }
        Some((shown, hidden))
    }

    /// Replaces the content with the JSON-LD's article, if that is far longer than the `kept` bytes
    /// of the page's own text. Returns whether it did.
    pub(super) fn keep_stated_article(&mut self, kept: usize) -> bool {
        let metadata = if kept < LITTLE { self.metadata() } else { return false };
        let Some(article) = article_in(&metadata["json_ld"]) else { return false };
        let [headline, body] = ["headline", "articleBody"].map(|name| {
            let text = article[name].as_str().unwrap_or_default();
            super::parse::parse(text)
                .map_or_else(|_| String::new(), |it| raw_text(it.root_element()))
        });
        if body.len() < NEXT_TO_NOTHING.max(TIMES_AS_MUCH * kept) {
            return false;
        }
        let lines = body.lines().map(|line| (local_name!("p"), line));
        self.roots.clear();
        for (name, text) in [(local_name!("h1"), &*headline)].into_iter().chain(lines) {
            let element = Element::new(QualName::new(None, ns!(html), name), Vec::new());
            let mut node = self.html.tree.orphan(Node::Element(element));
            node.append(Node::Text(Text { text: text.into() }));
            self.roots.push(node.id());
        }
        true
    }
}

/// The address in `<meta http-equiv="refresh" content="0; url=next.html">`.
fn refresh(meta: ElementRef<'_>) -> Option<&str> {
    meta.attr("http-equiv").filter(|it| it.trim().eq_ignore_ascii_case("refresh"))?;
    let target = meta.attr("content")?.split_once([';', ','])?.1.trim();
    let named = target.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    Some(named.map_or(target, |(_, url)| url).trim().trim_matches(['"', '\'']))
        .filter(|it| !it.is_empty())
}

fn article_in(data: &Value) -> Option<&Value> {
    match data {
        Value::Array(items) => items.iter().find_map(article_in),
        _ if data["articleBody"].is_string() => Some(data),
        _ => data.get("@graph").and_then(article_in),
    }
}
