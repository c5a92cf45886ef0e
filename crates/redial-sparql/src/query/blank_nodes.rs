//! Follows blank nodes inside one query, since no later query can name them.

use std::collections::BTreeSet;

use redial::InvalidInput;

use super::count;
use super::outline::Outline;

/// Stands in where there is no blank node to follow. An unbound variable would match everything.
const NOTHING: &str = "<urn:redial:nothing>";

const REST: &str = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#rest>";

/// The variable that a [`Descent`] starts from.
pub(crate) const START: &str = "?redial_b0";

/// What is said of the blank node in [`START`], and of those below it.
#[derive(Default)]
pub(crate) struct Descent {
    pub(crate) template: String,
    pub(crate) pattern: String,
}

/// How far an RDF list is followed in one level.
#[derive(Clone, Copy)]
pub(crate) enum Lists {
    ByItem,
    /// By a property path, which Virtuoso does not take here.
    Whole,
}

impl Descent {
    pub(crate) fn new(depth: usize, lists: Lists) -> Self {
        let mut descent = Self::default();
        for level in 0..depth {
            let [node, cell, predicate, object] =
                ["b", "c", "p", "o"].map(|it| format!("?redial_{it}{level}"));
            let (triple, step, goes_on) = match lists {
                Lists::ByItem => {
                    let triple = format!("{node} {predicate} {object}");
                    (triple.clone(), triple, format!("isBlank({object})"))
                }
                Lists::Whole => {
                    let triple = format!("{cell} {predicate} {object}");
                    let step = format!("{node} {REST}* {cell} . {triple} FILTER(isBlank({cell}))");
                    (triple, step, format!("isBlank({object}) && {predicate} != {REST}"))
                }
            };
            descent.template += &format!("{triple} .\n");
            descent.pattern += &format!("OPTIONAL {{ {step} }}\n");
            if level + 1 < depth {
                let next = only_if(&goes_on, &object);
                descent.pattern += &format!("BIND({next} AS ?redial_b{})\n", level + 1);
            }
        }
        descent
    }
}

fn only_if(condition: &str, node: &str) -> String {
    format!("COALESCE(IF({condition}, {node}, {NOTHING}), {NOTHING})")
}

/// The `CONSTRUCT` with a descent from each variable that its template has for an object.
pub(super) fn follow(outline: &Outline<'_>, depth: usize) -> Result<String, InvalidInput> {
    let triples = count::template(outline).ok_or_else(|| {
        InvalidInput::new("blank nodes can be followed only from a template of plain triples, with no blank nodes or lists of its own")
    })?;
    let objects: BTreeSet<_> = triples
        .iter()
        .map(|[.., object]| *object)
        .filter(|it| it.starts_with(['?', '$']))
        .collect();
    let (numbers, start) = match Vec::from_iter(objects)[..] {
        [] => return Ok(outline.text.to_owned()),
        [object] => (String::new(), only_if(&format!("isBlank({object})"), object)),
        // Each solution is repeated for each object, so that one descent serves them all.
        ref objects => {
            let numbers: Vec<_> = (0..objects.len()).map(|number| number.to_string()).collect();
            let start =
                objects.iter().enumerate().fold(NOTHING.to_owned(), |other, (number, object)| {
                    format!(
                        "IF(?redial_k = {number}, {}, {other})",
                        only_if(&format!("isBlank({object})"), object)
                    )
                });
            (format!("VALUES ?redial_k {{ {} }}\n", numbers.join(" ")), start)
        }
    };

    let own_template: String = triples.iter().map(|terms| terms.join(" ") + " .\n").collect();
    let mut solutions = outline.between(outline.pattern.0, outline.tokens.len()).to_owned();
    if outline.pattern.1 + 1 < outline.tokens.len() {
        // Its LIMIT counts its own solutions, and not those of the descent.
        solutions = format!("{{ SELECT * {solutions}\n}}");
    }
    let Descent { template, pattern } = Descent::new(depth, Lists::ByItem);
    Ok(format!(
        "{}CONSTRUCT {{\n{own_template}{template}}} {}WHERE {{ {solutions}\n{numbers}BIND({start} AS {START})\n{pattern}}}",
        outline.prologue(),
        outline.between(outline.dataset, outline.where_clause()),
    ))
}
