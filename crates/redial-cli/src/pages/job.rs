//! Turns flags into a [`Job`].

use http::Method;
use redial_scrape::Job;
use redial_zenrows::Params;

use super::args::{CommonArgs, ExtractArgs, FetchArgs};
use super::data::Data;
use crate::exit::Usage;
use crate::retry_flags::set;
use crate::values;
use crate::zenrows::{Output, on};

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
