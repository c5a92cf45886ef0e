//! A run with one URL.

use std::io::{self, IsTerminal};
use std::path::Path;

use redial::Hooks;
use redial_scrape::{Job, Page};

use super::args::CommonArgs;
use super::call::{Caller, Trouble};
use super::record::{Content, Record};
use super::screen::Screen;
use crate::console::{self, note};
use crate::exit::{Exit, Usage};
use crate::out_file::OutFile;
use crate::{interrupt, pauses};

pub(super) async fn run(caller: &Caller, url: &str, args: &CommonArgs) -> Result<Exit, Usage> {
    let path = args.out.as_deref().filter(|path| *path != Path::new("-"));
    if path.is_none() && !args.json && asks_for_binary(&caller.job) && io::stdout().is_terminal() {
        return Err(Usage::new("a picture or a PDF cannot be shown in a terminal; add --out FILE"));
    }
    let cancel = interrupt::on_signal()?;
    // Opened first, so that nothing is paid for that cannot be kept.
    let create = |path: &Path| {
        OutFile::create(path).map_err(Usage::io(format!("write --out {}", path.display())))
    };
    let out = path.map(create).transpose()?.zip(path);

    let _pauses = pauses::announce(caller.scraper.engine());
    let hooks = Hooks::new().cancel_on(cancel).on_retry(|retry| note!("{retry}"));
    let (mut record, page) = caller.start(url, hooks).await;
    match (page, out) {
        (Some(page), Some((file, path))) if record.ok => {
            save(caller, page, file, &path.to_string_lossy(), &mut record).await;
        }
        (Some(page), _) if args.json => caller.inline(page, &mut record).await,
        (Some(page), _) => {
            if let Err(trouble) = show(caller, page).await {
                trouble.note_in(&mut record, "to stdout");
            }
        }
        (None, _) => {}
    }

    if args.json
        && let Err(error) = console::print(&record.json_line())
    {
        record.fail(format!("cannot write to stdout: {error}"));
    }
    explain(&record);
    Ok(record.exit)
}

fn asks_for_binary(job: &Job) -> bool {
    job.params.is_on("screenshot") || job.params.get("response_type") == Some("pdf")
}

async fn save(caller: &Caller, page: Page, mut file: OutFile, name: &str, record: &mut Record) {
    let copied = caller.copy(page, &mut file).await;
    match copied.and_then(|()| file.commit().map_err(Trouble::Writing)) {
        Ok(()) => record.content = Some(Content::File(name.to_owned())),
        Err(trouble) => trouble.note_in(record, name),
    }
}

async fn show(caller: &Caller, page: Page) -> Result<(), Trouble> {
    let stdout = io::stdout();
    if !stdout.is_terminal() {
        return caller.copy(page, &mut &stdout).await;
    }
    let mut screen = Screen::Blank(&stdout);
    caller.copy(page, &mut screen).await?;
    screen.finish().map_err(Trouble::Writing)
}

fn explain(record: &Record) {
    if record.fell_back_to_autoparse {
        note!("Extract does not serve this page, so this is autoparse's answer");
    }
    let advice = match record.exit {
        Exit::NotServed => " (not served: safe to run again)",
        Exit::MaybeServed => " (maybe served: look before you run it again)",
        Exit::Interrupted if record.fate == redial::Fate::MaybeServed => " (maybe served)",
        _ => "",
    };
    if let Some(error) = &record.error {
        note!("{error}{advice}");
    }
}
