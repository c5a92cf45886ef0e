//! Walks a page and writes what a reader would see, as Markdown or as text.

use scraper::{ElementRef, Node};

use super::elements::{collapsed, holds_data, is_block, is_space, is_unseen, language, raw_text};
use super::escape::{escape, longest_ticks};
use super::page_writer::PageWriter;
use super::parse::{DEEPEST, too_deep};
use super::{Allowance, Document, grid, too_large};
use crate::Error;

type Written = Result<(), Error>;

pub(super) fn write(document: &Document, markdown: bool) -> Result<String, Error> {
    let allowance = Allowance(document.largest_result);
    let mut prose = Prose {
        document,
        markdown,
        out: PageWriter::default(),
        depth: 0,
        in_item: false,
        in_cell: false,
        allowance,
    };
    prose.element(document.html.root_element())?;
    let text = prose.out.text;
    Ok(if text.is_empty() { text } else { text + "\n" })
}

struct Prose<'a> {
    document: &'a Document,
    markdown: bool,
    out: PageWriter,
    depth: usize,
    in_item: bool,
    in_cell: bool,
    allowance: Allowance,
}

impl Prose<'_> {
    fn children(&mut self, parent: ElementRef<'_>) -> Written {
        for child in parent.children() {
            if let Node::Text(text) = child.value() {
                self.words(text);
            } else if let Some(element) = ElementRef::wrap(child) {
                self.element(element)?;
            }
        }
        Ok(())
    }

    fn element(&mut self, element: ElementRef<'_>) -> Written {
        if is_unseen(element) {
            return Ok(());
        }
        if self.depth > DEEPEST {
            return Err(too_deep());
        }
        self.depth += 1;
        let one_line = self.out.one_line;
        match element.value().name() {
            "br" => self.out.line_break(self.markdown),
            "img" if self.markdown => self.image(element),
            "a" if self.markdown => self.link(element)?,
            "strong" | "b" => self.span("**", "**".into(), element)?,
            "em" | "i" => self.span("*", "*".into(), element)?,
            "del" | "s" | "strike" => self.span("~~", "~~".into(), element)?,
            "pre" if !one_line => self.block(2, |it| it.code_block(element))?,
            "code" | "kbd" | "samp" | "tt" | "pre" if self.markdown => self.code(element),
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
        if self.out.text.len() > self.document.largest_result { Err(too_large()) } else { Ok(()) }
    }

    fn block(&mut self, breaks: u8, content: impl FnOnce(&mut Self) -> Written) -> Written {
        self.out.breaks(breaks);
        content(self)?;
        self.out.breaks(breaks);
        Ok(())
    }

    fn words(&mut self, text: &str) {
        for (index, word) in text.split(is_space).enumerate() {
            if index > 0 {
                self.out.space();
            }
            if word.is_empty() {
                continue;
            }
            let (starts_line, out) = (self.out.at_line_start(), self.out.word());
            if self.markdown {
                escape(word, starts_line, self.in_cell, out)
            } else {
                out.push_str(word)
            }
        }
    }

    fn span(&mut self, open: &'static str, close: String, element: ElementRef<'_>) -> Written {
        let opened = self.markdown && self.out.open(open, close);
        self.children(element)?;
        if opened {
            self.out.close();
        }
        Ok(())
    }

    fn destination(&self, link: Option<&str>) -> Option<String> {
        let url = self.document.absolute(link?)?;
        let pairs = [("(", "%28"), (")", "%29"), (" ", "%20"), ("|", "%7C"), ("\\", "%5C")];
        Some(pairs.iter().fold(String::from(url), |url, (from, to)| {
            if url.contains(from) { url.replace(from, to) } else { url }
        }))
    }

    fn link(&mut self, link: ElementRef<'_>) -> Written {
        match self.destination(link.attr("href")) {
            Some(url) => self.span("[", format!("]({url})"), link),
            None => self.children(link),
        }
    }

    fn image(&mut self, image: ElementRef<'_>) {
        let Some(url) = self
            .destination(image.attr("src"))
            .or_else(|| self.destination(image.attr("data-src")))
        else {
            return self.words(image.attr("alt").unwrap_or_default());
        };
        let out = self.out.word();
        out.push_str("![");
        escape(&collapsed(image.attr("alt").unwrap_or_default()), false, self.in_cell, out);
        out.extend(["](", &url, ")"]);
    }

    fn code(&mut self, element: ElementRef<'_>) {
        let raw = raw_text(element);
        let code = if self.in_cell { collapsed(&raw).replace('|', "\\|") } else { collapsed(&raw) };
        if raw.starts_with(is_space) {
            self.out.space();
        }
        if !code.is_empty() {
            let ticks = "`".repeat(longest_ticks(&code) + 1);
            let pad = if ticks.len() > 1 { " " } else { "" };
            let out = self.out.word();
            // Two spans that touch would be read as one with a longer fence.
            let joins = pad.is_empty()
                && out.ends_with('`')
                && !out.ends_with("``")
                && !out.ends_with("\\`");
            if joins {
                out.pop();
            } else {
                out.extend([&ticks, pad])
            }
            out.extend([&code, pad, &ticks]);
        }
        if raw.ends_with(is_space) {
            self.out.space();
        }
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
            if self.out.text.len() > self.document.largest_result {
                return Err(too_large());
            }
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
        let start = list.attr("start").and_then(|it| it.trim().parse::<u32>().ok()).unwrap_or(1);
        let mut numbers = (list.value().name() == "ol").then_some(u64::from(start)..);
        let outer = std::mem::replace(&mut self.in_item, true);
        for child in list.children() {
            match (ElementRef::wrap(child), child.value()) {
                (Some(item), _) if item.value().name() == "li" && !is_unseen(item) => {
                    let marker = numbers
                        .as_mut()
                        .and_then(Iterator::next)
                        .map_or("- ".into(), |it| format!("{it}. "));
                    self.block(1, |it| it.contained(&marker, &" ".repeat(marker.len()), item))?;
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
