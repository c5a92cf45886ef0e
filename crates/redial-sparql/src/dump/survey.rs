//! What a store holds, by its own counts, and how it treats blank nodes.

use std::collections::{BTreeSet, HashSet};

use oxrdf::NamedNode;
use redial::InvalidInput;

use super::source::{Source, WITH_BLANKS, count_of};
use crate::answer::Unsendable;
use crate::endpoint::Fallback;
use crate::output::each_line;
use crate::selection::Pages;
use crate::{Endpoint, Error, ErrorKind, Mend};

/// The triples that are looked at to tell whether the default graph is the union of the others.
const SAMPLE: u64 = 1000;

/// The triples with blank nodes that are asked for twice, to compare their labels.
const LABEL_SAMPLE: u64 = 100;

pub(super) struct Survey {
    /// Each graph with the number of its triples, in an order that a resumed run finds again.
    pub(super) graphs: Vec<(Source, u64)>,
    /// The triples of the graphs that are left out for their invalid names.
    pub(super) skipped: u64,
    pub(super) blank_nodes: u64,
    pub(super) labels_are_stable: bool,
    /// Whether the default graph is assumed to include all the named graphs.
    pub(super) assumes_union: bool,
}

impl Survey {
    /// Surveys the `chosen` graphs, or all if none is chosen, except the `unwanted` ones.
    pub(super) async fn of(
        endpoint: &Endpoint,
        chosen: &[String],
        unwanted: &[String],
    ) -> Result<Self, Error> {
        let (mut chosen, unwanted) = (names_of(chosen)?, names_of(unwanted)?);
        let (mut graphs, skipped, assumes_union, named);
        if chosen.is_empty() {
            let tally = named_graphs(endpoint).await?;
            let default = default_graph(endpoint, tally.total()).await?;
            assumes_union = !matches!(default, (Source::Default, _));
            skipped = tally.skipped;
            let wanted = tally.iris.into_iter().filter(|(iri, _)| !unwanted.contains(iri));
            graphs = Vec::from_iter(wanted.map(|(iri, count)| (Source::Named(iri), count)));
            graphs.push(default);
            graphs.retain(|(_, count)| *count > 0);
            let filters = unwanted.iter().map(|iri| format!(" FILTER(?g != {iri})"));
            named = format!("GRAPH ?g {{ ?s ?p ?o }}{}", String::from_iter(filters));
        } else {
            chosen.retain(|iri| !unwanted.contains(iri));
            (skipped, assumes_union) = (0, false);
            graphs = chosen_graphs(endpoint, chosen).await?;
            let each: Vec<_> =
                graphs.iter().map(|(source, _)| format!("{{ {} }}", source.triples(""))).collect();
            named = each.join(" UNION ");
        }
        let everything = match graphs.last() {
            Some((Source::Named(_), _)) | None => named,
            Some((default, _)) if graphs.len() == 1 => default.own_triples().to_owned(),
            Some((default, _)) => format!("{{ {named} }} UNION {{ {} }}", default.own_triples()),
        };
        let blank_nodes = count_blank_nodes(endpoint, &everything).await?;
        let labels_are_stable = blank_nodes == 0 || keeps_labels(endpoint, &everything).await?;
        Ok(Self { graphs, skipped, blank_nodes, labels_are_stable, assumes_union })
    }
}

/// The IRIs that a variable takes, each with the number of its solutions.
#[derive(Default)]
pub(super) struct Tally {
    /// Sorted, and in angle brackets.
    pub(super) iris: Vec<(String, u64)>,
    /// How many solutions were skipped because the variable's value is not a valid IRI.
    pub(super) skipped: u64,
}

impl Tally {
    /// `what` says in a message what the variable stands for.
    pub(super) async fn of(
        endpoint: &Endpoint,
        variable: &str,
        what: &str,
        pattern: &str,
    ) -> Result<Self, Error> {
        let query = format!(
            "SELECT ?{variable} (COUNT(*) AS ?count) WHERE {{ {pattern} }} GROUP BY ?{variable}"
        );
        let (mut pages, mut tally) =
            (Pages::start(endpoint, query.parse()?).await?, Self::default());
        while let Some(rows) = pages.next().await? {
            // With nothing to group, some servers give one row that binds no variable.
            for (term, row) in rows.iter().filter_map(|row| Some((row.get(variable)?, row))) {
                let count: Option<u64> =
                    row.get("count").and_then(|count| count.value.parse().ok());
                let count = count
                    .ok_or_else(|| Error::new(ErrorKind::Broken, "the COUNT gave no number"))?;
                let why = match term.in_query() {
                    Ok(iri) if iri.starts_with('<') => {
                        tally.iris.push((iri, count));
                        continue;
                    }
                    Err(Unsendable::Invalid(why)) => why,
                    _ => "is not an IRI, so no query can ask for it".into(),
                };
                if !endpoint.reading.skip_invalid {
                    let message =
                        format!("{what} of {count} triples {why}; such triples can be skipped");
                    return Err(
                        Error::new(ErrorKind::InvalidTerm, message).mended_by(Mend::SkipInvalid)
                    );
                }
                tally.skipped = tally.skipped.saturating_add(count);
            }
        }
        tally.iris.sort();
        Ok(tally)
    }

    pub(super) fn total(&self) -> u64 {
        self.iris.iter().fold(self.skipped, |total, (_, count)| total.saturating_add(*count))
    }
}

async fn named_graphs(endpoint: &Endpoint) -> Result<Tally, Error> {
    let tally = Tally::of(endpoint, "g", "the graph name", "GRAPH ?g { ?s ?p ?o }").await;
    tally.map_err(|error| match error.kind() {
        ErrorKind::TooMuch => {
            error.and("the graphs cannot be listed, so name them").mended_by(Mend::Graph)
        }
        _ => error,
    })
}

/// Each IRI once, in angle brackets.
fn names_of(iris: &[String]) -> Result<BTreeSet<String>, InvalidInput> {
    let name = |iri: &String| match NamedNode::new(iri) {
        Ok(name) => Ok(name.to_string()),
        Err(error) => Err(InvalidInput::new(format!("the graph {iri:?} is not an IRI: {error}"))),
    };
    iris.iter().map(name).collect()
}

async fn chosen_graphs(
    endpoint: &Endpoint,
    names: BTreeSet<String>,
) -> Result<Vec<(Source, u64)>, Error> {
    if names.is_empty() {
        return Err(InvalidInput::new("every graph that is to be taken is also skipped").into());
    }
    let mut graphs = Vec::new();
    for source in names.into_iter().map(Source::Named) {
        match endpoint.count(&count_of(&source.triples("")), Fallback::None).await? {
            0 => {
                return Err(Error::new(
                    ErrorKind::Count,
                    format!("{source} has no triples; check its name"),
                ));
            }
            count => graphs.push((source, count)),
        }
    }
    Ok(graphs)
}

/// Chooses how to read the default graph, and counts it. In some stores it is separate. In others
/// it includes the named graphs, and dumping all of it would write their triples twice.
async fn default_graph(endpoint: &Endpoint, named: u64) -> Result<(Source, u64), Error> {
    let count = async |pattern: String| endpoint.count(&count_of(&pattern), Fallback::None).await;
    let all = count(Source::Default.triples("")).await?;
    if all == 0 || named == 0 {
        return Ok((Source::Default, all));
    }
    let sample = format!(
        "{{ SELECT ?s ?p ?o {{ ?s ?p ?o }} LIMIT {SAMPLE} }} FILTER NOT EXISTS {{ GRAPH ?g {{ ?s ?p ?o }} }}"
    );
    if all == named && count(sample).await? == 0 {
        return Ok((Source::DefaultAlone, 0));
    }
    let one_left_out =
        "{ SELECT ?s { GRAPH ?g { ?s ?p ?o } FILTER NOT EXISTS { ?s ?p ?o } } LIMIT 1 }";
    Ok(match count(one_left_out.into()).await? {
        0 => (Source::DefaultAlone, count(Source::DefaultAlone.triples("")).await?),
        _ => (Source::Default, all),
    })
}

async fn count_blank_nodes(endpoint: &Endpoint, everything: &str) -> Result<u64, Error> {
    let [subjects, objects] = ["?s", "?o"].map(|place| {
        format!("{{ SELECT ({place} AS ?node) {{ {everything} FILTER(isBlank({place})) }} }}")
    });
    let nodes = format!("{{ SELECT DISTINCT ?node {{ {subjects} UNION {objects} }} }}");
    endpoint.count(&count_of(&nodes), Fallback::None).await
}

/// Tests whether blank node labels are stable. Fetches a sample, then its second half with an extra
/// blank node in the template. A server that numbers them per answer gives that half other labels.
async fn keeps_labels(endpoint: &Endpoint, everything: &str) -> Result<bool, Error> {
    const MARK: &str = "<urn:redial:mark>";
    let mut endpoint = endpoint.clone();
    (endpoint.reading.labels_are_stable, endpoint.reading.skip_invalid) = (true, true);
    let lines = async |template: &str, limit: u64, offset: u64| {
        let query = format!(
            "CONSTRUCT {{ {template} }} WHERE {{ {everything} {WITH_BLANKS} }} LIMIT {limit} OFFSET {offset}"
        );
        let mut lines = HashSet::new();
        each_line(endpoint.graph(&query, Fallback::None).await?.spool, |line| {
            lines.extend(
                memchr::memmem::find(line, MARK.as_bytes()).is_none().then(|| line.to_vec()),
            );
            Ok(())
        })?;
        Ok::<_, Error>(lines)
    };
    let first = lines("?s ?p ?o", LABEL_SAMPLE, 0).await?;
    let size = (first.len() as u64).max(1);
    let second = lines(&format!("[] {MARK} 1 . ?s ?p ?o"), size.div_ceil(2), size / 2).await?;
    Ok(!second.is_empty() && second.is_subset(&first))
}
