//! Which page `--paginate` goes on with.

use std::collections::HashSet;

use redial::Url;
use redial_scrape::Page;

/// The pages of one listing so far.
#[derive(Debug)]
pub(super) struct Trail {
    first: Url,
    seen: HashSet<Url>,
}

#[derive(Debug)]
pub(super) enum Next {
    Page(Url),
    End,
    Loop,
    /// The next page is on this other origin, which must not receive the user's headers.
    Elsewhere(String),
}

impl Trail {
    pub(super) fn new(first: Url) -> Self {
        Self { seen: HashSet::from([address(&first)]), first }
    }

    pub(super) fn after(&mut self, page: &Page) -> Next {
        let Some(mut next) = page.next_url().filter(|_| page.head.success) else {
            return Next::End;
        };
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

/// What the server is asked for.
fn address(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None), url.set_fragment(None));
    url
}
