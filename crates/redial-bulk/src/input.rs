use std::io;

use tokio::sync::{mpsc, oneshot};

/// Enough that the reader's thread is seldom woken for one row.
const QUEUED_ROWS: usize = 1024;

/// A short queue, so that rows of many megabytes do not fill the memory.
const QUEUED_LARGE_ROWS: usize = 8;

/// One row of a run's input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row<T> {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// What it asks for.
    pub item: Result<T, BadRow>,
}

/// A row that cannot be used. It is reported, and the run goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRow {
    /// As much of it as may be shown.
    pub text: String,
    /// What is wrong with it.
    pub problem: String,
}

/// Rows that are read on a thread of their own, since a pipe may stay silent for any time.
#[derive(Debug)]
pub struct Input<T>(pub(crate) mpsc::Receiver<io::Result<Row<T>>>);

impl<T: Send + 'static> Input<T> {
    /// Runs `open` on that thread, and then reads the rows up to their end or their first error.
    ///
    /// # Errors
    ///
    /// Those of `open`.
    pub async fn read<R>(open: impl FnOnce() -> io::Result<R> + Send + 'static) -> io::Result<Self>
    where
        R: IntoIterator<Item = io::Result<Row<T>>>,
    {
        Self::read_ahead(open, QUEUED_ROWS).await
    }

    /// Like [`read`](Self::read), for rows that may be large.
    ///
    /// # Errors
    ///
    /// Those of `open`.
    pub async fn read_large<R>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> io::Result<Self>
    where
        R: IntoIterator<Item = io::Result<Row<T>>>,
    {
        Self::read_ahead(open, QUEUED_LARGE_ROWS).await
    }

    async fn read_ahead<R>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        rows: usize,
    ) -> io::Result<Self>
    where
        R: IntoIterator<Item = io::Result<Row<T>>>,
    {
        let ((queue, input), (opened, verdict)) = (mpsc::channel(rows), oneshot::channel());
        std::thread::spawn(move || match open() {
            Err(error) => drop(opened.send(Err(error))),
            Ok(rows) => {
                drop(opened.send(Ok(())));
                for row in rows {
                    if row.is_err() | queue.blocking_send(row).is_err() {
                        break;
                    }
                }
            }
        });
        verdict.await.map_err(io::Error::other)?.map(|()| Self(input))
    }
}
