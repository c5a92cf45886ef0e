//! The one way to look into a response before its fate is decided.

use futures_util::future::BoxFuture;

use crate::{Response, Streaming, Verdict};

/// Looks at each response of a call before its fate is decided.
///
/// Some APIs put the truth in the body: a 503 may be the answer that was asked for, and a 200 may
/// end in an error. The inspection is part of the attempt and runs under its timeouts.
///
/// ```
/// use redial::{Inspect, Response, Streaming, Verdict};
///
/// struct BusyInBody;
///
/// impl Inspect for BusyInBody {
///     async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
///         if response.peek(4).await.starts_with(b"busy") { Verdict::Refused } else { Verdict::ByStatus }
///     }
/// }
/// ```
pub trait Inspect: Send {
    /// Gives a verdict. What it reads with [`Response::peek`] stays for the caller; what it reads
    /// with [`Response::chunk`] does not. Redirects are shown to it too.
    fn inspect(
        &mut self,
        response: &mut Response<Streaming>,
    ) -> impl Future<Output = Verdict> + Send;
}

/// Lets the status decide.
impl Inspect for () {
    async fn inspect(&mut self, _: &mut Response<Streaming>) -> Verdict {
        Verdict::ByStatus
    }
}

/// An object-safe [`Inspect`], so that the loop is compiled once and not for each inspector.
pub(crate) trait AnyInspect: Send {
    fn inspect_boxed<'a>(
        &'a mut self,
        response: &'a mut Response<Streaming>,
    ) -> BoxFuture<'a, Verdict>;
}

impl<I: Inspect> AnyInspect for I {
    fn inspect_boxed<'a>(
        &'a mut self,
        response: &'a mut Response<Streaming>,
    ) -> BoxFuture<'a, Verdict> {
        Box::pin(self.inspect(response))
    }
}
