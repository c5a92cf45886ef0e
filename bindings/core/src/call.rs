//! The two ends of a call: the host's, and that of the task that makes it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redial::{Bytes, CancellationToken};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::event::Message;
use crate::{Event, Inbox, lock};

/// How much of a body is read before the host has taken it. Beyond that, the server must wait.
const READ_AHEAD: u32 = 256 << 10;

/// Data comes with its share of what may be read ahead, which is free again when the host has it.
type Queued = (Event, Option<OwnedSemaphorePermit>);

/// The host's end of a call, which is cancelled when this is dropped.
#[derive(Debug)]
pub struct Call {
    process_id: u32,
    /// Taken only to be leaked in a forked child.
    events: Mutex<Option<mpsc::Receiver<Queued>>>,
    link: Arc<Link>,
}

/// The task's end.
#[derive(Clone)]
pub(crate) struct Host {
    events: mpsc::Sender<Queued>,
    link: Arc<Link>,
    room: Arc<Semaphore>,
}

#[derive(Debug, Default)]
struct Link {
    cancel: CancellationToken,
    inbox: Option<(Arc<Inbox>, i64)>,
    /// The host has found no event, and waits to hear of the next.
    is_waiting: AtomicBool,
    upload: Mutex<Option<Bytes>>,
    uploaded: Notify,
}

impl Call {
    pub(crate) fn new(process_id: u32, inbox: Option<(Arc<Inbox>, i64)>) -> (Self, Host) {
        let ((sender, events), link) =
            (mpsc::channel(), Arc::new(Link { inbox, ..Link::default() }));
        let room = Semaphore::new(READ_AHEAD as usize).into();
        (
            Self { process_id, events: Some(events).into(), link: link.clone() },
            Host { events: sender, link, room },
        )
    }

    /// The next event, if it has come.
    pub fn poll(&self) -> Option<Event> {
        self.wait(Duration::ZERO).or_else(|| {
            self.link.is_waiting.store(true, SeqCst);
            self.wait(Duration::ZERO)
        })
    }

    /// The next event, if it comes within this time.
    pub fn wait(&self, limit: Duration) -> Option<Event> {
        if self.is_inherited() {
            return Some(
                Message::lost("the call belongs to the process that this was forked from").into(),
            );
        }
        match lock(&self.events).as_ref()?.recv_timeout(limit) {
            Ok((event, _)) => Some(event),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Message::lost("the call has ended").into()),
        }
    }

    /// Gives the piece of the request's body that was asked for. An empty one is its end.
    pub fn write(&self, piece: Bytes) {
        *lock(&self.link.upload) = Some(piece);
        self.link.uploaded.notify_one();
    }

    /// Ends the call, which then reports that it has failed, unless it was complete.
    pub fn cancel(&self) {
        if !self.is_inherited() {
            self.link.cancel.cancel();
        }
    }

    fn is_inherited(&self) -> bool {
        self.process_id != std::process::id()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
        if let Ok(events) = self.events.get_mut().map(Option::take)
            && self.is_inherited()
        {
            std::mem::forget(events);
        }
    }
}

impl Host {
    pub(crate) fn cancel_token(&self) -> CancellationToken {
        self.link.cancel.clone()
    }

    pub(crate) fn tell(&self, message: Message) {
        self.send((message.into(), None));
    }

    /// Waits until the host has room for a piece of the response's body, or has left.
    pub(crate) async fn give(&self, data: Bytes) {
        let share = u32::try_from(data.len()).unwrap_or(u32::MAX).min(READ_AHEAD);
        let room = self.room.clone().acquire_many_owned(share);
        let room = self.link.cancel.run_until_cancelled(room).await;
        self.send((Event::Data(data), room.and_then(Result::ok)));
    }

    /// The next piece of the request's body, or `None` if the host has left.
    pub(crate) async fn ask_for_more(&self) -> Option<Bytes> {
        self.tell(Message::More);
        self.link.cancel.run_until_cancelled(self.link.uploaded.notified()).await?;
        lock(&self.link.upload).take()
    }

    fn send(&self, event: Queued) {
        let _ = self.events.send(event);
        if let Some((inbox, call)) = &self.link.inbox
            && self.link.is_waiting.swap(false, SeqCst)
        {
            inbox.post(*call);
        }
    }
}
