//! Reads messages within a bound on what they take together.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use redial::Bytes;
use redial_serve::{Memory, Share};
use tokio::time::{Instant, timeout_at};

use crate::LARGEST_MESSAGE;

/// How long a client may take to send a message, with any wait for memory.
const UPLOAD_TIME: Duration = Duration::from_secs(30);

/// Nearly every message is smaller, and never waits for memory.
const SMALL: usize = 16 << 10;

/// How many times its size a message takes while it is checked. Two bytes of an array become a
/// value of 72, here and again in rmcp.
const PARSED: usize = 100;

/// And how many while its call runs: its arguments are copied into a URL, escaped.
const RUNNING: usize = 16;

/// What the larger ones may take together: room to check one of the largest while others run.
const TOTAL: usize = 128 << 20;

pub(super) struct Uploads(Memory);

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
        Self(Memory::new(TOTAL))
    }

    pub(super) async fn read(&self, mut body: Incoming) -> Result<Upload, Unread> {
        let (deadline, length) = (Instant::now() + UPLOAD_TIME, body.size_hint().exact());
        let (mut bytes, mut share) = (Vec::new(), None);
        loop {
            let at_least = length.map_or(bytes.len(), |it| it.try_into().unwrap_or(usize::MAX));
            if at_least > LARGEST_MESSAGE {
                return Err(Unread::TooLarge);
            } else if at_least > SMALL && share.is_none() {
                let at_most = length.map_or(LARGEST_MESSAGE, |_| at_least);
                let reserving = share.insert(self.0.share()).reserve(PARSED * at_most);
                timeout_at(deadline, reserving).await.map_err(|_| Unread::NoRoom)?;
            }
            match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => {
                    bytes.extend_from_slice(&frame.into_data().unwrap_or_default())
                }
                Ok(None) => return Ok(Upload { bytes: bytes.into(), share }),
                _ => return Err(Unread::Broken),
            }
        }
    }
}

impl Upload {
    /// Keeps only the share that the call's arguments need.
    pub(super) fn into_arguments(self) -> Option<Share> {
        self.share.inspect(|share| share.resize(RUNNING * self.bytes.len()))
    }
}
