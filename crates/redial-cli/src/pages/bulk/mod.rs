//! A run with many URLs.

mod credits;
mod job;

use std::io;
use std::path::Path;

use redial::CancellationToken;
use redial_bulk::{Folder, Input, Urls};

use self::credits::Credits;
use self::job::Pages;
use super::args::CommonArgs;
use super::call::Caller;
use super::data::Data;
use crate::bulk::{self, Jobs, Results, Rows};
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::values;

pub(super) async fn run(
    caller: Caller,
    data: Option<&Data>,
    args: &CommonArgs,
    wind_down: CancellationToken,
) -> Result<Exit, Usage> {
    let flags = &args.bulk;
    let credits = flags.max_credits.map(|most| Credits::new(most.into(), &caller)).transpose()?;
    let path = flags.input.as_deref().unwrap_or(Path::new("-"));
    let input = read(path, flags.column.clone()).await;
    let input = input.map_err(Usage::io(format!("read --input {}", path.display())))?;
    let open = |path| {
        let names = match data {
            Some(data) => data.names()?.iter().map(|it| describe(&caller, Some(it))).collect(),
            None => vec![describe(&caller, None)],
        };
        let differ_in = "the earlier run had another method, --data, --output, parameter or route";
        flags.run.open("--out-dir", path, &Jobs { names, differ_in }, Folder::open)
    };
    let results =
        flags.out_dir.as_deref().map(open).transpose()?.map_or(Results::Stdout, Results::Folder);
    let tells_sites_apart = caller.scraper.is_direct() || flags.run.stop_after.is_some();
    let headers = values::renewable_headers(caller.job.headers.clone(), &args.header);
    let pages = Pages { caller, headers, credits, tells_sites_apart };
    let column = flags.column.clone();
    let rows = Rows::from(input).counted(path, move |file| {
        Some(Urls::in_column(file, column.as_deref()).ok()?.map_while(Result::ok).count())
    });
    flags.run.run(pages, rows, results, wind_down).await
}

async fn read(path: &Path, column: Option<String>) -> io::Result<Input<String>> {
    let source = bulk::source(path)?;
    let advise =
        || note!("a row's method, headers and body are ignored here; `redial send` uses them");
    Input::read(move || Ok(Urls::in_column(source, column.as_deref())?.on_whole_request(advise)))
        .await
}

/// What makes two runs the same job. Headers do not, so that a token may be renewed in between.
/// Journals hold a hash of this text, so it must stay as it is.
fn describe(caller: &Caller, data: Option<&str>) -> String {
    let job = &caller.job;
    let params: Vec<_> = job.params.iter().collect();
    let text = serde_json::json!([
        caller.scraper.is_direct(),
        job.extract,
        job.method.as_str(),
        params,
        data
    ]);
    format!("{text}{}{}", if job.raw { " raw" } else { "" }, if job.main { " main" } else { "" })
}
