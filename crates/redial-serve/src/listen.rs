use std::convert::Infallible;
use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use redial::CancellationToken;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::TaskTracker;

/// How long a connection may be idle or take over its headers. Clients keep theirs for up to 90 s,
/// and a request that crosses our close would look dropped.
const IDLE: Duration = Duration::from_secs(120);

/// Answers HTTP/1.1 until `stop` is cancelled and the requests in progress have been answered.
///
/// The future of a request is dropped as soon as its client hangs up.
pub async fn serve<H, F, B>(listener: TcpListener, stop: CancellationToken, handler: H)
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let connections = TaskTracker::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => {
                drop(connections.spawn(converse(socket, stop.child_token(), handler.clone())))
            }
            // Out of file descriptors, most likely. Accepting again at once would spin.
            Err(error) => {
                tracing::warn!(target: "redial", %error, "cannot accept a connection");
                let _ = tokio::time::timeout(Duration::from_millis(100), stop.cancelled()).await;
            }
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn converse<H, F, B>(socket: TcpStream, stop: CancellationToken, handler: H)
where
    H: Fn(Request<Incoming>) -> F,
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    let _ = socket.set_nodelay(true);
    let service = service_fn(move |request| {
        // Boxed, so that an idle connection does not hold room for it.
        let answer = Box::pin(handler(request));
        async { Ok::<_, Infallible>(answer.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
