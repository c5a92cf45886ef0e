//! Decompresses the start of a body that passes through as it was sent.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

/// The largest window that HTTP's `zstd` coding may use: 8 MiB (RFC 9659).
const ZSTD_WINDOW_LOG: u32 = 23;

const CODINGS: [&str; 5] = ["gzip", "x-gzip", "deflate", "br", "zstd"];

pub(crate) fn is_known(coding: &str) -> bool {
    CODINGS.iter().any(|known| known.eq_ignore_ascii_case(coding.trim()))
}

/// At most `limit` bytes of what `bytes` decode to, and how that ended. An unknown coding is left
/// as it is.
pub(crate) fn up_to<'a>(
    coding: &str,
    bytes: &'a [u8],
    limit: usize,
) -> (Cow<'a, [u8]>, io::Result<()>) {
    let mut decoded = Vec::new();
    let mut read = |decoder: &mut dyn Read| decoder.take(limit as u64).read_to_end(&mut decoded);
    let ending = match coding.trim().to_ascii_lowercase().as_str() {
        _ if bytes.is_empty() => Ok(0),
        "gzip" | "x-gzip" => read(&mut MultiGzDecoder::new(bytes)),
        "deflate" if has_zlib_header(bytes) => read(&mut ZlibDecoder::new(bytes)),
        "deflate" => read(&mut DeflateDecoder::new(bytes)),
        "br" => read(&mut brotli_decompressor::Decompressor::new(bytes, bytes.len())),
        "zstd" => zstd::Decoder::with_buffer(bytes).and_then(|mut decoder| {
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            read(&mut decoder)
        }),
        _ => return (bytes.into(), Ok(())),
    };
    (decoded.into(), ending.map(drop))
}

/// Some servers send `deflate` without the wrapper that HTTP asks for (RFC 1950, section 2.2).
fn has_zlib_header(bytes: &[u8]) -> bool {
    bytes.first().is_none_or(|byte| byte & 0x0f == 8)
}
