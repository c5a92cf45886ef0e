//! Reads and checks a response inside its attempt, so that a truncated body can be retried.

mod batch;
mod blank_nodes;
mod ntriples;
mod rdf;
mod readers;
mod rows;
mod signs;
mod spool;
mod term;
mod validity;

use redial::{Cause, Inspect, Response, Streaming, Verdict};

pub(crate) use self::ntriples::EXACT;
pub(crate) use self::rdf::{Rdf, Reading};
pub(crate) use self::rows::{Row, Rows, Table};
pub(crate) use self::signs::{is_usual_cap, may_be_cap, stated_cap};
pub(crate) use self::term::{Term, TermKind, Unsendable};
use crate::{Error, ErrorKind};

/// How much of a body is kept with an error.
const BODY_START: usize = 8 << 10;

/// How much of an error's text is searched. Blazegraph repeats the query before it names the cause.
const ERROR_TEXT: usize = 1280 << 10;

/// Reads the body of a response that has passed the checks on its head.
pub(crate) trait Reader: Send {
    type Output: Send;

    const ACCEPT: &'static str;

    fn read(
        &mut self,
        response: &mut Response<Streaming>,
    ) -> impl Future<Output = Result<Self::Output, Error>> + Send;
}

/// Inspects each attempt's response, and keeps the result of the last.
pub(crate) struct Check<R: Reader> {
    pub(crate) reader: R,
    /// Whether a smaller query can be sent instead, which is better than sending this one again.
    pub(crate) can_split: bool,
    pub(crate) result: Option<Result<R::Output, Error>>,
}

impl<R: Reader> Inspect for Check<R> {
    async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
        let gzipped = is_gzipped(response);
        let length = if response.status().is_success() { BODY_START } else { ERROR_TEXT };
        let mut body_start = text_start(response.peek(length).await, gzipped, length);
        let (result, verdict) =
            match signs::in_head(response.status(), response.headers(), &body_start) {
                Some((error, verdict)) => (Err(error), verdict),
                None => {
                    let result = self.reader.read(response).await;
                    let again = match result.as_ref().map_err(Error::kind) {
                        Err(ErrorKind::Broken) => true,
                        // A query that ran out of time may get through when the server is less busy.
                        Err(ErrorKind::TooMuch) => !self.can_split && !has_stalled(response).await,
                        _ => false,
                    };
                    (result, if again { Verdict::Cut } else { Verdict::Served })
                }
            };
        self.result = Some(result.map_err(|mut error| {
            error.0.response = Some((response.status(), response.headers().clone()));
            body_start.truncate(body_start.floor_char_boundary(BODY_START));
            error.0.body_start = body_start;
            error
        }));
        verdict
    }
}

/// Decompression is left to this crate, since a client that does it hides how the body is framed.
fn is_gzipped(response: &Response<Streaming>) -> bool {
    response.header("content-encoding").is_some_and(|it| it.to_ascii_lowercase().ends_with("gzip"))
}

fn decoded<'a>(body: impl std::io::Read + 'a, gzipped: bool) -> Box<dyn std::io::Read + 'a> {
    let body: Box<dyn std::io::Read> =
        if gzipped { Box::new(flate2::read::MultiGzDecoder::new(body)) } else { Box::new(body) };
    Box::new(
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(body),
    )
}

fn text_start(body: &[u8], gzipped: bool, length: usize) -> String {
    use std::io::Read;
    let mut start = Vec::new();
    // The bytes are only the start of a stream, so decoding them may well end in an error.
    let _ = decoded(body, gzipped).take(length as u64).read_to_end(&mut start);
    String::from_utf8_lossy(&start).into_owned()
}

/// Whether the body timed out. The server may still be running the query, so it is not retried.
async fn has_stalled(response: &mut Response<Streaming>) -> bool {
    response.chunk().await.is_err_and(|error| error.cause() == Cause::BodyTimeout)
}

fn body_error(error: &redial::Error) -> Error {
    let kind =
        if error.cause() == Cause::BodyTimeout { ErrorKind::TooMuch } else { ErrorKind::Broken };
    Error::new(kind, error.to_string())
}
