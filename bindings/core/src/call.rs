//! The two ends of a call: the host's, and that of the task that makes it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use redial::{Bytes, CancellationToken};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::event::Message;
use crate::{Event, Inbox, Reply, lock};

/// How much of a body is read before the host has taken it. Beyond that, the server must wait.
const READ_AHEAD: u32 = 256 << 10;

/// The host's end of a call, which is cancelled when this is dropped.
pub struct Call {
    process_id: u32,
    /// The call's task, if it is polled on the host's thread whenever the host asks for an event.
    /// That saves a host that sends with its own client several thread switches per call.
    driven: Mutex<Option<(BoxFuture<'static, ()>, Handle)>>,
    link: Arc<Link>,
}

/// The task's end. The call has ended when the last copy is dropped.
#[derive(Clone)]
pub(crate) struct Host(Arc<End>);

struct End {
    link: Arc<Link>,
    room: OnceLock<Arc<Semaphore>>,
}

#[derive(Default)]
struct Link {
    cancel: CancellationToken,
    inbox: Option<(Arc<Inbox>, i64)>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Data comes with its read-ahead permit, which is released when the host takes the event.
    events: VecDeque<(Event, Option<OwnedSemaphorePermit>)>,
    replies: VecDeque<Reply>,
    /// Whoever waits for a reply.
    asker: Option<Waker>,
    /// The host-driven task has been woken, and must be polled.
    is_woken: bool,
    /// The host has found no event, and waits to hear of the next in its inbox.
    is_waiting: bool,
    /// The host's threads that wait for an event.
    blocked: usize,
    /// The host passes on each chunk of the response's body without being asked.
    is_showing: bool,
    has_ended: bool,
}

impl Call {
    pub(crate) fn new(process_id: u32, inbox: Option<(Arc<Inbox>, i64)>) -> (Self, Host) {
        let link = Arc::new(Link { inbox, ..Link::default() });
        let host = Host(Arc::new(End { link: link.clone(), room: OnceLock::new() }));
        (Self { process_id, driven: None.into(), link }, host)
    }

    pub(crate) fn drive(&self, task: BoxFuture<'static, ()>, runtime: Handle) {
        *lock(&self.driven) = Some((task, runtime));
        self.link.wake_by_ref();
    }

    /// The next event, if it has come. If not, the inbox is told when one does.
    pub fn poll(&self) -> Option<Event> {
        if self.is_inherited() {
            return Some(
                Message::lost("the call belongs to the process that this was forked from").into(),
            );
        }
        loop {
            let mut state = lock(&self.link.state);
            if let Some((event, _room)) = state.events.pop_front() {
                drop(state);
                return Some(event);
            }
            if state.has_ended {
                return Some(Message::lost("the call has ended").into());
            }
            state.is_waiting = !std::mem::take(&mut state.is_woken);
            if state.is_waiting {
                return None;
            }
            drop(state);
            self.go_on();
        }
    }

    /// Blocks until [`poll`](Self::poll) may find an event, for at most this time.
    pub fn wait(&self, limit: Duration) {
        let is_idle = |it: &mut State| it.events.is_empty() && !it.is_woken && !it.has_ended;
        let mut state = lock(&self.link.state);
        state.blocked += 1;
        let waited = self.link.changed.wait_timeout_while(state, limit, is_idle);
        waited.unwrap_or_else(PoisonError::into_inner).0.blocked -= 1;
    }

    /// Gives what an event has asked for, or the next piece of a body that is watched.
    pub fn reply(&self, reply: Reply) {
        if self.is_inherited() {
            return;
        }
        let mut state = lock(&self.link.state);
        // A host that replies is awake, so its inbox needs no notification.
        state.is_waiting = false;
        state.replies.push_back(reply);
        if let Some(asker) = state.asker.take() {
            drop(state);
            asker.wake();
        }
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
        let Some((task, runtime)) = &mut *driven else { return };
        let (runtime, waker) = (runtime.clone(), Waker::from(self.link.clone()));
        let _entered = runtime.enter();
        if task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            *driven = None;
        }
    }

    fn is_inherited(&self) -> bool {
        self.process_id != std::process::id()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.is_inherited() {
            // Leak them: dropping takes locks that a parent's thread may have held at the fork.
            std::mem::forget((self.link.clone(), self.driven.get_mut().map(Option::take).ok()));
        } else {
            self.cancel();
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
        &self.0.link.cancel
    }

    pub(crate) fn tell(&self, message: Message) {
        self.send(message.into(), None);
    }

    /// Waits until the host has room for a piece of the response's body, or has left.
    pub(crate) async fn give(&self, data: Bytes) {
        let share = u32::try_from(data.len()).unwrap_or(u32::MAX).min(READ_AHEAD);
        let room = self.0.room.get_or_init(|| Semaphore::new(READ_AHEAD as usize).into());
        let room = room.clone().acquire_many_owned(share);
        let room = self.cancel_token().run_until_cancelled(room).await;
        self.send(Event::Data(data), room.and_then(Result::ok));
    }

    pub(crate) fn end_body(&self) {
        self.send(Event::Data(Bytes::new()), None);
    }

    /// From now on, the host passes on the response's chunks unasked, as its caller reads them.
    pub(crate) fn expect_showing(&self) {
        self.state().is_showing = true;
    }

    /// Returns the host's next reply. `question` is sent only if no reply is queued or coming
    /// unasked.
    pub(crate) async fn ask(&self, question: Message) -> Reply {
        let is_coming = |state: &State| state.is_showing || !state.replies.is_empty();
        if !is_coming(&self.state()) {
            self.tell(question);
        }
        self.next_reply().await
    }

    pub(crate) async fn next_reply(&self) -> Reply {
        poll_fn(|context| {
            let mut state = self.state();
            let reply = state.replies.pop_front();
            state.asker = reply.is_none().then(|| context.waker().clone());
            reply.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn send(&self, event: Event, room: Option<OwnedSemaphorePermit>) {
        self.0.link.announce(|state| state.events.push_back((event, room)));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.link.state)
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut asker = None;
        self.link.announce(|state| {
            state.has_ended = true;
            // The waker of a driven task holds the link, which would then never be freed.
            asker = state.asker.take();
        });
    }
}

impl Link {
    /// Makes a change, and wakes the host if it waits for one.
    fn announce(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let (is_blocked, is_waiting) = (state.blocked > 0, std::mem::take(&mut state.is_waiting));
        drop(state);
        if is_blocked {
            self.changed.notify_all();
        }
        if let Some((inbox, call)) = self.inbox.as_ref().filter(|_| is_waiting) {
            inbox.post(*call);
        }
    }
}

impl Wake for Link {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.announce(|state| state.is_woken = true);
    }
}
