use std::time::Duration;

use redial::{Response, Streaming, Url};
use serde::Deserialize;

use super::Product::Crawl as CRAWL;
use super::paging::follow;
use super::{CrawlResult, CrawlState, Error, Items, Jobs, NewCrawl, Page, polling};

impl Jobs {
    /// Starts a crawl.
    pub async fn create_crawl(&self, new: &NewCrawl) -> Result<CrawlState, Error> {
        let call = self.post(CRAWL, &["crawls"]).body(&new.body()?);
        call.once(new.idempotency_key.as_deref()).json().await
    }

    /// The calls for one crawl.
    pub fn crawl(&self, crawl_id: &str) -> Crawl {
        Crawl { jobs: self.clone(), id: crawl_id.to_owned() }
    }

    /// All crawls.
    pub fn crawls(&self) -> Items<'_, CrawlState> {
        follow(None, move |cursor| async move { self.crawls_page(cursor.as_deref(), None).await })
    }

    /// One page of them, of up to 100.
    pub async fn crawls_page(
        &self,
        cursor: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Page<CrawlState>, Error> {
        self.get(CRAWL, &["crawls"]).query("cursor", cursor).query("limit", limit).json().await
    }
}

/// The calls for one crawl.
#[derive(Clone, Debug)]
pub struct Crawl {
    jobs: Jobs,
    id: String,
}

/// serde fills flattened fields in order, so `page` takes its members before `crawl` keeps the rest.
#[derive(Deserialize)]
struct WithResults {
    #[serde(flatten)]
    page: Page<CrawlResult>,
    #[serde(flatten)]
    crawl: CrawlState,
}

impl Crawl {
    /// The crawl as it stands.
    pub async fn get(&self) -> Result<CrawlState, Error> {
        Ok(self.page(None, Some(1)).await?.0)
    }

    /// The crawl with one page of its results, of up to 10,000. The page has a cursor for as long
    /// as more could come, even if it is empty.
    pub async fn page(
        &self,
        cursor: Option<&str>,
        limit: Option<usize>,
    ) -> Result<(CrawlState, Page<CrawlResult>), Error> {
        let call = self.jobs.get(CRAWL, &["crawls", &self.id]);
        let WithResults { crawl, page } =
            call.query("cursor", cursor).query("limit", limit).json().await?;
        Ok((crawl, page))
    }

    /// All that it has found so far.
    pub fn results(&self) -> Items<'_, CrawlResult> {
        follow(None, move |cursor| async move {
            let (_, mut page) = self.page(cursor.as_deref(), None).await?;
            page.next_cursor.take_if(|_| page.items.is_empty());
            Ok(page)
        })
    }

    /// Polls until the crawl has ended or `limit` has passed, and gives it as it then stands.
    /// `on_poll` is shown each state.
    pub async fn wait(
        &self,
        limit: Option<Duration>,
        mut on_poll: impl FnMut(&CrawlState),
    ) -> Result<CrawlState, Error> {
        let is_over = |crawl: &CrawlState| {
            on_poll(crawl);
            crawl.status.has_ended()
        };
        self.jobs.poll(polling::JOB, limit, || self.get(), is_over).await
    }

    /// Ends the crawl. It may be repeated.
    pub async fn stop(&self) -> Result<CrawlState, Error> {
        self.jobs.post(CRAWL, &["crawls", &self.id, "stop"]).json().await
    }

    /// A page's text, by its id or its `content_url`. Of a URL only the last segment is used.
    pub async fn content(&self, id_or_url: &str) -> Result<Response<Streaming>, Error> {
        let path = id_or_url.split(['?', '#']).next().unwrap_or_default();
        let id = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        self.jobs.get(CRAWL, &["crawls", &self.id, "contents", id]).stream().await
    }

    /// All results with their contents, as JSON Lines. `X-Crawl-Status` says if more may come.
    pub async fn download(&self) -> Result<Response<Streaming>, Error> {
        self.jobs.get(CRAWL, &["crawls", &self.id, "download"]).stream().await
    }

    /// Where that download is, for a caller who has the key.
    pub fn download_url(&self) -> Result<Url, Error> {
        self.jobs.url(CRAWL, &["crawls", &self.id, "download"])
    }
}
