//! Turns flags into a [`Job`].

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use http::Method;
use redial::Body;
use redial_scrape::Job;
use redial_zenrows::{Params, ResponseType};

use super::args::{CommonArgs, ExtractArgs, FetchArgs, Output, ZenRowsFlags};
use crate::exit::Usage;
use crate::retry_flags::set;
use crate::values;

impl FetchArgs {
    pub(super) fn job(&self) -> Result<Job, Usage> {
        let output = self.output.or(self.main.then_some(Output::Markdown));
        let params = output.map_or_else(Params::new, Output::params);
        let params = set(params, Params::screenshot, on(self.screenshot));

        let mut job = self.common.complete(Job::fetch(), params)?;
        (job.raw, job.main) = (self.raw, self.main);
        let implied = if self.data.is_some() { Method::POST } else { Method::GET };
        job.method = self.method.clone().unwrap_or(implied);
        job.body = self.data.as_deref().map(|data| body(data, self.common.max_body)).transpose()?;
        Ok(job)
    }
}

impl Output {
    pub(crate) fn params(self) -> Params {
        match self {
            Self::Html => Params::new(),
            Self::Markdown => Params::new().response_type(ResponseType::Markdown),
            Self::Text => Params::new().response_type(ResponseType::Plaintext),
            Self::Pdf => Params::new().response_type(ResponseType::Pdf),
        }
    }
}

impl ExtractArgs {
    pub(super) fn job(&self) -> Result<Job, Usage> {
        let params = set(Params::new(), Params::css_extractor, self.css.as_deref());
        let params = set(params, Params::autoparse, on(self.autoparse));
        let params = set(params, |it, list| it.outputs(&[list]), self.outputs.as_deref());

        let mut job = self.common.complete(Job::extract(), params)?;
        job.fallback = !self.no_fallback;
        Ok(job)
    }
}

impl CommonArgs {
    fn complete(&self, mut job: Job, params: Params) -> Result<Job, Usage> {
        job.headers = values::headers(&self.header)?;
        job.params = self.zenrows.add_to(params)?;
        job.auto_mode = !self.zenrows.manual;
        Ok(job)
    }
}

impl ZenRowsFlags {
    pub(crate) fn add_to(&self, mut params: Params) -> Result<Params, Usage> {
        params = set(params, Params::js_render, on(self.js_render));
        params = set(params, Params::premium_proxy, on(self.premium_proxy));
        params = set(params, Params::proxy_country, self.proxy_country.as_deref());
        params = set(params, Params::wait, self.wait.map(|ms| Duration::from_millis(ms.into())));
        params = set(params, Params::wait_for, self.wait_for.as_deref());
        params = set(params, Params::js_instructions, self.js_instructions.as_deref());
        params = set(params, Params::session_id, self.session_id);
        params = set(params, Params::original_status, on(self.original_status));

        self.param.iter().try_fold(params, |params, (name, value)| match params.get(name) {
            Some(earlier) if earlier != value => {
                Err(Usage::new(format!("{name} is given twice with different values; keep one")))
            }
            _ => Ok(params.set(name, value)),
        })
    }
}

/// A switch that is off is left out, not sent as `false`.
fn on(switch: bool) -> Option<bool> {
    switch.then_some(true)
}

fn body(data: &str, limit: usize) -> Result<Body, Usage> {
    let Some(path) = data.strip_prefix('@') else { return Ok(data.to_owned().into()) };
    let body = match path {
        "-" => keep(io::stdin(), limit),
        _ if std::fs::metadata(path).is_ok_and(|it| it.is_file()) => Body::file(path),
        _ => File::open(path).and_then(|pipe| keep(pipe, limit)),
    };
    body.map_err(Usage::io(format!("read --data {data}")))
}

/// A pipe can be read only once, so its bytes are kept for a retry.
fn keep(pipe: impl Read, limit: usize) -> io::Result<Body> {
    let mut bytes = Vec::new();
    if pipe.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)? > limit {
        let problem = format!("it is over {limit} bytes; give a file, or raise --max-body");
        return Err(io::Error::other(problem));
    }
    Ok(bytes.into())
}
