//! `redial construct`.

use std::path::PathBuf;

use clap::Args;
use redial_sparql::oxrdf::{NamedNode, Term};
use redial_sparql::{EndpointBuilder, Format, Harvest, Summary};

use super::flags::{EndpointFlags, RdfFileFlags, bare, read_query};
use super::outcome::{self, Outcome};
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::retry_flags::set;
use crate::values;

const EXAMPLES: &str = "\
Examples:
  redial construct --endpoint https://example.org/sparql --query books.rq --out books.ttl
  redial construct --endpoint https://example.org/sparql --query describe.rq --select subjects.rq \\
      --contact you@example.org --out books.nt --resume";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ConstructArgs {
    /// The SPARQL endpoint
    #[arg(long, value_name = "URL")]
    endpoint: String,

    /// The file with the CONSTRUCT; - is stdin
    #[arg(short, long, value_name = "FILE")]
    query: PathBuf,

    /// The file with a SELECT whose rows go into the CONSTRUCT as VALUES, in batches
    #[arg(short, long, value_name = "FILE")]
    select: Option<PathBuf>,

    /// Run both queries on this named graph
    #[arg(long, value_name = "IRI")]
    graph: Option<String>,

    #[command(flatten)]
    file: RdfFileFlags,

    /// Put an IRI or a literal in place of a variable, in both queries; may be repeated
    #[arg(long, value_name = "NAME=TERM", value_parser = binding)]
    bind: Vec<(String, Term)>,

    /// Also bring what is said of blank objects, this many levels down
    #[arg(long, value_name = "DEPTH")]
    blank_nodes: Option<usize>,

    /// Fail, and keep the old file, if there are fewer triples
    #[arg(long, value_name = "N")]
    min_triples: Option<u64>,

    /// Write each triple only once
    #[arg(long, aliases = ["dedupe", "dedup"])]
    deduplicate: bool,

    /// Check each response against a COUNT
    #[arg(long)]
    verify: bool,

    /// The number of triples at which the endpoint cuts a result short; 0 if it never does
    #[arg(long, value_name = "N", conflicts_with = "verify")]
    cap: Option<u64>,

    /// Leave out and count triples and rows with an invalid IRI, instead of failing
    #[arg(long)]
    skip_invalid: bool,

    /// The most rows in a batch; one that is too much is halved [default: 100]
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "select")]
    batch_size: Option<usize>,

    /// The rows in a page of the SELECT [default: all, or else 10000]
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "select")]
    page_size: Option<usize>,

    /// The most queries in progress [default: 2]
    #[arg(short, long, value_name = "N", value_parser = values::concurrency)]
    concurrency: Option<usize>,

    #[command(flatten)]
    endpoint_flags: EndpointFlags,
}

/// A term as N-Triples writes it, a number, or a bare IRI.
fn binding(text: &str) -> Result<(String, Term), String> {
    let hint =
        "write NAME=<IRI>, NAME=\"text\", NAME=\"text\"@en or NAME=42, in quotes for the shell";
    let (name, term) = text.split_once('=').ok_or(hint)?;
    let term = term.trim();
    // Any other text with a colon is more likely a prefixed name, which would match nothing.
    let is_bare_iri =
        !term.starts_with(['<', '"']) && (term.contains("://") || term.starts_with("urn:"));
    let term = match is_bare_iri {
        true => NamedNode::new(term).map(Term::from).map_err(|error| error.to_string()),
        false => term.parse().map_err(|_| format!("that is not one term; {hint}")),
    }?;
    Ok((name.trim().trim_start_matches(['?', '$']).to_owned(), term))
}

impl ConstructArgs {
    fn harvest(&self, endpoint: EndpointBuilder) -> Result<Harvest, Usage> {
        let endpoint = set(endpoint, EndpointBuilder::cap, self.cap);
        let endpoint = endpoint.verify(self.verify).skip_invalid(self.skip_invalid).build()?;
        let mut harvest = Harvest::new(endpoint, read_query("--query", &self.query)?);
        let select = self.select.as_ref().map(|path| read_query("--select", path)).transpose()?;
        harvest = set(harvest, Harvest::select, select);
        harvest = set(harvest, Harvest::graph, self.graph.as_deref().map(bare));
        harvest = set(harvest, Harvest::blank_nodes, self.blank_nodes);
        harvest = set(harvest, Harvest::min_triples, self.min_triples);
        harvest = set(harvest, Harvest::batch_size, self.batch_size);
        harvest = set(harvest, Harvest::page_size, self.page_size);
        harvest = set(harvest, Harvest::concurrency, self.concurrency);
        harvest = self
            .bind
            .iter()
            .fold(harvest, |harvest, (name, term)| harvest.bind(name, term.clone()));

        let format = self.file.format_or(Format::NTriples)?;
        if format == Format::NQuads && self.graph.is_none() {
            note!(
                "warning: with no --graph these N-Quads name no graph; redial dump keeps the names"
            );
        }
        Ok(harvest.deduplicate(self.deduplicate).sync(self.file.sync).format(format))
    }
}

pub(crate) async fn run(args: ConstructArgs) -> Result<Exit, Usage> {
    let out = args.file.output()?;
    let (endpoint, client) = args.endpoint_flags.endpoint(&args.endpoint, &out)?;
    let harvest = args.harvest(endpoint)?;
    let watched = harvest.clone();
    let progress = move |seconds: f64| {
        let Summary { triples, responses, .. } = watched.progress();
        format!("{triples} triples from {responses} responses, {:.0}/s", triples as f64 / seconds)
    };
    let job = async {
        match out.path() {
            Some(path) => harvest.to_file(path, args.file.resume).await,
            None => harvest.to_writer(out.stream()?).await,
        }
    };
    match outcome::watch(&client, progress, job).await? {
        Outcome::Whole(summary, seconds) => Ok(summarise(&summary, seconds)),
        Outcome::Failed(exit) => {
            let Summary { triples, .. } = harvest.progress();
            outcome::offer_to_resume(&out, triples);
            if out.path().is_none() && triples > 0 {
                note!("the {triples} triples that were written are not all");
            }
            Ok(exit)
        }
    }
}

fn summarise(summary: &Summary, seconds: f64) -> Exit {
    note!("{} triples in {seconds:.1} s: responses {}", summary.triples, summary.responses);
    outcome::tell(&[
        (summary.rows, "rows of the SELECT"),
        (summary.splits, "batches that were too much, and were halved"),
        (summary.rounded, outcome::ROUNDED),
        (summary.skipped_triples, "invalid triples skipped"),
        (summary.skipped_rows - summary.blank_rows, "invalid rows skipped"),
        (
            summary.blank_rows,
            "warning: rows with a blank node, which were left out with their triples (redial dump takes them)",
        ),
        (
            summary.empty_blank_nodes,
            "warning: blank nodes left empty (--blank-nodes DEPTH brings what is said of them)",
        ),
        (
            summary.inexact_rows,
            "warning: rows with a floating-point number, which the endpoint may not find again (select their subjects)",
        ),
        (
            summary.unproven,
            "warning: responses with no marked end, or of a round size that could not be counted, in which a cut could go unseen (--verify checks them)",
        ),
    ]);
    if summary.triples == 0 {
        note!(
            "warning: the result is empty, so check the query and the graph (--min-triples 1 fails, and keeps the old file)"
        );
    }
    Exit::Success
}
