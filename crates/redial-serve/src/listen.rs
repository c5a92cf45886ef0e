use std::convert::Infallible;
use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::Body;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use redial::{Bytes, CancellationToken, Policy};
use tokio::net::TcpListener;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::TaskTracker;

use crate::Calls;
use crate::outgoing::Outgoing;
use crate::socket::{Peer, Socket};

/// How long a connection may idle or take to send headers. Clients pool connections for up to 90 s;
/// if we closed first, a request that raced with the close would look dropped.
const IDLE: Duration = Duration::from_secs(120);

/// How long a client may stall without reading a response, while others wait for its slot.
const PATIENCE: Duration = Duration::from_secs(60);

/// The connections beyond the limit on calls: idle ones, and those that are being refused.
const SPARE_CONNECTIONS: usize = 4096;

/// The most that a connection buffers in each direction, and so the largest head of a message.
pub const BUFFER: usize = 128 << 10;

type BoxError = Box<dyn Error + Send + Sync>;
type Answer = Response<UnsyncBoxBody<Bytes, io::Error>>;
type Handler =
    Box<dyn Fn(Request<Incoming>) -> BoxFuture<'static, Result<Answer, Infallible>> + Send>;

/// Limits on a server's clients: how many may connect, and how long each may stall.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    connections: usize,
    patience: Duration,
    keeps_header_case: bool,
}

impl Limits {
    /// For a server that makes these calls under this policy.
    pub fn new(calls: &Calls, policy: &Policy) -> Self {
        let patience = PATIENCE.min(policy.timeouts().headers);
        Self {
            connections: calls.limit.saturating_add(SPARE_CONNECTIONS),
            patience,
            keeps_header_case: false,
        }
    }

    /// Has each request and response carry the letter case of its header names, for a proxy.
    #[must_use]
    pub fn keeping_header_case(self) -> Self {
        Self { keeps_header_case: true, ..self }
    }

    /// How long a client may be silent in the middle of a body, in either direction.
    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// Like [`serve`], within these limits. A further connection waits to be accepted.
    pub fn serve<H, F, B>(
        self,
        listener: TcpListener,
        stop: CancellationToken,
        handler: H,
    ) -> BoxFuture<'static, ()>
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        // The types are erased, so that hyper's server is compiled once and not for each handler.
        let erase = |body: B| UnsyncBoxBody::new(Outgoing::new(body));
        let new_handler = move || -> Handler {
            let handler = handler.clone();
            // An async block would hold the handler's future twice.
            Box::new(move |request| Box::pin(handler(request).map(move |it| Ok(it.map(erase)))))
        };
        self.accept(listener, stop, Box::new(new_handler))
    }

    fn accept(
        self,
        listener: TcpListener,
        stop: CancellationToken,
        new_handler: Box<dyn Fn() -> Handler + Send>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let (connections, room) = (TaskTracker::new(), Calls::new(self.connections));
            let next = async || (room.wait().await, listener.accept().await);
            while let Some((place, accepted)) = stop.run_until_cancelled(next()).await {
                match accepted {
                    Ok((stream, _)) => {
                        let socket = Socket::new(stream, self.patience);
                        connections.spawn(converse(
                            socket,
                            place,
                            stop.child_token(),
                            new_handler(),
                            self.keeps_header_case,
                        ));
                    }
                    // Out of file descriptors, most likely. Accepting again at once would spin.
                    Err(error) => {
                        tracing::warn!(target: "redial", %error, "cannot accept a connection");
                        let _ = tokio::time::timeout(Duration::from_millis(100), stop.cancelled())
                            .await;
                    }
                }
            }
            drop(listener);
            connections.close();
            connections.wait().await;
        })
    }
}

/// Answers HTTP/1.1 until `stop` is cancelled and the requests in progress have been answered.
///
/// The future of a request is dropped as soon as its client hangs up.
pub async fn serve<H, F, B>(listener: TcpListener, stop: CancellationToken, handler: H)
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    Limits { connections: usize::MAX, patience: PATIENCE, keeps_header_case: false }
        .serve(listener, stop, handler)
        .await;
}

fn converse(
    socket: Socket,
    place: Option<OwnedSemaphorePermit>,
    stop: CancellationToken,
    handler: Handler,
    keeps_header_case: bool,
) -> BoxFuture<'static, ()> {
    let (service, peer) = (service_fn(handler), socket.peer.clone());
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER);
    // A hang-up still ends the connection, through `Peer`.
    builder.preserve_header_case(keeps_header_case).half_close(true);
    let mut connection = builder.serve_connection(TokioIo::new(socket), service);
    Box::pin(async move {
        // The client may have left while it waited to be accepted. This lets the runtime hear of that.
        tokio::task::yield_now().await;
        if stop.run_until_cancelled(until_hung_up(&peer, &mut connection)).await.is_none() {
            Pin::new(&mut connection).graceful_shutdown();
            until_hung_up(&peer, &mut connection).await;
        }
        drop(place);
    })
}

/// Checks for a hang-up before polling the connection, so that a queued call is not sent upstream
/// after its client has left.
fn until_hung_up(peer: &Peer, connection: &mut (impl Future + Unpin)) -> impl Future<Output = ()> {
    poll_fn(|context| match peer.has_hung_up(context) {
        true => Poll::Ready(()),
        false => connection.poll_unpin(context).map(drop),
    })
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpStream};

    use futures_util::stream;
    use http_body::Frame;
    use http_body_util::StreamBody;

    use super::*;

    const POST: &str = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\n\r\nx";

    /// All that comes back for `sent`, which is there before the server starts.
    fn exchange<B>(sent: &str, hangs_up: bool, body: fn() -> B) -> String
    where
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(sent.as_bytes()).unwrap();
        if hangs_up {
            client.shutdown(Shutdown::Write).unwrap();
        }
        let answer = move |_| async move { Response::new(body()) };
        runtime.spawn(serve(listener, CancellationToken::new(), answer));
        let reading = runtime.spawn_blocking(move || {
            let mut received = String::new();
            let _ = client.read_to_string(&mut received);
            received
        });
        runtime.block_on(reading).unwrap()
    }

    #[test]
    fn a_request_is_not_begun_if_its_client_has_hung_up_already() {
        // The second is more than hyper reads at once, so the end lies behind unread bytes.
        for count in [1, 400] {
            assert_eq!(exchange(&POST.repeat(count), true, String::new), "");
        }
    }

    #[test]
    fn the_head_arrives_though_the_body_fails_at_once() {
        let failing = || StreamBody::new(stream::iter([Err::<Frame<Bytes>, _>("cut")]));
        assert!(exchange(POST, false, failing).starts_with("HTTP/1.1 200"));
    }
}
