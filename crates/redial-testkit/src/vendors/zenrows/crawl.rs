use serde_json::Value;

use super::{TIME, body_of, cursor_of, json, number_in, polls_of, problem, uneven_page};
use crate::{Hit, Reply};

const PAGES_OF_A_SITE: u64 = 5;

/// A page of results may be shorter than was asked for.
const LONGEST_PAGE: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Crawls(Vec<Crawl>);

#[derive(Debug)]
struct Crawl {
    fields: Value,
    polls_left: u32,
}

impl Crawls {
    pub(super) fn active(&self) -> usize {
        self.0.iter().filter(|crawl| crawl.is_running()).count()
    }

    pub(super) fn answer(&mut self, method: &str, path: &[&str], hit: &Hit) -> Reply {
        let [id, rest @ ..] = path else {
            return if method == "POST" { self.create(body_of(hit)) } else { self.list(hit) };
        };
        let Some(crawl) = number_in(id, "crawl-").and_then(|number| self.0.get_mut(number)) else {
            return problem(404, "crawl_not_found");
        };
        match (method, rest) {
            ("GET", []) => crawl.poll(hit),
            ("POST", ["stop"]) => {
                if crawl.is_running() {
                    (crawl.fields["status"], crawl.fields["stop_reason"]) =
                        ("stopped".into(), "user".into());
                }
                let Crawl { fields, .. } = crawl;
                json(
                    200,
                    &json!({ "crawl_id": id, "status": fields["status"], "stop_reason": fields["stop_reason"] }),
                )
            }
            ("GET", ["contents", page]) => match number_in(page, "page-")
                .and_then(|it| crawl.urls().nth(it))
            {
                Some(url) => Reply::ok(content_of(&url)).header("content-type", "text/markdown"),
                None => problem(404, "content_not_found"),
            },
            ("GET", ["download"]) => {
                let line = |url: String| json!({ "url": url, "content_status": "fetched", "content": content_of(&url) });
                let lines: String =
                    crawl.urls().map(|url: String| format!("{}\n", line(url))).collect();
                Reply::ok(lines).header("x-crawl-status", crawl.fields["status"].as_str().unwrap())
            }
            _ => problem(404, "not_found"),
        }
    }

    fn create(&mut self, given: Value) -> Reply {
        let found = given["max_items"].as_u64().unwrap_or(u64::MAX).min(PAGES_OF_A_SITE);
        let mut fields = json!({
            "crawl_id": format!("crawl-{}", self.0.len()), "status": "running", "max_items": 100, "max_pages": 100,
            "coverage": { "pages_fetched": found + 1, "pages_failed": 0, "items_found": found }, "created_at": TIME,
        });
        let polls_left = polls_of(&given["url"].to_string());
        given
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| fields[name] = value.clone());
        let reply = json(202, &fields);
        self.0.push(Crawl { fields, polls_left });
        reply
    }

    fn list(&self, hit: &Hit) -> Reply {
        let (crawls, next) = uneven_page(self.0.iter().map(|it| it.fields.clone()).collect(), hit);
        json(200, &json!({ "crawls": crawls, "next_cursor": next }))
    }
}

impl Crawl {
    fn is_running(&self) -> bool {
        self.fields["status"] == "running"
    }

    fn urls(&self) -> impl Iterator<Item = String> {
        let start = self.fields["url"].as_str().unwrap_or_default().trim_end_matches('/');
        (0..self.fields["coverage"]["items_found"].as_u64().unwrap())
            .map(move |it| format!("{start}/{it}"))
    }

    /// A crawl that runs or was stopped has a cursor even after its last result.
    fn poll(&mut self, hit: &Hit) -> Reply {
        match self.polls_left.checked_sub(1) {
            _ if !self.is_running() => {}
            Some(left) => self.polls_left = left,
            None if self.fields["url"].to_string().contains("poor") => {
                self.fields["status"] = "stopped".into();
                self.fields["error"] =
                    json!({ "code": "insufficient_credits", "detail": "No credits" });
            }
            None => self.fields["status"] = "completed".into(),
        }
        let limit = hit.param("limit").and_then(|it| it.parse().ok()).unwrap_or(usize::MAX);
        let (start, id) = (cursor_of(hit), self.fields["crawl_id"].as_str().unwrap());
        let result = |(number, url)| match self.fields["output_format"] {
            Value::Null => json!({ "url": url }),
            _ => {
                json!({ "url": url, "content_status": "fetched", "content_url": format!("/v1/crawls/{id}/contents/page-{number}") })
            }
        };
        let results: Vec<_> =
            self.urls().enumerate().skip(start).take(limit.min(LONGEST_PAGE)).map(result).collect();
        let mut page = self.fields.clone();
        let next = start + results.len();
        let is_final = page["status"] == "completed" && next >= self.urls().count();
        page["next_cursor"] = (!is_final).then(|| next.to_string()).into();
        page["results"] = results.into();
        json(200, &page)
    }
}

fn content_of(url: &str) -> String {
    format!("# {url}")
}
