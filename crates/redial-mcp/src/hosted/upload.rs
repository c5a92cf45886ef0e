//! Reads request bodies within a shared memory limit.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Body;
use redial::Bytes;
use redial_serve::{Memory, Share};
use tokio::time::{Instant, timeout_at};

use crate::LARGEST_MESSAGE;

/// How long a client may take to send a message, with any wait for memory.
const UPLOAD_TIME: Duration = Duration::from_secs(30);

/// Nearly every message is smaller, and never waits for memory.
const SMALL: usize = 16 << 10;

/// Memory per byte of a message while it is validated. Two bytes of a JSON array become a 72-byte
/// value, here and again in rmcp.
const PARSED: usize = 100;

/// Memory per byte while its call runs, when its arguments are escaped into a URL.
const RUNNING: usize = 16;

/// Total memory for messages over `SMALL`: while they are received, and afterwards.
const ARRIVING: usize = 32 << 20;
const ARRIVED: usize = 96 << 20;

pub(super) struct Uploads {
    arriving: Memory,
    arrived: Memory,
}

pub(super) struct Upload {
    pub(super) bytes: Bytes,
    share: Option<Share>,
}

pub(super) enum Unread {
    TooLarge,
    Broken,
    NoRoom,
}

impl Uploads {
    pub(super) fn new() -> Self {
        Self { arriving: Memory::new(ARRIVING), arrived: Memory::new(ARRIVED) }
    }

    pub(super) async fn read(
        &self,
        mut body: impl Body<Data = Bytes> + Unpin,
    ) -> Result<Upload, Unread> {
        let (deadline, mut bytes, arriving) =
            (Instant::now() + UPLOAD_TIME, Vec::new(), self.arriving.share());
        let mut held_back = Duration::ZERO;
        loop {
            if body.size_hint().lower().saturating_add(bytes.len() as u64) > LARGEST_MESSAGE as u64
            {
                return Err(Unread::TooLarge);
            }
            let chunk = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(None) => break,
                // The client is not at fault if the wait for memory took most of its time.
                Err(_) if held_back > UPLOAD_TIME / 2 => return Err(Unread::NoRoom),
                _ => return Err(Unread::Broken),
            };
            if bytes.len() + chunk.len() <= SMALL {
                bytes.extend_from_slice(&chunk);
            } else {
                let began = Instant::now();
                let keeping = arriving.extend(&mut bytes, &chunk, LARGEST_MESSAGE);
                timeout_at(deadline, keeping).await.map_err(|_| Unread::NoRoom)?;
                held_back += began.elapsed();
            }
        }
        let (share, parsed) =
            ((bytes.len() > SMALL).then(|| self.arrived.share()), PARSED * bytes.len());
        if let Some(share) = &share {
            timeout_at(deadline, share.grow(parsed, parsed)).await.map_err(|_| Unread::NoRoom)?;
        }
        Ok(Upload { bytes: bytes.into(), share })
    }
}

impl Upload {
    /// For a message of a batch, whose memory is counted already.
    pub(super) fn within_another(bytes: Bytes) -> Self {
        Self { bytes, share: None }
    }

    /// Keeps only the share that the call's arguments need.
    pub(super) fn into_arguments(self) -> Option<Share> {
        self.share.inspect(|share| share.resize(RUNNING * self.bytes.len()))
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    async fn unfinished_after_waiting(seconds: u64) -> Result<Upload, Unread> {
        let uploads = Uploads::new();
        let others = uploads.arriving.share();
        others.resize(ARRIVING);
        let start = Ok::<_, Infallible>(Frame::data(Bytes::from(vec![b' '; 2 * SMALL])));
        let body = StreamBody::new(stream::iter([start]).chain(stream::pending()));
        let make_room = async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            drop(others);
        };
        tokio::join!(uploads.read(body), make_room).0
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_message_is_blamed_on_whoever_took_most_of_its_time() {
        assert!(matches!(unfinished_after_waiting(1).await, Err(Unread::Broken)));
        assert!(matches!(unfinished_after_waiting(29).await, Err(Unread::NoRoom)));
    }
}
