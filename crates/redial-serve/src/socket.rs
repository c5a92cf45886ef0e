//! A client's socket, which fails once the client has stopped reading or has hung up.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

pub(crate) struct Socket {
    pub(crate) peer: Peer,
    patience: Duration,
    /// The stall timeout, started by the first write that would block.
    stall: Option<Pin<Box<Sleep>>>,
}

/// Watches for a hang-up while hyper is not reading. hyper could do so itself, but it would take a
/// second buffer for each request. The lock is never contended.
#[derive(Clone)]
pub(crate) struct Peer(Arc<Mutex<Watched>>);

struct Watched {
    stream: TcpStream,
    /// Whether hyper's last read is pending or hit EOF, so that hyper sees a hang-up by itself.
    is_left_to_hyper: bool,
}

impl Peer {
    /// Whether the client has hung up. If not, a hang-up wakes the task, unless unread bytes
    /// precede it.
    pub(crate) fn has_hung_up(&self, context: &mut Context<'_>) -> bool {
        self.lock().has_hung_up(context)
    }

    fn lock(&self) -> MutexGuard<'_, Watched> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watched {
    fn has_hung_up(&self, context: &mut Context<'_>) -> bool {
        if self.is_left_to_hyper {
            return false;
        }
        match self.stream.poll_peek(context, &mut ReadBuf::new(&mut [0])) {
            Poll::Ready(Ok(0) | Err(_)) => true,
            // The end may lie behind bytes that are not read yet.
            Poll::Ready(Ok(_)) => (self.stream.ready(Interest::READABLE).now_or_never())
                .is_some_and(|ready| ready.is_ok_and(|it| it.is_read_closed())),
            Poll::Pending => false,
        }
    }
}

impl Socket {
    pub(crate) fn new(stream: TcpStream, patience: Duration) -> Self {
        let _ = stream.set_nodelay(true);
        // Otherwise Linux queues megabytes, and a slow reader's progress shows only once they are gone.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(crate::BUFFER as u32);
        let peer = Peer(Mutex::new(Watched { stream, is_left_to_hyper: true }).into());
        Self { peer, patience, stall: None }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut peer, room) = (self.peer.lock(), buffer.remaining());
        peer.is_left_to_hyper = true;
        ready!(Pin::new(&mut peer.stream).poll_read(context, buffer))?;
        peer.is_left_to_hyper = buffer.remaining() == room;
        // Do not start a request whose client has already left, since it may cost money.
        Poll::Ready(if peer.has_hung_up(context) {
            Err(ErrorKind::UnexpectedEof.into())
        } else {
            Ok(())
        })
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { peer, patience, stall } = &mut *self;
        let written = Pin::new(&mut peer.lock().stream).poll_write_vectored(context, pieces);
        if written.is_ready() {
            *stall = None;
            return written;
        }
        let stall = stall.get_or_insert_with(|| Box::pin(sleep(*patience)));
        stall.as_mut().poll(context).map(|()| Err(ErrorKind::TimedOut.into()))
    }

    /// Otherwise hyper would copy a body into a buffer of its own, which no guard counts.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.peer.lock().stream).poll_shutdown(context)
    }
}
