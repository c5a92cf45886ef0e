//! The flags, and the harvest that they describe.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::{Args, ValueEnum};
use encoding_rs_io::DecodeReaderBytes;
use redial::{Client, InvalidInput};
use redial_sparql::{Endpoint, EndpointBuilder, Format, Harvest};

use crate::exit::Usage;
use crate::out_file::Destination;
use crate::retry_flags::{RetryFlags, set};
use crate::values;

const EXAMPLES: &str = "\
Examples:
  redial construct --endpoint https://example.org/sparql --query books.rq --out books.ttl
  redial construct --endpoint https://example.org/sparql --query describe.rq --select books.rq \\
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

    /// The most rows in a batch; one that is too much is halved [default: 100]
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "select")]
    batch_size: Option<usize>,

    /// The rows in a page of the SELECT [default: 10000]
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "select")]
    page_size: Option<usize>,

    /// The most queries in progress [default: 2]
    #[arg(short, long, value_name = "N", value_parser = values::concurrency)]
    concurrency: Option<usize>,

    /// Write to this file, which appears only when it is complete
    #[arg(short, long, value_name = "FILE")]
    pub(super) out: Option<PathBuf>,

    /// Go on from the checkpoint beside --out
    #[arg(long, requires = "out")]
    pub(super) resume: bool,

    /// Wait for the disk after each response, so that --resume is safe after a loss of power too
    #[arg(long, requires = "out")]
    sync: bool,

    /// What to write [default: by the extension of --out, else nt]
    #[arg(long, ignore_case = true)]
    format: Option<FormatFlag>,

    /// Write each triple only once
    #[arg(long, aliases = ["dedupe", "dedup"])]
    deduplicate: bool,

    #[command(flatten)]
    endpoint_flags: EndpointFlags,

    #[command(flatten)]
    pub(super) retry: RetryFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "The endpoint")]
struct EndpointFlags {
    /// An e-mail address or a URL for the User-Agent; Wikidata requires one
    #[arg(long, value_name = "TEXT")]
    contact: Option<String>,

    /// Ask by GET, and not by POST
    #[arg(long)]
    get: bool,

    /// A header, or @FILE with one on each line; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// Basic credentials
    #[arg(short, long, value_name = "USER:PASSWORD", conflicts_with = "bearer")]
    user: Option<String>,

    /// A bearer token
    #[arg(long, value_name = "TOKEN")]
    bearer: Option<String>,

    /// Check each response against a COUNT
    #[arg(long)]
    verify: bool,

    /// The number of triples at which it cuts a result short; 0 if it never does
    #[arg(long, value_name = "N", conflicts_with = "verify")]
    cap: Option<u64>,

    /// Leave out and count triples and rows with an invalid IRI, instead of failing
    #[arg(long)]
    skip_invalid: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FormatFlag {
    #[value(aliases = ["ntriples", "n-triples"])]
    Nt,
    #[value(alias = "turtle")]
    Ttl,
    #[value(aliases = ["nquads", "n-quads"])]
    Nq,
}

impl ConstructArgs {
    pub(super) fn harvest(
        &self,
        client: &Client,
        out: Option<&Destination>,
    ) -> Result<Harvest, Usage> {
        let folder = if let Some(Destination::File(path)) = out { path.parent() } else { None };
        let endpoint =
            self.endpoint_flags.add_to(Endpoint::builder(&self.endpoint).client(client.clone()))?;
        let endpoint = set(endpoint, EndpointBuilder::spool_folder, folder).build()?;

        let mut harvest = Harvest::new(endpoint, read("--query", &self.query)?);
        harvest = set(
            harvest,
            Harvest::select,
            self.select.as_ref().map(|it| read("--select", it)).transpose()?,
        );
        harvest = set(
            harvest,
            Harvest::graph,
            self.graph.as_deref().map(|it| it.trim_matches(['<', '>'])),
        );
        harvest = set(harvest, Harvest::batch_size, self.batch_size);
        harvest = set(harvest, Harvest::page_size, self.page_size);
        harvest = set(harvest, Harvest::concurrency, self.concurrency);
        Ok(harvest.deduplicate(self.deduplicate).sync(self.sync).format(self.format()?))
    }

    fn format(&self) -> Result<Format, Usage> {
        match (self.format, self.out.as_deref().filter(|path| path.extension().is_some())) {
            (Some(FormatFlag::Nt), _) | (None, None) => Ok(Format::NTriples),
            (Some(FormatFlag::Ttl), _) => Ok(Format::Turtle),
            (Some(FormatFlag::Nq), _) => Ok(Format::NQuads),
            (None, Some(path)) => Format::of_path(path).ok_or_else(|| {
                Usage::new(format!(
                    "{} ends in none of .nt, .ttl and .nq; rename it, or add --format",
                    path.display()
                ))
            }),
        }
    }
}

impl EndpointFlags {
    fn add_to(&self, mut endpoint: EndpointBuilder) -> Result<EndpointBuilder, Usage> {
        if let Some(credentials) = &self.user {
            let (user, password) = credentials
                .split_once(':')
                .ok_or_else(|| Usage::new("write --user USER:PASSWORD"))?;
            endpoint = endpoint.basic_auth(user, password);
        }
        endpoint =
            set(endpoint, EndpointBuilder::bearer_auth, self.bearer.as_deref().map(str::trim));
        endpoint = set(endpoint, EndpointBuilder::contact, self.contact.as_deref());
        endpoint =
            set(endpoint, EndpointBuilder::cap, self.cap).headers(values::headers(&self.header)?);
        Ok(endpoint.by_get(self.get).verify(self.verify).skip_invalid(self.skip_invalid))
    }
}

fn read<Q: FromStr<Err = InvalidInput>>(flag: &str, path: &Path) -> Result<Q, Usage> {
    let mut text = String::new();
    let mut read = |source: &mut dyn Read| {
        DecodeReaderBytes::new(source).take(2 << 20).read_to_string(&mut text)
    };
    let result = if path == Path::new("-") {
        read(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    };
    result.map_err(Usage::io(format!("read {flag} {}", path.display())))?;
    text.parse().map_err(|error| Usage::new(format!("{flag} {}: {error}", path.display())))
}
