//! One row of a bulk run, from its URL to its record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use redial::{Charge, Client, Fate, Hooks, Reservation, Stop, Url, without_credentials};
use redial_bulk::{Call, Draft, Headers, Job, Outcome, Uncalled, account_of};
use redial_scrape::Page;
use redial_zenrows::{ApiError, ApiErrorKind};

use super::credits::{Credits, end_run};
use crate::bulk::file_name::{extension_in_url, extension_of_type, words_of};
use crate::bulk::note_retry;
use crate::content::Content;
use crate::exit::Exit;
use crate::pages::call::{Caller, Trouble};
use crate::pages::record::Record;

/// How much of a response to `--data` is buffered and judged before saving. Larger ones are not
/// judged.
const LARGEST_JUDGED: usize = 4 << 20;

#[derive(Debug)]
pub(super) struct Pages {
    pub(super) caller: Caller,
    pub(super) headers: Headers,
    pub(super) credits: Option<Credits>,
    /// Through ZenRows all sites are under one limit, so they matter only to `--stop-after`.
    pub(super) tells_sites_apart: bool,
}

impl Job for Pages {
    type Item = String;
    type Record = Record;

    fn client(&self) -> &Client {
        self.caller.scraper.engine()
    }

    fn key<'a>(&self, url: &'a String) -> &'a str {
        url
    }

    fn site(&self, url: &String) -> String {
        let url = self.tells_sites_apart.then(|| Url::parse(url).ok()).flatten();
        url.map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }

    fn account(&self, url: &String) -> u64 {
        let url = self.caller.scraper.is_direct().then(|| Url::parse(url).ok()).flatten();
        url.map_or(0, |url| self.account_at(&url))
    }

    async fn call(&self, url: &String, call: &Call) -> (Record, Outcome) {
        let reservation = match &self.credits {
            None => None,
            Some(credits) => match credits.set_aside(call).await {
                None => {
                    return (
                        self.record_without_call(call.line(), Uncalled::Stopped(url)),
                        Outcome::Unanswered,
                    );
                }
                reservation => reservation,
            },
        };
        let (mut record, mut page) = self.start(url, call, reservation.as_ref()).await;
        record.line = Some(call.line());
        let api_error = page.as_ref().and_then(|page| page.head.api_error.as_ref());
        if let Some(reservation) = reservation {
            // An attempt that was to be retried has been counted already.
            let is_free = api_error.is_some()
                || (record.call)
                    .attempts
                    .last()
                    .is_none_or(|it| it.fate < Fate::MaybeServed || it.wait.is_some());
            reservation.settle(record.credits.or(is_free.then_some(0)).map(Charge::of_credits));
        }

        // A bad key or spent credits: nothing was charged, but repeating it gets the key banned.
        if let Some(error) = api_error.filter(|error| is_about_account(error)) {
            call.halt(error.to_string());
            return (record, Outcome::Unanswered);
        }
        if let Some(page) = &mut page {
            let report = &page.head.report;
            let (is_hopeless, denial) = (report.is_refused_for_good(), report.denial());
            self.caller.keep(page, url, call, &mut record).await;
            match (is_hopeless, self.caller.scraper.is_direct(), denial) {
                (true, true, _) if self.has_own_key(url) => {
                    call.give_up_account(record.in_servers_words())
                }
                (true, true, _) => call.give_up_site(record.in_servers_words()),
                (true, false, _) => call.halt(record.in_servers_words()),
                (false, true, Some(status)) => call.denied(status, record.in_servers_words()),
                (false, ..) => {}
            }
        }
        let outcome = match record.call.fate {
            _ if record.ok => Outcome::Ok,
            Fate::Served => Outcome::Failed,
            _ => Outcome::Unanswered,
        };
        (record, outcome)
    }

    fn record_without_call(&self, line: u64, why: Uncalled<'_, String>) -> Record {
        let failed = |url: &str, fate, stop, why: &str| {
            let mut record = Record::without_attempts(url, fate, stop);
            record.fail(why);
            record
        };
        let mut record = match why {
            Uncalled::Bad(row) => failed(&row.text, Fate::NotSent, Stop::Permanent, &row.problem),
            Uncalled::MaybeServed(url) => {
                let why =
                    "it may have been served in an earlier run; --again maybe-served sends it";
                failed(url, Fate::MaybeServed, Stop::UnsafeToResend, why)
            }
            Uncalled::GivenUp(url, why) => {
                let mut record = failed(url, Fate::NotSent, Stop::Permanent, why);
                record.exit = Exit::NotServed;
                record
            }
            Uncalled::Stopped(url) => {
                failed(url, Fate::NotSent, Stop::WindingDown, "the run was stopped")
            }
            Uncalled::Saved(url, file) => {
                let mut record = Record::without_attempts(url, Fate::Served, Stop::Served);
                record.content = Some(Content::file(file));
                record
            }
        };
        record.line = Some(line);
        record
    }
}

impl Pages {
    /// Makes the call, and makes it again if its token has been renewed.
    async fn start(
        &self,
        url: &str,
        call: &Call,
        reservation: Option<&Reservation>,
    ) -> (Record, Option<Page>) {
        let headers = self.headers.current();
        let (denied, page) = self.start_with(&headers, url, hooks(url, call, reservation)).await;
        let direct = page.as_ref().filter(|_| self.caller.scraper.is_direct());
        let Some(renewed) =
            direct.and_then(|page| self.headers.after(call, &page.head.report, &headers))
        else {
            return (denied, page);
        };
        drop(page);
        // Boxed, since it is rare and would add its size to the future of every row.
        let (mut record, page) =
            Box::pin(self.start_with(&renewed, url, hooks(url, call, reservation))).await;
        record.call.attempts.splice(..0, denied.call.attempts);
        (record, page)
    }

    /// A page is saved whatever it holds, but a direct POST or the like must get a complete answer.
    async fn start_with(
        &self,
        headers: &HeaderMap,
        url: &str,
        hooks: Hooks,
    ) -> (Record, Option<Page>) {
        if !self.caller.scraper.is_direct() {
            return self.caller.start_with(headers, url, hooks).await;
        }
        if self.caller.job.method.is_safe() {
            return self.caller.start_with(headers, url, hooks.ignore_padding()).await;
        }
        let is_flawed = Arc::new(AtomicBool::new(false));
        let found = is_flawed.clone();
        let hooks = hooks.ignore_padding().on_judgement(move |judgement| {
            // A body that broke off fails with a message of its own when it is read.
            found.store(judgement.flaw.is_some() && !judgement.is_broken, Relaxed);
        });
        let (mut record, mut page) = self.caller.start_with(headers, url, hooks).await;
        if let Some(page) = page.as_mut().filter(|_| record.ok) {
            page.peek_if_within(LARGEST_JUDGED).await;
        }
        if is_flawed.load(Relaxed) {
            record.fail("the server answered with a success that holds no whole answer");
        }
        (record, page)
    }

    fn account_at(&self, url: &Url) -> u64 {
        account_of(self.client().policy_for(url), url, &HeaderMap::new(), &[])
    }

    /// Whether the URL has its own key or model, so that other URLs of its site may still be
    /// served.
    fn has_own_key(&self, url: &str) -> bool {
        let site = |url: &Url| Url::parse(&url.origin().ascii_serialization());
        Url::parse(url).is_ok_and(|url| {
            site(&url).is_ok_and(|site| self.account_at(&site) != self.account_at(&url))
        })
    }
}

impl Caller {
    /// Puts a good body in the run's folder, if it has one, and any other in the record.
    async fn keep(&self, page: &mut Page, url: &str, call: &Call, record: &mut Record) {
        let draft =
            record.ok.then(|| call.draft(&words_of(url), &self.extension(page, url))).flatten();
        let Some(draft) = draft else { return self.inline(page, record).await };
        match self.save(page, draft, call, record).await {
            Ok(content) => record.content = Some(content),
            Err(trouble) => {
                if let Trouble::Writing(error) = &trouble {
                    call.cannot_keep(error);
                }
                trouble.note_in(record, "the page");
            }
        }
    }

    async fn save(
        &self,
        page: &mut Page,
        draft: std::io::Result<Draft>,
        call: &Call,
        record: &mut Record,
    ) -> Result<Content, Trouble> {
        let mut draft = draft.map_err(Trouble::Writing)?;
        self.copy(page, &mut draft, record).await?;
        call.keep(draft).map(|file| Content::file(&file)).map_err(Trouble::Writing)
    }

    fn extension(&self, page: &Page, url: &str) -> String {
        let in_url = || extension_in_url(url);
        let is_encoded =
            page.as_download().is_some_and(|it| it.headers().contains_key(CONTENT_ENCODING));
        let by_type = match self.job.params.get("response_type") {
            _ if self.job.extract => Some("json"),
            Some("markdown") if !self.scraper.is_direct() => Some("md"),
            // Under --raw the type is that of the bytes once they are decoded.
            _ if is_encoded && in_url().is_some_and(|it| it.ends_with("gz")) => None,
            _ => page.head.content_type.as_deref().and_then(extension_of_type),
        };
        by_type.map(str::to_owned).or_else(in_url).unwrap_or_else(|| "bin".into())
    }
}

fn hooks(url: &str, call: &Call, reservation: Option<&Reservation>) -> Hooks {
    let (shown, reserved) = (url.to_owned(), reservation.map(|it| (it.clone(), call.clone())));
    call.hooks().on_retry(move |retry| {
        note_retry(&without_credentials(&shown), retry);
        if let Some((reservation, call)) = &reserved
            && let Err(cap) = reservation.before_retry(retry)
        {
            end_run(call, cap);
        }
    })
}

fn is_about_account(error: &ApiError) -> bool {
    matches!(error.kind(), ApiErrorKind::BadKey | ApiErrorKind::OutOfCredits)
}
