//! Runs calls on a thread of its own, for a program in another language: the *host*.
//!
//! An [`Engine`] starts a [`Call`], whose [`Event`]s the host takes when it is ready for them. That
//! thread never runs the host's code, so it needs none of the host's locks. All but a body's bytes
//! crosses as JSON, which leaves little to write for each language.
//!
//! If the host's own client sends, it is asked for each attempt by an event, and gives a [`Reply`].

mod call;
mod engine;
mod event;
mod headers;
mod inbox;
mod notice;
mod options;
mod outgoing;
mod process;
mod repeats;
mod replay;
mod spend;
mod task;
mod wrapped;

pub use call::Call;
pub use engine::Engine;
pub use event::Event;
pub use headers::{Headers, latin1};
pub use inbox::Inbox;
pub use outgoing::{Outgoing, Timeouts};
pub use process::{flush_fleets, stats};
pub use redial::{Bytes, InvalidInput};
pub use wrapped::Reply;

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
