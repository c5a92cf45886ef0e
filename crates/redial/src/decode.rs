//! Decompresses the start of a body that passes through as it was sent.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::read::{MultiGzDecoder, ZlibDecoder};

/// The largest window that HTTP's `zstd` coding may use: 8 MiB (RFC 9659).
const ZSTD_WINDOW_LOG: u32 = 23;

/// At most `limit` bytes of what `start` decodes to. An unknown coding is left as it is.
pub(crate) fn start_of<'a>(coding: &str, start: &'a [u8], limit: usize) -> Cow<'a, [u8]> {
    let mut decoded = Vec::new();
    let mut read = |decoder: &mut dyn Read| decoder.take(limit as u64).read_to_end(&mut decoded);
    // The bytes may be only the start of a stream, so decoding them may well end in an error.
    let _: io::Result<usize> = match coding.trim().to_ascii_lowercase().as_str() {
        "gzip" | "x-gzip" => read(&mut MultiGzDecoder::new(start)),
        "deflate" => read(&mut ZlibDecoder::new(start)),
        "br" => read(&mut brotli_decompressor::Decompressor::new(start, start.len())),
        "zstd" => zstd::Decoder::with_buffer(start).and_then(|mut decoder| {
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            read(&mut decoder)
        }),
        _ => return start.into(),
    };
    decoded.into()
}
