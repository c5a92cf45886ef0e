//! Writes what stays within a line: words, emphasis, links, images and code.

use redial::Url;
use scraper::ElementRef;

use super::elements::{collapsed, is_space, raw_text};
use super::escape::{escape, longest_ticks};
use super::formula;
use super::prose::{Prose, Written};

impl Prose<'_> {
    /// Words, with any TeX among them as it is written.
    pub(super) fn text(&mut self, text: &str) {
        let mut written = 0;
        for found in formula::in_text(text) {
            self.words(&text[written..found.start]);
            written = found.end;
            self.tex(&text[found]);
        }
        self.words(&text[written..]);
    }

    pub(super) fn tex(&mut self, tex: &str) {
        let tex = if self.markdown { formula::defused(tex, self.in_cell) } else { collapsed(tex) };
        self.out.word(&tex).push_str(&tex);
    }

    pub(super) fn words(&mut self, text: &str) {
        // Invisible unless a line breaks there, so it is dropped.
        const SOFT_HYPHEN: char = '\u{ad}';
        if text.contains(SOFT_HYPHEN) {
            return self.words(&text.replace(SOFT_HYPHEN, ""));
        }
        for (index, word) in text.split(is_space).enumerate() {
            if index > 0 {
                self.out.space();
            }
            if word.is_empty() {
                continue;
            }
            let (starts_line, out) = (self.out.at_line_start(), self.out.word(word));
            if self.markdown {
                escape(word, starts_line, self.in_cell, out)
            } else {
                out.push_str(word)
            }
        }
    }

    pub(super) fn span(
        &mut self,
        open: &'static str,
        close: &str,
        element: ElementRef<'_>,
    ) -> Written {
        self.within(open, close.into(), |it| it.children(element))
    }

    fn within(
        &mut self,
        open: &'static str,
        close: String,
        content: impl FnOnce(&mut Self) -> Written,
    ) -> Written {
        let opened = self.markdown && self.out.open(open, close);
        content(self)?;
        if opened {
            self.out.close();
        }
        Ok(())
    }

    pub(super) fn link(
        &mut self,
        link: ElementRef<'_>,
        content: impl FnOnce(&mut Self) -> Written,
    ) -> Written {
        match link.attr("href").filter(|_| self.links).and_then(|href| self.document.absolute(href))
        {
            Some(url) => self.within("[", format!("]({})", destination(url)), content),
            None => content(self),
        }
    }

    /// Writes the `<meta>` refresh target of a nearly empty page.
    pub(super) fn redirect(&mut self, target: &Url) {
        self.words("This page redirects to ");
        let target = destination(target.clone());
        let target = if self.markdown { format!("<{target}>") } else { target };
        self.out.word(&target).push_str(&target);
    }

    pub(super) fn image(&mut self, image: ElementRef<'_>) {
        let Some(url) = self.document.source_of(image).map(destination) else {
            return self.words(image.attr("alt").unwrap_or_default());
        };
        let out = self.out.word("");
        out.push_str("![");
        escape(&collapsed(image.attr("alt").unwrap_or_default()), false, self.in_cell, out);
        out.extend(["](", &url, ")"]);
    }

    /// Markdown allows no link inside code, so a link that is the only child wraps the code
    /// instead.
    pub(super) fn code(&mut self, element: ElementRef<'_>) -> Written {
        let write = |it: &mut Self| {
            it.code_span(element);
            Ok(())
        };
        let only_child = element.first_child().filter(|child| child.next_sibling().is_none());
        self.link(only_child.and_then(ElementRef::wrap).unwrap_or(element), write)
    }

    fn code_span(&mut self, element: ElementRef<'_>) {
        let raw = raw_text(element);
        let code = if self.in_cell { collapsed(&raw).replace('|', "\\|") } else { collapsed(&raw) };
        if raw.starts_with(is_space) {
            self.out.space();
        }
        if !code.is_empty() {
            let ticks = "`".repeat(longest_ticks(&code) + 1);
            let pad = if ticks.len() > 1 { " " } else { "" };
            let out = self.out.word("");
            // Merge adjacent code spans, or their backticks would read as one longer delimiter.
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
}

/// A URL with nothing in it that would end a Markdown link or a table's cell.
fn destination(url: Url) -> String {
    let pairs = [("(", "%28"), (")", "%29"), (" ", "%20"), ("|", "%7C"), ("\\", "%5C")];
    pairs.iter().fold(String::from(url), |url, (from, to)| {
        if url.contains(from) { url.replace(from, to) } else { url }
    })
}
