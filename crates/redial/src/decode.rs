//! Undoes a body's `Content-Encoding`.

use std::borrow::Cow;
use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use async_compression::zstd::DParameter;
use futures_util::{FutureExt, TryFutureExt, TryStreamExt};
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::sender::Frames;

/// What `Accept-Encoding` may ask for.
pub(crate) const ALL: HeaderValue = HeaderValue::from_static("gzip, deflate, br, zstd");
pub(crate) const NONE: HeaderValue = HeaderValue::from_static("identity");

/// The largest window that HTTP's `zstd` coding may use: 8 MiB (RFC 9659).
const ZSTD_WINDOW_LOG: u32 = 23;

/// Each coding multiplies a small body's decoded size. Node's `fetch` has the same limit.
const MOST_CODINGS: usize = 5;

/// The most that is decoded in one go.
const PIECE: usize = 32 << 10;

#[derive(Clone, Copy, Debug)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// The codings of a body, in the order in which they were applied.
#[derive(Clone, Debug)]
pub(crate) struct Codings(Vec<Coding>);

type Reader<'a> = Pin<Box<dyn AsyncBufRead + Send + 'a>>;

impl Codings {
    /// Returns `None` for an unknown coding or too many, since the body is then best left as it is.
    pub(crate) fn of(headers: &HeaderMap) -> Option<Self> {
        let mut codings = Vec::new();
        for line in headers.get_all(CONTENT_ENCODING) {
            for name in line.to_str().ok()?.to_ascii_lowercase().split(',') {
                codings.push(match name.trim() {
                    "" | "identity" => continue,
                    "gzip" | "x-gzip" => Coding::Gzip,
                    "deflate" => Coding::Deflate,
                    "br" => Coding::Brotli,
                    "zstd" => Coding::Zstd,
                    _ => return None,
                });
            }
        }
        (codings.len() <= MOST_CODINGS).then_some(Self(codings))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Decodes a body as it arrives.
    pub(crate) fn undo(self, frames: Frames) -> Frames {
        let encoded = StreamReader::new(frames.into_data_stream().map_err(io::Error::other));
        let decoding = async move { self.reader(Box::pin(encoded)).await };
        let pieces =
            decoding.map_ok(|it| ReaderStream::with_capacity(it, PIECE)).try_flatten_stream();
        Box::pin(StreamBody::new(pieces.map_ok(Frame::data).map_err(Into::into)))
    }

    /// Decodes `bytes` to at most `limit` bytes, and returns any decoding error beside them.
    pub(crate) fn undo_in<'a>(
        &self,
        bytes: &'a [u8],
        limit: usize,
    ) -> (Cow<'a, [u8]>, io::Result<()>) {
        if self.is_empty() {
            return (bytes.into(), Ok(()));
        }
        let mut decoded = Vec::new();
        let reading = async {
            self.reader(Box::pin(bytes)).await?.take(limit as u64).read_to_end(&mut decoded).await
        };
        let ending = reading.now_or_never().expect("bytes in memory are always ready");
        (decoded.into(), ending.map(drop))
    }

    async fn reader<'a>(&self, mut reader: Reader<'a>) -> io::Result<Reader<'a>> {
        fn buffered<'a>(decoder: impl AsyncRead + Send + 'a) -> Reader<'a> {
            Box::pin(BufReader::new(decoder))
        }
        for coding in self.0.iter().rev() {
            // An empty body, as of a 204, may be labelled too.
            let Some(&first) = reader.fill_buf().await?.first() else { break };
            reader = match coding {
                Coding::Gzip => {
                    let mut decoder = GzipDecoder::new(reader);
                    decoder.multiple_members(true);
                    buffered(decoder)
                }
                Coding::Deflate if first & 0x0f == 8 => buffered(ZlibDecoder::new(reader)),
                // Some servers leave out the zlib wrapper that HTTP asks for.
                Coding::Deflate => buffered(DeflateDecoder::new(reader)),
                Coding::Brotli => buffered(BrotliDecoder::new(reader)),
                Coding::Zstd => {
                    let window = DParameter::window_log_max(ZSTD_WINDOW_LOG);
                    let mut decoder = ZstdDecoder::with_params(reader, &[window]);
                    decoder.multiple_members(true);
                    buffered(decoder)
                }
            };
        }
        Ok(reader)
    }
}
