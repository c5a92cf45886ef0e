//! `redial send`.

mod dry_run;
mod spend;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use redial::{CancellationToken, Client, Fate, Url};
use redial_bulk::Input;
use redial_bulk::send::{Reply, Request, Requests, Sender};
use redial_journal::Journal;
use tempfile::NamedTempFile;

use self::spend::SpendFlags;
use crate::bulk::{self, Counted, Counts, Jobs, Results, Rows, RunFlags};
use crate::console::note;
use crate::exit::{Exit, Usage, advice_on_reset};
use crate::policies::PolicyFlags;
use crate::retry_flags::RetryFlags;
use crate::values;

const EXAMPLES: &str = r#"Each line of the input is one request, of which only url is needed:
  {"custom_id":"a","method":"POST","url":"/v1/chat/completions","headers":{},"body":{"model":"m"}}

Examples:
  redial send --input batch.jsonl --dry-run --base-url https://api.openai.com
  redial send --input batch.jsonl --base-url https://api.openai.com -H @key.txt \
      -c 50 --out results.jsonl --resume"#;

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct SendArgs {
    /// JSON Lines, with one request on each; - is stdin
    #[arg(short, long, value_name = "FILE")]
    input: PathBuf,

    /// Put this before each url that is only a path, and send -H to no other origin
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,

    /// A header for each request, or @FILE with one on each line; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// Write the results to this file, and keep a journal beside it for --resume
    #[arg(short, long, value_name = "FILE", group = "journal")]
    out: Option<PathBuf>,

    /// Check every row, estimate the tokens, cost and time, and send nothing; --out is not looked at
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    spend: SpendFlags,

    /// The largest answer
    #[arg(long, value_name = "SIZE", value_parser = values::size, default_value = "64MiB")]
    max_body: usize,

    #[command(flatten)]
    policy: PolicyFlags,

    #[command(flatten)]
    retry: RetryFlags,
}

pub(crate) async fn run(args: SendArgs) -> Result<Exit, Usage> {
    let base = args.base_url.as_deref().map(redial::parse_url).transpose();
    let base = base.map_err(|error| Usage::new(format!("--base-url: {error}")))?;
    let (headers, policies) =
        (values::headers(&args.header)?, args.policy.load(None, &args.retry)?);
    let out = args.out.as_deref().filter(|path| *path != Path::new("-") && !args.dry_run);
    let is_checked = args.run.is_wary_of_edits() && out.is_some_and(has_journal);
    let reading = Usage::io(format!("read --input {}", args.input.display()));
    let rows = read(&args.input, base.as_ref(), is_checked).await.map_err(reading)?;
    if args.dry_run {
        let client = Client::builder().policies(policies).build()?;
        return Ok(dry_run::run(client, rows.input, args.spend.price).await);
    }

    let wind_down = CancellationToken::new();
    let client = args.retry.engine()?.policies(policies).body_limit(args.max_body);
    let client = client.concurrency(args.run.concurrency()).wind_down_on(wind_down.clone());
    let client = client.on_retry(|retry| bulk::note_retry(retry.origin, retry)).build()?;
    let results = match out {
        Some(path) => Results::File {
            file: args.run.open_out(path, &jobs(base.as_ref()))?,
            is_finite: is_checked || args.input.is_file(),
        },
        None => Results::Stdout,
    };
    let headers = values::renewable_headers(headers, &args.header);
    let sender =
        Sender::new(client).renewable_headers(headers, base).counting_in(args.spend.spend());
    let rows = rows.counted(&args.input, |file| Some(Requests::new(file, None).ok()?.count_rows()));
    args.run.run(sender, rows, results, wind_down).await
}

fn has_journal(out: &Path) -> bool {
    let out = out.canonicalize().unwrap_or(out.into());
    Journal::has_entries_at(&out.with_added_extension("journal"))
}

/// An input that `is_checked` is read twice, and a pipe is first copied to a file for that.
async fn read(path: &Path, base: Option<&Url>, is_checked: bool) -> io::Result<Rows<Request>> {
    let rows_of = async |source: Box<dyn Read + Send>| {
        let base = base.cloned();
        Input::read_large(|| Requests::new(source, base)).await
    };
    if !is_checked {
        return rows_of(bulk::source(path)?).await.map(Rows::from);
    }
    let [input, copy] =
        if path.is_file() { [File::open(path)?, File::open(path)?] } else { spool(path)? };
    let input = rows_of(Box::new(input)).await?;
    Ok(Rows { copy: Some(rows_of(Box::new(copy)).await?), ..input.into() })
}

/// Copies a pipe to a temporary file, and returns two readers of it. The file is unlinked before it
/// is written, so that a signal cannot leave the data behind.
fn spool(pipe: &Path) -> io::Result<[File; 2]> {
    let named = NamedTempFile::new()?;
    let readers = [named.reopen()?, named.reopen()?];
    let mut nameless = named.into_file();
    note!("reading all of --input first, to compare it with the journal");
    io::copy(&mut bulk::source(pipe)?, &mut nameless)?;
    Ok(readers)
}

/// The job's names. Journals hash the first, so it must not change. Keys are left out, so that they
/// may be renewed between runs.
fn jobs(base: Option<&Url>) -> Jobs {
    let base = base.map(|it| it.origin().ascii_serialization() + it.path().trim_end_matches('/'));
    let name = format!("send {}", base.unwrap_or_default());
    // A row's /v1 is not doubled, so a base with /v1 and one without are the same job.
    let alike = name.strip_suffix("/v1").map_or_else(|| format!("{name}/v1"), str::to_owned);
    Jobs { names: vec![name, alike], differ_in: "the earlier run had another --base-url" }
}

impl Counted for Reply {
    fn counts(&self) -> Counts<'_> {
        let report = self.report();
        Counts {
            ok: self.is_ok(),
            fate: report.map_or(Fate::NotSent, |it| it.fate()),
            attempts: self.attempts(),
            credits: None,
            usage: self.usage(),
            is_at_max_tokens: self.is_at_max_tokens(),
            is_unbounded: self.estimate().is_some_and(|it| it.most_output_tokens.is_none()),
            advice: report.and_then(advice_on_reset).map(|advice| self.in_servers_words() + advice),
            exit: if self.is_ok() {
                Exit::Success
            } else {
                report.map_or(Exit::NotServed, Exit::of_failure)
            },
        }
    }
}
