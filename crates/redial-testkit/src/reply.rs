use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

/// What the server does with one request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    pub(crate) action: Action,
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, Vec<u8>)>,
    pub(crate) body: Arc<[u8]>,
    pub(crate) delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Answer,
    AnswerAndClose,
    CutAfter(usize),
    StallAfter(usize),
    Raw,
    Close,
    Reset,
    RefuseStream,
    GoAway { below_stream: bool },
}

impl Reply {
    /// A response with this status and no body.
    pub fn status(status: u16) -> Self {
        let (headers, body, delay) = Default::default();
        Self { action: Action::Answer, status, headers, body, delay }
    }

    /// A 200 with this body.
    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::status(200).body(body)
    }

    /// A redirect to `location`.
    pub fn redirect(status: u16, location: &str) -> Self {
        Self::status(status).header("location", location)
    }

    /// An error as the ZenRows API words it.
    pub fn zenrows_error(status: u16, code: &str) -> Self {
        let kind = format!("https://docs.zenrows.com/api-error-codes#{code}");
        let body = format!(
            r#"{{"code":"{code}","title":"Not done ({code})","status":{status},"type":"{kind}"}}"#
        );
        Self::status(status).header("content-type", "application/problem+json").body(body)
    }

    /// These exact bytes in place of a response, then a close.
    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Self::ok(bytes).doing(Action::Raw)
    }

    /// Closes the connection with a FIN, without answering.
    pub fn close() -> Self {
        Self::status(200).doing(Action::Close)
    }

    /// Closes the connection with an RST, without answering.
    pub fn reset() -> Self {
        Self::status(200).doing(Action::Reset)
    }

    /// Stays silent until the client leaves.
    pub fn hang() -> Self {
        Self::close().after(Duration::from_secs(3600))
    }

    /// HTTP/2: resets the stream with `REFUSED_STREAM`.
    pub fn refuse_stream() -> Self {
        Self::status(200).doing(Action::RefuseStream)
    }

    /// HTTP/2: a `GOAWAY` that says this stream was not processed, then a close.
    pub fn goaway_below_stream() -> Self {
        Self::status(200).doing(Action::GoAway { below_stream: true })
    }

    /// HTTP/2: a `GOAWAY` that says this stream may have been processed, then a close.
    pub fn goaway_at_stream() -> Self {
        Self::status(200).doing(Action::GoAway { below_stream: false })
    }

    /// Adds a header line. The value may be any bytes.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.as_ref().to_vec()));
        self
    }

    /// Adds a `Retry-After` line.
    pub fn retry_after(self, value: impl AsRef<[u8]>) -> Self {
        self.header("retry-after", value)
    }

    /// Sets the body.
    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().into(), ..self }
    }

    /// Compresses the body that is set.
    pub fn gzip(self) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&self.body).unwrap();
        self.body(encoder.finish().unwrap()).header("content-encoding", "gzip")
    }

    /// Waits this long first, unless the client leaves.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Announces the whole body, sends this many bytes of it and closes.
    pub fn cut_after(self, bytes: usize) -> Self {
        self.doing(Action::CutAfter(bytes))
    }

    /// Announces the whole body, sends this many bytes of it and falls silent.
    pub fn stall_after(self, bytes: usize) -> Self {
        self.doing(Action::StallAfter(bytes))
    }

    /// Answers as if the connection would be kept, then closes it.
    pub fn then_close(self) -> Self {
        self.doing(Action::AnswerAndClose)
    }

    fn doing(self, action: Action) -> Self {
        Self { action, ..self }
    }
}
