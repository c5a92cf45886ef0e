//! What a direct fetch makes of a page, in place of ZenRows.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use redial::{Bytes, InvalidInput, Response};
use tokio::sync::Semaphore;

use crate::html::{Document, Output, Selectors, decode, without_self_closing};
use crate::{Error, Job};

/// Parsed pages are large, and more at once than there are cores would be no faster.
static CORES: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
    Semaphore::new(2 * std::thread::available_parallelism().map_or(1, NonZero::get)).into()
});

#[derive(Debug)]
pub(crate) enum Reading {
    Markdown,
    Text,
    Metadata,
    Css(Selectors),
    Outputs(Vec<Output>),
}

impl Reading {
    /// `None` if the page is wanted as it is.
    pub(crate) fn of(job: &Job) -> Result<Option<Self>, InvalidInput> {
        let mut readings = Vec::new();
        for (name, value) in job.params.iter().filter(|(name, _)| job.params.is_on(name)) {
            readings.push(match (name, value) {
                ("response_type", "markdown") => Self::Markdown,
                ("response_type", "plaintext") => Self::Text,
                ("autoparse", _) => Self::Metadata,
                ("css_extractor", json) => Self::Css(Selectors::parse(json)?),
                ("outputs", list) => Self::Outputs(outputs(list)?),
                // A direct fetch always has the site's own status.
                ("original_status", _) => continue,
                ("response_type", other) => return Err(needs_key(&format!("{other} output"))),
                _ => return Err(needs_key(name)),
            });
        }
        if readings.len() > 1 {
            return Err(InvalidInput::new(
                "choose one of response_type, autoparse, css_extractor and outputs",
            ));
        }
        Ok(readings.pop().or(job.extract.then_some(Self::Metadata)))
    }

    pub(crate) fn gives_data(&self) -> bool {
        !matches!(self, Self::Markdown | Self::Text)
    }

    pub(crate) fn content_type(&self) -> &'static str {
        match self {
            Self::Markdown => "text/markdown; charset=utf-8",
            Self::Text => "text/plain; charset=utf-8",
            _ => "application/json",
        }
    }

    /// Reads the page on a thread of its own, so that no other call waits for it.
    pub(crate) async fn apply(self, page: Response) -> Result<Bytes, Error> {
        let core = CORES.clone().acquire_owned().await;
        let reading = tokio::task::spawn_blocking(move || {
            let _core = core;
            let content_type = page.header("content-type");
            let mut text = decode(page.body(), content_type, true);
            if content_type.is_some_and(|it| it.contains("xhtml")) {
                text = without_self_closing(&text).into();
            }
            let document = Document::parse(&text, page.url())?;
            match self {
                Self::Markdown => document.markdown(),
                Self::Text => document.text(),
                Self::Metadata => Ok(document.metadata().to_string()),
                Self::Css(selectors) => Ok(selectors.apply(&document)?.to_string()),
                Self::Outputs(wanted) => Ok(document.outputs(&wanted)?.to_string()),
            }
        });
        Ok(reading.await.map_err(|_| Error::Content("the page could not be read".into()))??.into())
    }
}

fn outputs(list: &str) -> Result<Vec<Output>, InvalidInput> {
    let mut wanted = Vec::new();
    for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let known =
            Output::ALL.iter().filter(|(known, _)| name == "*" || known.eq_ignore_ascii_case(name));
        let before = wanted.len();
        wanted.extend(known.map(|(_, output)| *output));
        if wanted.len() == before {
            let known = Output::ALL.map(|(name, _)| name).join(", ");
            return Err(InvalidInput::new(format!(
                "{}; it can list {known}",
                needs_key(&format!("the output {name:?}"))
            )));
        }
    }
    Ok(wanted)
}

fn needs_key(what: &str) -> InvalidInput {
    InvalidInput::new(format!(
        "{what} needs a ZenRows key (ZENROWS_API_KEY): a direct fetch cannot do it"
    ))
}
