//! The two ends of a call: the host's, and that of the task that makes it.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use redial::{Bytes, CancellationToken};
use tokio::runtime::Handle;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::event::Message;
use crate::{Event, Inbox, Reply, lock};

/// How much of a body is read before the host has taken it. Beyond that, the server must wait.
const READ_AHEAD: u32 = 256 << 10;

enum Queued {
    /// Data comes with its share of what may be read ahead, which is free again when the host has it.
    Event(Event, Option<OwnedSemaphorePermit>),
    /// A task that the host drives can go on.
    Woken,
}

/// The host's end of a call, which is cancelled when this is dropped.
pub struct Call {
    process_id: u32,
    /// Taken only to be leaked in a forked child.
    events: Mutex<Option<mpsc::Receiver<Queued>>>,
    driven: Mutex<Option<Driven>>,
    link: Arc<Link>,
}

/// A task that runs whenever the host asks for an event, on the host's thread. A host that sends by itself
/// would otherwise wait for another thread several times in each call.
struct Driven {
    task: BoxFuture<'static, ()>,
    runtime: Handle,
    waker: Waker,
}

/// The task's end.
#[derive(Clone)]
pub(crate) struct Host {
    events: mpsc::Sender<Queued>,
    link: Arc<Link>,
    room: Arc<Semaphore>,
}

#[derive(Default)]
struct Link {
    cancel: CancellationToken,
    inbox: Option<(Arc<Inbox>, i64)>,
    /// The host has found no event, and waits to hear of the next.
    is_waiting: AtomicBool,
    /// The host gives the pieces of its response's body without being asked.
    is_showing: AtomicBool,
    replies: Mutex<VecDeque<Reply>>,
    replied: Notify,
}

impl Call {
    pub(crate) fn new(process_id: u32, inbox: Option<(Arc<Inbox>, i64)>) -> (Self, Host) {
        let ((sender, events), link) =
            (mpsc::channel(), Arc::new(Link { inbox, ..Link::default() }));
        let room = Semaphore::new(READ_AHEAD as usize).into();
        (
            Self {
                process_id,
                events: Some(events).into(),
                driven: None.into(),
                link: link.clone(),
            },
            Host { events: sender, link, room },
        )
    }

    pub(crate) fn drive(&self, task: BoxFuture<'static, ()>, runtime: Handle, host: Host) {
        let waker = Waker::from(Arc::new(host));
        waker.wake_by_ref();
        *lock(&self.driven) = Some(Driven { task, runtime, waker });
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
        // A caller that must not block may find another thread waiting here.
        let events =
            if limit.is_zero() { self.events.try_lock().ok()? } else { lock(&self.events) };
        let started = Instant::now();
        loop {
            match events.as_ref()?.recv_timeout(limit.saturating_sub(started.elapsed())) {
                Ok(Queued::Event(event, _room)) => return Some(event),
                Ok(Queued::Woken) => self.go_on(),
                Err(RecvTimeoutError::Timeout) => return None,
                Err(RecvTimeoutError::Disconnected) => {
                    return Some(Message::lost("the call has ended").into());
                }
            }
        }
    }

    /// Gives what an event has asked for, or the next piece of a body that is watched.
    pub fn reply(&self, reply: Reply) {
        // A host that replies is awake, and needs no news of what follows from that.
        self.link.is_waiting.store(false, SeqCst);
        lock(&self.link.replies).push_back(reply);
        self.link.replied.notify_one();
    }

    /// Ends the call, which then reports that it has failed, unless it was complete.
    pub fn cancel(&self) {
        if !self.is_inherited() {
            self.link.cancel.cancel();
            self.go_on();
        }
    }

    fn go_on(&self) {
        let mut driven = lock(&self.driven);
        let Some(Driven { task, runtime, waker }) = &mut *driven else { return };
        let runtime = runtime.clone();
        let _entered = runtime.enter();
        if task.as_mut().poll(&mut Context::from_waker(waker)).is_ready() {
            *driven = None;
        }
    }

    fn is_inherited(&self) -> bool {
        self.process_id != std::process::id()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
        if self.is_inherited() {
            std::mem::forget(self.events.get_mut().map(Option::take).ok());
            std::mem::forget(self.driven.get_mut().map(Option::take).ok());
        }
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

impl Host {
    pub(crate) fn cancel_token(&self) -> &CancellationToken {
        &self.link.cancel
    }

    pub(crate) fn tell(&self, message: Message) {
        self.send(Queued::Event(message.into(), None));
    }

    /// Waits until the host has room for a piece of the response's body, or has left.
    pub(crate) async fn give(&self, data: Bytes) {
        let share = u32::try_from(data.len()).unwrap_or(u32::MAX).min(READ_AHEAD);
        let room = self.room.clone().acquire_many_owned(share);
        let room = self.link.cancel.run_until_cancelled(room).await;
        self.send(Queued::Event(Event::Data(data), room.and_then(Result::ok)));
    }

    /// From now on, the host gives the pieces of its response's body as its caller reads them.
    pub(crate) fn expect_showing(&self) {
        self.link.is_showing.store(true, SeqCst);
    }

    /// The host's reply to `question`, which is not asked if a reply is there or comes by itself.
    pub(crate) async fn ask(&self, question: Message) -> Reply {
        if lock(&self.link.replies).is_empty() && !self.link.is_showing.load(SeqCst) {
            self.tell(question);
        }
        self.next_reply().await
    }

    pub(crate) async fn next_reply(&self) -> Reply {
        loop {
            if let Some(reply) = lock(&self.link.replies).pop_front() {
                return reply;
            }
            self.link.replied.notified().await;
        }
    }

    fn send(&self, queued: Queued) {
        let _ = self.events.send(queued);
        if let Some((inbox, call)) = &self.link.inbox
            && self.link.is_waiting.swap(false, SeqCst)
        {
            inbox.post(*call);
        }
    }
}

impl Wake for Host {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.send(Queued::Woken);
    }
}
