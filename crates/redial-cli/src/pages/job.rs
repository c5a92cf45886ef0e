//! Turns flags into a [`Job`].

use std::time::Duration;

use http::Method;
use redial_scrape::Job;
use redial_zenrows::{Params, ResponseType};

use super::args::{CommonArgs, ExtractArgs, FetchArgs, Output, ZenRowsFlags};
use super::data::Data;
use crate::exit::Usage;
use crate::retry_flags::set;
use crate::values;

impl FetchArgs {
    pub(super) fn job(&self, data: Option<&Data>) -> Result<Job, Usage> {
        let output = self.output.or(self.main.then_some(Output::Markdown));
        let params = output.map_or_else(Params::new, Output::params);
        let params = set(params, Params::screenshot, on(self.screenshot));

        let mut job = self.common.complete(Job::fetch(), params)?;
        (job.raw, job.main) = (self.raw, self.main);
        let implied = if self.data.is_some() { Method::POST } else { Method::GET };
        job.method = self.method.clone().unwrap_or(implied);
        job.body = data.map(Data::body).transpose()?;
        Ok(job)
    }

    pub(super) fn is_plain_get(&self) -> bool {
        let is_get = self.data.is_none() && self.method.as_ref().is_none_or(|it| it == Method::GET);
        is_get && !self.main && matches!(self.output, None | Some(Output::Html))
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
