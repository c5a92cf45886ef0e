//! Measures how much of each block of a page reads as prose.

use ego_tree::NodeId;
use ego_tree::iter::Edge;
use scraper::{ElementRef, Node};

use super::furniture::Furniture;
use crate::html::elements::{is_block, is_unseen};

/// Fewer bytes of text than this are a label, a date or a heading, and say nothing either way.
const SHORTEST_PARAGRAPH: usize = 50;

/// With this many bytes of text beside it, an inline element is part of a sentence.
const SHORTEST_SENTENCE: usize = 16;

/// What a byte of linked text, and one of furniture, takes off a part's score. A byte of prose adds 1.
const LINK_PENALTY: f32 = 0.5;
const FURNITURE_PENALTY: f32 = 0.1;

/// The blocks of a page, in its order. An inline element counts as one if it is furniture.
pub(super) struct Survey {
    pub(super) blocks: Vec<Block>,
}

/// Its figures cover all that is inside it, apart from furniture.
pub(super) struct Block {
    pub(super) id: NodeId,
    parent: usize,
    /// The first block that is not inside it.
    pub(super) end: usize,
    kind: Kind,
    pub(super) is_main: bool,
    pub(super) holds: Holds,
    furniture: Furniture,
    /// The same, but ignoring its id: a manual makes its ids from the words of its headings.
    pub(super) furniture_by_class: Furniture,
    pub(super) is_in_furniture: bool,
    text: usize,
    linked: usize,
    pub(super) prose: usize,
    pub(super) paragraphs: usize,
    pub(super) score: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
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
    headline: bool,
}

impl Holds {
    pub(super) fn is_only_prose(self) -> bool {
        !self.reference && !self.headline
    }
}

impl Survey {
    pub(super) fn of(root: ElementRef<'_>) -> Self {
        let mut survey = Self { blocks: Vec::new() };
        survey.collect(root);
        survey.keep_sentences_and_tables_whole();
        survey.find_furniture();
        survey.add_up();
        survey
    }

    pub(super) fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let next = |index: &usize| self.blocks.get(*index).map(|block| block.end);
        std::iter::successors(Some(parent + 1), next)
            .take_while(move |index| *index < self.blocks[parent].end)
    }

    /// The parent of a block that is followed by a heading and by text under it, such as a list.
    pub(super) fn continued_in(&self, index: usize) -> Option<usize> {
        let parent = self.blocks[index].parent;
        let later = self.children(parent).filter(|it| *it > index).map(|it| &self.blocks[it]);
        let mut section =
            later.filter(|it| !it.is_in_furniture).skip_while(|it| it.kind != Kind::Heading);
        let has_text = section.nth(1).is_some_and(|it| it.text > 2 * it.linked);
        (index > 0 && has_text).then_some(parent)
    }

    /// The blocks inside `root` that match, without those inside another match.
    pub(super) fn outermost(&self, root: usize, matches: impl Fn(&Block) -> bool) -> Vec<NodeId> {
        let (mut found, mut index) = (Vec::new(), root + 1);
        while let Some(block) = self.blocks[..self.blocks[root].end].get(index) {
            index += 1;
            if matches(block) {
                found.push(block.id);
                index = block.end;
            }
        }
        found
    }

    /// Lists the blocks, and counts each one's own text, without that of its children.
    fn collect(&mut self, root: ElementRef<'_>) {
        self.blocks.push(Block::new(root, 0));
        // The outermost element that is hidden, a link, or code.
        let (mut current, mut unseen, mut link, mut code) = (0, None, None, None);
        for edge in root.traverse().skip(1) {
            let node = match edge {
                Edge::Open(node) if unseen.is_none() => node,
                Edge::Open(_) => continue,
                Edge::Close(node) => {
                    for open in [&mut unseen, &mut link, &mut code] {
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
                block.text += length;
                block.linked += if link.is_some() && code.is_none() { length } else { 0 };
            }
            let Some(element) = ElementRef::wrap(node) else { continue };
            let name = element.value().name();
            let target = element.attr("href").filter(|_| name == "a");
            let is_heading = matches!(block.kind, Kind::Headline | Kind::Heading);
            block.holds.reference |=
                is_heading && target.is_some_and(|it| it.len() > 1 && it.starts_with('#'));
            if is_unseen(element) {
                unseen = Some(node.id());
                continue;
            }
            link = link.or(target.map(|_| node.id()));
            if code.is_some() || is_heading {
                continue;
            }
            code = matches!(name, "pre" | "code" | "math").then(|| node.id());
            let new = Block::new(element, current);
            if new.kind != Kind::Inline || (new.furniture != Furniture::None && code.is_none()) {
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
                (block.furniture, block.furniture_by_class) = Default::default();
            }
        }
    }

    /// A wrapper of most of the prose is no furniture, whatever it is called.
    fn find_furniture(&mut self) {
        let mut prose: Vec<_> = self.blocks.iter().map(Block::own_prose).collect();
        for index in (1..self.blocks.len()).rev() {
            let (parent, holds) = (self.blocks[index].parent, self.blocks[index].holds);
            if self.blocks[index].furniture != Furniture::Discussion || holds.headline {
                prose[parent] += prose[index];
            }
            let above = &mut self.blocks[parent].holds;
            above.reference |= holds.reference;
            above.headline |= holds.headline;
        }
        for index in 1..self.blocks.len() {
            let is_inside = self.blocks[self.blocks[index].parent].is_in_furniture;
            let block = &mut self.blocks[index];
            let is_wrapper = 2 * prose[index] > prose[0];
            block.is_in_furniture = is_inside
                || match block.furniture {
                    Furniture::None => false,
                    Furniture::Discussion if !block.holds.headline => true,
                    _ => !is_wrapper,
                };
            if is_wrapper && !block.is_in_furniture {
                block.furniture_by_class = Furniture::None;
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
            let Block { parent, text, linked, prose, paragraphs, score, is_in_furniture, .. } =
                self.blocks[index];
            let parent = &mut self.blocks[parent];
            parent.score += score;
            if !is_in_furniture {
                (parent.text, parent.linked) = (parent.text + text, parent.linked + linked);
                (parent.prose, parent.paragraphs) =
                    (parent.prose + prose, parent.paragraphs + paragraphs);
            }
        }
    }
}

impl Block {
    fn new(element: ElementRef<'_>, parent: usize) -> Self {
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
        let (by_class, by_id) = match name {
            "html" | "body" | "main" | "pre" | "h1" => Default::default(),
            _ => (
                Furniture::by_class(element.value()),
                Furniture::by_names(element.attr("id").unwrap_or_default()),
            ),
        };
        // The id of a heading or a section repeats its title, which may be "Related work".
        let is_titled =
            kind == Kind::Heading || (name == "section" && by_id != Furniture::Discussion);
        Self {
            id: element.id(),
            parent,
            end: 0,
            kind,
            is_main: name == "main" || element.attr("role") == Some("main"),
            holds: Holds { reference: kind == Kind::Code, headline: kind == Kind::Headline },
            furniture: if is_titled { by_class } else { by_class.max(by_id) },
            furniture_by_class: by_class,
            is_in_furniture: false,
            text: 0,
            linked: 0,
            prose: 0,
            paragraphs: 0,
            score: 0.0,
        }
    }

    fn own_prose(&self) -> usize {
        let is_paragraph = self.text >= SHORTEST_PARAGRAPH && 2 * self.linked < self.text;
        match self.kind {
            Kind::Code => self.text,
            Kind::Headline | Kind::Heading => 0,
            _ if is_paragraph => self.text - self.linked,
            _ => 0,
        }
    }

    pub(super) fn is_headline(&self) -> bool {
        self.kind == Kind::Headline && self.text > 0
    }

    /// An `<article>` with the page's headline and with code.
    pub(super) fn is_post(&self) -> bool {
        self.kind == Kind::Article && self.holds.headline && self.holds.reference
    }

    /// Such as "read more" or a row of tags: no prose, and two thirds of it links.
    pub(super) fn is_list_of_links(&self) -> bool {
        matches!(self.kind, Kind::Other | Kind::Article)
            && self.prose == 0
            && 3 * self.linked > 2 * self.text
            && self.holds.is_only_prose()
    }
}
