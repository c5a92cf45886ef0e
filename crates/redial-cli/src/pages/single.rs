//! A run with one URL.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use redial::Hooks;
use redial_scrape::{Job, Page};

use super::args::CommonArgs;
use super::call::{Caller, Trouble};
use super::paginate::{Next, Trail};
use super::record::{Content, Record};
use super::screen::Screen;
use crate::console::{self, Reader, note};
use crate::exit::{Exit, Usage};
use crate::out_file::OutFile;
use crate::{interrupt, pauses};

/// There is a `trail` if the pages that follow are wanted too.
pub(super) async fn run(
    caller: &Caller,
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
        OutFile::create(path).map_err(Usage::io(format!("write --out {}", path.display())))
    };
    let mut out = path.map(create).transpose()?.zip(path.map(Path::to_string_lossy));

    let _pauses = pauses::announce(caller.scraper.engine());
    let hooks = Hooks::new().cancel_on(cancel).on_retry(|retry| note!("{retry}"));
    let mut url = url.to_owned();
    loop {
        let (mut record, page) = caller.start(&url, hooks.clone()).await;
        let next =
            trail.as_mut().zip(page.as_ref()).map_or(Next::End, |(trail, page)| trail.after(page));
        let has_more = matches!(next, Next::Page(_));
        let mut reader = Reader::Present;
        match (page, out.as_mut().filter(|_| record.ok)) {
            (Some(page), Some((file, name))) => {
                match copy(caller, page, file, has_more, &mut record).await {
                    Ok(()) => record.content = Some(Content::File(name.to_string())),
                    Err(trouble) => _ = trouble.note_in(&mut record, name),
                }
            }
            (Some(page), None) if args.json => caller.inline(page, &mut record).await,
            (Some(page), None) => {
                if let Err(trouble) = show(caller, page, has_more, &mut record).await {
                    reader = trouble.note_in(&mut record, "to stdout");
                }
            }
            (None, _) => {}
        }
        if let (Next::Elsewhere(origin), true) = (&next, record.ok) {
            record
                .fail(format!("the next page is on another origin, {origin}, and is not followed"));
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
        match next {
            Next::Page(next) if record.ok && reader == Reader::Present => url = next.into(),
            Next::Loop => {
                note!("the next page is one that has been fetched already, so this is the last");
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
    page: Page,
    out: &mut impl Write,
    has_more: bool,
    record: &mut Record,
) -> Result<(), Trouble> {
    match caller.copy(page, out, record).await? {
        Some(last) if has_more && last != b'\n' => writeln!(out).map_err(Trouble::Writing),
        _ => Ok(()),
    }
}

async fn show(
    caller: &Caller,
    page: Page,
    has_more: bool,
    record: &mut Record,
) -> Result<(), Trouble> {
    let stdout = io::stdout();
    if !stdout.is_terminal() {
        return copy(caller, page, &mut &stdout, has_more, record).await;
    }
    let mut screen = Screen::Blank(&stdout);
    caller.copy(page, &mut screen, record).await?;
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
        Exit::Interrupted if record.fate == redial::Fate::MaybeServed => " (maybe served)",
        _ => "",
    };
    if let Some(error) = &record.error {
        note!("{error}{advice}");
    }
}
