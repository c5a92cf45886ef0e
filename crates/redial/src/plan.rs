//! One call of a client: the retry loop for each address that its redirects lead to.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_RANGE, RANGE};

use crate::cookies::Jar;
use crate::engine::{Call, Spent};
use crate::exchange::{Hop, Message};
use crate::failure::Failure;
use crate::inspect::AnyInspect;
use crate::partial::Span;
use crate::redirect::MAX_REDIRECTS;
use crate::response::Asked;
use crate::resume::Resume;
use crate::secrets::Secrets;
use crate::sender::Sender;
use crate::target::{Given, Target};
use crate::veto::Vetting;
use crate::{Cause, Client, Error, Hooks, Partial, Redirects, Report, Response, Stop, Streaming};

/// How a request is to be sent.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) client: Client,
    pub(crate) redirects: Redirects,
    pub(crate) compression: bool,
    pub(crate) is_resumable: bool,
    pub(crate) is_judged: bool,
    pub(crate) keeps_cookies: bool,
    pub(crate) vetting: Option<Vetting>,
    pub(crate) secrets: Secrets,
    pub(crate) hooks: Hooks,
    pub(crate) given: Given,
    pub(crate) sender: Option<Arc<dyn Sender>>,
}

/// The end of a request's redirects.
pub(crate) struct Followed {
    pub(crate) response: Box<Response<Streaming>>,
    /// The request that the response answers, and the original request if it was redirected.
    pub(crate) message: Box<Message>,
    pub(crate) first: Option<Box<Message>>,
    pub(crate) spent: Spent,
}

impl Plan {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            redirects: Redirects::default(),
            compression: true,
            is_resumable: false,
            is_judged: false,
            keeps_cookies: false,
            vetting: None,
            secrets: Secrets::default(),
            hooks: Hooks::default(),
            given: Given::default(),
            sender: None,
        }
    }

    /// `earlier` reports the call that this one follows up.
    pub(crate) async fn call(
        self,
        message: Box<Message>,
        earlier: Option<Report>,
        inspector: Option<&mut dyn AnyInspect>,
    ) -> Result<Box<Response<Streaming>>, Error> {
        let followed = self.follow(message, earlier, inspector).await?;
        Ok(self.answer(followed))
    }

    /// Asks for the rest of `partial`, and for all of the body if the server has no rest to give.
    pub(crate) async fn continue_from(
        self,
        partial: Partial,
        message: Box<Message>,
    ) -> Result<Box<Response<Streaming>>, Error> {
        let (mut for_rest, total) = (message.clone(), partial.total());
        partial.ask_for_rest(&mut for_rest.headers);
        let as_sent = Self { compression: false, ..self.clone() };
        let mut followed = as_sent.follow(for_rest, None, None).await?;
        if let Some(resume) = Resume::continuing(self.clone(), &mut followed, partial) {
            followed.response.resume = Some(AssertUnwindSafe(resume));
            return Ok(Self { is_resumable: false, ..self }.answer(followed));
        }
        let Response { status, headers, report, .. } = &*followed.response;
        // Some servers send only the rest, or nothing, as a 200. So trust only the expected length.
        let is_whole = *status == StatusCode::OK
            && Span::of(*status, headers).is_ok_and(|it| total.is_some() && it.total == total)
            && !headers.contains_key(CONTENT_RANGE)
            && !(self.compression && headers.contains_key(CONTENT_ENCODING));
        let is_error = status.as_u16() >= 400 && *status != StatusCode::RANGE_NOT_SATISFIABLE;
        if is_whole || is_error {
            return Ok(self.answer(followed));
        }
        let report = report.clone();
        drop(followed);
        self.call(message, Some(report), None).await
    }

    fn answer(self, mut followed: Followed) -> Box<Response<Streaming>> {
        if self.is_resumable {
            followed.response.resume = Resume::of(self.clone(), &followed).map(AssertUnwindSafe);
        }
        let Followed { mut response, message, first, .. } = followed;
        let Message { url, headers, .. } = *first.unwrap_or(message);
        response.asked = Some(Box::new(Asked { url, headers, named: self.secrets }));
        if !response.is_ok() {
            let secrets = response.secrets();
            if !secrets.is_empty() {
                response.body.blank(secrets);
            }
        }
        response
    }

    pub(crate) async fn follow(
        &self,
        mut message: Box<Message>,
        earlier: Option<Report>,
        mut inspector: Option<&mut dyn AnyInspect>,
    ) -> Result<Followed, Error> {
        let mut call = Call::new(&self.client.0.engine, self.hooks.clone());
        if let Some(earlier) = earlier {
            call.follow(earlier);
        }
        let (mut jar, mut redirects, mut first) = (self.keeps_cookies.then(Jar::default), 0, None);
        let (mut response, failure) = loop {
            let mut response = match self.hop(&mut call, &message, &mut inspector).await {
                Ok(response) => response,
                Err(failure) => return Err(Error::new(failure, call.report)),
            };
            self.secrets.blank_headers(&mut response.headers);
            let mut next = match self.redirects.next(&message, response.status, &response.headers) {
                Ok(None) => break (response, None),
                Err(failure) => break (response, Some(failure)),
                Ok(Some(_)) if redirects == MAX_REDIRECTS => {
                    let why = format!("more than {MAX_REDIRECTS} redirects in a row");
                    break (response, Some(Failure::new(Cause::BadRedirect, why)));
                }
                Ok(Some(next)) => next,
            };
            if !next.is_replayable().await {
                call.report.stop = Stop::CannotBeReplayed;
                break (response, None);
            }
            if let Some(jar) = &mut jar {
                jar.keep(&message.url, &response.headers);
                jar.add_to(&mut next);
            }
            call.redirected(self.redirects.work_done(response.status, &message, &next));
            redirects += 1;
            first.get_or_insert(std::mem::replace(&mut message, next));
        };

        response.report = call.report;
        response.body.cancel = call.hooks.cancel;
        self.secrets.blank_url(&mut response.url);
        let followed = Followed { response, message, first, spent: call.spent };
        let Some(mut failure) = failure else { return Ok(followed) };
        let mut response = self.clone().answer(followed);
        failure.source = failure.source.map(|why| response.blank(&why.to_string()).into());
        Err(response.error(failure))
    }

    /// Runs the retry loop for one address.
    async fn hop(
        &self,
        call: &mut Call<'_>,
        message: &Message,
        inspector: &mut Option<&mut dyn AnyInspect>,
    ) -> Result<Box<Response<Streaming>>, Failure> {
        let Message { method, url, headers, body, .. } = message;
        let policy = self.client.policy_for(url);
        let stricter = match &self.vetting {
            Some(vetting) => Box::pin(call.vet(vetting, policy, url)).await?,
            None => None,
        };
        let policy = stricter.as_deref().unwrap_or(policy);
        let body = match body.as_ref().filter(|_| self.given.leaves_body_to(policy)) {
            Some(body) => Box::pin(body.bytes()).await,
            None => None,
        };
        let target =
            Target::new(policy, method, url, headers, &body.unwrap_or_default(), &self.given);
        let mut hop = Hop {
            client: &self.client.0,
            target: &target,
            message,
            compression: self.compression,
            inspector,
            progress: message.new_progress(),
            sender: self.sender.as_deref(),
        };
        let (mut response, slot) = match self.is_judged {
            true => {
                Box::pin(call.run_judged(&target, &mut hop, headers.contains_key(RANGE))).await?
            }
            false => call.run(&target, &mut hop).await?,
        };
        call.hand_over(&target, &mut response, slot);
        Ok(response)
    }
}
