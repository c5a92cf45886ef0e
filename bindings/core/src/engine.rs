use std::fmt;
use std::sync::{Arc, Mutex};

use redial::InvalidInput;

use crate::options::Options;
use crate::process::Shared;
use crate::task::Task;
use crate::{Call, Inbox, Outgoing, lock};

/// A client for a host. Those with the same options share their gates and connections.
pub struct Engine {
    options: Options,
    shared: Mutex<Arc<Shared>>,
}

impl Engine {
    /// `options` is a JSON object.
    ///
    /// # Errors
    ///
    /// If an option cannot be used. The message names it.
    pub fn new(options: &str) -> Result<Self, InvalidInput> {
        let options = Options::parse(options)?;
        Ok(Self { shared: Shared::of(&options)?.into(), options })
    }

    /// Starts a call. If `inbox` is given, its number is posted to it when an event arrives after
    /// [`Call::poll`] has found none.
    ///
    /// # Errors
    ///
    /// If a forked child cannot start its thread.
    pub fn start(
        &self,
        request: Outgoing,
        inbox: Option<(Arc<Inbox>, i64)>,
    ) -> Result<Call, InvalidInput> {
        let shared = {
            let mut shared = lock(&self.shared);
            if shared.process_id != std::process::id() {
                std::mem::forget(std::mem::replace(&mut *shared, Shared::of(&self.options)?));
            }
            shared.clone()
        };
        let (call, host) = Call::new(shared.process_id, inbox);
        let (runtime, is_wrapped) = (shared.runtime.clone(), request.is_wrapped());
        match Task::new(shared, request, host.clone()) {
            Ok(task) if is_wrapped => call.drive(Box::pin(task.run()), runtime),
            Ok(task) => drop(runtime.spawn(task.run())),
            Err(end) => host.tell(end),
        }
        Ok(call)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let shared = lock(&self.shared);
        // After a fork, leak the connections: closing them would remove them from the parent's
        // poller.
        if shared.process_id != std::process::id() {
            std::mem::forget(shared.clone());
        }
    }
}

/// Leaves out the options, which may hold a password.
impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}
