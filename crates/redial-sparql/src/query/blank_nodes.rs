//! Follows blank nodes inside one query, since no later query can name them.

use std::collections::BTreeSet;

use redial::InvalidInput;

use super::count;
use super::outline::Outline;

/// Stands in where there is no blank node to follow. An unbound variable would match everything.
const NOTHING: &str = "<urn:redial:nothing>";

const REST: &str = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#rest>";

/// The variable that a [`Descent`] starts from.
const START: &str = "?redial_b0";

/// The variable that [`Descent::from_entry`] starts from.
pub(crate) const ENTRY: &str = "?redial_entry";

/// Selects the one level whose triple a solution gives. Level 0 is the link to the entry.
const LEVEL: &str = "?redial_level";

/// The triples of a blank node, and of those below it.
#[derive(Default)]
pub(crate) struct Descent {
    pub(crate) template: String,
    pub(crate) pattern: String,
}

impl Descent {
    /// Follows `depth` levels. Each item of an RDF list uses up a level.
    fn new(depth: usize) -> Self {
        let mut descent = Self::default();
        for level in 0..depth {
            let [node, predicate, object] =
                ["b", "p", "o"].map(|it| format!("?redial_{it}{level}"));
            descent.template += &format!("{node} {predicate} {object} .\n");
            descent.pattern += &format!("OPTIONAL {{ {node} {predicate} {object} }}\n");
            if level + 1 < depth {
                let next = only_if(&format!("isBlank({object})"), &object);
                descent.pattern += &format!("BIND({next} AS ?redial_b{})\n", level + 1);
            }
        }
        descent
    }

    /// The triples that lead from an IRI to [`ENTRY`], and those below it. A property path makes a
    /// whole RDF list one level. Virtuoso does not accept that path here.
    ///
    /// Each solution gives one triple. Otherwise a triple would come again for each one below it, and
    /// a server that sends such repeats would reach its cap early.
    pub(crate) fn from_entry(depth: usize) -> Self {
        let levels: Vec<_> = (0..=depth).map(|level| level.to_string()).collect();
        let mut template = "?s ?p ?redial_led_to .\n".to_owned();
        let mut pattern = format!(
            "VALUES {LEVEL} {{ {} }}\nBIND({} AS ?redial_led_to)\nOPTIONAL {{ ?s ?p ?redial_led_to FILTER(isIRI(?s)) }}\n",
            levels.join(" "),
            only_if(&format!("{LEVEL} = 0"), ENTRY),
        );
        let mut next = only_if(&format!("{LEVEL} > 0"), ENTRY);
        for level in 1..=depth {
            let [node, cell, predicate, given, object] =
                ["b", "c", "p", "g", "o"].map(|it| format!("?redial_{it}{level}"));
            template += &format!("{cell} {given} {object} .\n");
            pattern += &format!(
                "BIND({next} AS {node})\n\
                 OPTIONAL {{ {node} {REST}* {cell} . {cell} {predicate} {object} FILTER(isBlank({cell})) }}\n\
                 BIND(IF({LEVEL} = {level}, {predicate}, ?redial_unbound) AS {given})\n"
            );
            let goes_on =
                format!("{LEVEL} > {level} && isBlank({object}) && {predicate} != {REST}");
            next = only_if(&goes_on, &object);
        }
        Self { template, pattern }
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
        // Use a subquery, so that the query's LIMIT counts its own solutions and not the descent's.
        solutions = format!("{{ SELECT * {solutions}\n}}");
    }
    let Descent { template, pattern } = Descent::new(depth);
    Ok(format!(
        "{}CONSTRUCT {{\n{own_template}{template}}} {}WHERE {{ {solutions}\n{numbers}BIND({start} AS {START})\n{pattern}}}",
        outline.prologue(),
        outline.between(outline.dataset, outline.where_clause()),
    ))
}
