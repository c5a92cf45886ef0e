//! Turns a `CONSTRUCT` into a count of the triples that it should give.

use redial::InvalidInput;

use super::outline::Outline;
use super::tokens::{Kind, Token};

/// Each pattern of the template repeats the `WHERE` clause in the count.
const MOST_PATTERNS: usize = 64;

const RDF_TYPE: &str = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>";

/// The template's triples, unless it has blank nodes or lists.
pub(super) fn template<'a>(outline: &Outline<'a>) -> Option<Vec<[&'a str; 3]>> {
    let after_form = outline.form + 1;
    let (open, close) = if outline.dataset == after_form {
        outline.pattern
    } else {
        (after_form, outline.closing(after_form))
    };
    patterns(outline, outline.tokens.get(open + 1..close)?)
}

pub(super) fn query(outline: &Outline<'_>) -> Result<String, InvalidInput> {
    let patterns = template(outline).filter(|it| (1..=MOST_PATTERNS).contains(&it.len()));
    let patterns = patterns.ok_or_else(|| {
        InvalidInput::new("the triples cannot be counted: the template must have from 1 to 64 plain triples, with no blank nodes or lists")
    })?;

    let solutions = outline.between(outline.where_clause(), outline.tokens.len());
    let branches = patterns.iter().map(|[subject, predicate, object]| {
        format!("{{ SELECT ({subject} AS ?redial_s) ({predicate} AS ?redial_p) ({object} AS ?redial_o) {solutions}\n}}")
    });
    Ok(format!(
        "{}SELECT (COUNT(*) AS ?count) {}WHERE {{ SELECT DISTINCT ?redial_s ?redial_p ?redial_o WHERE {{\n{}\n\
        FILTER(BOUND(?redial_s) && BOUND(?redial_p) && BOUND(?redial_o) && !isLiteral(?redial_s) && isIRI(?redial_p)) }} }}",
        outline.prologue(),
        outline.between(outline.dataset, outline.where_clause()),
        branches.collect::<Vec<_>>().join(" UNION "),
    ))
}

/// The triples that these tokens spell, with `;` and `,` written out.
fn patterns<'a>(outline: &Outline<'a>, mut tokens: &[Token<'a>]) -> Option<Vec<[&'a str; 3]>> {
    let (mut patterns, mut terms) = (Vec::new(), Vec::new());
    while let [first, rest @ ..] = tokens {
        let length = match (first.kind, first.text, rest) {
            (Kind::Mark, "." | ";" | ",", _) => {
                terms.truncate(".;,".find(first.text)?);
                tokens = rest;
                continue;
            }
            (Kind::Mark, "-" | "+", [_, ..]) => 2,
            (Kind::Mark, ..) => return None,
            (Kind::Word, label, _) if label.starts_with("_:") => return None,
            (Kind::String, _, [tag, ..]) if tag.text.starts_with('@') => 2,
            (Kind::String, _, [mark, _, _, ..]) if mark.is("^") => 4,
            _ => 1,
        };
        let term = &outline.text[first.start..tokens[length - 1].end()];
        terms.push(if term == "a" { RDF_TYPE } else { term });
        match terms[..] {
            [subject, predicate, object] => patterns.push([subject, predicate, object]),
            [_, _, _, _] => return None,
            _ => {}
        }
        tokens = &tokens[length..];
    }
    Some(patterns)
}
