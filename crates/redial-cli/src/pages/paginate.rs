//! Which page `--paginate` goes on with.

use std::collections::HashSet;

use redial::Url;
use redial_scrape::Page;
use serde_json::Value;

/// An API that filters after paging may give a few empty pages, but not this many.
pub(super) const MOST_IDLE_PAGES: usize = 25;

/// A page larger than this is never taken for an empty one.
const LARGEST_EMPTY: usize = 4 << 10;

/// Paging fields, which change even between empty pages. In lower case, without punctuation.
const BOOKKEEPING: &str = "after before continuation continuationtoken cursor endcursor hasmore links meta \
    next nextcursor nextlink nextpage nextpagetoken nexttoken nexturl offset page pageinfo pagination \
    paging prev previous requestid timestamp took";

/// The pages of one listing so far.
#[derive(Debug)]
pub(super) struct Trail {
    first: Url,
    seen: HashSet<Url>,
    most_pages: Option<usize>,
    /// The pages in a row that had nothing new, and the gist of the last if it was small.
    idle_pages: usize,
    last_body: Option<Vec<u8>>,
}

#[derive(Debug)]
pub(super) enum Next {
    Page(Url),
    End,
    Loop,
    /// The user wants no more.
    Enough,
    /// The pages go on, with nothing on them.
    Endless,
    /// The next page is on this other origin, which must not receive the user's headers.
    Elsewhere(String),
}

impl Trail {
    pub(super) fn new(first: Url, most_pages: Option<usize>) -> Self {
        Self {
            seen: HashSet::from([address(&first)]),
            first,
            most_pages,
            idle_pages: 0,
            last_body: None,
        }
    }

    pub(super) async fn after(&mut self, page: &mut Page) -> Next {
        let Some(mut next) = page.next_url().filter(|_| page.head.success) else {
            return Next::End;
        };
        let body = page.peek_if_within(LARGEST_EMPTY).await.map(gist);
        let is_idle = body.as_ref().is_some_and(|it| it.is_empty() || body == self.last_body);
        self.idle_pages = if is_idle { self.idle_pages + 1 } else { 0 };
        self.last_body = body;
        match self.most_pages {
            Some(most) if self.seen.len() >= most => return Next::Enough,
            None if self.idle_pages >= MOST_IDLE_PAGES => return Next::Endless,
            _ => {}
        }
        if next.origin() != self.first.origin() {
            return Next::Elsewhere(next.origin().ascii_serialization());
        }
        if !self.seen.insert(address(&next)) {
            return Next::Loop;
        }
        // Neither call can fail on an http URL.
        let _ =
            (next.set_username(self.first.username()), next.set_password(self.first.password()));
        Next::Page(next)
    }
}

/// A page's content, for spotting empty or repeated pages. For JSON whose lists are all empty, it
/// is the other fields without the paging ones.
fn gist(body: &[u8]) -> Vec<u8> {
    fn lists(json: &Value) -> Vec<&Vec<Value>> {
        match json {
            Value::Array(items) => vec![items],
            Value::Object(fields) => fields.values().flat_map(lists).collect(),
            _ => Vec::new(),
        }
    }
    let has_no_item = |json: &Value| {
        let lists = lists(json);
        !lists.is_empty() && lists.iter().all(|it| it.is_empty())
    };
    let json = serde_json::from_slice(body).ok().filter(has_no_item);
    json.map_or_else(|| body.trim_ascii().into(), |json| data_in("", &json).into())
}

fn data_in(name: &str, json: &Value) -> String {
    let word = name.to_ascii_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "");
    match json {
        _ if BOOKKEEPING.split(' ').any(|it| it == word) => String::new(),
        Value::Null | Value::Array(_) => String::new(),
        Value::Object(fields) => fields.iter().map(|(name, json)| data_in(name, json)).collect(),
        _ => format!("{name}:{json},"),
    }
}

/// The URL without its credentials and fragment, for detecting loops.
fn address(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None), url.set_fragment(None));
    url
}
