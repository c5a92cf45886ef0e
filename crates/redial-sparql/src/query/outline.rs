//! Finds the clauses of a query among its tokens.

use std::collections::BTreeMap;

use redial::InvalidInput;

use super::tokens::{Kind, Token, tokens};

const LONGEST_QUERY: usize = 1 << 20;

const FORMS: [&str; 12] = [
    "CONSTRUCT",
    "SELECT",
    "ASK",
    "DESCRIBE",
    "INSERT",
    "DELETE",
    "LOAD",
    "CLEAR",
    "DROP",
    "CREATE",
    "COPY",
    "MOVE",
];

/// Each field but the first two is an index into `tokens`.
pub(super) struct Outline<'a> {
    pub(super) text: &'a str,
    pub(super) tokens: Vec<Token<'a>>,
    /// `CONSTRUCT` or `SELECT`.
    pub(super) form: usize,
    /// The first token after the template or the projection, where `FROM` belongs.
    pub(super) dataset: usize,
    /// The first token after the `FROM` clauses.
    pub(super) after_dataset: usize,
    /// The braces of the `WHERE` clause.
    pub(super) pattern: (usize, usize),
}

impl<'a> Outline<'a> {
    pub(super) fn of(text: &'a str, expected: &str) -> Result<Self, InvalidInput> {
        if text.len() > LONGEST_QUERY {
            return Err(InvalidInput::new("the query is longer than 1 MiB"));
        }
        let tokens = tokens(text)?;
        let find = |from: usize, words: &[&str]| top_level(&tokens, from, words);
        let form = match find(0, &FORMS) {
            Some(form) if tokens[form].is(expected) => form,
            Some(other) => {
                let found = tokens[other].text.to_uppercase();
                let a = if found.starts_with(['A', 'I']) { "an" } else { "a" };
                return Err(InvalidInput::new(format!(
                    "the query is {a} {found}, but must be a {expected}"
                )));
            }
            None => return Err(InvalidInput::new(format!("the query has no {expected}"))),
        };

        let has_template =
            expected == "CONSTRUCT" && tokens.get(form + 1).is_some_and(|it| it.is("{"));
        let clauses = || {
            let after_head = if has_template { find(form, &["}"])? } else { form } + 1;
            let dataset = find(after_head, &["FROM", "WITH", "WHERE", "{"])?;
            let after_dataset = find(dataset, &["WITH", "WHERE", "{"])?;
            let open = find(find(after_dataset, &["WHERE"]).unwrap_or(after_dataset), &["{"])?;
            Some((dataset, after_dataset, (open, find(open, &["}"])?)))
        };
        let (dataset, after_dataset, pattern) =
            clauses().ok_or_else(|| InvalidInput::new("the query has no WHERE { ... }"))?;
        Ok(Self { text, tokens, form, dataset, after_dataset, pattern })
    }

    /// The byte offset of a token, or the end of the last token if `index` is out of range.
    pub(super) fn at(&self, index: usize) -> usize {
        self.tokens
            .get(index)
            .map_or_else(|| self.tokens.last().map_or(0, Token::end), |it| it.start)
    }

    /// The text from one token up to another.
    pub(super) fn between(&self, from: usize, to: usize) -> &'a str {
        &self.text[self.at(from)..self.at(to)]
    }

    pub(super) fn prologue(&self) -> &'a str {
        &self.text[..self.at(self.form)]
    }

    /// The prefixes that are valid in Turtle as written. If one is declared twice, the last wins.
    pub(super) fn prefixes(&self) -> Vec<(String, String)> {
        let declared = self.tokens[..self.form].windows(3).filter_map(|tokens| {
            let [keyword, name, iri] = tokens else { return None };
            let (letters, iri) = (name.text.strip_suffix(':')?, iri.text.trim_matches(['<', '>']));
            let is_usable = keyword.is("PREFIX")
                && tokens[2].kind == Kind::Iri
                && letters.chars().next().is_none_or(|first| first.is_ascii_alphabetic())
                && letters.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
                && oxrdf::NamedNodeRef::new(iri).is_ok();
            is_usable.then(|| (name.text.to_owned(), iri.to_owned()))
        });
        declared.collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    /// The start of the `WHERE` clause. Blazegraph's `WITH { } AS %name` comes before it, and is
    /// not allowed in a subquery.
    pub(super) fn where_clause(&self) -> usize {
        self.pattern.0 - usize::from(self.tokens[self.pattern.0 - 1].is("WHERE"))
    }

    /// The first of these keywords after the `WHERE` clause.
    pub(super) fn modifier(&self, words: &[&str]) -> Option<usize> {
        top_level(&self.tokens, self.pattern.1, words)
    }

    /// The bracket that closes the one at `open`.
    pub(super) fn closing(&self, open: usize) -> usize {
        let depth = self.tokens[open].depth;
        (open + 1..self.tokens.len())
            .find(|index| self.tokens[*index].depth == depth)
            .unwrap_or(open)
    }

    pub(super) fn mentions(&self, (from, to): (usize, usize), variable: &str) -> bool {
        self.tokens[from..to].iter().any(|token| token.variable() == Some(variable))
    }

    /// The text with `FROM <graph>`.
    pub(super) fn in_graph(&self, graph: &str) -> Result<String, InvalidInput> {
        let graph = oxrdf::NamedNodeRef::new(graph).map_err(|error| {
            InvalidInput::new(format!("the graph {graph:?} is not an IRI: {error}"))
        })?;
        match &self.tokens[self.dataset..self.after_dataset] {
            [] => {
                let (before, after) = self.text.split_at(self.at(self.dataset));
                Ok(format!("{before} FROM {graph} {after}"))
            }
            [_, own] if own.text.trim_matches(['<', '>']) == graph.as_str() => {
                Ok(self.text.to_owned())
            }
            _ => Err(InvalidInput::new(
                "the query has a FROM of its own, which would add to the graph; drop one of the two",
            )),
        }
    }
}

fn top_level(tokens: &[Token<'_>], from: usize, words: &[&str]) -> Option<usize> {
    (from..tokens.len())
        .find(|index| tokens[*index].depth == 0 && words.iter().any(|word| tokens[*index].is(word)))
}
