//! Walks a page and writes what a reader would see, as Markdown or as text.

use scraper::{ElementRef, Node};

use super::elements::{holds_data, is_block, is_unseen, language, plain_text, raw_text};
use super::escape::longest_ticks;
use super::formula::{Formula, is_drawing};
use super::page_writer::PageWriter;
use super::{Allowance, Document, grid};
use crate::{Error, Text};

/// Bounds the recursion at the depth where browsers stop nesting. Deeper down, only text is kept.
const DEEPEST: usize = 512;

pub(super) type Written = Result<(), Error>;

#[derive(Clone, Copy)]
pub(crate) struct Style {
    pub(crate) markdown: bool,
    /// Whether links and images keep their addresses.
    pub(crate) links: bool,
    /// Whether to note where each element with an id begins.
    pub(crate) anchors: bool,
}

impl Style {
    pub(crate) const MARKDOWN: Self = Self { markdown: true, links: true, anchors: false };
    pub(crate) const TEXT: Self = Self { markdown: false, links: false, anchors: false };
}

pub(super) fn write(document: &Document, style: Style) -> Result<Text, Error> {
    let Style { markdown, links, anchors } = style;
    let (out, depth, in_item, in_cell, paid) = Default::default();
    let (allowance, anchors) = (Allowance::for_page(document.page_bytes), anchors.then(Vec::new));
    let mut prose =
        Prose { document, markdown, links, out, depth, in_item, in_cell, allowance, paid, anchors };
    for root in document.roots() {
        prose.block(2, |it| it.element(root))?;
    }
    if let Some(target) = &document.refresh_target {
        prose.redirect(target);
    }
    let mut text = prose.out.text;
    text.extend((!text.is_empty()).then_some('\n'));
    Ok(Text {
        text,
        anchors: prose.anchors.unwrap_or_default(),
        warning: None,
        left_out: document.left_out,
    })
}

pub(super) struct Prose<'a> {
    pub(super) document: &'a Document,
    pub(super) markdown: bool,
    pub(super) links: bool,
    pub(super) out: PageWriter,
    pub(super) in_cell: bool,
    in_item: bool,
    depth: usize,
    allowance: Allowance,
    /// How much of the text the allowance has been charged for.
    paid: usize,
    anchors: Option<Vec<(String, usize)>>,
}

impl Prose<'_> {
    pub(super) fn children(&mut self, parent: ElementRef<'_>) -> Written {
        for child in parent.children() {
            if let Node::Text(text) = child.value() {
                self.text(text);
            } else if let Some(element) = ElementRef::wrap(child) {
                self.element(element)?;
            }
        }
        Ok(())
    }

    fn element(&mut self, element: ElementRef<'_>) -> Written {
        self.note_anchor(element);
        let is_script = element.value().name() == "script";
        if (is_unseen(element) && !is_script) || is_drawing(element) {
            return Ok(());
        }
        match Formula::of(element) {
            Some(formula) => return self.formula(&formula),
            None if is_script => return Ok(()),
            None => {}
        }
        if self.depth > DEEPEST {
            self.words(&plain_text(element));
            return Ok(());
        }
        self.depth += 1;
        let one_line = self.out.one_line;
        match element.value().name() {
            "br" => self.out.line_break(self.markdown),
            "img" if self.links => self.image(element),
            "a" => self.link(element, |it| it.children(element))?,
            // Without a mark, 10 to the 6th would read as 106.
            "sup" if !self.markdown && element.has_children() => {
                self.words("^");
                self.children(element)?;
            }
            // Without brackets, a ruby annotation would run into its word.
            "rt" if element.has_children() => {
                self.words("(");
                self.children(element)?;
                self.words(")");
            }
            "sup" => self.span("<sup>", "</sup>", element)?,
            "sub" => self.span("<sub>", "</sub>", element)?,
            "input" if self.in_item && element.attr("type") == Some("checkbox") => {
                self.out.frame(if element.attr("checked").is_some() { "[x] " } else { "[ ] " });
            }
            "strong" | "b" => self.span("**", "**", element)?,
            "em" | "i" => self.span("*", "*", element)?,
            "del" | "s" | "strike" => self.span("~~", "~~", element)?,
            "pre" if !one_line => self.block(2, |it| it.code_block(element))?,
            "code" | "kbd" | "samp" | "tt" | "pre" if self.markdown => self.code(element)?,
            "hr" if self.markdown && !one_line => self.block(2, |it| it.rule())?,
            "blockquote" if self.markdown => {
                self.block(2, |it| it.contained("> ", "> ", element))?
            }
            "ul" | "ol" | "menu" => {
                self.block(if self.in_item { 1 } else { 2 }, |it| it.list(element))?
            }
            "table" if !one_line && holds_data(element) => self.block(2, |it| it.table(element))?,
            name @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") => {
                self.block(2, |it| it.heading(name.as_bytes()[1] - b'0', element))?;
            }
            name if is_block(name) => self.block(2, |it| it.children(element))?,
            "button" | "label" => self.block(0, |it| it.children(element))?,
            _ => self.children(element)?,
        }
        self.depth -= 1;
        self.pay()
    }

    fn note_anchor(&mut self, element: ElementRef<'_>) {
        let Some(anchors) = &mut self.anchors else { return };
        let name = element.attr("name").filter(|_| element.value().name() == "a");
        let names = element.attr("id").into_iter().chain(name);
        anchors.extend(names.map(|name| (name.to_owned(), self.out.text.len())));
    }

    fn formula(&mut self, formula: &Formula) -> Written {
        let mark = if formula.is_displayed { "$$" } else { "$" };
        let write = |it: &mut Self| {
            it.tex(&format!("{mark}{}{mark}", formula.tex));
            it.pay()
        };
        if formula.is_displayed { self.block(2, write) } else { write(self) }
    }

    fn pay(&mut self) -> Written {
        let paid = std::mem::replace(&mut self.paid, self.out.text.len());
        self.allowance.spend(self.paid.saturating_sub(paid))
    }

    fn block(&mut self, breaks: u8, content: impl FnOnce(&mut Self) -> Written) -> Written {
        self.out.breaks(breaks);
        content(self)?;
        self.out.breaks(breaks);
        Ok(())
    }

    fn code_block(&mut self, pre: ElementRef<'_>) -> Written {
        let code = raw_text(pre);
        let code = code.trim_end().trim_start_matches('\n');
        let fence =
            (self.markdown && !code.is_empty()).then(|| "`".repeat(longest_ticks(code).max(2) + 1));
        let opening =
            fence.as_ref().map(|fence| format!("{fence}{}", language(pre).unwrap_or_default()));
        for line in opening.as_deref().into_iter().chain(code.lines()).chain(fence.as_deref()) {
            self.out.frame(line);
            self.out.breaks(1);
            self.pay()?;
        }
        Ok(())
    }

    fn rule(&mut self) -> Written {
        self.out.frame("---");
        Ok(())
    }

    fn contained(&mut self, marker: &str, indent: &str, element: ElementRef<'_>) -> Written {
        if self.out.one_line {
            return self.children(element);
        }
        self.out.enter(marker.into(), indent.into());
        self.children(element)?;
        self.out.leave();
        Ok(())
    }

    fn heading(&mut self, level: u8, heading: ElementRef<'_>) -> Written {
        if !self.markdown || self.out.one_line {
            return self.children(heading);
        }
        self.out.enter("#".repeat(level.into()) + " ", String::new());
        self.out.one_line = true;
        self.children(heading)?;
        self.out.one_line = false;
        self.out.leave();
        Ok(())
    }

    fn list(&mut self, list: ElementRef<'_>) -> Written {
        let number_in =
            |element: ElementRef<'_>, name| element.attr(name)?.trim().parse::<i32>().ok();
        let reversed = list.attr("reversed").map(|_| grid::children(list, &["li"]).count() as i32);
        let mut next = number_in(list, "start").or(reversed).unwrap_or(1);
        let outer = std::mem::replace(&mut self.in_item, true);
        for child in list.children() {
            match (ElementRef::wrap(child), child.value()) {
                (Some(item), _) if item.value().name() == "li" && !is_unseen(item) => {
                    let number = number_in(item, "value").unwrap_or(next);
                    next = number.saturating_add(if reversed.is_some() { -1 } else { 1 });
                    let marker = if list.value().name() == "ol" {
                        format!("{number}. ")
                    } else {
                        "- ".into()
                    };
                    self.note_anchor(item);
                    self.block(1, |it| it.contained(&marker, &" ".repeat(marker.len()), item))?;
                }
                (Some(inner), _) if matches!(inner.value().name(), "ul" | "ol") => {
                    self.out.enter("  ".into(), "  ".into());
                    self.element(inner)?;
                    self.out.leave();
                }
                (Some(other), _) => self.element(other)?,
                (_, Node::Text(text)) => self.words(text),
                _ => {}
            }
        }
        self.in_item = outer;
        Ok(())
    }

    fn table(&mut self, table: ElementRef<'_>) -> Written {
        grid::children(table, &["caption"]).try_for_each(|caption| self.element(caption))?;
        let rows = grid::of(table, &mut self.allowance)?;
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        let (first, between, last) =
            if self.markdown { ("| ", " | ", " |") } else { ("", "\t", "") };
        for (index, row) in rows.iter().enumerate() {
            self.out.frame(first);
            (self.out.one_line, self.in_cell) = (true, true);
            // Only the header must be as wide as the table.
            for column in 0..if index == 0 { width } else { row.len() } {
                self.out.edge(if column > 0 { between } else { "" });
                row.get(column).copied().flatten().map_or(Ok(()), |cell| self.element(cell))?;
            }
            self.out.edge(last);
            (self.out.one_line, self.in_cell) = (false, false);
            self.out.breaks(1);
            if index == 0 && self.markdown {
                self.out.frame(&("|".to_owned() + &" --- |".repeat(width)));
                self.out.breaks(1);
            }
        }
        Ok(())
    }
}
