use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use redial::Report;
use redial::http::{HeaderMap, StatusCode};

use crate::Call;

type Source = dyn Fn() -> Option<HeaderMap> + Send + Sync;

/// The headers for every row of a run, which may hold a token that expires on the way.
#[derive(Default)]
pub struct Headers {
    current: Mutex<Arc<HeaderMap>>,
    source: Option<AssertUnwindSafe<Box<Source>>>,
}

impl Headers {
    /// Starts with `first`. After each 401, `source` is called for the current headers.
    pub fn renewed_by(
        first: HeaderMap,
        source: impl Fn() -> Option<HeaderMap> + Send + Sync + 'static,
    ) -> Self {
        Self { source: Some(AssertUnwindSafe(Box::new(source))), ..first.into() }
    }

    /// The headers for the next request.
    pub fn current(&self) -> Arc<HeaderMap> {
        self.lock().clone()
    }

    /// New headers with which to repeat `call`, if those it `used` got a 401 and have since
    /// changed.
    pub fn after(&self, call: &Call, report: &Report, used: &HeaderMap) -> Option<Arc<HeaderMap>> {
        let source =
            self.source.as_ref().filter(|_| report.denial() == Some(StatusCode::UNAUTHORIZED))?;
        // A file that is being written may be unreadable just now.
        if let Some(now) = source.0() {
            *self.lock() = now.into();
        }
        let renewed = Some(self.current()).filter(|now| **now != *used)?;
        call.start_over();
        Some(renewed)
    }

    fn lock(&self) -> MutexGuard<'_, Arc<HeaderMap>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Fixed headers, which are never renewed.
impl From<HeaderMap> for Headers {
    fn from(headers: HeaderMap) -> Self {
        Self { current: Arc::new(headers).into(), source: None }
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Headers").finish_non_exhaustive()
    }
}
