//! Conversions of a page that are done locally instead of by ZenRows.

use redial::InvalidInput;

use crate::html::{Output, Selectors};
use crate::{Error, Job, Original, Text};

#[derive(Debug)]
pub(crate) enum Reading {
    Prose { form: Form, only_main: bool },
    Metadata,
    Css(Selectors),
    Outputs(Vec<Output>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    Markdown,
    Text,
    Html,
}

impl Reading {
    /// `None` if the page is wanted as it is.
    pub(crate) fn of(job: &Job) -> Result<Option<Self>, InvalidInput> {
        let mut readings = Vec::new();
        let prose = |form| Self::Prose { form, only_main: false };
        for (name, value) in job.params.iter().filter(|(name, _)| job.params.is_on(name)) {
            readings.push(match (name, value) {
                ("response_type", "markdown") => prose(Form::Markdown),
                ("response_type", "plaintext") => prose(Form::Text),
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
        Ok(Self::of_main(job)?.or(readings.pop()).or(job.extract.then_some(Self::Metadata)))
    }

    /// The conversion for a job that wants only the main content, which is local on either route.
    pub(crate) fn of_main(job: &Job) -> Result<Option<Self>, InvalidInput> {
        let others =
            ["autoparse", "css_extractor", "outputs", "extract", "screenshot", "json_response"];
        let wants_other =
            job.extract || job.raw || others.iter().any(|name| job.params.is_on(name));
        let form = match job.params.get("response_type") {
            _ if !job.main => return Ok(None),
            Some("markdown") if !wants_other => Form::Markdown,
            Some("plaintext") if !wants_other => Form::Text,
            None if !wants_other => Form::Html,
            _ => {
                return Err(InvalidInput::new(
                    "the main content comes only as Markdown, text or HTML",
                ));
            }
        };
        Ok(Some(Self::Prose { form, only_main: true }))
    }

    pub(crate) fn gives_data(&self) -> bool {
        !matches!(self, Self::Prose { .. })
    }

    pub(crate) fn content_type(&self) -> &'static str {
        match self {
            Self::Prose { form: Form::Markdown, .. } => "text/markdown; charset=utf-8",
            Self::Prose { form: Form::Text, .. } => "text/plain; charset=utf-8",
            Self::Prose { form: Form::Html, .. } => "text/html; charset=utf-8",
            _ => "application/json",
        }
    }

    pub(crate) async fn apply(self, page: Original) -> Result<Text, Error> {
        page.read(move |mut document| {
            if matches!(self, Self::Prose { only_main: true, .. }) {
                document.keep_main();
            }
            Ok(Text::from(match self {
                Self::Prose { form: Form::Markdown, .. } => document.markdown()?,
                Self::Prose { form: Form::Text, .. } => document.text()?,
                Self::Prose { form: Form::Html, .. } => document.markup(),
                Self::Metadata => document.metadata().to_string(),
                Self::Css(selectors) => selectors.apply(&document)?.to_string(),
                Self::Outputs(wanted) => document.outputs(&wanted)?.to_string(),
            }))
        })
        .await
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
