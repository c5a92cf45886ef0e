//! Cuts a query into just enough tokens to know where things may be inserted. A real parser would
//! refuse vendor extensions and undeclared prefixes.

use redial::InvalidInput;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword, a prefixed name, a number or a language tag.
    Word,
    Variable,
    Iri,
    String,
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) start: usize,
    /// How many brackets enclose it. A bracket does not count its own pair.
    pub(super) depth: usize,
}

impl Token<'_> {
    pub(super) fn is(&self, word_or_mark: &str) -> bool {
        self.text.eq_ignore_ascii_case(word_or_mark)
    }

    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(super) fn variable(&self) -> Option<&str> {
        (self.kind == Kind::Variable).then(|| &self.text[1..])
    }
}

/// Every token but comments. Strings and brackets must be closed.
pub(super) fn tokens(query: &str) -> Result<Vec<Token<'_>>, InvalidInput> {
    let problem = |at: usize, what: &str| {
        InvalidInput::new(format!(
            "line {} of the query: {what}",
            query[..at].matches('\n').count() + 1
        ))
    };
    let (mut tokens, mut open, mut start) = (Vec::new(), Vec::new(), 0);
    while let Some(first) = query[start..].chars().next() {
        let rest = &query[start..];
        let (kind, length) = match first {
            '#' => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            '"' | '\'' => (
                Some(Kind::String),
                string(rest).ok_or_else(|| problem(start, "a string is never closed"))?,
            ),
            '<' if let Some(length) = iri(rest) => (Some(Kind::Iri), length),
            '?' | '$' if rest[1..].starts_with(is_name_char) => (
                Some(Kind::Variable),
                rest[1..].find(|it| !is_name_char(it)).map_or(rest.len(), |end| end + 1),
            ),
            _ if is_name_char(first) || ":@".contains(first) => (Some(Kind::Word), word(rest)),
            _ => (Some(Kind::Mark), first.len_utf8()),
        };
        if let Some(opener) =
            [('}', '{'), (')', '('), (']', '[')].iter().find(|it| it.0 == first).map(|it| it.1)
            && open.pop().is_none_or(|(_, bracket)| bracket != opener)
        {
            return Err(problem(start, &format!("{first} closes no {opener}")));
        }
        tokens.extend(kind.map(|kind| Token {
            kind,
            text: &rest[..length],
            start,
            depth: open.len(),
        }));
        if "{([".contains(first) {
            open.push((start, first));
        }
        start += length;
    }
    open.pop()
        .map_or(Ok(tokens), |(at, bracket)| Err(problem(at, &format!("{bracket} is never closed"))))
}

pub(super) fn is_name_char(char: char) -> bool {
    char.is_ascii_alphanumeric() || char == '_' || !(char.is_ascii() || char.is_whitespace())
}

fn string(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let quote = if bytes.starts_with(&[bytes[0]; 3]) { &bytes[..3] } else { &bytes[..1] };
    let mut at = quote.len();
    loop {
        match bytes.get(at)? {
            b'\\' => at += 2,
            b'\n' if quote.len() == 1 => return None,
            _ if bytes[at..].starts_with(quote) => return Some(at + quote.len()),
            _ => at += 1,
        }
    }
}

/// `None` if this `<` is an operator.
fn iri(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|char: char| char <= ' ' || "<>\"{}|^`".contains(char))?;
    let is_comparison = text[1..].starts_with(['?', '$', '=']) || text[..end].contains("&&");
    (text[end..].starts_with('>') && !is_comparison).then_some(end + 1)
}

fn word(text: &str) -> usize {
    let (mut end, mut escaped) = (0, false);
    for (at, char) in text.char_indices() {
        match char {
            _ if std::mem::take(&mut escaped)
                || at == 0
                || is_name_char(char)
                || ":-%".contains(char) =>
            {
                end = at + char.len_utf8()
            }
            '\\' => escaped = true,
            // A dot may be inside a name, but at its end it ends the triple.
            '.' if at == end => {}
            _ => break,
        }
    }
    end
}
