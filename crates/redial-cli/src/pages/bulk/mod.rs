//! A run with many URLs.

mod folder;
mod history;
mod input;
mod lanes;
mod names;
mod run;
mod tally;
mod worker;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use redial::CancellationToken;
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use self::folder::Folder;
use self::input::{Row, Rows};
use self::worker::Worker;
use super::args::BulkFlags;
use super::call::Caller;
use crate::exit::{Exit, Usage};
use crate::interrupt;

type Input = mpsc::Receiver<io::Result<Row>>;

/// `data` is the `--data` flag as given.
pub(super) async fn run(
    caller: Caller,
    data: Option<&str>,
    flags: &BulkFlags,
    wind_down: CancellationToken,
) -> Result<Exit, Usage> {
    let path = flags.input.as_deref().unwrap_or(Path::new("-"));
    let input = read(path).await.map_err(Usage::io(format!("read --input {}", path.display())))?;
    let open = |path| Folder::open(path, &describe(&caller, data), flags.resume);
    let (folder, history) = flags.out_dir.as_deref().map(open).transpose()?.unzip();

    let (cancel, stopped) = (CancellationToken::new(), OnceLock::new());
    let worker = Worker { caller, folder, wind_down, cancel, stopped };
    let run = run::Run::new(worker, history.unwrap_or_default(), flags);
    Ok(run.finish(input, interrupt::on_signal()?).await)
}

/// Reads on a thread of its own, since a pipe may stay silent for any time.
async fn read(path: &Path) -> io::Result<Input> {
    let source: Box<dyn Read + Send> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let ((rows, input), (opened, format)) = (mpsc::channel(1024), oneshot::channel());
    std::thread::spawn(move || match Rows::new(source) {
        Err(error) => drop(opened.send(Err(error))),
        Ok(mut source) => {
            drop(opened.send(Ok(())));
            while let Some(row) = source.next().transpose() {
                if row.is_err() | rows.blocking_send(row).is_err() {
                    break;
                }
            }
        }
    });
    format.await.map_err(io::Error::other)?.map(|()| input)
}

/// What makes two runs the same job. Headers do not, so that a token may be renewed in between.
/// Journals hold a hash of this text, so it must stay as it is.
fn describe(caller: &Caller, data: Option<&str>) -> String {
    let job = &caller.job;
    let file =
        data.and_then(|data| data.strip_prefix('@')).map(Path::new).filter(|path| path.is_file());
    let data = file.and_then(|path| hash_of(path).ok()).or(data.map(str::to_owned));
    let params: Vec<_> = job.params.iter().collect();
    serde_json::json!([caller.scraper.is_direct(), job.extract, job.method.as_str(), params, data])
        .to_string()
}

fn hash_of(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}
