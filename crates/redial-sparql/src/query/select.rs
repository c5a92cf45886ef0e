//! A `SELECT`, and the queries that count its rows and page through them.

use std::str::FromStr;

use redial::InvalidInput;

use super::bind::bind;
use super::outline::Outline;
use super::tokens::Token;

const RANDOM: [&str; 3] = ["RAND", "UUID", "STRUUID"];

/// A `SELECT` query. Make one with `parse`.
#[derive(Clone, Debug)]
pub struct Select {
    pub(crate) text: String,
}

impl FromStr for Select {
    type Err = InvalidInput;

    fn from_str(text: &str) -> Result<Self, InvalidInput> {
        let outline = Outline::of(text.trim_start_matches('\u{feff}'), "SELECT")?;
        Ok(Self { text: outline.text.to_owned() })
    }
}

impl Select {
    fn outline(&self) -> Result<Outline<'_>, InvalidInput> {
        Outline::of(&self.text, "SELECT")
    }

    pub(crate) fn in_graph(&self, graph: &str) -> Result<Self, InvalidInput> {
        Ok(Self { text: self.outline()?.in_graph(graph)? })
    }

    pub(crate) fn bound(&self, variable: &str, term: &str) -> Result<Self, InvalidInput> {
        Ok(Self { text: bind(&self.outline()?, variable, term)? })
    }

    /// The variables that it selects by name. Empty for `SELECT *`.
    pub(crate) fn variables(&self) -> Result<Vec<String>, InvalidInput> {
        let outline = self.outline()?;
        let projection = outline.tokens[outline.form..outline.dataset].windows(2);
        let named = projection.filter(|pair| pair[1].depth == 0 || pair[0].is("AS"));
        Ok(named.filter_map(|pair| pair[1].variable().map(str::to_owned)).collect())
    }

    pub(crate) fn paged(&self) -> Result<Paged, InvalidInput> {
        let outline = self.outline()?;
        let end = outline.tokens.len();
        let start_of = |words: &[&str]| outline.modifier(words).unwrap_or(end);
        let (values, slice) = (start_of(&["VALUES"]), start_of(&["LIMIT", "OFFSET", "VALUES"]));
        let order = start_of(&["ORDER"]).min(slice);
        let number = |word: &str| {
            let after = |at: usize| outline.tokens.get(at + 1)?.text.parse::<u64>().ok();
            let problem = || InvalidInput::new(format!("the SELECT's {word} is not a number"));
            outline.modifier(&[word]).map(|at| after(at).ok_or_else(problem)).transpose()
        };
        let count = |word: &str| {
            let projection = outline.tokens[outline.form..outline.dataset].iter();
            projection.filter(|it| it.is(word) && (word == "AS" || it.depth == 0)).count()
        };
        let mut pattern = outline.between(outline.where_clause(), order).to_owned();
        let mut values = outline.between(values, end).to_owned();
        // Virtuoso finds nothing for a subquery that ends in VALUES. With no aggregate, it may go first.
        if !values.is_empty() && count("(") == 0 && outline.pattern.1 + 1 == order {
            let group = outline.between(outline.pattern.0, order);
            pattern = format!("WHERE {{ {}\n{group}\n}}", std::mem::take(&mut values));
        }
        let is_random = |token: &Token<'_>| RANDOM.iter().any(|it| token.is(it));
        let unpageable = if outline.tokens.iter().any(is_random) {
            Some("RAND, UUID and STRUUID differ from page to page; leave them out, or add a LIMIT")
        } else {
            (count("(") > count("AS")).then_some("each expression needs a name: (... AS ?name)")
        };
        Ok(Paged {
            unpageable,
            prologue: outline.prologue().to_owned(),
            dataset: outline.between(outline.dataset, outline.where_clause()).to_owned(),
            projection: outline.between(outline.form, outline.dataset).to_owned(),
            pattern,
            order: outline.between(order, slice).to_owned(),
            values,
            limit: number("LIMIT")?,
            offset: number("OFFSET")?.unwrap_or(0),
            variables: self.variables()?,
        })
    }
}

/// A `SELECT` in pieces, to be asked as a subquery.
#[derive(Debug)]
pub(crate) struct Paged {
    prologue: String,
    /// The `FROM` and `WITH` clauses, which are not allowed in a subquery.
    dataset: String,
    projection: String,
    /// `WHERE`, `GROUP BY` and `HAVING`.
    pattern: String,
    order: String,
    values: String,
    limit: Option<u64>,
    offset: u64,
    /// What its pages are sorted by, after its own order.
    pub(crate) variables: Vec<String>,
    /// The reason, if paging would give a wrong result.
    pub(crate) unpageable: Option<&'static str>,
}

impl Paged {
    pub(crate) fn is_sliced(&self) -> bool {
        self.limit.is_some() || self.offset > 0
    }

    /// Whether its own `LIMIT` allows no more than this many rows.
    pub(crate) fn ends_at(&self, rows: u64) -> bool {
        self.limit.is_some_and(|limit| limit <= rows)
    }

    /// The query for the number of its rows.
    pub(crate) fn count(&self) -> String {
        let limit = self.limit.map(|limit| format!("LIMIT {limit} ")).unwrap_or_default();
        let offset =
            if self.offset > 0 { format!("OFFSET {}", self.offset) } else { String::new() };
        self.around(COUNT, &self.subquery(&(limit + &offset)), "")
    }

    /// The query for the number of different rows that it would have with no slice.
    pub(crate) fn count_distinct(&self) -> String {
        let distinct =
            format!("{{ SELECT DISTINCT {} {{ {} }} }}", self.columns(), self.subquery(""));
        self.around(COUNT, &distinct, "")
    }

    /// The query for some of its rows, in its own order or in none.
    pub(crate) fn unsorted(&self, rows: u64, offset: u64) -> String {
        self.around(&self.columns(), &self.subquery(&self.order), &self.slice(rows, offset))
    }

    /// The query for one page. Pages of an unordered result may overlap and leave gaps, and
    /// Virtuoso refuses a large `LIMIT` or `OFFSET` beside `ORDER BY`, so an ordered subquery is
    /// sliced from outside.
    pub(crate) fn page(&self, rows: u64, offset: u64) -> String {
        let own = if self.order.is_empty() { "ORDER BY" } else { &self.order };
        let columns = self.columns();
        self.around(
            &columns,
            &self.subquery(&format!("{own} {columns}")),
            &self.slice(rows, offset),
        )
    }

    fn columns(&self) -> String {
        match &self.variables[..] {
            [] => "*".into(),
            variables => format!("?{}", variables.join(" ?")),
        }
    }

    fn slice(&self, rows: u64, offset: u64) -> String {
        let rows = self.limit.map_or(rows, |limit| rows.min(limit.saturating_sub(offset)));
        format!(" LIMIT {rows} OFFSET {}", self.offset.saturating_add(offset))
    }

    fn subquery(&self, modifiers: &str) -> String {
        let Self { projection, pattern, values, .. } = self;
        format!("{{\n{projection}{pattern} {modifiers} {values}\n}}")
    }

    fn around(&self, projection: &str, subquery: &str, slice: &str) -> String {
        let Self { prologue, dataset, .. } = self;
        format!("{prologue}SELECT {projection} {dataset}WHERE {{ {subquery} }}{slice}")
    }
}

const COUNT: &str = "(COUNT(*) AS ?redial_count)";

/// Whether a name that a server gave can be written in a query, after a `?`.
pub(crate) fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(super::tokens::is_name_char)
}
