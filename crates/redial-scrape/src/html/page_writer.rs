//! Lays words out in lines. Breaks, markers and emphasis wait for the first word that needs them,
//! so an empty element leaves nothing behind.

/// A list item, a quote or a heading.
struct Container {
    /// What starts its first line, until that is written.
    marker: Option<String>,
    indent: String,
}

/// Emphasis or a link. It is closed at the end of a line and opened again on the next.
struct Span {
    open: &'static str,
    close: String,
    written: bool,
}

#[derive(Default)]
pub(super) struct PageWriter {
    pub(super) text: String,
    /// Inside a heading or a table's cell, where a break can only be a space.
    pub(super) one_line: bool,
    containers: Vec<Container>,
    spans: Vec<Span>,
    breaks: u8,
    space: bool,
    /// The line ends with a break that the page asked for.
    hard_break: bool,
    /// The last emphasis closed: its marker, the offset after it, and whether its text ended in
    /// punctuation.
    closed: Option<(&'static str, usize, bool)>,
}

impl PageWriter {
    pub(super) fn space(&mut self) {
        self.space = true;
    }

    /// 1 starts a new line, and 2 leaves an empty one between.
    pub(super) fn breaks(&mut self, count: u8) {
        self.space = true;
        if !self.one_line {
            self.breaks = self.breaks.max(count);
        }
    }

    /// A `<br>`. Two in a row end the paragraph.
    pub(super) fn line_break(&mut self, marked: bool) {
        self.hard_break = marked && self.breaks == 0 && !self.one_line;
        self.breaks((self.breaks + 1).min(2));
    }

    pub(super) fn at_line_start(&self) -> bool {
        self.breaks > 0 || self.text.is_empty()
    }

    pub(super) fn enter(&mut self, marker: String, indent: String) {
        self.containers.push(Container { marker: Some(marker), indent });
    }

    pub(super) fn leave(&mut self) {
        self.containers.pop();
    }

    /// Returns false, and opens nothing, inside a span of the same kind.
    pub(super) fn open(&mut self, open: &'static str, close: String) -> bool {
        let is_new = self.spans.iter().all(|span| span.open != open);
        self.spans.extend(is_new.then_some(Span { open, close, written: false }));
        is_new
    }

    pub(super) fn close(&mut self) {
        if let Some(span) = self.spans.pop().filter(|span| span.written) {
            let after_mark = self.text.ends_with(|last: char| !last.is_alphanumeric());
            self.text.push_str(&span.close);
            if span.open == span.close {
                self.closed = Some((span.open, self.text.len(), after_mark));
            }
        }
    }

    /// Writes whatever must come before a word, and returns the text to add it to.
    pub(super) fn word(&mut self, word: &str) -> &mut String {
        self.bare();
        if let Some((mark, _, after_mark)) =
            self.closed.filter(|(_, end, _)| *end == self.text.len())
        {
            // Markdown does not close emphasis in `**a****b**` or `**a:**b`, so merge or add a
            // space.
            match self.spans.iter_mut().find(|span| !span.written) {
                Some(span) if span.open == mark => {
                    self.text.truncate(self.text.len() - mark.len());
                    (span.written, self.closed) = (true, None);
                }
                None if after_mark && word.starts_with(char::is_alphanumeric) => {
                    self.text.push(' ')
                }
                _ => {}
            }
        }
        for span in self.spans.iter_mut().filter(|span| !span.written) {
            if span.open == "[" && self.text.ends_with('!') {
                self.text.insert(self.text.len() - 1, '\\');
            }
            self.text.push_str(span.open);
            span.written = true;
        }
        &mut self.text
    }

    /// Writes markup that must be outside any span, such as a code fence or a cell's border.
    pub(super) fn frame(&mut self, text: &str) {
        self.close_spans();
        self.bare();
        self.text.push_str(text);
    }

    /// Like [`frame`](Self::frame), with no space before it.
    pub(super) fn edge(&mut self, text: &str) {
        self.space = false;
        self.frame(text);
    }

    fn bare(&mut self) {
        if self.at_line_start() {
            self.start_line();
        } else if self.space && !self.text.ends_with([' ', '\t', '\n']) {
            self.text.push(' ');
        }
        (self.breaks, self.space, self.hard_break) = (0, false, false);
    }

    fn close_spans(&mut self) {
        for span in self.spans.iter_mut().rev().filter(|span| span.written) {
            self.text.push_str(&span.close);
            span.written = false;
        }
    }

    fn start_line(&mut self) {
        self.close_spans();
        if !self.text.is_empty() {
            self.text.push_str(if self.hard_break && self.breaks == 1 { "  \n" } else { "\n" });
            if self.breaks > 1 {
                let begun = self.containers.iter().filter(|it| it.marker.is_none());
                self.text
                    .push_str(begun.map(|it| it.indent.as_str()).collect::<String>().trim_end());
                self.text.push('\n');
            }
        }
        for Container { marker, indent } in &mut self.containers {
            self.text.push_str(marker.take().as_ref().unwrap_or(indent));
        }
    }
}
