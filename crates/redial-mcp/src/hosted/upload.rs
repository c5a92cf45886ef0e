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

/// What the larger ones may take together while they arrive, and from then on.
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

    pub(super) async fn read(&self, mut body: Incoming) -> Result<Upload, Unread> {
        let (deadline, mut bytes, arriving) =
            (Instant::now() + UPLOAD_TIME, Vec::new(), self.arriving.share());
        loop {
            if body.size_hint().lower().saturating_add(bytes.len() as u64) > LARGEST_MESSAGE as u64
            {
                return Err(Unread::TooLarge);
            }
            let chunk = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(None) => break,
                _ => return Err(Unread::Broken),
            };
            if bytes.len() + chunk.len() <= SMALL {
                bytes.extend_from_slice(&chunk);
            } else {
                let keeping = arriving.extend(&mut bytes, &chunk, LARGEST_MESSAGE);
                timeout_at(deadline, keeping).await.map_err(|_| Unread::NoRoom)?;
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
    /// For a part of an upload that is counted already.
    pub(super) fn within_another(bytes: Bytes) -> Self {
        Self { bytes, share: None }
    }

    /// Keeps only the share that the call's arguments need.
    pub(super) fn into_arguments(self) -> Option<Share> {
        self.share.inspect(|share| share.resize(RUNNING * self.bytes.len()))
    }
}
