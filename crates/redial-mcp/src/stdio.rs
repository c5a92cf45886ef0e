use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use redial::CancellationToken;
use redial_scrape::Scraper;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::io::{AsyncRead, ReadBuf};

use crate::Settings;
use crate::handler::Handler;

/// Serves one client on stdin and stdout, until stdin closes or `stop` is cancelled. Either cancels
/// the calls in progress.
///
/// # Errors
///
/// If the client does not open the conversation as the protocol asks.
pub async fn serve_stdio(
    scraper: Scraper,
    settings: Settings,
    stop: CancellationToken,
) -> io::Result<()> {
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let gone = stop.child_token();
    let handler = Handler { scraper: Some(scraper), settings, gone: gone.clone() };
    match handler.serve_with_ct((Watched { stdin, gone }, stdout), stop).await {
        Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            Ok(())
        }
        Err(_) => Err(io::Error::other("the client did not begin with initialize")),
    }
}

/// Tells of the end of stdin at once. rmcp would give calls five seconds more, enough for a retry.
struct Watched<R> {
    stdin: R,
    gone: CancellationToken,
}

impl<R: AsyncRead + Unpin> AsyncRead for Watched<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = ready!(Pin::new(&mut self.stdin).poll_read(context, buffer));
        if room > 0 && buffer.remaining() == room {
            self.gone.cancel();
        }
        Poll::Ready(result)
    }
}
