//! Runs calls on a thread of its own, for a program in another language: the *host*.
//!
//! An [`Engine`] starts a [`Call`], whose [`Event`]s the host takes when it is ready for them. That
//! thread never runs the host's code, so it needs none of the host's locks. All but a body's bytes
//! crosses as JSON, which leaves little to write for each language.

mod call;
mod engine;
mod event;
mod inbox;
mod options;
mod process;
mod repeats;
mod task;

pub use call::Call;
pub use engine::Engine;
pub use event::Event;
pub use inbox::Inbox;
pub use process::flush_fleets;
pub use redial::{Bytes, InvalidInput};
pub use task::{Outgoing, Timeouts};

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
