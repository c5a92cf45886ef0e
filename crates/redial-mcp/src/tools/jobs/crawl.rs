//! Crawl.

use redial_zenrows::jobs::{Crawl, CrawlState, NewCrawl, RunStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::{self, Content};
use super::download::crawl_download;
use super::failure::{Failure, ending_of};
use super::recent::Making;
use super::{
    Asked, CURSOR, IDEMPOTENCY_KEY, LIST_LIMIT, MAX_CHARS, Replied, TIMEOUT, USUAL_LIST, fields,
    flag, merged,
};
use crate::tools::Tool;
use crate::tools::arguments::{Argument, Kind};

const USUAL_RESULTS: usize = 100;
const FIRST_URLS: usize = 20;

const CRAWL: Argument = ("crawl_id", Kind::Text, "The crawl's id");
const PAGE: [Argument; 3] = [CRAWL, CURSOR, ("limit", Kind::Number(1, 10_000), "100 by default")];
const COUNT: Kind = Kind::Number(1, u32::MAX as u64);

const WEBHOOK: Kind = Kind::Object(&[
    ("url", Kind::Text, "Where to send events"),
    ("events", Kind::List(&Kind::Text), "Such as crawl.completed"),
    ("metadata", Kind::Object(&[]), "What each event repeats"),
]);

const CREATE: [Argument; 10] = [
    ("url", Kind::Text, "The page to start from"),
    ("depth", Kind::Number(1, 100_000), "The most links away from it"),
    ("max_items", COUNT, "The most results, 100 by default"),
    ("max_pages", COUNT, "The most pages to pay for, 100 by default"),
    ("include_patterns", Kind::List(&Kind::Text), "A result's URL holds one of these texts"),
    ("exclude_patterns", Kind::List(&Kind::Text), "It holds none of these"),
    ("output_format", Kind::Choice(&["html", "markdown"]), "Without one, only URLs are kept"),
    ("discovery", Kind::List(&Kind::Choice(&["links"])), "How pages are found"),
    ("webhook", WEBHOOK, "Is told of the start and the end"),
    IDEMPOTENCY_KEY,
];

const CONTENT: [Argument; 2] = [
    ("content_id", Kind::Text, "A result's content_url, or its last segment"),
    ("content_url", Kind::Text, "In place of content_id"),
];

const DOWNLOAD: [Argument; 2] = [
    ("path", Kind::Text, "Within ~/.zenrows/crawls; the id and .jsonl by default"),
    ("overwrite", Kind::Flag, "Replace a file that is there"),
];

pub(crate) static TOOLS: [Tool; 8] = [
    tool!(
        crawl_create,
        Changes,
        "Starts to follow a site's links in the background. Each page that is fetched is charged.",
        ["url"],
        CREATE
    ),
    tool!(
        crawl_get,
        Reads,
        "Says how far a crawl is, with one page of its results.",
        ["crawl_id"],
        PAGE
    ),
    tool!(crawl_results, Reads, "Lists the URLs that a crawl has found.", ["crawl_id"], PAGE),
    tool!(
        crawl_content,
        Reads,
        "Reads one page that a crawl kept.",
        ["crawl_id"],
        [CRAWL, MAX_CHARS],
        CONTENT
    ),
    tool!(crawl_list, Reads, "Lists the crawls.", [], [CURSOR, LIST_LIMIT]),
    tool!(crawl_stop, Destroys, "Ends a crawl. Its results so far stay.", ["crawl_id"], [CRAWL]),
    tool!(crawl_wait, Reads, "Waits until a crawl has ended.", ["crawl_id"], [CRAWL, TIMEOUT]),
    tool!(
        crawl_download,
        Destroys,
        "Saves all of a crawl's results and pages as JSON Lines.",
        ["crawl_id"],
        [CRAWL],
        DOWNLOAD
    ),
];

impl Asked<'_> {
    pub(super) fn crawl(&self) -> Crawl {
        self.jobs.crawl(self.required("crawl_id"))
    }

    fn result_limit(&self) -> usize {
        self.number("limit").unwrap_or(USUAL_RESULTS)
    }
}

async fn crawl_create(asked: &Asked<'_>) -> Replied {
    let mut new =
        NewCrawl::deserialize(asked.all()).map_err(|it| Failure::usage(it.to_string()))?;
    let making = Making::start(asked);
    new.idempotency_key = Some(making.key.clone());
    let crawl = making.send(|| asked.jobs.create_crawl(&new)).await?;
    making.end(describe(&crawl))
}

async fn crawl_get(asked: &Asked<'_>) -> Replied {
    let (crawl, page) =
        asked.crawl().page(asked.text("cursor"), Some(asked.result_limit())).await?;
    fields([describe(&crawl), json!({ "results": page.items, "next_cursor": page.next_cursor })])
}

async fn crawl_results(asked: &Asked<'_>) -> Replied {
    let (crawl, limit) = (asked.crawl(), asked.result_limit());
    let (mut cursor, mut results) = (asked.text("cursor").map(str::to_owned), Vec::new());
    let state = loop {
        let (state, page) = crawl.page(cursor.as_deref(), Some(limit - results.len())).await?;
        let has_more = !page.items.is_empty() && page.next_cursor.is_some();
        cursor = page.next_cursor;
        results.extend(page.items);
        if !has_more || results.len() >= limit {
            break state;
        }
    };
    let partial = cursor.is_some() || !state.status.has_ended();
    let may_grow = partial && state.status == RunStatus::Stopped && results.len() < limit;
    let note =
        "A stopped crawl may gain results for ten minutes. Ask again later with next_cursor.";
    fields([
        Value::from_iter(may_grow.then_some(("note", note))),
        news_of(&state),
        json!({
            "status": state.status, "count": results.len(), "partial": partial,
            "next_cursor": cursor, "results": results,
        }),
    ])
}

async fn crawl_content(asked: &Asked<'_>) -> Replied {
    let id = asked.text("content_id").or(asked.text("content_url"));
    let id = id.ok_or_else(|| Failure::usage("content_id is missing"))?;
    match content::read(asked, asked.crawl().content(id).await?).await? {
        Content::Text(reply) => Ok(reply),
        Content::Binary(content_type) => fields([json!({ "content_type": content_type })]),
    }
}

async fn crawl_list(asked: &Asked<'_>) -> Replied {
    let limit = asked.number("limit").unwrap_or(USUAL_LIST);
    let page = asked.jobs.crawls_page(asked.text("cursor"), Some(limit)).await?;
    fields([
        json!({ "count": page.items.len(), "next_cursor": page.next_cursor, "crawls": page.items }),
    ])
}

async fn crawl_stop(asked: &Asked<'_>) -> Replied {
    fields([describe(&asked.crawl().stop().await?)])
}

async fn crawl_wait(asked: &Asked<'_>) -> Replied {
    asked.crawl().wait(asked.wait("timeout"), |crawl| asked.tell(crawl)).await?;
    let (crawl, page) = asked.crawl().page(None, Some(FIRST_URLS)).await?;
    let urls: Vec<_> = page.items.into_iter().map(|it| it.url).collect();
    let timed_out = flag("timed_out", !crawl.status.has_ended());
    fields([describe(&crawl), json!({ "first_urls": urls }), timed_out])
}

fn describe(crawl: &CrawlState) -> Value {
    let state = json!({ "crawl_id": crawl.crawl_id, "status": crawl.status, "crawl": crawl });
    merged([state, news_of(crawl)])
}

fn news_of(crawl: &CrawlState) -> Value {
    match (&crawl.error, &crawl.status) {
        (error @ Some(_), _) | (error, RunStatus::Failed) => {
            let reason = error.as_ref().map(|it| it.code.as_str());
            let code = format!("CRAWL_{}", reason.and_then(ending_of).unwrap_or("FAILED"));
            let message =
                format!("The crawl ended early: {}", reason.unwrap_or("no reason was given"));
            let detail = error.as_ref().map(|it| &it.detail);
            let error = json!({ "code": code, "message": message, "server_code": reason, "detail": detail });
            json!({ "ok": false, "error": error })
        }
        (_, status) if !status.has_ended() => {
            json!({ "note": "It goes on. crawl_wait waits for it." })
        }
        _ => Value::Null,
    }
}
