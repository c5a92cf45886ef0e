use std::path::PathBuf;

use clap::Args;
use http::Method;

use crate::bulk::RunFlags;
use crate::policies::PolicyFlags;
use crate::retry_flags::RetryFlags;
use crate::values;
use crate::zenrows::{Output, ZenRowsFlags};

const FETCH_EXAMPLES: &str = "\
With ZENROWS_API_KEY set, pages come through ZenRows; with --direct or no key, from the site itself.

Examples:
  redial fetch https://example.com --output markdown
  redial fetch https://example.com/article --main
  redial fetch https://example.com --js-render --screenshot --out page.png
  redial fetch --direct https://api.example.com/orders -H 'Idempotency-Key: 7' --data @order.txt
  redial fetch --input urls.csv --concurrency 20 --out-dir pages --resume";

const EXTRACT_EXAMPLES: &str = r#"Examples:
  redial extract https://example.com/product
  redial extract https://example.com --css '{"title":"h1","links":"a @href"}'
  redial extract --input urls.txt > data.jsonl"#;

#[derive(Debug, Args)]
#[command(after_help = FETCH_EXAMPLES)]
pub(crate) struct FetchArgs {
    /// The method [default: GET, or POST with --data]
    #[arg(short = 'X', long, alias = "request", value_parser = values::method)]
    pub(super) method: Option<Method>,

    /// The body: text, @FILE, or @- for stdin. It is labelled as a form unless -H says otherwise
    #[arg(short, long, value_name = "TEXT|@FILE|@-", allow_hyphen_values = true)]
    pub(super) data: Option<String>,

    /// What to turn the page into
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub(super) output: Option<Output>,

    /// Keep only the article or the documentation text; as Markdown, unless --output says otherwise
    #[arg(long, conflicts_with_all = ["raw", "screenshot"])]
    pub(super) main: bool,

    /// Keep the bytes as they were sent, with no Content-Encoding undone
    #[arg(long, conflicts_with = "output")]
    pub(super) raw: bool,

    /// Go on with the page that each Link header names as the next, on the same origin
    #[arg(long, conflicts_with_all = ["input", "data"])]
    pub(super) paginate: bool,

    /// Stop after so many pages
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "paginate")]
    pub(super) max_pages: Option<usize>,

    /// Put the response's headers in the JSON record
    #[arg(long)]
    pub(super) headers: bool,

    #[command(flatten)]
    pub(super) common: CommonArgs,

    /// Get a PNG picture of the page
    #[arg(long, conflicts_with = "output", help_heading = "ZenRows")]
    pub(super) screenshot: bool,
}

#[derive(Debug, Args)]
#[command(after_help = EXTRACT_EXAMPLES)]
pub(crate) struct ExtractArgs {
    /// A JSON object from field names to CSS selectors; end one with @name for an attribute
    #[arg(long, value_name = "JSON", group = "extractor")]
    pub(super) css: Option<String>,

    /// Use the generic parser
    #[arg(long, group = "extractor")]
    pub(super) autoparse: bool,

    /// Kinds of data to list, such as links,headings,images,tables
    #[arg(long, value_name = "LIST", group = "extractor")]
    pub(super) outputs: Option<String>,

    #[command(flatten)]
    pub(super) common: CommonArgs,

    /// Do not ask autoparse when Extract refuses the page
    #[arg(long, help_heading = "ZenRows")]
    pub(super) no_fallback: bool,
}

#[derive(Debug, Args)]
pub(super) struct CommonArgs {
    /// The page or API to call
    #[arg(required_unless_present = "input", conflicts_with_all = ["input", "out_dir", "concurrency", "grace", "column", "stop_after", "max_credits", "again", "sync"])]
    pub(super) url: Option<String>,

    /// Go straight to the site, even with a ZenRows key
    #[arg(long, display_order = 0)]
    pub(super) direct: bool,

    /// Send nothing that a site's robots.txt forbids, and keep its Crawl-delay
    #[arg(long)]
    pub(super) robots: bool,

    /// A header for the site, or @FILE with one on each line; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", display_order = 0)]
    pub(super) header: Vec<String>,

    /// Write the body to this file, which appears whole or not at all; --resume goes on after a kill
    #[arg(
        short,
        long,
        value_name = "FILE",
        group = "journal",
        conflicts_with = "input",
        display_order = 0
    )]
    pub(super) out: Option<PathBuf>,

    /// Print one JSON object with the fate, every attempt and the body
    #[arg(long, display_order = 0)]
    pub(super) json: bool,

    /// The largest body held in memory; one that goes to a file or a pipe has no limit
    #[arg(long, value_name = "SIZE", value_parser = values::size, default_value = "64MiB")]
    pub(super) max_body: usize,

    #[command(flatten)]
    pub(super) bulk: BulkFlags,

    #[command(flatten)]
    pub(super) policy: PolicyFlags,

    #[command(flatten)]
    pub(super) retry: RetryFlags,

    #[command(flatten)]
    pub(super) zenrows: ZenRowsFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Many URLs")]
pub(super) struct BulkFlags {
    /// A list of URLs, CSV or TSV, or JSON Lines; - is stdin
    #[arg(short, long, value_name = "FILE")]
    pub(super) input: Option<PathBuf>,

    /// The column or field of URLs [default: url, or the only column that holds any]
    #[arg(long, value_name = "NAME")]
    pub(super) column: Option<String>,

    /// Keep the bodies and a journal in this folder
    #[arg(long, value_name = "DIR", group = "journal")]
    pub(super) out_dir: Option<PathBuf>,

    #[command(flatten)]
    pub(super) run: RunFlags,

    /// End a ZenRows run before it could spend more than this
    #[arg(long, value_name = "N", value_parser = values::positive_count, allow_negative_numbers = true)]
    pub(super) max_credits: Option<u32>,
}
