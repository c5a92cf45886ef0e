//! Decides which blocks are furniture: boilerplate such as menus, sidebars and footers. Class names
//! alone cannot decide, since a wrapper around the content may have any name.

use std::cmp::Reverse;

use super::LEAST_PROSE;
use super::names::Furniture;
use super::survey::Survey;

/// A teaser has no more prose than this, in bytes.
const LONGEST_TEASER: usize = 600;

/// With fewer teaser-like siblings than this, they may be ordinary sections.
const FEWEST_TEASERS: usize = 3;

/// How many blocks after the title to search for the lead paragraph, and its fewest bytes.
const FARTHEST_LEAD: usize = 8;
const SHORTEST_LEAD: usize = 100;

impl Survey {
    pub(super) fn find_furniture(&mut self) {
        self.weigh();
        self.find_landmarks();
        self.clear_wrappers();
        self.clear_lead();
        self.clear_widgets();
        self.mark_teasers();
        for index in 1..self.blocks.len() {
            let is_inside = self.blocks[self.blocks[index].parent].is_in_furniture;
            let block = &mut self.blocks[index];
            block.is_in_furniture = is_inside || block.names.furniture != Furniture::None;
        }
    }

    /// Sums `gross_prose`, `gross_text` and `holds` up the tree, and marks small print as
    /// furniture.
    fn weigh(&mut self) {
        for index in (0..self.blocks.len()).rev() {
            let block = &mut self.blocks[index];
            if index > 0 && block.gross_text == 0 && block.is_small_print() {
                block.names.furniture = block.names.furniture.max(Furniture::Aside);
            }
            block.gross_prose += block.own_prose();
            block.gross_text += block.text;
            let block = *block;
            if index > 0 {
                let parent = &mut self.blocks[block.parent];
                parent.holds.add(block.holds);
                parent.gross_text += block.gross_text;
                if block.names.furniture < Furniture::Discussion || block.holds.headline {
                    parent.gross_prose += block.gross_prose;
                }
            }
        }
    }

    fn find_landmarks(&mut self) {
        let furniture_around = self.worst_furniture_around();
        let (blocks, total) = (&self.blocks, self.blocks[0].gross_prose);
        let titles = (0..blocks.len()).filter(|it| blocks[*it].title_match > Some(0));
        self.title = titles.max_by_key(|it| {
            let is_free = furniture_around[*it] < Furniture::Control;
            (is_free, blocks[*it].title_match, blocks[*it].holds.headline, Reverse(*it))
        });
        let headlines = (0..blocks.len())
            .filter(|it| blocks[*it].is_headline() && blocks[*it].title_match.is_some());
        if let (None, [only]) = (self.title, &Vec::from_iter(headlines)[..]) {
            self.title = Some(*only).filter(|it| furniture_around[*it] < Furniture::Control);
        }
        // Teasers and footers have body-like names too, but little of the prose.
        let bodies = (0..blocks.len()).filter(|it| {
            let block = &blocks[*it];
            block.names.is_body
                && furniture_around[*it] < Furniture::Discussion
                && block.gross_prose >= LEAST_PROSE.max(total / 5)
        });
        self.body = bodies.max_by_key(|it| blocks[*it].gross_prose);
    }

    fn worst_furniture_around(&self) -> Vec<Furniture> {
        let mut worst = vec![Furniture::None; self.blocks.len()];
        for (index, block) in self.blocks.iter().enumerate() {
            let is_wrapper =
                block.holds.headline && 2 * block.gross_prose > self.blocks[0].gross_prose;
            let own = if is_wrapper { Furniture::None } else { block.names.furniture };
            worst[index] = worst[block.parent].max(own);
        }
        worst
    }

    /// A block is no furniture if it has most of the prose, the body, or the title with its text.
    fn clear_wrappers(&mut self) {
        let total = self.blocks[0].gross_prose;
        let has =
            |index, landmark: Option<usize>| landmark.is_some_and(|it| self.contains(index, it));
        let main = self.blocks.iter().position(|it| it.is_main && it.gross_prose >= LEAST_PROSE);
        let wrappers = self.blocks.iter().enumerate().filter(|(index, block)| {
            let may_be_wrapper =
                block.names.furniture < Furniture::Discussion || block.holds.headline;
            (may_be_wrapper && 2 * block.gross_prose > total)
                || (has(*index, self.title) && block.gross_prose >= LEAST_PROSE)
                || has(*index, self.body)
                || has(*index, main)
        });
        for index in Vec::from_iter(wrappers.map(|(index, _)| index)) {
            let block = &mut self.blocks[index];
            (block.names.furniture, block.furniture_by_class) = Default::default();
        }
    }

    /// The paragraph right after the title is its lead, even in a header or if it is called a teaser.
    fn clear_lead(&mut self) {
        let Some(title) = self.title else { return };
        let mut after = (self.blocks[title].end..self.blocks.len()).take(FARTHEST_LEAD);
        let Some(lead) = after.find(|it| self.blocks[*it].own_prose() > 0) else { return };
        let around = || self.ancestors(lead).take_while(|it| !self.contains(*it, title));
        let header = self.ancestors(lead).filter(|it| self.contains(*it, title));
        let is_lead = self.blocks[lead].wording.ends_sentence
            && self.blocks[lead].text >= SHORTEST_LEAD
            && around().all(|it| {
                let names = self.blocks[it].names;
                names.furniture == Furniture::None || names.is_lead
            });
        for index in Vec::from_iter(around().chain(header).filter(|_| is_lead)) {
            let names = &mut self.blocks[index].names;
            if names.furniture <= Furniture::Aside {
                names.furniture = Furniture::None;
            }
        }
    }

    /// Widgets are content if they are in the body or, with no body, if those outside other
    /// furniture have over a third of the prose.
    fn clear_widgets(&mut self) {
        let outermost =
            self.outermost(self.inside(0), |_, it| it.names.furniture != Furniture::None);
        let widgets = outermost.iter().map(|it| &self.blocks[*it]);
        let widgets = widgets.filter(|it| it.names.furniture == Furniture::Widget);
        let prose: usize = widgets.map(|it| it.gross_prose).sum();
        let is_built = self.body.is_none() && 3 * prose > self.blocks[0].gross_prose;
        let content = self.body.or(is_built.then_some(0)).map_or(0..0, |it| self.inside(it));
        for block in &mut self.blocks[content] {
            if block.names.furniture == Furniture::Widget {
                block.names.furniture = Furniture::None;
            }
        }
    }

    /// Marks sibling short texts with linked headings as furniture, except in the article's body.
    fn mark_teasers(&mut self) {
        let is_teaser = |index: &usize| {
            let block = &self.blocks[*index];
            block.holds.linked_heading
                && !block.is_heading()
                && (1..=LONGEST_TEASER).contains(&block.gross_prose)
                && ![self.title, self.body]
                    .into_iter()
                    .flatten()
                    .any(|it| self.contains(*index, it))
        };
        let mut teasers = Vec::new();
        for parent in 0..self.blocks.len() {
            let is_in_body = self.body.is_some_and(|body| self.contains(body, parent));
            if !is_in_body && self.children(parent).filter(is_teaser).count() >= FEWEST_TEASERS {
                teasers.extend(self.children(parent).filter(is_teaser));
            }
        }
        for index in teasers {
            let names = &mut self.blocks[index].names;
            names.furniture = names.furniture.max(Furniture::Aside);
        }
    }
}
