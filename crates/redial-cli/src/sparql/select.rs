//! `redial select`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use redial_sparql::{Selection, Summary, TableFormat};

use super::flags::{EndpointFlags, Output, bare, read_query, unknown_extension};
use super::outcome::{self, Outcome};
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::retry_flags::set;

const EXAMPLES: &str = "\
Examples:
  redial select --endpoint https://example.org/sparql --query titles.rq --out titles.csv";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct SelectArgs {
    /// The SPARQL endpoint
    #[arg(long, value_name = "URL")]
    endpoint: String,

    /// The file with the SELECT; - is stdin
    #[arg(short, long, value_name = "FILE")]
    query: PathBuf,

    /// Run the query on this named graph
    #[arg(long, value_name = "IRI")]
    graph: Option<String>,

    /// Write to this file, which appears only when it is complete
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// What to write [default: by the extension of --out, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<FormatFlag>,

    #[command(flatten)]
    endpoint_flags: EndpointFlags,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FormatFlag {
    Csv,
    Tsv,
    Jsonl,
}

impl SelectArgs {
    fn format(&self) -> Result<TableFormat, Usage> {
        match (self.format, self.out.as_deref().filter(|path| path.extension().is_some())) {
            (_, Some(path)) if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz")) => {
                Err(Usage::new("select does not compress; leave --out off, and pipe it to gzip"))
            }
            (Some(FormatFlag::Csv), _) | (None, None) => Ok(TableFormat::Csv),
            (Some(FormatFlag::Tsv), _) => Ok(TableFormat::Tsv),
            (Some(FormatFlag::Jsonl), _) => Ok(TableFormat::JsonLines),
            (None, Some(path)) => TableFormat::of_path(path)
                .ok_or_else(|| unknown_extension(path, ".csv, .tsv and .jsonl")),
        }
    }
}

pub(crate) async fn run(args: SelectArgs) -> Result<Exit, Usage> {
    let out = Output::of(args.out.as_deref())?;
    let (endpoint, client) = args.endpoint_flags.endpoint(&args.endpoint, &out)?;
    let selection = Selection::new(endpoint.build()?, read_query("--query", &args.query)?)
        .format(args.format()?);
    let selection = set(selection, Selection::graph, args.graph.as_deref().map(bare));

    let watched = selection.clone();
    let progress = move |_| match watched.progress() {
        Summary { expected: 0, .. } => "asking".into(),
        Summary { rows, expected, .. } => format!("{rows} of {expected} rows"),
    };
    let job = async {
        match out.path() {
            Some(path) => selection.to_file(path).await,
            None => selection.to_writer(out.stream()?).await,
        }
    };
    let (summary, seconds) = match outcome::watch(&client, progress, job).await? {
        Outcome::Whole(summary, seconds) => (summary, seconds),
        Outcome::Failed(exit) => return Ok(exit),
    };

    note!("{} rows in {seconds:.1} s: responses {}", summary.rows, summary.responses);
    outcome::tell(&[
        (summary.rounded, outcome::ROUNDED),
        (
            summary.blank_rows,
            "warning: rows with a blank node, whose label some servers change from page to page",
        ),
    ]);
    if summary.rows == 0 && args.graph.is_some() {
        note!("warning: there are no rows; check that the endpoint has this --graph");
    }
    if summary.unproven > 0 {
        note!(
            "warning: the endpoint could not count the rows, so a cap of an unusual size would go unseen"
        );
    }
    Ok(Exit::Success)
}
