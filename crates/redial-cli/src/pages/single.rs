//! A run with one URL.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use redial::{Cause, Hooks};
use redial_scrape::{Error, Job, Page};

use super::args::CommonArgs;
use super::call::{Caller, Trouble};
use super::download::Download;
use super::paginate::{MOST_IDLE_PAGES, Next, Trail};
use super::record::Record;
use super::screen::Screen;
use crate::console::{self, Reader, note};
use crate::content::Content;
use crate::exit::{Exit, Usage};
use crate::interrupt;

/// There is a `trail` if the pages that follow are wanted too.
pub(super) async fn run(
    mut caller: Caller,
    url: &str,
    mut trail: Option<Trail>,
    args: &CommonArgs,
) -> Result<Exit, Usage> {
    let path = args.out.as_deref().filter(|path| *path != Path::new("-"));
    if path.is_none() && !args.json && asks_for_binary(&caller.job) && io::stdout().is_terminal() {
        return Err(Usage::new("a picture or a PDF cannot be shown in a terminal; add --out FILE"));
    }
    let cancel = interrupt::on_signal()?;
    // Opened first, so that nothing is paid for that cannot be kept.
    let create = |path: &Path| {
        let job = format!("{url} {}", caller.job.raw);
        let opened = Download::open(path, &job, args.bulk.run.resume).and_then(|file| {
            caller.job.partial = file.partial()?;
            Ok(file)
        });
        opened.map_err(Usage::io(format!("write --out {}", path.display())))
    };
    let mut out = path.map(create).transpose()?.zip(path.map(Path::to_string_lossy));

    let hooks = Hooks::new().cancel_on(cancel).on_retry(|retry| note!("{retry}"));
    let (mut url, caller) = (url.to_owned(), &caller);
    loop {
        let (mut record, mut page) = caller.start(&url, hooks.clone()).await;
        let next = match trail.as_mut().zip(page.as_mut()) {
            Some((trail, page)) => trail.after(page).await,
            None => Next::End,
        };
        let has_more = matches!(next, Next::Page(_));
        let mut reader = Reader::Present;
        match (page, out.as_mut().filter(|_| record.ok)) {
            (Some(page), Some((file, name))) => {
                match save(caller, page, file, has_more, &mut record).await {
                    Ok(()) => record.content = Some(Content::File(name.to_string())),
                    Err(trouble) => _ = trouble.note_in(&mut record, name),
                }
            }
            (Some(mut page), None) if args.json => caller.inline(&mut page, &mut record).await,
            (Some(page), None) => {
                if let Err(trouble) = show(caller, page, has_more, &mut record).await {
                    reader = trouble.note_in(&mut record, "to stdout");
                }
            }
            (None, _) => {}
        }
        match &next {
            Next::Elsewhere(origin) if record.ok => {
                record.fail(format!("the next page is on another origin, {origin}, and is not followed"));
            }
            Next::Endless if record.ok => record.fail(format!(
                "{MOST_IDLE_PAGES} pages in a row had nothing new, and each named a next one; --max-pages goes on past that"
            )),
            _ => {}
        }
        if let Some((file, name)) =
            out.take_if(|_| record.ok && record.content.is_some() && !has_more)
            && let Err(error) = file.commit()
        {
            Trouble::Writing(error).note_in(&mut record, &name);
        }
        if path.is_some() && !record.ok {
            record.content.take_if(|content| matches!(content, Content::File(_)));
        }

        if args.json {
            match console::print(&record.json_line()) {
                Ok(now) => reader = now,
                Err(error) => record.fail(format!("cannot write to stdout: {error}")),
            }
        }
        explain(&record);
        if !record.ok && out.as_ref().is_some_and(|(file, _)| file.stays()) {
            note!("what has come is kept, and the same command goes on from there");
        }
        match next {
            Next::Page(next) if record.ok && reader == Reader::Present => url = next.into(),
            Next::Loop => {
                note!("the next page is one that has been fetched already, so this is the last");
                return Ok(record.exit);
            }
            Next::Enough => {
                note!("there are more pages than --max-pages");
                return Ok(record.exit);
            }
            _ => return Ok(record.exit),
        }
    }
}

fn asks_for_binary(job: &Job) -> bool {
    job.params.is_on("screenshot") || job.params.get("response_type") == Some("pdf")
}

/// Writes a page, and ends it with a newline if another page follows.
async fn copy(
    caller: &Caller,
    mut page: Page,
    out: &mut impl Write,
    has_more: bool,
    record: &mut Record,
) -> Result<(), Trouble> {
    match caller.copy(&mut page, out, record).await? {
        Some(last) if has_more && last != b'\n' => writeln!(out).map_err(Trouble::Writing),
        _ => Ok(()),
    }
}

async fn save(
    caller: &Caller,
    page: Page,
    file: &mut Download,
    has_more: bool,
    record: &mut Record,
) -> Result<(), Trouble> {
    file.begin(&page).map_err(Trouble::Writing)?;
    let copied = copy(caller, page, file, has_more, record).await;
    if matches!(&copied, Err(Trouble::Reading(Error::Call(error))) if error.cause() == Cause::NoAnswer)
    {
        file.spoil();
    }
    copied
}

async fn show(
    caller: &Caller,
    mut page: Page,
    has_more: bool,
    record: &mut Record,
) -> Result<(), Trouble> {
    let stdout = io::stdout();
    if !stdout.is_terminal() {
        return copy(caller, page, &mut &stdout, has_more, record).await;
    }
    let mut screen = Screen::Blank(&stdout);
    caller.copy(&mut page, &mut screen, record).await?;
    screen.finish().map_err(Trouble::Writing)
}

fn explain(record: &Record) {
    if record.ok && record.status == Some(304) {
        note!("not modified, so there is no body");
    }
    if record.fell_back_to_autoparse {
        note!("Extract does not serve this page, so this is autoparse's answer");
    }
    if let Some(warning) = &record.warning {
        note!("warning: {warning}");
    }
    let advice = match record.exit {
        Exit::NotServed => " (not served: safe to run again)",
        Exit::MaybeServed => " (maybe served: look before you run it again)",
        Exit::Interrupted if record.call.fate == redial::Fate::MaybeServed => " (maybe served)",
        _ => "",
    };
    if let Some(error) = &record.error {
        note!("{error}{advice}");
    }
}
