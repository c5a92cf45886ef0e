//! Times out an attempt whose server stops reading the request or does not answer.

use std::pin::pin;

use tokio::time::{Instant, timeout_at};

use super::Exchange;
use crate::failure::Failure;
use crate::target::Target;
use crate::upload::Mark;
use crate::{Cause, Response, Streaming, UploadProgress};

pub(super) async fn send_in_time(
    exchange: &mut impl Exchange,
    target: &Target<'_>,
    sent: Instant,
) -> Result<Box<Response<Streaming>>, Failure> {
    let (progress, timeouts) = (exchange.progress(), target.timeouts);
    let write_timeout = target.write_timeout.filter(|_| progress.is_some());
    // The time at which to give up, and whether the upload is then what has stalled.
    let deadline = || {
        let mark = progress.as_ref().and_then(UploadProgress::last).filter(|mark| mark.at >= sent);
        let Mark { at, has_more } = mark.unwrap_or(Mark { at: sent, has_more: false });
        let silence_ends = at + write_timeout.filter(|_| has_more).unwrap_or(timeouts.headers);
        (timeouts.whole.map_or(silence_ends, |whole| silence_ends.min(sent + whole)), has_more)
    };
    let mut sending = pin!(exchange.send(sent));
    loop {
        // The write or the header timeout may apply next, so wake within the shorter of the two.
        let shortest = write_timeout.map(|write| Instant::now() + write.min(timeouts.headers));
        if let Ok(answer) =
            timeout_at(shortest.into_iter().fold(deadline().0, Instant::min), &mut sending).await
        {
            return answer;
        }
        match deadline() {
            (end, _) if end > Instant::now() => {}
            (_, true) => {
                return Err(Failure::new(
                    Cause::Timeout,
                    "the server takes no more of the request",
                ));
            }
            (_, false) => return Err(Cause::Timeout.into()),
        }
    }
}
