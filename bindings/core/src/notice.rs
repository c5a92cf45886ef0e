//! Warnings, such as that a gate has been shut for long. Only a call can give one to the host.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::future::{Either, select};
use tokio::sync::Notify;

use crate::call::Host;
use crate::event::{Message, as_option};
use crate::lock;

/// The latest warning, until a call has taken it.
#[derive(Clone, Default)]
pub(crate) struct Notice(Arc<(Mutex<Option<String>>, Notify)>);

impl Notice {
    pub(crate) fn post(&self, warning: &str) {
        *lock(&self.0.0) = Some(as_option(warning));
        self.0.1.notify_one();
    }

    /// Gives `host` the warnings that come while it waits for `work`.
    pub(crate) async fn tell_during<T>(&self, work: impl Future<Output = T>, host: &Host) -> T {
        let mut work = pin!(work);
        loop {
            let posted = pin!(self.0.1.notified());
            let first = select(work.as_mut(), posted).await;
            if let Some(message) = lock(&self.0.0).take() {
                host.tell(Message::Notice { message });
            }
            if let Either::Left((output, _)) = first {
                return output;
            }
        }
    }
}
