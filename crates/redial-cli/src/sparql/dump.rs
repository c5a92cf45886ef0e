//! `redial dump`.

use clap::Args;
use redial_sparql::{Dump, Format, Summary};

use super::flags::{EndpointFlags, RdfFileFlags, bare};
use super::outcome::{self, Outcome};
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::retry_flags::set;
use crate::values;

const EXAMPLES: &str = "\
Examples:
  redial dump --endpoint https://example.org/sparql --out all.nq.gz --resume
  redial dump --endpoint https://example.org/sparql --graph https://example.org/books \\
      --out books.ttl";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DumpArgs {
    /// The SPARQL endpoint
    #[arg(long, value_name = "URL")]
    endpoint: String,

    /// Take this named graph, and not all; may be repeated
    #[arg(long, value_name = "IRI")]
    graph: Vec<String>,

    /// Leave out this named graph; may be repeated
    #[arg(long, value_name = "IRI")]
    skip_graph: Vec<String>,

    /// Fail, and keep the old file, if there are fewer triples
    #[arg(long, value_name = "N")]
    min_triples: Option<u64>,

    #[command(flatten)]
    file: RdfFileFlags,

    /// Leave out and count triples with an invalid IRI, instead of failing
    #[arg(long)]
    skip_invalid: bool,

    /// The most queries in progress [default: 2]
    #[arg(short, long, value_name = "N", value_parser = values::concurrency)]
    concurrency: Option<usize>,

    #[command(flatten)]
    endpoint_flags: EndpointFlags,
}

pub(crate) async fn run(args: DumpArgs) -> Result<Exit, Usage> {
    let (format, out) = (args.file.format_or(Format::NQuads)?, args.file.output()?);
    let (endpoint, client) = args.endpoint_flags.endpoint(&args.endpoint, &out)?;
    let dump = Dump::new(endpoint.skip_invalid(args.skip_invalid).build()?)
        .format(format)
        .sync(args.file.sync);
    let dump = set(dump, Dump::concurrency, args.concurrency);
    let dump = args.graph.iter().map(|iri| bare(iri)).fold(dump, Dump::graph);
    let dump = args.skip_graph.iter().map(|iri| bare(iri)).fold(dump, Dump::skip_graph);
    let dump = set(dump, Dump::min_triples, args.min_triples);

    let watched = dump.clone();
    let progress = move |_| match watched.progress() {
        Summary { expected: 0, .. } => "counting".into(),
        Summary { triples, expected, .. } => format!("{triples} of {expected} triples"),
    };
    let job = async {
        match out.path() {
            Some(path) => dump.to_file(path, args.file.resume).await,
            None => dump.to_writer(out.stream()?).await,
        }
    };
    let (summary, seconds) = match outcome::watch(&client, progress, job).await? {
        Outcome::Whole(summary, seconds) => (summary, seconds),
        Outcome::Failed(exit) => {
            outcome::offer_to_resume(&out, dump.progress().triples);
            return Ok(exit);
        }
    };

    note!(
        "{} triples in {seconds:.1} s, and the endpoint counts {}",
        summary.triples,
        summary.expected
    );
    outcome::tell(&[
        (summary.graphs, "named graphs"),
        (summary.skipped_triples, "invalid triples skipped"),
        (summary.merged_triples, "triples that the store holds twice, written once"),
        (
            summary.changed_graphs,
            "warning: graphs that changed during the dump, which has all that stayed but only some of the edits",
        ),
    ]);
    if summary.assumed_union {
        note!(
            "the default graph has all triples of the named graphs, so it was taken for their union, and those triples are written only to the named graphs"
        );
    }
    if summary.expected == 0 {
        note!("warning: the store is empty (--min-triples 1 fails, and keeps the old file)");
    } else if format != Format::NQuads && summary.graphs > 0 && args.graph.len() != 1 {
        note!("warning: this format drops the names of the graphs, which .nq keeps");
    }
    Ok(Exit::Success)
}
