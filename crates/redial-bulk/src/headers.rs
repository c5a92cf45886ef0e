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
    /// `source` gives them as they are now, and is asked after each 401.
    pub fn renewed_by(
        first: HeaderMap,
        source: impl Fn() -> Option<HeaderMap> + Send + Sync + 'static,
    ) -> Self {
        Self { source: Some(AssertUnwindSafe(Box::new(source))), ..first.into() }
    }

    /// Those for the next request.
    pub fn current(&self) -> Arc<HeaderMap> {
        self.lock().clone()
    }

    /// Others to make a `call` again with, if those that it `used` got a 401 and have changed since.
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

/// They stay as they are.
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
