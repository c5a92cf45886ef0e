//! Follows cursors.

use std::collections::HashSet;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::{Error, Page};

/// A filter can leave many pages empty, but a job of 100,000 tasks has only about a hundred.
const MOST_EMPTY_PAGES: usize = 1000;

/// The items of all pages. The next page is asked for when the last has been taken.
pub type Items<'a, T> = BoxStream<'a, Result<T, Error>>;

/// Only a missing cursor is the end: a page may be short or empty before it.
pub(super) fn follow<'a, T: Send + 'a, F>(
    first: Option<&str>,
    page_at: impl Fn(Option<String>) -> F + Send + 'a,
) -> Items<'a, T>
where
    F: Future<Output = Result<Page<T>, Error>> + Send + 'a,
{
    let start = (Some(first.map(str::to_owned)), Trail::default());
    let pages = stream::try_unfold(start, move |(cursor, mut trail)| {
        let page = cursor.map(&page_at);
        async move {
            let Some(page) = page else { return Ok(None) };
            let page = page.await?;
            trail.add(&page)?;
            let items = stream::iter(page.items).map(Ok);
            Ok::<_, Error>(Some((items, (page.next_cursor.map(Some), trail))))
        }
    });
    pages.try_flatten().boxed()
}

/// Notices pages that would never end.
#[derive(Default)]
struct Trail {
    cursors: HashSet<String>,
    empty_in_a_row: usize,
}

impl Trail {
    fn add<T>(&mut self, page: &Page<T>) -> Result<(), Error> {
        self.empty_in_a_row = if page.items.is_empty() { self.empty_in_a_row + 1 } else { 0 };
        let is_repeated = page.next_cursor.clone().is_some_and(|it| !self.cursors.insert(it));
        if is_repeated || self.empty_in_a_row > MOST_EMPTY_PAGES {
            return Err(Error::Unexpected("its cursors lead to no last page".into()));
        }
        Ok(())
    }
}
