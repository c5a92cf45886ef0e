//! An HTTP/1 connection, which is driven by the task that uses it. One with a task of its own would
//! cost each request several wake-ups, often of another thread.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Connection, SendRequest};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::connect::Io;
use super::pool::{Host, IDLE_LIFE};
use super::wakeups::Wakeups;
use super::{Outgoing, Unanswered};
use crate::failure::BoxError;

pub(super) struct Http1 {
    sender: SendRequest<Outgoing>,
    /// `None` once the connection has closed.
    connection: Option<Connection<Io, Outgoing>>,
    error: Option<hyper::Error>,
    wakeups: Wakeups,
}

/// The body of a response from a [`Transport`](super::Transport).
pub struct Download {
    /// `None` only during `drop`.
    body: Option<Incoming>,
    connection: Option<(Box<Http1>, Arc<Host>)>,
}

impl Http1 {
    pub(super) fn new(
        (sender, connection): (SendRequest<Outgoing>, Connection<Io, Outgoing>),
    ) -> Box<Self> {
        Box::new(Self {
            sender,
            connection: Some(connection),
            error: None,
            wakeups: Wakeups::new(),
        })
    }

    pub(super) async fn send(
        mut self: Box<Self>,
        request: Request<Outgoing>,
        host: &Arc<Host>,
    ) -> Result<Response<Download>, Unanswered> {
        let mut sending = pin!(self.sender.try_send_request(request));
        let sent = poll_fn(|task| self.drive_for(task, |context| sending.as_mut().poll(context)));
        match sent.await.map_err(Unanswered::from) {
            Ok(response) => Ok(response.map(|body| {
                let mut download =
                    Download { body: Some(body), connection: Some((self, host.clone())) };
                download.release_at_end(false);
                download
            })),
            // Prefer the connection's error: the request's may say only that the connection is
            // gone.
            Err(Unanswered { error, unsent }) => {
                Err(Unanswered { error: self.error.take().unwrap_or(error), unsent })
            }
        }
    }

    /// Whether it can take a request, as far as the runtime has heard.
    pub(super) fn is_usable(&mut self) -> bool {
        self.drive();
        self.is_ready()
    }

    fn is_ready(&self) -> bool {
        self.connection.is_some() && self.sender.is_ready()
    }

    /// Polls the connection, and then `receive` for the response or body frame that it produced.
    fn drive_for<T>(
        &mut self,
        task: &Context<'_>,
        receive: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.drive();
        let received = receive(&mut self.wakeups.muted());
        if received.is_ready() { received } else { self.wakeups.wait(task) }
    }

    fn drive(&mut self) {
        let context = &mut self.wakeups.muted();
        self.wakeups.forget();
        if let Some(Poll::Ready(ending)) =
            self.connection.as_mut().map(|it| Pin::new(it).poll(context))
        {
            self.connection = None;
            self.error = ending.err();
        }
    }
}

impl Download {
    /// For a stream of HTTP/2, whose connection has a task.
    pub(super) fn of_stream(body: Incoming) -> Self {
        Self { body: Some(body), connection: None }
    }

    fn release_at_end(&mut self, has_ended: bool) {
        let has_ended = has_ended || self.is_end_stream();
        let Some((mut connection, host)) = self.connection.take_if(|_| has_ended) else { return };
        if connection.is_ready() || connection.is_usable() {
            host.keep(connection);
        } else if let (Some(uploading), Ok(runtime)) =
            (connection.connection.take(), Handle::try_current())
        {
            // A server may answer before it has all of the request.
            runtime.spawn(timeout(IDLE_LIFE, uploading));
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { body: Some(body), connection } = &mut *self else { return Poll::Ready(None) };
        let mut receive = |context: &mut Context<'_>| Pin::new(&mut *body).poll_frame(context);
        let frame = match connection {
            None => receive(context),
            Some((connection, _)) => match receive(&mut connection.wakeups.muted()) {
                Poll::Pending => connection.drive_for(context, receive),
                ready => ready,
            },
        };
        self.release_at_end(matches!(frame, Poll::Ready(None)));
        frame.map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

/// Reuses the connection if the unread rest of the body has arrived. Otherwise hyper closes it.
impl Drop for Download {
    fn drop(&mut self) {
        self.body = None;
        if let Some((mut connection, host)) = self.connection.take()
            && connection.is_usable()
        {
            host.keep(connection);
        }
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").finish_non_exhaustive()
    }
}
