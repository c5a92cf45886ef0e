//! Sets a variable to a term. Tokens are replaced, so longer names and strings stay as they are.

use redial::InvalidInput;

use super::outline::Outline;

/// A clause in which a bare variable cannot simply be replaced by a term.
#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Select,
    /// Of `GROUP BY` or `ORDER BY`.
    Keys,
    Values,
}

const LIST_ENDS: [&str; 6] = ["{", "WHERE", "FROM", "HAVING", "LIMIT", "OFFSET"];

/// `term` is written as SPARQL already.
pub(super) fn bind(
    outline: &Outline<'_>,
    variable: &str,
    term: &str,
) -> Result<String, InvalidInput> {
    let tokens = &outline.tokens;
    let (mut text, mut copied) = (String::new(), 0);
    // The list that is open, and its depth.
    let mut open: Option<(List, usize)> = None;
    for (index, token) in tokens.iter().enumerate() {
        let starts = [("SELECT", List::Select), ("BY", List::Keys), ("VALUES", List::Values)];
        let ends = |depth| {
            token.depth < depth || (token.depth == depth && LIST_ENDS.iter().any(|it| token.is(it)))
        };
        open = match starts.iter().find(|(word, _)| token.is(word)) {
            Some((_, list)) => Some((*list, token.depth)),
            None => open.filter(|(_, depth)| !ends(*depth)),
        };
        if token.variable() != Some(variable) {
            continue;
        }

        let follows =
            |steps: usize, word| index.checked_sub(steps).is_some_and(|at| tokens[at].is(word));
        let (start, end, replacement) = match open {
            _ if follows(1, "AS") || matches!(open, Some((List::Values, _))) => {
                let problem = format!(
                    "the query gives ?{variable} a value of its own, so it cannot be bound"
                );
                return Err(InvalidInput::new(problem));
            }
            _ if follows(2, "BOUND") && follows(1, "(") => {
                (outline.at(index - 2), tokens[outline.closing(index - 1)].end(), "(true)".into())
            }
            Some((List::Select, depth)) if depth == token.depth => {
                (token.start, token.end(), format!("({term} AS ?{variable})"))
            }
            Some((List::Keys, depth)) if depth == token.depth => {
                (token.start, token.end(), format!("({term})"))
            }
            _ => (token.start, token.end(), format!(" {term} ")),
        };
        if let Some(before) = outline.text.get(copied..start) {
            text.extend([before, &replacement]);
            copied = end;
        }
    }
    Ok(text + &outline.text[copied..])
}
