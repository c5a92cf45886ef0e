//! Queries, and the few insertions that are made in their text.

mod bind;
pub(crate) mod blank_nodes;
mod count;
mod outline;
mod select;
#[cfg(test)]
mod tests;
mod tokens;

use std::str::FromStr;

use redial::InvalidInput;

use self::outline::Outline;
pub use self::select::Select;
pub(crate) use self::select::{Paged, is_variable_name};

/// The most variables that a `SELECT` may name, since each costs a scan of the `CONSTRUCT`.
const MOST_VARIABLES: usize = 64;

/// A `CONSTRUCT` query, which is sent as it was written. Make one with `parse`.
#[derive(Clone, Debug)]
pub struct Construct {
    pub(crate) text: String,
    /// Its `LIMIT`, if that is a number of triples.
    pub(crate) limit: Option<u64>,
}

/// A `CONSTRUCT`, cut open where its `VALUES` go.
#[derive(Debug)]
pub(crate) struct Batched {
    before: String,
    after: String,
    limit: Option<u64>,
    /// The variables of the `SELECT` that the `CONSTRUCT` uses.
    pub(crate) variables: Vec<String>,
}

impl FromStr for Construct {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let outline = Outline::of(text.trim_start_matches('\u{feff}'), "CONSTRUCT")?;
        let limit = outline
            .modifier(&["LIMIT"])
            .and_then(|at| outline.tokens.get(at + 1)?.text.parse().ok());
        Ok(Self {
            text: outline.text.to_owned(),
            limit: limit.filter(|_| count::template(&outline).is_some_and(|it| it.len() == 1)),
        })
    }
}

impl Construct {
    fn outline(&self) -> Result<Outline<'_>, InvalidInput> {
        Outline::of(&self.text, "CONSTRUCT")
    }

    pub(crate) fn in_graph(&self, graph: &str) -> Result<Self, InvalidInput> {
        Ok(Self { text: self.outline()?.in_graph(graph)?, limit: self.limit })
    }

    pub(crate) fn bound(&self, variable: &str, term: &str) -> Result<Self, InvalidInput> {
        Ok(Self { text: bind::bind(&self.outline()?, variable, term)?, limit: self.limit })
    }

    /// Extends the query to fetch the triples of its blank node objects, `depth` levels down.
    pub(crate) fn with_blank_nodes(self, depth: usize) -> Result<Self, InvalidInput> {
        match depth {
            0 => Ok(self),
            _ => Ok(Self { text: blank_nodes::follow(&self.outline()?, depth)?, limit: None }),
        }
    }

    /// Each prefix that it declares, with its colon, and the IRI that this stands for.
    pub(crate) fn prefixes(&self) -> Vec<(String, String)> {
        self.outline().map(|outline| outline.prefixes()).unwrap_or_default()
    }

    /// A `SELECT` for the number of different triples that it gives.
    pub(crate) fn count(&self) -> Result<String, InvalidInput> {
        count::query(&self.outline()?)
    }

    pub(crate) fn batched(&self, select: &Select) -> Result<Batched, InvalidInput> {
        let outline = self.outline()?;
        let selected = select.variables()?;
        if selected.is_empty() || selected.len() > MOST_VARIABLES {
            return Err(InvalidInput::new(format!(
                "the SELECT must name from 1 to {MOST_VARIABLES} variables, and not *, so that its pages can be ordered"
            )));
        }
        let variables: Vec<_> = selected
            .iter()
            .filter(|it| outline.mentions((outline.form, outline.pattern.1), it))
            .cloned()
            .collect();
        if variables.is_empty() {
            let problem = format!(
                "the CONSTRUCT uses none of the SELECT's variables (?{})",
                selected.join(", ?")
            );
            return Err(InvalidInput::new(problem));
        }

        let (open, close) = innermost_pattern(&outline, &variables);
        let (start, end) = (outline.tokens[open].end(), outline.at(close));
        let mut before = self.text[..start].to_owned();
        if outline.dataset == outline.form + 1 {
            // `CONSTRUCT WHERE` allows only triples, so write the template out before adding
            // VALUES.
            let template = format!(" {}}} ", outline.between(outline.pattern.0, outline.pattern.1));
            before.insert_str(outline.tokens[outline.form].end(), &template);
        }
        let after = match outline.tokens[open + 1].is("SELECT") {
            true => format!("{{{}}}{}", &self.text[start..end], &self.text[end..]),
            false => self.text[start..].to_owned(),
        };
        Ok(Batched { before, after, limit: self.limit, variables })
    }
}

/// Finds the braces in which to insert `VALUES`. If the pattern starts with a subquery that selects
/// these variables, they go inside it, where they limit the server's work and not only the result.
fn innermost_pattern(outline: &Outline<'_>, variables: &[String]) -> (usize, usize) {
    let subquery_in = |(open, close): (usize, usize)| {
        let is = |index: usize, text| outline.tokens.get(index).is_some_and(|token| token.is(text));
        let group =
            if is(open + 1, "{") { (open + 1, outline.closing(open + 1)) } else { (open, close) };
        let depth = outline.tokens[group.0].depth + 1;
        let inner =
            (group.0 + 1..group.1).find(|at| is(*at, "{") && outline.tokens[*at].depth == depth)?;
        let inner = (inner, outline.closing(inner));
        let projection = &outline.tokens[group.0 + 1..inner.0];
        let projects = |name: &String| {
            let mut outermost = projection.iter().filter(|token| token.depth == depth);
            outermost.any(|token| token.is("*") || token.variable() == Some(name))
                && outline.mentions(inner, name)
        };
        let is_sliced = (inner.1..group.1).any(|at| is(at, "LIMIT") || is(at, "OFFSET"));
        let fits = is(group.0 + 1, "SELECT")
            && !is(group.1 + 1, "UNION")
            && !is_sliced
            && variables.iter().all(projects);
        fits.then_some(inner)
    };
    std::iter::successors(Some(outline.pattern), |pattern| subquery_in(*pattern))
        .take(16)
        .last()
        .unwrap_or(outline.pattern)
}

impl Batched {
    /// Each row is its terms, already escaped, with spaces between.
    pub(crate) fn with_rows(&self, rows: &[String]) -> Construct {
        let Self { before, after, variables, limit } = self;
        let values = match variables.as_slice() {
            [variable] => format!("?{variable} {{ {} }}", rows.join(" ")),
            _ => format!("(?{}) {{ ({}) }}", variables.join(" ?"), rows.join(") (")),
        };
        Construct { text: format!("{before} VALUES {values} {after}"), limit: *limit }
    }
}
