//! One row of a bulk run, from its URL to its record.

use redial::{Client, Fate, Stop, Url, without_credentials};
use redial_bulk::{Call, Draft, Job, Outcome, Uncalled};
use redial_scrape::Page;
use redial_zenrows::{ApiError, ApiErrorKind};

use crate::console::note;
use crate::pages::call::{Caller, Trouble};
use crate::pages::record::{Content, Record};

impl Job for Caller {
    type Item = String;
    type Record = Record;

    fn client(&self) -> &Client {
        self.scraper.engine()
    }

    fn key<'a>(&self, url: &'a String) -> &'a str {
        url
    }

    fn site(&self, url: &String) -> String {
        let url = self.scraper.is_direct().then(|| Url::parse(url).ok()).flatten();
        let site = url.map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        self.spent.meet(&site);
        site
    }

    async fn call(&self, url: &String, call: &Call) -> (Record, Outcome) {
        let site = self.site(url);
        if let Some(refusal) = self.spent.refusal(&site) {
            let mut record = Record::without_attempts(url, Fate::NotSent, Stop::Permanent);
            record.fail(format!("its site has refused for good: {refusal}"));
            record.line = Some(call.line());
            return (record, Outcome::Unanswered);
        }
        let shown = url.clone();
        let hooks = call.hooks().on_retry(move |it| note!("{}: {it}", without_credentials(&shown)));
        let (mut record, page) = self.start(url, hooks).await;
        record.line = Some(call.line());

        // Such an answer is free, and many of them get a key banned.
        let api_error = page.as_ref().and_then(|page| page.head.api_error.as_ref());
        if let Some(error) = api_error.filter(|error| is_about_account(error)) {
            call.halt(error.to_string());
            return (record, Outcome::Unanswered);
        }
        if let Some(page) = page {
            let is_hopeless = page.head.report.is_refused_for_good();
            self.keep(page, url, call, &mut record).await;
            if is_hopeless && !self.spent.give_up(site, &record.in_servers_words()) {
                call.halt(record.in_servers_words());
            }
        }
        let outcome = match record.fate {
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
                let why = "an earlier run may have been served; --again maybe-served sends it";
                failed(url, Fate::MaybeServed, Stop::UnsafeToResend, why)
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

impl Caller {
    /// Puts a good body in the run's folder, if it has one, and any other in the record.
    async fn keep(&self, page: Page, url: &str, call: &Call, record: &mut Record) {
        let draft = record.ok.then(|| call.draft(&words_of(url), self.extension(&page))).flatten();
        let Some(draft) = draft else { return self.inline(page, record).await };
        match self.save(page, draft, call).await {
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
        page: Page,
        draft: std::io::Result<Draft>,
        call: &Call,
    ) -> Result<Content, Trouble> {
        let mut draft = draft.map_err(Trouble::Writing)?;
        self.copy(page, &mut draft).await?;
        call.keep(draft).map(|file| Content::file(&file)).map_err(Trouble::Writing)
    }

    fn extension(&self, page: &Page) -> &'static str {
        match self.job.params.get("response_type") {
            _ if self.job.extract => "json",
            Some("markdown") if !self.scraper.is_direct() => "md",
            _ => extension_for(page.head.content_type.as_deref().unwrap_or_default()),
        }
    }
}

fn is_about_account(error: &ApiError) -> bool {
    matches!(error.kind(), ApiErrorKind::BadKey | ApiErrorKind::OutOfCredits)
}

/// The host and the path. The query and any credentials are left out of a file's name.
fn words_of(url: &str) -> String {
    let words = |url: Url| format!("{}{}", url.host_str().unwrap_or(""), url.path());
    Url::parse(&without_credentials(url)).map(words).unwrap_or_default()
}

fn extension_for(content_type: &str) -> &'static str {
    let content_type = content_type.to_ascii_lowercase();
    let known = [
        ("html", "html"),
        ("json", "json"),
        ("markdown", "md"),
        ("pdf", "pdf"),
        ("png", "png"),
        ("jpeg", "jpg"),
        ("gif", "gif"),
        ("webp", "webp"),
        ("svg", "svg"),
        ("/xml", "xml"),
        ("+xml", "xml"),
        ("csv", "csv"),
        ("text/", "txt"),
    ];
    known.iter().find(|(word, _)| content_type.contains(word)).map_or("bin", |it| it.1)
}
