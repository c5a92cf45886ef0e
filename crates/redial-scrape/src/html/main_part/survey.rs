//! Measures how much of each block of a page reads as prose.

use std::ops::Range;

use ego_tree::iter::Edge;
use scraper::{ElementRef, Node};

use super::block::{Block, Kind};
use super::identity::Identity;
use super::names::Furniture;
use crate::html::elements::{is_permalink, is_unseen};

/// With this many bytes of text beside it, an inline element is part of a sentence.
const SHORTEST_SENTENCE: usize = 16;

/// What a byte of linked text, and one of furniture, takes off a part's score. A byte of prose adds 1.
const LINK_PENALTY: f32 = 0.5;
const FURNITURE_PENALTY: f32 = 0.1;

/// A page's blocks in document order. An inline element is one if named as furniture or body.
pub(super) struct Survey {
    pub(super) blocks: Vec<Block>,
    /// The heading that has the page's title, or else its only `<h1>`.
    pub(super) title: Option<usize>,
    /// The block with the most prose of those that are called the body of the page.
    pub(super) body: Option<usize>,
}

impl Survey {
    pub(super) fn of(root: ElementRef<'_>, identity: &Identity) -> Self {
        let mut survey = Self { blocks: Vec::new(), title: None, body: None };
        survey.collect(root, identity);
        survey.keep_sentences_and_tables_whole();
        survey.find_furniture();
        survey.add_up();
        survey
    }

    /// Whether `outer` is `inner` or one of its ancestors.
    pub(super) fn contains(&self, outer: usize, inner: usize) -> bool {
        (outer..self.blocks[outer].end).contains(&inner)
    }

    /// The block itself, and those around it from the inside out.
    pub(super) fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |it| (*it > 0).then(|| self.blocks[*it].parent))
    }

    pub(super) fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let next = |index: &usize| self.blocks.get(*index).map(|block| block.end);
        std::iter::successors(Some(parent + 1), next)
            .take_while(move |index| *index < self.blocks[parent].end)
    }

    /// The block's parent, if its later siblings include a heading with text under it.
    pub(super) fn continued_in(&self, index: usize) -> Option<usize> {
        let parent = self.blocks[index].parent;
        let later = self.children(parent).filter(|it| *it > index).map(|it| &self.blocks[it]);
        let mut section =
            later.filter(|it| !it.is_in_furniture).skip_while(|it| it.kind != Kind::Heading);
        let has_text = section.nth(1).is_some_and(|it| it.text > 2 * it.linked);
        (index > 0 && has_text).then_some(parent)
    }

    /// The blocks in `range` that match, without those inside another match.
    pub(super) fn outermost(
        &self,
        range: Range<usize>,
        matches: impl Fn(usize, &Block) -> bool,
    ) -> Vec<usize> {
        let (mut found, mut index) = (Vec::new(), range.start);
        while index < range.end {
            let block = &self.blocks[index];
            if matches(index, block) {
                found.push(index);
                index = block.end;
            } else {
                index += 1;
            }
        }
        found
    }

    /// The blocks inside this one.
    pub(super) fn inside(&self, index: usize) -> Range<usize> {
        index + 1..self.blocks[index].end
    }

    /// Lists the blocks, and counts each one's own text, without that of its children.
    fn collect(&mut self, root: ElementRef<'_>, identity: &Identity) {
        self.blocks.push(Block::new(root, 0));
        // `unseen`, `link` and `code` hold the outermost open element of each kind.
        let (mut current, mut unseen, mut link, mut code) = (0, None, None, None);
        let (mut italics, mut leads_away, mut is_after_image) = (None, false, false);
        for edge in root.traverse().skip(1) {
            let node = match edge {
                Edge::Open(node) if unseen.is_none() => node,
                Edge::Open(_) => continue,
                Edge::Close(node) => {
                    for open in [&mut unseen, &mut link, &mut code, &mut italics] {
                        open.take_if(|id| *id == node.id());
                    }
                    if self.blocks[current].id == node.id() {
                        self.blocks[current].end = self.blocks.len();
                        current = self.blocks[current].parent;
                    }
                    continue;
                }
            };
            let block = &mut self.blocks[current];
            if let Node::Text(text) = node.value() {
                let length =
                    text.split_ascii_whitespace().map(|word| word.len() + 1).sum::<usize>();
                block.wording.read(text, block.text == 0);
                if length > 0 {
                    let so_far =
                        if block.text == 0 { is_after_image } else { block.is_italic_after_image };
                    block.is_italic_after_image = so_far && italics.is_some();
                    is_after_image = false;
                }
                block.text += length;
                if link.is_some() && code.is_none() {
                    block.linked += length;
                    block.linked_away += if leads_away { length } else { 0 };
                }
            }
            let Some(element) = ElementRef::wrap(node) else { continue };
            let name = element.value().name();
            let target = element.attr("href").filter(|_| name == "a");
            let is_heading = block.is_heading();
            let is_local = target.is_some_and(|it| it.len() > 1 && it.starts_with('#'));
            block.holds.reference |= is_heading && is_local;
            block.holds.linked_heading |= is_heading && target.is_some() && !is_local;
            block.has_permalink |=
                is_local && (is_heading || block.kind == Kind::Item) && is_permalink(element);
            if is_unseen(element) {
                unseen = Some(node.id());
                continue;
            }
            if let (None, Some(target)) = (link, target) {
                (link, leads_away) = (Some(node.id()), identity.is_elsewhere(target));
            }
            is_after_image |= name == "img";
            italics = italics.or(matches!(name, "em" | "i").then(|| node.id()));
            if code.is_some() || is_heading {
                continue;
            }
            code = matches!(name, "pre" | "code" | "math").then(|| node.id());
            let mut new = Block::new(element, current);
            if new.is_heading() {
                new.title_match = identity.title_in(element);
                new.holds.linked_heading = link.is_some();
            }
            let is_named = new.names.furniture != Furniture::None || new.names.is_body;
            if new.kind != Kind::Inline || (is_named && code.is_none()) {
                current = self.blocks.len();
                self.blocks.push(new);
            }
        }
    }

    /// A date in a sentence or in a column of dates is content, whatever its class says.
    fn keep_sentences_and_tables_whole(&mut self) {
        for index in 1..self.blocks.len() {
            let (block, inside) = (&self.blocks[index], index + 1..self.blocks[index].end);
            let parent = &self.blocks[block.parent];
            let is_content = match block.kind {
                Kind::Inline => parent.kind == Kind::Cell || parent.text >= SHORTEST_SENTENCE,
                Kind::Cell => self.blocks[inside].iter().all(|it| it.kind == Kind::Inline),
                _ => false,
            };
            if is_content {
                let block = &mut self.blocks[index];
                (block.names.furniture, block.furniture_by_class) = Default::default();
            }
        }
    }

    fn add_up(&mut self) {
        for block in &mut self.blocks {
            block.prose = if block.is_in_furniture { 0 } else { block.own_prose() };
            block.paragraphs = usize::from(block.prose > 0);
            block.score = match block.prose {
                _ if block.is_in_furniture => -FURNITURE_PENALTY * block.text as f32,
                0 => -LINK_PENALTY * block.linked as f32,
                prose => prose as f32,
            };
        }
        for index in (1..self.blocks.len()).rev() {
            let block = self.blocks[index];
            let parent = &mut self.blocks[block.parent];
            parent.score += block.score;
            if !block.is_in_furniture {
                parent.text += block.text;
                parent.linked += block.linked;
                parent.linked_away += block.linked_away;
                parent.prose += block.prose;
                parent.paragraphs += block.paragraphs;
            }
        }
    }
}
